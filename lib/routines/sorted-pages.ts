import type { mongo } from 'mongoose';
import { sequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { batchesFrom } from '../scan/cursor';
import { literal, withVariables, type Expression } from '../scan/expressions';
import { inBatches } from '../support/batches';
import type { Data } from '../support/data';
import { Pages } from './backfill-pages';

/** Sorts documents by a path with missing values last, and then by `_id`. */
function orderBy(sort: string): Expression {
  // As a bare object in `$project`, it would be mapped over a stored array of the same name.
  return withVariables(
    { value: { $ifNull: [`$${sort}`, null] } },
    { isMissing: { $eq: ['$$value', null] }, value: '$$value', id: '$_id' },
  );
}

/** The `_id`s of the matching documents, from one sort on the server. Sorting for each page would take quadratic time. */
export function sortedPages(
  sequence: Sequence,
  filter: Data,
  {
    sort,
    from,
    batchSize,
    readPreference,
  }: { sort: string; from: unknown; batchSize: number; readPreference: mongo.ReadPreferenceMode },
): Pages {
  const { BSON } = sequence.connection.base.mongo;
  const start =
    from === undefined
      ? []
      : [{ $match: { $expr: { $gte: ['$order', literal(orderIn(sequence, sort, from))] } } }];
  const pipeline = [
    { $match: filter },
    { $project: { order: orderBy(sort) } },
    ...start,
    { $sort: { order: 1 } },
  ];
  async function* rows(): AsyncGenerator<Data> {
    for await (const some of batchesFrom<Data>(sequence, pipeline, { readPreference, batchSize }))
      yield* some;
  }
  const batches = inBatches(rows(), undefined, batchSize);
  return new Pages({
    read: async () => (await batches.next()).value ?? [],
    resumeFrom: ({ order }) => Buffer.from(BSON.serialize({ sort, order })).toString('base64url'),
    close: () => batches.return(undefined),
  });
}

function orderIn({ connection, name }: Sequence, sort: string, from: unknown): unknown {
  let token: Data | undefined;
  try {
    token = connection.base.mongo.BSON.deserialize(Buffer.from(String(from), 'base64url'));
  } catch {
    // Refused below.
  }
  if (token?.sort === sort) return token.order;
  throw sequenceError(
    'INVALID_ARGUMENT',
    name,
    'with "sort", "from" takes only the resumeFrom of an earlier call with the same "sort". Pass that, or leave "from" out.',
  );
}
