/**
 * The reads that a `bulkWrite` needs before it is sent. One read for each operation would undo the
 * point of a bulk write, so each command here answers for many operations.
 */
import { literal } from '../../scan/expressions';
import { groupBy, inBatches } from '../../support/batches';
import { bsonTypeOf, isPlainObject, type Data } from '../../support/data';
import { getOrCreate } from '../../support/maps';
import { isCombinable, plainEqualitiesOf } from '../../syntax/filters';
import { scopeJson } from '../../values/scope';
import { lookUpOptions, type DriverCall } from '../common/call';
import type { QueryWrite } from '../update-steps/query-write';

/**
 * The server tries each document on each filter of a `$facet`, so its work grows as the square of
 * this number.
 */
const FILTERS_IN_A_FACET = 200;

/**
 * Whether the write's match can be found in an aggregation. `$sort` knows only 1 and -1. The driver
 * translates other spellings, such as 'desc', only for `find`.
 */
function fitsInFacet(write: QueryWrite): boolean {
  const { sort = {} } = write.matching;
  const isPlainSort =
    isPlainObject(sort) && Object.values(sort).every((order) => order === 1 || order === -1);
  return isPlainSort && isCombinable(write);
}

function bsonSizeOf({ model }: DriverCall, value: unknown): number {
  return model.base.mongo.BSON.calculateObjectSize({ value });
}

/**
 * Tells which of the `wanted` lists of values are stored at `paths`, in documents that also match
 * the filter `also`. For the paths `['org', 'key']`, it may give `['north', 'a']`.
 *
 * It gives the values as they are stored. They can differ from the wanted ones, because an array is
 * found by one of its elements, and a collation may find 'A' for 'a'.
 */
export async function* findValues(
  call: DriverCall,
  paths: readonly string[],
  wanted: Iterable<unknown[]>,
  also?: Data,
): AsyncGenerator<unknown[]> {
  for await (const batch of inBatches(wanted, (values) => bsonSizeOf(call, values))) {
    const hasWanted = ifHasAnyOf(paths, batch);
    const pipeline: Data[] = [{ $match: also ? { $and: [hasWanted, also] } : hasWanted }];
    if (batch.length === 1) pipeline.push({ $limit: 1 });
    pipeline.push({ $group: { _id: { values: paths.map((path) => `$${path}`) } } });
    const options = {
      ...lookUpOptions(call),
      batchSize: batch.length + 1,
      let: call.options.let ?? {},
    };
    const groups = await call.collection.aggregate(pipeline, options);
    for await (const { _id } of groups) yield _id.values;
  }
}

function ifHasAnyOf(paths: readonly string[], wanted: readonly unknown[][]): Data {
  if (paths.length === 1) return { [paths[0]]: { $in: wanted.map(([value]) => value) } };
  const ifHas = (values: unknown[]): Data =>
    Object.fromEntries(paths.map((path, index) => [path, { $eq: values[index] }]));
  return { $or: wanted.map(ifHas) };
}

/** Reads the first match of each write. It finds their `_id`s first, and then the documents. */
export async function findMatches(
  call: DriverCall,
  writes: readonly QueryWrite[],
): Promise<Map<QueryWrite, Data | undefined>> {
  if (writes.length === 1) {
    const [write] = writes;
    const [match] = await readAll(call, write.filter, { ...write.matching, limit: 1 });
    return new Map([[write, match]]);
  }
  const writesWithoutId = writes.filter((write) => idNamedBy(write) === undefined);
  const foundIds = await findMatchingIds(call, writesWithoutId);
  const ids = writes.map((write) => idNamedBy(write) ?? foundIds.get(write)?.[0]);

  const documentsById = new Map<string, Data>();
  const idsToRead = ids.filter((id) => id !== undefined);
  for await (const batch of inBatches(idsToRead, (id) => bsonSizeOf(call, id))) {
    const documents = await readAll(call, { _id: { $in: batch } }, { batchSize: batch.length + 1 });
    for (const document of documents) documentsById.set(scopeJson(document._id), document);
  }
  const documentWith = (id: unknown): Data | undefined =>
    id === undefined ? undefined : documentsById.get(scopeJson(id));
  return new Map(writes.map((write, index) => [write, documentWith(ids[index])]));
}

