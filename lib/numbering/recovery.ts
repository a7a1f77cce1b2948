/** What follows a write that fails: a counter that is behind the data catches up. */
import { runCommand } from '../counter/command';
import { catchUp } from '../counter/seeding';
import { asLong } from '../counter/store';
import { keysOf } from '../model/unique-index';
import { bulkResultOf, codeOf, DOCUMENT_INVALID, DUPLICATE_KEY, fieldsOf } from '../support/driver';
import { show } from '../support/rules';
import { escapeRegex } from '../values/format';
import { clearNumber } from './assignments';
import { type Assignment } from './record';
import type { TopDocument } from './slot';

/** The document of each operation of a bulk write. */
export interface Batch {
  readonly roots: readonly (TopDocument | undefined)[];
  readonly isOrdered: boolean;
}

/** Sends a write that holds these values. Its error, if any, reaches the caller with its code. */
export async function sendNumbered<T>(
  assignments: readonly Assignment[],
  send: () => Promise<T>,
  batch?: Batch,
): Promise<T> {
  const unsent = noteSent(assignments);
  try {
    return await send();
  } catch (error) {
    await catchUpIfBehind(error, unsent, batch);
    explainOtherIndex(error, assignments);
    throw error;
  }
}

/** Gives those that are sent for the first time. */
function noteSent(assignments: readonly Assignment[]): Assignment[] {
  const unsent: Assignment[] = [];
  for (const assignment of assignments) {
    if (assignment.number === undefined || assignment.mayBeStored) continue;
    assignment.mayBeStored = true;
    unsent.push(assignment);
  }
  return unsent;
}

/** `unsent` is what `noteSent` gave for the write that has failed. */
async function catchUpIfBehind(error: unknown, unsent: Assignment[], batch?: Batch): Promise<void> {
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
    const collided = namesKey(duplicates.get(batch && root), sequence.path);
    if (collided && sequence.definition.autoSeed) behind.add(sequence.name);
  }
  const stale = refused.filter(({ slot }) => behind.has(slot.sequence.name));
  if (stale.length === 0) return;
  await catchUp(stale);
  for (const { slot } of stale) clearNumber(slot);
}

/** A bulk write's errors name the index's keys only in their message. */
function namesKey(message: string | undefined, path: string): boolean {
  return new RegExp(`[{,] ${escapeRegex(path)}: `).test(message?.split('dup key:')[1] ?? '');
}

/** An index from before a change of `scope` or `reset` refuses good numbers, and the server's message doesn't say why. */
function explainOtherIndex(error: unknown, assignments: readonly Assignment[]): void {
  if (codeOf(error) !== DUPLICATE_KEY) return;
  const failure = error as Error;
  const { message } = failure;
  for (const sequence of new Set(assignments.map(({ slot }) => slot.sequence))) {
    const lacking = keysOf(sequence).find((path) => !namesKey(message, path));
    if (!lacking || !namesKey(message, sequence.path) || sequence.path === '_id') continue;
    const [, index] = /index: (.*?) (collation|dup key):/.exec(message) ?? [];
    const advice =
      `. That index lacks "${lacking}", which the sequence "${sequence.name}" counts by. ` +
      `If it is left from earlier options, drop it: ${sequence.model.modelName}.collection.dropIndex(${show(index)}).`;
    // A save that has shared a transaction passes here twice.
    if (!message.includes(advice)) failure.message += advice;
  }
}

/** The operations that the server is known to have refused. After any other error, they may be stored. */
function refusalsIn(
  error: unknown,
  batch?: Batch,
): { index: number; code: unknown; errmsg?: string }[] {
  if (batch) {
    const refused = bulkResultOf(error)?.getWriteErrors() ?? [];
    return refused.map((one) => ({
      index: Number(one.index),
      code: codeOf(one),
      errmsg: one.errmsg,
    }));
  }
  const code = codeOf(error);
  return code === DUPLICATE_KEY || code === DOCUMENT_INVALID
    ? [{ index: 0, code, errmsg: fieldsOf(error).message }]
    : [];
}

/** Gives an unused number back, unless a later one has been drawn. Says whether it did. */
export async function rewindCounter(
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
