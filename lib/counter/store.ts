/** Reading and removing stored counters. Drawing from one is in `increment.ts`. */
import type { mongo } from 'mongoose';
import { sequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { takeBatch } from '../seams/cursors';
import { BATCH_SIZE } from '../support/batches';
import { bsonTypeOf, type Data } from '../support/data';
import { freshRead } from '../support/driver';
import { show } from '../support/rules';
import { INT64, within } from '../values/steps';
import { wholeNumberIn } from '../values/values';
import { countersOf, runCommand, type Command, type CounterTransaction } from './command';
import { perClient, type Counter } from './counter';

export interface StoredCounter {
  readonly key: string;
  /** Undefined if it holds no whole number. */
  readonly last?: bigint;
  /** `last` as it is stored. After an edit by hand or a JSON import, that is no int64. */
  readonly raw: unknown;
  /** The first number that it issues. Counters from before 2.0 don't know. */
  readonly first?: bigint;
  /** What `last` was when another calendar took its mark. */
  readonly issuedUpTo?: bigint;
  /** The first and last of each run of numbers that it left to another calendar. */
  readonly skipped: readonly (readonly bigint[])[];
  readonly settings?: unknown;
  readonly unmarkedAt?: Date;
}

/** By key. */
export type StoredCounters = ReadonlyMap<string, StoredCounter>;

/** With these, an int64 arrives as a Long on any connection. */
export const EXACT_TYPES = { promoteLongs: false, promoteValues: true, useBigInt64: false };

/** Those who keep values of a client's counters in memory, and must hear when one is set. */
export const setListenersOf = perClient(() => new Set<(counters: readonly Counter[]) => void>());

/** A bigint in a command would break the application's logging, which calls `JSON.stringify`. */
export function asLong({ connection }: Sequence, value: bigint): mongo.Long {
  const { Long } = connection.base.mongo;
  return Long.fromBits(Number(BigInt.asIntN(32, value)), Number(value >> 32n));
}

/** The counter's last value. Refuses a damaged one. */
export function lastOf({ name }: Sequence, { key, last, raw }: StoredCounter): bigint {
  if (last !== undefined) return last;
  throw sequenceError(
    'UNSUPPORTED',
    name,
    `the counter ${key} holds ${show(raw)}, which is not a whole number. Run seed() to set it from the stored values, or restart({ at }).`,
  );
}

export async function* findCounters(
  sequence: Sequence,
  filter: Data,
  options: mongo.FindOptions = {},
): AsyncGenerator<StoredCounter> {
  const cursor = await cursorOver(sequence, filter, { batchSize: BATCH_SIZE, ...options });
  try {
    while (await cursor.hasNext()) yield* takeBatch(cursor).map(storedCounter);
  } finally {
    await cursor.close();
  }
}

/** Those of these counters that exist. */
export async function readCounters(
  counters: readonly Counter[],
  command: Command,
): Promise<StoredCounters> {
  const filter = { _id: { $in: counters.map(({ key }) => key) } };
  const options = { ...command.readOptions(), batchSize: counters.length + 1 };
  const found = await (await cursorOver(command.sequence, filter, options)).toArray();
  return new Map(found.map((data) => [data._id, storedCounter(data)]));
}

/** Before the first connection, Mongoose gives a promise of the cursor. */
async function cursorOver(
  sequence: Sequence,
  filter: Data,
  options: mongo.FindOptions,
): Promise<mongo.FindCursor> {
  return countersOf(sequence).find(filter, {
    ...freshRead(options.session),
    ...options,
    ...EXACT_TYPES,
  });
}

function storedCounter(data: Data & { unmarkedAt?: Date }): StoredCounter {
  const { _id, last: raw, settings, unmarkedAt } = data;
  const numberIn = (value: unknown): bigint | undefined =>
    bsonTypeOf(value) === 'Long' ? (value as mongo.Long).toBigInt() : wholeNumberIn(value);
  const [last, first, issuedUpTo] = [raw, data.first, data.issuedUpTo].map(numberIn);
  // A run that an edit by hand has damaged shows as a gap.
  const skipped = [data.skipped ?? []]
    .flat()
    .map((run) => [run].flat().flatMap((one) => numberIn(one) ?? []))
    .filter((run) => run.length === 2);
  return { key: String(_id), last, raw, first, issuedUpTo, skipped, settings, unmarkedAt };
}

/** The `first` of a counter that begins after `last`. One that begins at the end of the int64s has none. */
export function firstAfter(sequence: Sequence, last: bigint): { first?: mongo.Long } {
  const first = last + sequence.definition.steps.step;
  return within(INT64, first) ? { first: asLong(sequence, first) } : {};
}

export function hasIssuedNothing({ definition }: Sequence, stored?: StoredCounter): boolean {
  return (
    !stored || (stored.last !== undefined && stored.first === stored.last + definition.steps.step)
  );
}

/** Says whether it existed. */
export async function removeCounter(
  counter: Counter,
  transaction?: CounterTransaction,
): Promise<boolean> {
  const { deletedCount } = await runCommand(counter.sequence, transaction, (command) =>
    command.collection.deleteOne({ _id: counter.key }, command.writeOptions()),
  );
  announceSet(counter.sequence, [counter]);
  return deletedCount > 0;
}

export function announceSet(sequence: Sequence, counters: readonly Counter[]): void {
  for (const listener of setListenersOf(sequence)) listener(counters);
}
