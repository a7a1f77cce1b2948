/** The reads that a `bulkWrite` needs, for many operations at a time. */
import { literal } from '../../scan/expressions';
import { groupBy, inBatches } from '../../support/batches';
import { bsonTypeOf, isPlainObject, type Data } from '../../support/data';
import { isCombinable, plainEqualitiesOf } from '../../syntax/filters';
import { scopeJson } from '../../values/scope';
import { lookUpOptions, type DriverCall } from '../common/call';
import type { QueryWrite } from '../update-steps/query-write';

/** The server tries each document on each filter of a batch, so a batch's work grows as its square. */
const FILTERS_IN_A_FACET = 200;

/** `$sort` knows only 1 and -1. The driver reads a sort's other spellings, such as 'desc', for `find` alone. */
function fitsInFacet(write: QueryWrite): boolean {
  const { sort = {} } = write.matching;
  const isPlainSort =
    isPlainObject(sort) && Object.values(sort).every((order) => order === 1 || order === -1);
  return isPlainSort && isCombinable(write);
}

function sizeIn({ model }: DriverCall): (value: unknown) => number {
  return (value) => model.base.mongo.BSON.calculateObjectSize({ value });
}

/** The values at `paths` of the documents that hold any of the `wanted` values, and match `also`. */
export async function* findValues(
  call: DriverCall,
  paths: readonly string[],
  wanted: Iterable<unknown[]>,
  also?: Data,
): AsyncGenerator<unknown[]> {
  for await (const batch of inBatches(wanted, sizeIn(call))) {
    const filterFor = (values: unknown[]): Data =>
      Object.fromEntries(paths.map((path, index) => [path, { $eq: values[index] }]));
    const any =
      paths.length === 1
        ? { [paths[0]]: { $in: batch.map(([value]) => value) } }
        : { $or: batch.map(filterFor) };
    const pipeline = [
      { $match: also ? { $and: [any, also] } : any },
      ...(batch.length === 1 ? [{ $limit: 1 }] : []),
      { $group: { _id: { values: paths.map((path) => `$${path}`) } } },
    ];
    const options = {
      ...lookUpOptions(call),
      batchSize: batch.length + 1,
      let: call.options.let ?? {},
    };
    for await (const { _id } of await call.collection.aggregate(pipeline, options))
      yield _id.values;
  }
}

/** For each write, the first document that it matches, if any. */
export async function findMatches(
  call: DriverCall,
  writes: readonly QueryWrite[],
): Promise<Map<QueryWrite, Data | undefined>> {
  const read = async (filter: Data, options: Data): Promise<Data[]> =>
    (await call.collection.find(filter, { ...options, ...lookUpOptions(call) })).toArray();
  if (writes.length === 1) {
    const [match] = await read(writes[0].filter, { ...writes[0].matching, limit: 1 });
    return new Map([[writes[0], match]]);
  }
  const found = await findMatchingIds(
    call,
    writes.filter((write) => idNamedBy(write) === undefined),
  );
  const ids = writes.map((write) => idNamedBy(write) ?? found.get(write)![0]);
  const byId = new Map<string, Data>();
  const known = ids.filter((id) => id !== undefined);
  for await (const batch of inBatches(known, sizeIn(call))) {
    for (const data of await read({ _id: { $in: batch } }, { batchSize: batch.length + 1 }))
      byId.set(scopeJson(data._id), data);
  }
  return new Map(
    writes.map((write, at) => [
      write,
      ids[at] === undefined ? undefined : byId.get(scopeJson(ids[at])),
    ]),
  );
}

/** Where the filter is only an `_id` that no collation can hold equal to another. */
function idNamedBy({ filter }: QueryWrite): unknown {
  const equalities = plainEqualitiesOf(filter);
  const id = equalities?.size === 1 ? equalities.get('_id') : undefined;
  return typeof id === 'number' || bsonTypeOf(id) === 'ObjectId' ? id : undefined;
}

/**
 * For each write, the `_id` of its first match. With `among`, each of those that it matches.
 * The answer of a `$facet` is one document, so it can't hold the matches themselves.
 */
export async function findMatchingIds(
  call: DriverCall,
  writes: readonly QueryWrite[],
  among?: unknown[],
): Promise<Map<QueryWrite, unknown[]>> {
  const matches = new Map(writes.map((write): [QueryWrite, unknown[]] => [write, []]));
  const within = among ? [{ _id: { $in: among } }] : [];
  for (const write of writes.filter((one) => !fitsInFacet(one))) {
    const options = { ...write.matching, ...lookUpOptions(call), limit: among ? 0 : 1 };
    for await (const { _id } of await call.collection.find(
      { $and: [write.filter, ...within] },
      { ...options, projection: { _id: 1 } },
    ))
      matches.get(write)!.push(_id);
  }
  const byCollation = groupBy(writes.filter(fitsInFacet), ({ matching }) =>
    JSON.stringify(matching.collation),
  );
  for (const group of byCollation.values()) {
    for await (const batch of inBatches(
      group,
      ({ filter }) => sizeIn(call)(filter),
      FILTERS_IN_A_FACET,
    )) {
      const facets = batch.map(({ filter, matching: { sort } }, index) => [
        { $match: filter },
        ...(among
          ? []
          : [...(Object.keys(sort ?? {}).length > 0 ? [{ $sort: sort }] : []), { $limit: 1 }]),
        { $project: { index: literal(index) } },
      ]);
      const pipeline = [
        { $match: { $and: [{ $or: batch.map(({ filter }) => filter) }, ...within] } },
        { $facet: Object.fromEntries(facets.map((stages, index) => [`f${index}`, stages])) },
        { $project: { match: { $concatArrays: facets.map((_, index) => `$f${index}`) } } },
        { $unwind: '$match' },
      ];
      const { collation, let: variables } = batch[0].matching;
      const options = {
        ...lookUpOptions(call),
        collation,
        let: variables,
        batchSize: batch.length + 1,
      };
      for await (const { match } of await call.collection.aggregate(pipeline, options))
        matches.get(batch[Number(match.index)])!.push(match._id);
    }
  }
  return matches;
}
