/**
 * Ranges of `_id`s. `split()` cuts a collection into them, so that several processes can backfill
 * one each.
 */
import { sequenceError } from '../errors';
import { collectionOf, type Sequence } from '../model/sequence';
import { literal } from '../scan/expressions';
import { isPlainObject, type Data } from '../support/data';
import { between } from '../support/rules';
import { checkArgument } from './arguments';
import { requireWritable } from './backfill-limits';
import { FilteredScan } from './filtered-scan';
import { seedFirst } from './seed';

/**
 * A range of `_id`s, as `split` returns it. Pass it to `backfill`.
 *
 * @example
 * const ranges = await invoices.split(4);
 * await Promise.all(ranges.map((range) => invoices.backfill(range)));
 */
export interface IdRange {
  /** The first `_id`, inclusive. */
  from: unknown;
  /** The `_id` to stop before. The last range has none. */
  to?: unknown;
}

/**
 * Builds a condition on `_id` that works across BSON types. A plain `$gt` matches only the type of
 * its own operand. In `$expr` it crosses types, and still uses the index.
 */
export function idCondition(operator: '$gt' | '$gte' | '$lt', bound: unknown): Data {
  return { $expr: { [operator]: ['$_id', literal(bound)] } };
}

/**
 * Undoes what `JSON.stringify` does to a `from` or `to` on its way to another process: `MinKey`
 * becomes `{}`, and an ObjectId becomes text.
 */
export async function restoreBound(sequence: Sequence, bound: unknown): Promise<unknown> {
  const { MinKey, ObjectId } = sequence.connection.base.mongo;
  if (isPlainObject(bound) && Object.keys(bound).length === 0) return new MinKey();
  if (typeof bound !== 'string') return bound ?? undefined;
  const options = { projection: { _id: 1 }, readPreference: 'primary' } as const;
  const anyId = (filter: Data): Promise<unknown> => collectionOf(sequence).findOne(filter, options);
  const hasTextIds = await anyId({ _id: { $gte: '' } });
  if (hasTextIds) return bound;
  if (/^[0-9a-f]{24}$/.test(bound)) return new ObjectId(bound);
  const hasDocuments = await anyId({});
  if (!hasDocuments) return bound;
  throw sequenceError(
    'INVALID_ARGUMENT',
    sequence.name,
    `the bound ${JSON.stringify(bound)} is text, and no _id is. Pass it with its type, as Extended JSON keeps it.`,
  );
}

export const aPartCount = between(1, 10_000);

/**
 * Seeds the counters, and cuts the collection into at most `parts` ranges of about equal size. A
 * dry run passes `seeds` as false. Its ranges are then slow to backfill, because the counters
 * aren't ready.
 */
export async function split(sequence: Sequence, parts: number, seeds = true): Promise<IdRange[]> {
  checkArgument(sequence, 'parts', parts, aPartCount);
  await requireWritable(sequence, 'backfill');
  if (seeds) await seedFirst(new FilteredScan(sequence), { isForBackfill: true });

  const collection = collectionOf(sequence);
  const total = Number(await collection.countDocuments(sequence.filter));
  const count = Math.max(1, Math.min(parts, total));
  const startOf = (part: number): number => Math.floor((part * total) / count);
  // The first range has a bound too, so that its backfill doesn't seed again.
  const ranges: IdRange[] = [{ from: new sequence.connection.base.mongo.MinKey() }];
  for (let part = 1; part < count; part++) {
    const previous = ranges[part - 1];
    // Each skip starts at the last bound, so all of them together walk the index once.
    const next = await collection.findOne(
      { ...sequence.filter, ...idCondition('$gte', previous.from) },
      {
        projection: { _id: 1 },
        sort: { _id: 1 },
        hint: { _id: 1 },
        skip: startOf(part) - startOf(part - 1),
      },
    );
    if (!next) break;
    previous.to = next._id;
    ranges.push({ from: next._id });
  }
  return ranges;
}
