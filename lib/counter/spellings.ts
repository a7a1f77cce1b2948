/**
 * Under the schema's collation, 'Acme' and 'acme' are one scope but two counter keys. Only the
 * server can compare them, so a collection with that collation records the first spelling that
 * was used, and all spellings draw from that one's counter.
 */
import { createHash } from 'node:crypto';
import type { mongo } from 'mongoose';
import { collationOf, type Sequence } from '../schema/sequences';
import { nativeCollection } from '../seams/collections';
import type { Collection } from '../seams/types';
import { escapeRegex } from '../sequence/format';
import { canonicalScopeValue } from '../sequence/scope';
import { furthest } from '../sequence/steps';
import { literal } from '../stored/expressions';
import { freshRead } from '../stored/fresh-read';
import { getOrCreate, mapConcurrently } from '../support/batches';
import { codeOf, COLLECTION_EXISTS, DUPLICATE_KEY } from '../support/driver-errors';
import { Allocator } from './allocator';
import { addressOf, type Counter } from './counter';
import { counterOf } from './counter-of';
import { withDeadline } from './deadline';
import { nameKey } from './key';
import { findCounters } from './store';
import { durableWrite } from './write-options';

export function hasSpellings(sequence: Sequence): boolean {
  return sequence.scope.length > 0 && collationOf(sequence) !== undefined;
}

/** The counter that this one's spelling draws from. Unless `registers`, it writes nothing. */
export async function sharedCounter(
  sequence: Sequence,
  counter: Counter,
  registers: boolean,
): Promise<Counter> {
  if (!hasSpellings(sequence) || !counter.id.scope.some((value) => typeof value === 'string'))
    return counter;
  const known = Allocator.of(sequence).spellings;
  const address = addressOf(counter);
  const lookUp = (): Promise<Counter> => firstSpelling(sequence, counter, registers);
  const shared = registers ? getOrCreate(known, address, lookUp) : (known.get(address) ?? lookUp());
  shared.catch(() => known.delete(address));
  return { ...(await shared), source: counter.source };
}

export function sharedCounters(
  sequence: Sequence,
  counters: readonly Counter[],
): Promise<Counter[]> {
  return mapConcurrently(counters, 16, (counter) => sharedCounter(sequence, counter, false));
}

async function firstSpelling(
  sequence: Sequence,
  counter: Counter,
  registers: boolean,
): Promise<Counter> {
  const { source, id } = counter;
  const collation = collationOf(sequence)!;
  const digest = createHash('sha256')
    .update(JSON.stringify(Object.entries(collation).sort()))
    .digest('hex');
  const spellings: Collection = nativeCollection(
    source.connection,
    `${source.collection.collectionName}_spellings_${digest.slice(0, 8)}`,
  );
  // Binary data is compared exactly under any collation.
  const filter = {
    _id: {
      sequence: Buffer.from(`${sequence.name}|${sequence.definition.scope}|${id.period}`),
      scope: id.scope,
    },
  };
  const find = (): Promise<mongo.Document | null> =>
    withDeadline(source, undefined, (timeLeft) =>
      spellings.findOne(filter, { ...freshRead(), maxTimeMS: timeLeft() }),
    );
  let first = await find();
  if (!first && registers) {
    await source.connection
      .createCollection(spellings.collectionName, { collation })
      .catch((error) => {
        // Before 7.0, the server refuses even if the options are the same.
        if (codeOf(error) !== COLLECTION_EXISTS) throw error;
      });
    await raisePastOtherSpellings(counter, collation);
    const update = { $setOnInsert: { createdAt: new Date() } };
    await durableWrite(source, undefined, (options) =>
      spellings.updateOne(filter, update, { ...options, upsert: true }).catch((error) => {
        // Another process was first.
        if (codeOf(error) !== DUPLICATE_KEY) throw error;
      }),
    );
    first = await find();
  }
  return first
    ? counterOf(sequence, { scope: first._id.scope.map(canonicalScopeValue), period: id.period })
    : counter;
}

/** Version 1.0 gave each spelling a counter of its own. */
async function raisePastOtherSpellings(
  counter: Counter,
  collation: mongo.CollationOptions,
): Promise<void> {
  const { source, key } = counter;
  const filter = {
    _id: { $regex: `^${escapeRegex(nameKey(source.name))}\\|` },
    $expr: { $eq: ['$_id', literal(key)] },
  };
  let highest: bigint | undefined;
  for await (const { last } of findCounters(source, filter, { collation }))
    highest = furthest(source.steps, last, highest);
  if (highest === undefined) return;
  const [stored] = await source.initialLasts([counter]);
  await Allocator.of(source).raise(
    source,
    new Map([[key, furthest(source.steps, stored, highest)]]),
  );
}
