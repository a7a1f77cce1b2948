import { sequenceError } from '../errors';
import { collectionOf, type Sequence } from '../model/sequence';
import { literal } from '../scan/expressions';
import { isPlainObject, type Data } from '../support/data';

/** A range of `_id`s, for `backfill`. */
export interface IdRange {
  /** The first `_id`, inclusive. */
  from: unknown;
  /** The `_id` to stop before. The last range has none. */
  to?: unknown;
}

/** `$gt` on `_id` matches only its own BSON type. In `$expr` it crosses types, and still uses the index. */
export function idCondition(operator: '$gt' | '$gte' | '$lt', bound: unknown): Data {
  return { $expr: { [operator]: ['$_id', literal(bound)] } };
}

/** Undoes what `JSON.stringify` does to a bound on its way to another process. */
export async function restoreBound(sequence: Sequence, bound: unknown): Promise<unknown> {
  const { MinKey, ObjectId } = sequence.connection.base.mongo;
  if (isPlainObject(bound) && Object.keys(bound).length === 0) return new MinKey();
  if (typeof bound !== 'string') return bound ?? undefined;
  const options = { projection: { _id: 1 }, readPreference: 'primary' } as const;
  const anyId = (filter: Data): Promise<unknown> => collectionOf(sequence).findOne(filter, options);
  if (await anyId({ _id: { $gte: '' } })) return bound;
  if (/^[0-9a-f]{24}$/.test(bound)) return new ObjectId(bound);
  if (!(await anyId({}))) return bound;
  throw sequenceError(
    'INVALID_ARGUMENT',
    sequence.name,
    `the bound ${JSON.stringify(bound)} is text, and no _id is. Pass it with its type, as Extended JSON keeps it.`,
  );
}
