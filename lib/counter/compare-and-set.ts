/** Sets counters that are still as they were read. */
import type { Data } from '../support/data';
import { bulkResultOf, codeOf, DUPLICATE_KEY } from '../support/driver';
import { isPast } from '../values/steps';
import { Command } from './command';
import type { Counter, CounterValue } from './counter';
import { asLong, firstAfter, hasIssuedNothing, type StoredCounter } from './store';

/** A counter as it was read, and the value that its next one follows. */
export interface CounterState extends CounterValue {
  readonly stored?: StoredCounter;
  /** Where `last` includes numbers that are being drawn: the value before them. */
  readonly lastBefore?: bigint;
}

/** Whether a counter can be drawn from without being seeded first. */
export function isReady({ sequence: { mark } }: Counter, stored?: StoredCounter): boolean {
  return stored !== undefined && (!mark || stored.settings === mark.settings);
}

/** Sets each counter to its state's `last`, if it is still as it was read. Says which it set. */
export async function compareAndSet(
  states: readonly CounterState[],
  command: Command,
): Promise<boolean[]> {
  const { transaction } = command;
  const isBatch = states.length > 1 && !transaction;
  const operations = states.map((state) => {
    const { counter, stored } = state;
    const change = {
      filter: {
        _id: counter.key,
        last: stored ? { $eq: stored.raw ?? null } : { $exists: false },
        ...(counter.sequence.mark && { settings: stored?.settings ?? { $exists: false } }),
      },
      update: updateTo(state),
      // So a counter that has moved is a duplicate key, and the error says which it is.
      upsert: true,
    };
    // The server records each `updateOne` for the driver's retry, which costs a fifth more. `runCommand` retries anyway.
    return isBatch ? { updateMany: change } : { updateOne: change };
  });
  try {
    await command.collection.bulkWrite(operations, { ...command.writeOptions(), ordered: false });
    return states.map(() => true);
  } catch (error) {
    const result = bulkResultOf(error);
    if (transaction || !result || result.getWriteConcernError()) throw error;
    const moved = result.getWriteErrors().filter((one) => codeOf(one) === DUPLICATE_KEY);
    if (result.matchedCount + result.upsertedCount + moved.length !== states.length) throw error;
    const lost = new Set(moved.map(({ index }) => Number(index)));
    return states.map((_, index) => !lost.has(index));
  }
}

/** Where a counter is opened or restarted, and not only drawn from, it records which numbers are not its own. */
export function updateTo({ counter, stored, last, lastBefore }: CounterState): Data {
  const { sequence } = counter;
  const { steps } = sequence.definition;
  const $set = { last: asLong(sequence, last), ...sequence.mark };
  if (lastBefore !== undefined && isReady(counter, stored)) return { $set };
  const [start, paused] = [lastBefore ?? last, stored?.issuedUpTo];
  const resumed = paused === undefined ? {} : { $unset: { issuedUpTo: 1 } };
  if (hasIssuedNothing(sequence, stored))
    return { $set: { ...$set, ...firstAfter(sequence, start) }, ...resumed };
  if (paused === undefined || !isPast(steps, start, paused)) return { $set, ...resumed };
  const skipped = [paused + steps.step, start].map((number) => asLong(sequence, number));
  return { $set, ...resumed, $push: { skipped } };
}
