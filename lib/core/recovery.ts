/** What follows a write that fails: a counter that is behind the data catches up. */
import { runCommand } from '../counter/command';
import { catchUp } from '../counter/seeding';
import { asLong } from '../counter/store';
import { escapeRegex } from '../sequence/format';
import { bulkResultOf, codeOf, DOCUMENT_INVALID, DUPLICATE_KEY } from '../support/driver-errors';
import { clearNumber, type Assignment } from './assignments';
import type { Root } from './slot';

/** The document of each operation of a bulk write. */
export interface Batch {
  readonly roots: readonly (Root | undefined)[];
  readonly isOrdered: boolean;
}

/** Sends a write that holds these values. Its error, if any, reaches the caller unchanged. */
export async function sendNumbered<T>(
  assignments: readonly Assignment[],
  send: () => Promise<T>,
  batch?: Batch,
): Promise<T> {
  const unsent = markSent(assignments);
  try {
    return await send();
  } catch (error) {
    await recover(error, unsent, batch);
    throw error;
  }
}

/** Gives those that are sent for the first time. */
export function markSent(assignments: readonly Assignment[]): Assignment[] {
  const unsent: Assignment[] = [];
  for (const assignment of assignments) {
    if (assignment.number === undefined || assignment.mayBeStored) continue;
    assignment.mayBeStored = true;
    unsent.push(assignment);
  }
  return unsent;
}

/** `unsent` is what `markSent` gave for the write that has failed. */
export async function recover(error: unknown, unsent: Assignment[], batch?: Batch): Promise<void> {
  const refusals = refusalsIn(error, batch);
  if (refusals.length === 0) return;
  const unwritten = new Set(
    batch?.isOrdered
      ? batch.roots.slice(refusals[0].index)
      : refusals.map(({ index }) => batch?.roots[index]),
  );
  const refused = unsent.filter(({ slot }) => !batch || unwritten.has(slot.root));
  for (const assignment of refused) assignment.mayBeStored = false;

  const duplicates = new Map(
    refusals.map(({ index, code, errmsg }) => [
      batch?.roots[index],
      code === DUPLICATE_KEY ? errmsg : undefined,
    ]),
  );
  const behind = new Set<string>();
  for (const { slot } of refused) {
    const { root, sequence } = slot;
    // A bulk write's errors name the index's keys only in their message.
    const key = duplicates.get(batch && root)?.split('dup key:')[1] ?? '';
    const collided = new RegExp(`[{,] ${escapeRegex(sequence.path)}: `).test(key);
    if (collided && sequence.definition.autoSeed) behind.add(sequence.name);
  }
  const stale = refused.filter(({ slot }) => behind.has(slot.sequence.name));
  if (stale.length === 0) return;
  await catchUp(stale);
  for (const { slot } of stale) clearNumber(slot);
}

/** The operations that the server is known to have refused. After any other error, they may be stored. */
function refusalsIn(
  error: unknown,
  batch?: Batch,
): { index: number; code: unknown; errmsg?: string }[] {
  if (batch) return bulkResultOf(error)?.getWriteErrors() ?? [];
  const code = codeOf(error);
  return code === DUPLICATE_KEY || code === DOCUMENT_INVALID
    ? [{ index: 0, code, errmsg: Object(error).message }]
    : [];
}

/** Gives an unused number back, unless a later one has been drawn. Says whether it did. */
export async function returnNumber(
  { counter, number, transaction }: Assignment,
  removesIfEmpty: boolean,
): Promise<boolean> {
  if (number === undefined) return false;
  const { sequence, key } = counter;
  const { steps } = sequence.definition;
  const filter = { _id: key, last: asLong(sequence, number) };
  return runCommand(sequence, transaction, async (command) => {
    if (removesIfEmpty && number === steps.start)
      return (await command.collection.deleteOne(filter, command.writeOptions())).deletedCount > 0;
    const update = { $set: { last: asLong(sequence, number - steps.step) } };
    return (
      (await command.collection.updateOne(filter, update, command.writeOptions())).matchedCount > 0
    );
  });
}
