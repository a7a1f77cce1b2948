/**
 * Asks the server which documents some writes match, in as few commands as it can. The helpers at
 * the end serve the numbering of those documents after the write.
 */
import type { mongo } from 'mongoose';
import type { Sequence } from '../../model/sequence';
import type { BatchOptions } from '../../numbering/store-numbers';
import { groupBy, halvesOf, toBatches } from '../../support/batches';
import type { Data } from '../../support/data';
import { isCombinable } from '../../syntax/filters';
import { lookUpOptions, type DriverCall, type WriteResult } from '../common/call';
import type { QueryWrite } from './query-write';

type Filtered = Pick<QueryWrite, 'filter' | 'matching'>;

/**
 * Finds the documents that match `also` and one of the writes. A document may come more than once.
 */
export async function* findMatching(
  call: DriverCall,
  writes: readonly Filtered[],
  also: Data,
  options: mongo.FindOptions = {},
): AsyncGenerator<Data> {
  for (const batch of combinable(call, writes)) {
    const { collation, let: variables } = batch[0].matching;
    const filters = batch.map(({ filter }) => filter);
    const any = filters.length === 1 ? filters[0] : { $or: filters };
    const all = {
      ...lookUpOptions(call),
      collation,
      let: variables,
      batchSize: 100_000,
      ...options,
    };
    yield* await call.collection.find({ $and: [any, also] }, all);
  }
}

/** Splits the writes into groups whose filters can be joined with `$or` in one query. */
function combinable<Write extends Filtered>(call: DriverCall, writes: readonly Write[]): Write[][] {
  const { calculateObjectSize } = call.model.base.mongo.BSON;
  const groups = groupBy(writes, (write) =>
    isCombinable(write) ? JSON.stringify(write.matching.collation) : write,
  );
  return [...groups.values()].flatMap((group) =>
    toBatches(group, ({ filter }) => calculateObjectSize(filter), FILTERS_IN_A_QUERY),
  );
}

/** A batch of 1,000 operations may have a few filters for each. */
const FILTERS_IN_A_QUERY = 5000;

/**
 * Gives the `_id`s of the documents that match one of the writes and `also`. They are sorted within
 * each query. If the writes need several queries, an `_id` may come more than once.
 */
export async function findIds(
  call: DriverCall,
  writes: readonly Filtered[],
  also: Data,
): Promise<unknown[]> {
  const options = { projection: { _id: 1 }, sort: { _id: 1 } } as const;
  const ids: unknown[] = [];
  for await (const { _id } of findMatching(call, writes, also, options)) ids.push(_id);
  return ids;
}

/**
 * Gives one of the writes that matches a document, if any does. It halves the list to find which.
 */
export async function findOneMatching<Write extends Filtered>(
  call: DriverCall,
  writes: readonly Write[],
): Promise<Write | undefined> {
  const firstMatch = await findMatching(
    call,
    writes,
    {},
    { projection: { _id: 1 }, limit: 1 },
  ).next();
  if (firstMatch.done) return undefined;
  if (writes.length === 1) return writes[0];
  const [first, second] = halvesOf(writes);
  return (await findOneMatching(call, first)) ?? findOneMatching(call, second);
}

/** The `_id`s of the documents that a write has inserted or upserted. */
export function insertedIdsIn(result: WriteResult | null): unknown[] {
  return [...Object.values(result?.insertedIds ?? {}), ...Object.values(result?.upsertedIds ?? {})];
}

/**
 * The options for storing numbers after an update. That write is as durable as the update, and is
 * always acknowledged.
 */
export function batchOptionsFor(call: DriverCall, filter: Data): BatchOptions {
  const { writeConcern } = call.options;
  return {
    context: call,
    filter,
    writeOptions: writeConcern && writeConcern.w !== 0 ? { writeConcern } : {},
  };
}

/** Keeps one sequence for each path. A document's own model says which it really has there. */
export function onePerPath(sequences: readonly Sequence[]): Sequence[] {
  return [...groupBy(sequences, ({ path }) => path).values()].map(([first]) => first);
}