async function readAll(call: DriverCall, filter: Data, options: Data): Promise<Data[]> {
  const cursor = await call.collection.find(filter, { ...options, ...lookUpOptions(call) });
  return cursor.toArray();
}

/**
 * Gives the `_id` of a filter that has nothing else. A string doesn't count, because a collation
 * may hold it equal to another.
 */
function idNamedBy({ filter }: QueryWrite): unknown {
  const equalities = plainEqualitiesOf(filter);
  const id = equalities?.size === 1 ? equalities.get('_id') : undefined;
  return typeof id === 'number' || bsonTypeOf(id) === 'ObjectId' ? id : undefined;
}

/**
 * Gives each write the `_id` of its first match. With `among`, it gives all of those `_id`s that
 * the write matches. The answer of a `$facet` is one document, so it can't hold the matches
 * themselves.
 */
export async function findMatchingIds(
  call: DriverCall,
  writes: readonly QueryWrite[],
  among?: unknown[],
): Promise<Map<QueryWrite, unknown[]>> {
  const idsByWrite = new Map(writes.map((write): [QueryWrite, unknown[]] => [write, []]));
  const addId = (write: QueryWrite, id: unknown): void => {
    getOrCreate(idsByWrite, write, () => []).push(id);
  };

  for (const write of writes) {
    if (fitsInFacet(write)) continue;
    const filter = { $and: [write.filter, ...ifAmong(among)] };
    const options = { ...write.matching, ...lookUpOptions(call), limit: among ? 0 : 1 };
    const cursor = await call.collection.find(filter, { ...options, projection: { _id: 1 } });
    for await (const { _id } of cursor) addId(write, _id);
  }

  // One command has one collation.
  const byCollation = groupBy(writes.filter(fitsInFacet), ({ matching }) =>
    JSON.stringify(matching.collation),
  );
  const sizeOf = ({ filter }: QueryWrite): number => bsonSizeOf(call, filter);
  for (const group of byCollation.values()) {
    for await (const batch of inBatches(group, sizeOf, FILTERS_IN_A_FACET)) {
      const { collation, let: variables } = batch[0].matching;
      const options = {
        ...lookUpOptions(call),
        collation,
        let: variables,
        batchSize: batch.length + 1,
      };
      const cursor = await call.collection.aggregate(facetPipeline(batch, among), options);
      for await (const { match } of cursor) addId(batch[Number(match.index)], match._id);
    }
  }
  return idsByWrite;
}

/** Builds a pipeline that gives `{ match: { _id, index } }` for a match of `writes[index]`. */
function facetPipeline(writes: readonly QueryWrite[], among?: unknown[]): Data[] {
  const facets = writes.map(({ filter, matching: { sort } }, index) => {
    const stages: Data[] = [{ $match: filter }];
    if (!among) {
      if (Object.keys(sort ?? {}).length > 0) stages.push({ $sort: sort });
      stages.push({ $limit: 1 });
    }
    return [...stages, { $project: { index: literal(index) } }];
  });
  return [
    { $match: { $and: [{ $or: writes.map(({ filter }) => filter) }, ...ifAmong(among)] } },
    { $facet: Object.fromEntries(facets.map((stages, index) => [`f${index}`, stages])) },
    { $project: { match: { $concatArrays: facets.map((_, index) => `$f${index}`) } } },
    { $unwind: '$match' },
  ];
}

function ifAmong(ids: unknown[] | undefined): Data[] {
  return ids ? [{ _id: { $in: ids } }] : [];
}
