/** Reading and id counters. Taking values from one is in `increment.ts`. */
import type { ClientSession, mongo } from 'mongoose';
import { toBigInt } from '../stored/expressions';
import type { Data } from '../support/data';
import type { Counter, CounterSource } from './counter';
import { withDeadline } from './deadline';
import { raiseOperator } from './increment';
import { nameKey } from './key';
import { durableWrite } from './write-options';

/** `long` from `stored/expressions.ts`, for filters and operators. */
export function asLong({ connection }: CounterSource, value: bigint): mongo.Long {
  return connection.base.mongo.Long.fromBigInt(value);
}

/** The last value of each of these counters that exists. */
export function readCounters(
  source: CounterSource,
  keys: readonly string[],
  session?: ClientSession,
): Promise<Map<string, bigint>> {
  return withDeadline(source, session, async (timeLeft) => {
    const options = { session, maxTimeMS: timeLeft(), batchSize: keys.length + 1 };
    const lasts = new Map<string, bigint>();
    for await (const { key, last } of find(source, { _id: { $in: keys } }, options))
      lasts.set(key, last);
    return lasts;
  });
}

/** What counters of one source hold, or would start from. */
export async function lastsOf(
  counters: readonly Counter[],
  session?: ClientSession,
): Promise<bigint[]> {
  const [{ source }] = counters;
  const lasts = await readCounters(
    source,
    counters.map(({ key }) => key),
    session,
  );
  const absent = counters.filter(({ key }) => !lasts.has(key));
  const initial = await withDeadline(source, undefined, (timeLeft) =>
    source.initialLasts(
      absent.map(({ id }) => id),
      timeLeft(),
    ),
  );
  let next = 0;
  return counters.map(({ key }) => lasts.get(key) ?? initial[next++]);
}

export function listCounters(source: CounterSource): AsyncGenerator<{ key: string; last: bigint }> {
  const name = nameKey(source.name);
  // '}' is the character after '|'.
  const filter = { $or: [{ _id: name }, { _id: { $gt: `${name}|`, $lt: `${name}}` } }] };
  return find(source, filter, { sort: { _id: 1 } });
}

async function* find(
  { collection }: CounterSource,
  filter: Data,
  options: mongo.FindOptions,
): AsyncGenerator<{ key: string; last: bigint }> {
  // Before the first connection, Mongoose gives a promise of the cursor.
  const cursor = await collection.find(
    { ...filter, last: { $ne: null } },
    { ...options, readPreference: 'primary' },
  );
  for await (const { _id, last } of cursor) yield { key: String(_id), last: toBigInt(last) };
}

/** Moves counters on to these values, and never back. Gives how many it moved or created. */
export async function raiseCounters(
  source: CounterSource,
  lasts: ReadonlyMap<string, bigint>,
): Promise<number> {
  if (lasts.size === 0) return 0;
  const operations = [...lasts].map(([_id, last]) => {
    const update = { [raiseOperator(source.steps)]: { last: asLong(source, last) } };
    return { updateOne: { filter: { _id }, update, upsert: true } };
  });
  const result = await durableWrite(source, undefined, (options) =>
    source.collection.bulkWrite(operations, { ...options, ordered: false }),
  );
  return result.modifiedCount + result.upsertedCount;
}

/** Sets a counter, and says whether it did. With `expected`, only if it still holds that. */
export async function setCounter(
  { source, key }: Counter,
  value: bigint,
  session: ClientSession | undefined,
  expected?: bigint | 'absent',
): Promise<boolean> {
  const isSwap = typeof expected === 'bigint';
  const filter = { _id: key, ...(isSwap && { last: asLong(source, expected) }) };
  const update = {
    [expected === 'absent' ? '$setOnInsert' : '$set']: { last: asLong(source, value) },
  };
  const result = await durableWrite(source, session, (options) =>
    source.collection.updateOne(filter, update, { ...options, upsert: !isSwap }),
  );
  return result.upsertedCount > 0 || (expected !== 'absent' && result.matchedCount > 0);
}

export async function removeCounter(
  { source, key }: Counter,
  session?: ClientSession,
): Promise<boolean> {
  const { deletedCount } = await durableWrite(source, session, (options) =>
    source.collection.deleteOne({ _id: key }, options),
  );
  return deletedCount > 0;
}
