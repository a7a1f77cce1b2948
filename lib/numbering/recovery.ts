/**
 * Sends a numbered write, and recovers if the server refuses it.
 *
 * Suppose that an import has stored the numbers up to 500, and the counter is at 41. The unique
 * index refuses 42, and would refuse the next 458 inserts too. So the counter catches up with the
 * data, and the document loses its number. Its next save draws 501.
 */
import { runCommand } from '../counter/command';
import { catchUp } from '../counter/seeding';
import { asLong } from '../counter/store';
import { uniqueIndexKeysOf } from '../model/unique-index';
import {
  bulkResultOf,
  codeOf,
  DOCUMENT_INVALID,
  DUPLICATE_KEY,
  errorFieldsOf,
} from '../support/driver';
import { show } from '../support/rules';
import { escapeRegex } from '../values/format';
import { clearNumber } from './assignments';
import { moveBack } from './draw';
import { type Assignment } from './record';
import type { TopDocument } from './slot';

/** Describes a bulk write. `roots` has the document of each operation. */
export interface Batch {
  readonly roots: readonly (TopDocument | undefined)[];
  readonly isOrdered: boolean;
}

/** Sends a write that holds these numbers. If it fails, the caller gets the server's own error. */
export async function sendNumbered<T>(
  assignments: readonly Assignment[],
  send: () => Promise<T>,
  batch?: Batch,
): Promise<T> {
  const firstSent = noteSent(assignments);
  try {
    return await send();
  } catch (error) {
    await catchUpIfBehind(error, firstSent, batch);
    explainOtherIndex(error, assignments);
    throw error;
  }
}

/** Marks the drawn numbers as possibly stored, and gives those that were not marked before. */
function noteSent(assignments: readonly Assignment[]): Assignment[] {
  const firstSent: Assignment[] = [];
  for (const assignment of assignments) {
    if (assignment.number === undefined || assignment.mayBeStored) continue;
    assignment.mayBeStored = true;
    firstSent.push(assignment);
  }
  return firstSent;
}

/**
 * Seeds a counter again if the unique index has refused one of its numbers. It empties only slots
 * whose numbers are known not to be stored, so `firstSent` has those that no earlier write held.
 */
async function catchUpIfBehind(
  error: unknown,
  firstSent: Assignment[],
  batch?: Batch,
): Promise<void> {
  const refusals = refusalsIn(error, batch);
  if (refusals.length === 0) return;
  // An ordered bulk write stops at its first error.
  const unwritten = new Set(
    batch?.isOrdered
      ? batch.roots.slice(refusals[0].index)
      : refusals.map(({ index }) => batch?.roots[index]),
  );
  const refused = firstSent.filter(({ slot }) => !batch || unwritten.has(slot.root));
  for (const assignment of refused) assignment.mayBeStored = false;

  const duplicates = new Map(
    refusals.map(({ index, code, errmsg }) => [
      batch?.roots[index],
      code === DUPLICATE_KEY ? errmsg : undefined,
    ]),
  );
  const sequencesBehind = new Set<string>();
  for (const { slot } of refused) {
    const { root, sequence } = slot;
    const collided = namesKey(duplicates.get(batch && root), sequence.path);
    if (collided && sequence.definition.autoSeed) sequencesBehind.add(sequence.name);
  }
  const stale = refused.filter(({ slot }) => sequencesBehind.has(slot.sequence.name));
  if (stale.length === 0) return;
  await catchUp(stale);
  for (const { slot } of stale) clearNumber(slot);
}

/**
 * Whether a duplicate key message names this path. A bulk write's errors have the index's keys only
 * in their message.
 */
function namesKey(message: string | undefined, path: string): boolean {
  return new RegExp(`[{,] ${escapeRegex(path)}: `).test(message?.split('dup key:')[1] ?? '');
}

/**
 * Adds advice to a duplicate key error. An index from before a change of `scope` or `reset` refuses
 * good numbers, and the server's message doesn't say why.
 */
function explainOtherIndex(error: unknown, assignments: readonly Assignment[]): void {
  if (codeOf(error) !== DUPLICATE_KEY) return;
  const failure = error as Error;
  const { message } = failure;
  for (const sequence of new Set(assignments.map(({ slot }) => slot.sequence))) {
    const lacking = uniqueIndexKeysOf(sequence).find((path) => !namesKey(message, path));
    if (!lacking || !namesKey(message, sequence.path) || sequence.path === '_id') continue;
    const [, index] = /index: (.*?) (collation|dup key):/.exec(message) ?? [];
    const advice =
      `. That index lacks "${lacking}", which the sequence "${sequence.name}" counts by. ` +
      `If it is left from earlier options, drop it: ${sequence.model.modelName}.collection.dropIndex(${show(index)}).`;
    // A save that has shared a transaction passes here twice.
    if (!message.includes(advice)) failure.message += advice;
  }
}

/**
 * Lists the operations that the server is known to have refused. After any other error, they may be
 * stored.
 */
function refusalsIn(
  error: unknown,
  batch?: Batch,
): { index: number; code: unknown; errmsg?: string }[] {
  if (batch) {
    const refused = bulkResultOf(error)?.getWriteErrors() ?? [];
    return refused.map((writeError) => ({
      index: Number(writeError.index),
      code: codeOf(writeError),
      errmsg: writeError.errmsg,
    }));
  }
  const code = codeOf(error);
  return code === DUPLICATE_KEY || code === DOCUMENT_INVALID
    ? [{ index: 0, code, errmsg: errorFieldsOf(error).message }]
    : [];
}

/**
 * Gives an unused number back, unless a later one has been drawn, and says whether it did. With
 * `removesIfEmpty`, a counter that has given only this number is deleted.
 */
export async function rewindCounter(
  { counter, number, transaction }: Assignment,
  removesIfEmpty: boolean,
): Promise<boolean> {
  if (number === undefined) return false;
  const { sequence, key } = counter;
  const { steps } = sequence.definition;
  return runCommand(sequence, transaction, async (command) => {
    if (removesIfEmpty && number === steps.start) {
      const filter = { _id: key, last: asLong(sequence, number) };
      const { deletedCount } = await command.collection.deleteOne(filter, command.writeOptions());
      return deletedCount > 0;
    }
    return moveBack(counter, number, number - steps.step, command);
  });
}
