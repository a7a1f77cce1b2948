/** The general way to draw: read, seed, compute, then compare and swap. It serves many counters at once. */
import { after, fits, furthest, isPast } from '../sequence/steps';
import type { Data } from '../support/data';
import { bulkResultOf, codeOf, DUPLICATE_KEY } from '../support/driver-errors';
import { runCommand, type Command, type CounterTransaction } from './command';
import type { Counter, CounterRequest, CounterValue } from './counter';
import { startsOf } from './seeding';
import {
  asLong,
  firstAfter,
  hasIssuedNothing,
  lastOf,
  readCounters,
  type StoredCounter,
  type StoredCounters,
} from './store';

/** A counter as it was read, and the value that its next one follows. */
export interface CounterState extends CounterValue {
  readonly stored?: StoredCounter;
  /** Where `last` includes numbers that are being drawn: the value before them. */
  readonly base?: bigint;
}

/** Whether a counter can be drawn from without being seeded first. */
export function isReady({ sequence: { mark } }: Counter, stored?: StoredCounter): boolean {
  return stored !== undefined && (!mark || stored.settings === mark.settings);
}

/**
 * Gives each request's base: the value before the first one taken. If the request doesn't fit after
 * that, it takes none. Undefined where the counter has moved since it was read.
 */
export async function advance(
  requests: readonly CounterRequest[],
  stored: StoredCounters,
  command: Command,
): Promise<(bigint | undefined)[]> {
  const { steps } = command.sequence.definition;
  const states = await statesOf(
    requests.map(({ counter }) => counter),
    stored,
    command,
    true,
  );
  const bases = requests.map(({ atLeast }, index) => furthest(steps, states[index].last, atLeast));
  const swapped = await swap(
    states.map((state, index) => {
      const [base, { count }] = [bases[index], requests[index]];
      return fits(steps, base, count) ? { ...state, base, last: after(steps, base, count) } : state;
    }),
    command,
  );
  return bases.map((base, index) => (swapped[index] ? base : undefined));
}

/** Where counters of one sequence stand. Those that are not ready are seeded in memory. */
async function statesOf(
  counters: readonly Counter[],
  found: StoredCounters,
  command: Command,
  willWrite: boolean,
): Promise<CounterState[]> {
  const { sequence } = command;
  const states = counters.map((counter) => {
    const stored = found.get(counter.key);
    return { counter, stored, last: stored && lastOf(sequence, stored) };
  });
  const cold = states.filter(({ counter, stored }) => !isReady(counter, stored));
  if (cold.length === 0) return states as CounterState[];
  const starts = await startsOf(
    cold.map(({ counter }) => counter),
    command,
    willWrite,
  );
  const seeded = cold.map((state, index) => ({
    ...state,
    last: furthest(sequence.definition.steps, starts[index], state.last),
  }));
  const claimed = (await sequence.numberer.claim?.(seeded, command, willWrite)) ?? seeded;
  let next = 0;
  return states.map((state) => (state === cold[next] ? claimed[next++] : (state as CounterState)));
}

/** Sets each counter to its state's `last`, if it is still as it was read. Says which it set. */
export async function swap(states: readonly CounterState[], command: Command): Promise<boolean[]> {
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
export function updateTo({ counter, stored, last, base }: CounterState): Data {
  const { sequence } = counter;
  const { steps } = sequence.definition;
  const $set = { last: asLong(sequence, last), ...sequence.mark };
  if (base !== undefined && isReady(counter, stored)) return { $set };
  const [start, paused] = [base ?? last, stored?.issuedUpTo];
  const resumed = paused === undefined ? {} : { $unset: { issuedUpTo: 1 } };
  if (hasIssuedNothing(sequence, stored))
    return { $set: { ...$set, ...firstAfter(sequence, start) }, ...resumed };
  if (paused === undefined || !isPast(steps, start, paused)) return { $set, ...resumed };
  const skipped = [paused + steps.step, start].map((number) => asLong(sequence, number));
  return { $set, ...resumed, $push: { skipped } };
}

/** What counters of one sequence hold, or would start from. Writes nothing. */
export function peekCounters(
  counters: readonly Counter[],
  transaction?: CounterTransaction,
): Promise<bigint[]> {
  return runCommand(counters[0].sequence, transaction, async (command) => {
    const states = await statesOf(counters, await readCounters(counters, command), command, false);
    return states.map(({ last }) => last);
  });
}
