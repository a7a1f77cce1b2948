/** Reading and setting counters. Taking values from one is in `increment.ts`. */
import type { ClientSession, mongo } from 'mongoose';
import { sequenceError } from '../errors';
import { origin, type Steps } from '../sequence/steps';
import { wholeNumberIn } from '../sequence/values';
import { literal } from '../stored/expressions';
import { freshRead } from '../stored/fresh-read';
import { wholeNumberExpression } from '../stored/whole-number';
import type { Data } from '../support/data';
import { show } from '../support/rules';
import type { Counter, CounterSource } from './counter';
import { withDeadline } from './deadline';
import { nameKey } from './key';
import { settingsMark, unmarkOthers } from './stale-counters';
import { durableWrite } from './write-options';

export interface StoredCounter {
  readonly key: string;
  readonly last: bigint;
  /** False for a number in another type, as after an edit by hand or a JSON import. */
  readonly isLong: boolean;
  readonly settings?: unknown;
}

/** With these, an int64 arrives as a Long on any connection. */
export const EXACT_TYPES = { promoteLongs: false, promoteValues: true, useBigInt64: false };

/** `long` from `stored/expressions.ts`, for filters and operators. */
export function asLong({ connection }: CounterSource, value: bigint): mongo.Long {
  return connection.base.mongo.Long.fromBigInt(value);
}

export function raiseOperator({ step }: Steps): '$max' | '$min' {
  return step > 0n ? '$max' : '$min';
}

export function storedCounter(
  { name }: CounterSource,
  { _id, last, settings }: Data,
): StoredCounter {
  const number = wholeNumberIn(last);
  if (number !== undefined)
    return { key: String(_id), last: number, isLong: Object(last)._bsontype === 'Long', settings };
  throw sequenceError(
    'UNSUPPORTED',
    name,
    `the counter ${_id} holds ${show(last)}, which is not a whole number. Run seed() to set it from the stored values, or restart({ at }).`,
  );
}

export async function* findCounters(
  source: CounterSource,
  filter: Data,
  options: mongo.FindOptions,
): AsyncGenerator<StoredCounter> {
  // Before the first connection, Mongoose gives a promise of the cursor.
  const cursor = await source.collection.find(filter, {
    ...options,
    ...freshRead(options.session),
    ...EXACT_TYPES,
  });
  for await (const data of cursor) yield storedCounter(source, data);
}

/** Those of these counters that exist. `also` narrows them further. */
export function readCounters(
  source: CounterSource,
  keys: readonly string[],
  session?: ClientSession,
  also?: Data,
): Promise<Map<string, StoredCounter>> {
  return withDeadline(source, session, async (timeLeft) => {
    const options = { session, maxTimeMS: timeLeft(), batchSize: keys.length + 1 };
    const found = new Map<string, StoredCounter>();
    for await (const counter of findCounters(source, { _id: { $in: keys }, ...also }, options))
      found.set(counter.key, counter);
    return found;
  });
}

/** Leaves out the counters that hold no whole number. */
export const READABLE = { $expr: { $ne: [wholeNumberExpression('$last'), null] } };

function keysOf({ name }: CounterSource): Data {
  // '}' is the character after '|'.
  return {
    $or: [{ _id: nameKey(name) }, { _id: { $gt: `${nameKey(name)}|`, $lt: `${nameKey(name)}}` } }],
  };
}

export function listCounters(source: CounterSource): AsyncGenerator<StoredCounter> {
  return findCounters(source, keysOf(source), { sort: { _id: 1 } });
}

/**
 * Moves counters on to these values, and never back. Gives how many it moved or created. With
 * `mendsRest`, the source's other counters that hold no whole number go back to their start.
 */
export async function raiseCounters(
  source: CounterSource,
  lasts: ReadonlyMap<string, bigint>,
  mendsRest = false,
): Promise<number> {
  if (lasts.size === 0 && !mendsRest) return 0;
  const raise = raiseOperator(source.steps);
  const [keys, values] = [
    [...lasts.keys()],
    [...lasts.values()].map((last) => asLong(source, last)),
  ];
  // `$max` would leave text as it is, since text sorts after all numbers.
  const index = { $indexOfArray: [literal(keys), '$_id'] };
  const atLeast = {
    $arrayElemAt: [literal([...values, asLong(source, origin(source.steps))]), index],
  };
  const filter = {
    ...(mendsRest ? keysOf(source) : { _id: { $in: keys } }),
    last: { $not: { $type: ['long', 'int'] } },
  };
  const mend = [
    { $set: { last: { $toLong: { [raise]: [wholeNumberExpression('$last'), atLeast] } } } },
  ];
  const operations = [
    { updateMany: { filter, update: mend } },
    ...keys.map((_id, at) => ({
      updateOne: {
        filter: { _id },
        update: {
          [raise]: { last: values[at] },
          ...(source.settings && { $set: settingsMark(source) }),
        },
        upsert: true,
      },
    })),
  ];
  await unmarkOthers(source, keys);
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
  expected?: bigint | 'absent' | 'not a long',
): Promise<boolean> {
  const conditions =
    typeof expected === 'bigint'
      ? asLong(source, expected)
      : expected === 'not a long' && { $not: { $type: 'long' } };
  const filter = { _id: key, ...(conditions && { last: conditions }) };
  const update = {
    [expected === 'absent' ? '$setOnInsert' : '$set']: {
      last: asLong(source, value),
      ...settingsMark(source),
    },
  };
  await unmarkOthers(source, [key], session);
  const result = await durableWrite(source, session, (options) =>
    source.collection.updateOne(filter, update, { ...options, upsert: !conditions }),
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
