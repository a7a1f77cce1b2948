/**
 * Sets counters, but only those that are still as they were read.
 *
 * A bulk write tells how many updates matched, but not which. So each update is an upsert. If its
 * counter has moved, the filter misses, the server tries to insert the same `_id` again, and the
 * duplicate key error names the operation.
 */
import type { Data } from '../support/data';
import { bulkResultOf, codeOf, DUPLICATE_KEY } from '../support/driver';
import { isPast } from '../values/steps';
import { Command } from './command';
import type { Counter, CounterValue } from './counter';
import { asLong, firstAfter, hasIssuedNothing, type StoredCounter } from './store';

/** A counter as it was read, and the `last` that it is to get. */
export interface CounterState extends CounterValue {
  /** What was read. It is undefined for a new counter. */
  readonly stored?: StoredCounter;
  /**
   * The value before the numbers that this write draws. It is undefined if the write draws none.
   */
  readonly lastBefore?: bigint;
}

/**
 * Tells whether a counter can be drawn from without being seeded first. It must be stored, and with
 * `settings` it must have the mark of the scope's current settings.
 */
export function isReady({ sequence: { mark } }: Counter, stored?: StoredCounter): boolean {
  return stored !== undefined && (!mark || stored.settings === mark.settings);
}

/**
 * Sets each counter to its state's `last` if it is still as it was read, and tells which were set.
 */
export async function compareAndSet(
  states: readonly CounterState[],
  command: Command,
): Promise<boolean[]> {
  const { transaction } = command;
  // The server records each `updateOne` so that the driver can retry it, which costs a fifth more.
  // `runCommand` retries anyway, so a batch uses `updateMany`.
  const usesUpdateMany = states.length > 1 && !transaction;
  const operations = states.map((state) => {
    const upsert = { filter: filterIfUnchanged(state), update: updateTo(state), upsert: true };
    return usesUpdateMany ? { updateMany: upsert } : { updateOne: upsert };
  });
  try {
    await command.collection.bulkWrite(operations, { ...command.writeOptions(), ordered: false });
    return states.map(() => true);
  } catch (error) {
    const result = bulkResultOf(error);
    if (transaction || !result || result.getWriteConcernError()) throw error;
    const duplicates = result
      .getWriteErrors()
      .filter((writeError) => codeOf(writeError) === DUPLICATE_KEY);
    const accountedFor = result.matchedCount + result.upsertedCount + duplicates.length;
    if (accountedFor !== states.length) throw error;
    const movedIndexes = new Set(duplicates.map(({ index }) => Number(index)));
    return states.map((_, index) => !movedIndexes.has(index));
  }
}

function filterIfUnchanged({ counter, stored }: CounterState): Data {
  const filter: Data = {
    _id: counter.key,
    last: stored ? { $eq: stored.raw ?? null } : { $exists: false },
  };
  if (counter.sequence.mark) filter.settings = stored?.settings ?? { $exists: false };
  return filter;
}

/**
 * Gives the update that sets a counter to its state's `last`, and marks it.
 *
 * If the counter is being created, seeded or restarted, and not only drawn from, the update also
 * records which numbers are not its own. Otherwise they would be reported as gaps. With a step of 1:
 *
 * - A new counter that is seeded to 41 gets `first: 42`.
 * - A counter that was paused at 5, and now continues after 9, gets `[6, 9]` added to `skipped`.
 */
export function updateTo({ counter, stored, last, lastBefore }: CounterState): Data {
  const { sequence } = counter;
  const { steps } = sequence.definition;
  const $set = { last: asLong(sequence, last), ...sequence.mark };
  const onlyDraws = lastBefore !== undefined && isReady(counter, stored);
  if (onlyDraws) return { $set };

  const continuesAfter = lastBefore ?? last;
  // A counter has `issuedUpTo` only while it is paused. See `PAUSE` in `marks.ts`.
  const pausedAt = stored?.issuedUpTo;
  const endPause = pausedAt === undefined ? {} : { $unset: { issuedUpTo: 1 } };
  if (hasIssuedNothing(sequence, stored)) {
    return { $set: { ...$set, ...firstAfter(sequence, continuesAfter) }, ...endPause };
  }
  const skipsNumbers = pausedAt !== undefined && isPast(steps, continuesAfter, pausedAt);
  if (!skipsNumbers) return { $set, ...endPause };
  const skipped = [asLong(sequence, pausedAt + steps.step), asLong(sequence, continuesAfter)];
  return { $set, ...endPause, $push: { skipped } };
}
