/**
 * Reads and removes stored counters. `increment.ts` draws from them, and `raise.ts` moves them on.
 */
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
import { countersCollectionOf, runCommand, type Command, type CounterTransaction } from './command';
import { perClient, type Counter } from './counter';

/** A counter's document, as it was read. docs/counter-format.md describes its fields. */
export interface StoredCounter {
  readonly key: string;
  /**
   * The last number issued or reserved. It is undefined if the counter is damaged: it holds no
   * whole number.
   */
  readonly last?: bigint;
  /** `last` exactly as it is stored. After an edit by hand or a JSON import, it may be no int64. */
  readonly raw: unknown;
  /** The first number that it issued, or will issue. Counters from before 2.0 have none. */
  readonly first?: bigint;
  /** What `last` was when a change of the scope's settings took its mark away. */
  readonly issuedUpTo?: bigint;
  /**
   * The runs of numbers that it passed while it had no mark, each as `[from, to]`. They are no
   * gaps.
   */
  readonly skipped: readonly (readonly bigint[])[];
  /** Its mark, or the token of a claim in progress. See `marks.ts`. */
  readonly settings?: unknown;
  /** When a change of the scope's settings took its mark away. */
  readonly unmarkedAt?: Date;
}

/** Stored counters by their keys. */
export type StoredCounters = ReadonlyMap<string, StoredCounter>;

/** With these options an int64 arrives as a Long, whatever the connection's own options are. */
export const EXACT_TYPES = { promoteLongs: false, promoteValues: true, useBigInt64: false };

/**
 * The functions to call when a client's counters are set or removed. The cache listens here,
 * because the numbers that it has reserved are out of date after that.
 */
export const setListenersOf = perClient(() => new Set<(counters: readonly Counter[]) => void>());

/**
 * Converts a number for use in a command. A bigint there would break an application that logs its
 * commands with `JSON.stringify`.
 */
export function asLong({ connection }: Sequence, value: bigint): mongo.Long {
  const { Long } = connection.base.mongo;
  return Long.fromBits(Number(BigInt.asIntN(32, value)), Number(value >> 32n));
}

/** Gives the counter's last number, or throws if the counter is damaged. */
export function lastOf({ name }: Sequence, { key, last, raw }: StoredCounter): bigint {
  if (last !== undefined) return last;
  throw sequenceError(
    'UNSUPPORTED',
    name,
    `the counter ${key} holds ${show(raw)}, which is not a whole number. Run seed() to set it from the stored values, or restart({ at }).`,
  );
}

/** Yields the stored counters that match a filter. */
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

/** Reads these counters with one command. Those that are not stored are missing from the result. */
export async function readCounters(
  counters: readonly Counter[],
  command: Command,
): Promise<StoredCounters> {
  const filter = { _id: { $in: counters.map(({ key }) => key) } };
  // With room for one more, the server closes the cursor in its first reply.
  const options = { ...command.readOptions(), batchSize: counters.length + 1 };
  const cursor = await cursorOver(command.sequence, filter, options);
  const found = await cursor.toArray();
  return new Map(found.map((data) => [data._id, storedCounter(data)]));
}

/** This is async because, until Mongoose has connected, `find` gives a promise of the cursor. */
async function cursorOver(
  sequence: Sequence,
  filter: Data,
  options: mongo.FindOptions,
): Promise<mongo.FindCursor> {
  return countersCollectionOf(sequence).find(filter, {
    ...freshRead(options.session),
    ...options,
    ...EXACT_TYPES,
  });
}

function storedCounter(data: Data & { unmarkedAt?: Date }): StoredCounter {
  return {
    key: String(data._id),
    last: numberIn(data.last),
    raw: data.last,
    first: numberIn(data.first),
    issuedUpTo: numberIn(data.issuedUpTo),
    skipped: skippedRunsIn(data.skipped),
    settings: data.settings,
    unmarkedAt: data.unmarkedAt,
  };
}

function numberIn(value: unknown): bigint | undefined {
  return bsonTypeOf(value) === 'Long' ? (value as mongo.Long).toBigInt() : wholeNumberIn(value);
}

/** Leaves out a run that an edit by hand has damaged, so that its numbers show as a gap. */
function skippedRunsIn(skipped: unknown): bigint[][] {
  return [skipped ?? []]
    .flat()
    .map((run) => [run].flat().flatMap((bound) => numberIn(bound) ?? []))
    .filter((run) => run.length === 2);
}

/**
 * Gives the field `first` for a counter that begins after `last`, to be spread into an update.
 * The field is left out if its number would not fit into an int64.
 */
export function firstAfter(sequence: Sequence, last: bigint): { first?: mongo.Long } {
  const first = last + sequence.definition.steps.step;
  return within(INT64, first) ? { first: asLong(sequence, first) } : {};
}

/** Tells whether a counter is not stored, or still stands just before its first number. */
export function hasIssuedNothing({ definition }: Sequence, stored?: StoredCounter): boolean {
  if (!stored) return true;
  return stored.last !== undefined && stored.first === stored.last + definition.steps.step;
}

/** Deletes a counter, and tells whether it existed. */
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

/** Tells the listeners that these counters were set or removed. */
export function announceSet(sequence: Sequence, counters: readonly Counter[]): void {
  for (const listener of setListenersOf(sequence)) listener(counters);
}
