/** The reads that a `bulkWrite` needs, for many operations at a time. */
import { groupBy, inBatches } from '../../support/batches';
import type { Data } from '../../support/data';
import { lookUpOptions, type Call } from '../call';
import { pathsOf } from '../upserts/filters';
import type { Write } from '../upserts/write';

/** The server tries each document on each filter of a batch, so a batch's work grows as its square. */
const FILTERS_IN_A_FACET = 200;

/** Whether the filter can stand inside an `$or` of an aggregation. */
export function isCombinable({ filter }: Write): boolean {
  return !pathsOf(filter).some((path) => path === '$text' || path === '$where');
}

function sizeIn({ model }: Call): (value: unknown) => number {
  return (value) => model.base.mongo.BSON.calculateObjectSize({ value });
}

/** The values at `paths` of the documents that hold any of the `wanted` values, and match `also`. */
export async function* findValues(
  call: Call,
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
      let: Object(call.options.let),
    };
    for await (const { _id } of await call.collection.aggregate(pipeline, options))
      yield _id.values;
  }
}

/** For each write, the first document that it matches. With `among`, the `_id` of each of those that it matches. */
export async function findMatches(
  call: Call,
  writes: readonly Write[],
  among?: unknown[],
): Promise<Map<Write, Data[]>> {
  const matches = new Map(writes.map((write): [Write, Data[]] => [write, []]));
  const within = among ? [{ _id: { $in: among } }] : [];
  for (const write of writes.filter((one) => !isCombinable(one))) {
    const options = { ...write.matching, ...lookUpOptions(call), limit: among ? 0 : 1 };
    matches.set(
      write,
      await (await call.collection.find({ $and: [write.filter, ...within] }, options)).toArray(),
    );
  }
  const byCollation = groupBy(writes.filter(isCombinable), ({ matching }) =>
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
          ? [{ $project: { _id: 1 } }]
          : [...(sort ? [{ $sort: sort }] : []), { $limit: 1 }]),
        { $replaceWith: { index: { $literal: index }, data: '$$ROOT' } },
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
      for await (const { match } of await call.collection.aggregate(pipeline, options)) {
        matches.get(batch[Number(match.index)])?.push(match.data);
      }
    }
  }
  return matches;
}
