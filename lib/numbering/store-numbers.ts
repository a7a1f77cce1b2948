/** Stores the values that stored documents were given in memory. */
import type { WriteContext } from '../model/context';
import { collectionOf } from '../model/sequence';
import { cond, isType, literal, withVariables, type Expression } from '../scan/expressions';
import { groupBy } from '../support/batches';
import type { Data } from '../support/data';
import { valueAt, type Segments } from '../support/paths';
import { isBlank } from '../values/values';
import type { Slot } from './slot';

export interface BatchOptions {
  readonly context: WriteContext;
  /** What each document must still match when it is written. */
  readonly filter: Data;
  /** Keeps concurrent batches' numbers in order. */
  readonly inOrder?: <T>(draw: () => Promise<T>) => Promise<T>;
  /** Replace the value, and move the old one to this path. */
  readonly keepOldIn?: string;
  /** The date that a document's new value is for, where that is not its own. */
  readonly dateOf?: (data: Data) => Date | undefined;
  /** The scope that a document counts for, where it lacks a path. */
  readonly lackingScopeOf?: (data: Data) => readonly unknown[];
  /** More options for the write. */
  readonly writeOptions?: Data;
}

/** A document as it was read, and the slot of a copy that gets the new values. */
export interface DocumentToFill {
  readonly data: Data;
  readonly slot: Slot;
}

/** Leaves out a document whose scope, date or value is no longer what was read. Gives how many it wrote. */
export async function storeNumbers(
  stored: readonly DocumentToFill[],
  options: BatchOptions,
): Promise<number> {
  let written = 0;
  for (const group of groupBy(stored, ({ slot }) => slot.sequence).values())
    written += await writeGroup(group, options);
  return written;
}

/** One pipeline update for the batch, which the server runs about twice as fast as an update for each document. */
async function writeGroup(
  stored: readonly DocumentToFill[],
  { filter, context: { session }, keepOldIn, writeOptions }: BatchOptions,
): Promise<number> {
  const { sequence } = stored[0].slot;
  const ids = stored.map(({ data }) => data._id);
  const index = positionAmong(ids);
  const forEach = (body: unknown): Data => withVariables({ index }, body);
  const itsOwn = (list: readonly unknown[]): Data => ({ $arrayElemAt: [literal(list), '$$index'] });
  const before = (path: string): unknown[] =>
    stored.map(({ data }) => valueAt(data, path.split('.')) ?? null);
  const after = (leaf: Segments): unknown[] =>
    stored.map(({ slot }) => valueAt(slot.container, leaf) ?? null);

  const hasValues = stored.some(({ data }) => !isBlank(valueAt(data, sequence.leaf)));
  const checks = [...sequence.readPaths, ...(hasValues ? [sequence] : [])].map(({ path }) => ({
    $eq: [{ $ifNull: [`$${path}`, null] }, itsOwn(before(path))],
  }));
  const values = sequence.writtenPaths.map(({ path, leaf }) => {
    const list = after(leaf);
    return [
      path,
      forEach(list.includes(null) ? { $ifNull: [itsOwn(list), '$$REMOVE'] } : itsOwn(list)),
    ];
  });
  const defaults = sequence.scope
    .filter(({ segments }) =>
      stored.some(
        ({ data, slot }) =>
          valueAt(data, segments) === undefined && valueAt(slot.container, segments) !== undefined,
      ),
    )
    .map(({ path, segments }) => [
      path,
      cond(isType(`$${path}`, 'missing'), forEach(itsOwn(after(segments))), `$${path}`),
    ]);
  const old = keepOldIn ? [[keepOldIn, `$${sequence.path}`]] : [];

  // With the connection's `w: 0`, the server wouldn't say how many documents it wrote.
  const isUnacknowledged =
    !session?.inTransaction() && sequence.connection.getClient().writeConcern?.w === 0;
  const { modifiedCount } = await collectionOf(sequence).updateMany(
    {
      $and: [
        { _id: { $in: ids } },
        filter,
        ...(checks.length > 0 ? [{ $expr: forEach({ $and: checks }) }] : []),
      ],
    },
    [{ $set: Object.fromEntries([...old, ...defaults, ...values]) }],
    { session, ...(isUnacknowledged && { writeConcern: { w: 1 } }), ...writeOptions },
  );
  return modifiedCount;
}

/** Below this, comparing with each `_id` is faster than halving again. */
const SHORT_LIST = 32;

/**
 * Where the document's `_id` is in the list. In an update, `$indexOfArray` compares with each item,
 * so a batch's time would grow with its square. This halves a list that is in `_id` order, as most
 * are, and searches all of it only after a miss.
 */
function positionAmong(ids: readonly unknown[]): Expression {
  if (ids.length <= SHORT_LIST) return { $indexOfArray: [literal(ids), '$_id'] };
  const between = (from: number, to: number): Expression => {
    if (to - from <= SHORT_LIST) return { $indexOfArray: ['$$ids', '$_id', from, to] };
    const middle = (from + to) >> 1;
    const isBefore = { $lt: ['$_id', literal(ids[middle])] };
    return cond(isBefore, between(from, middle), between(middle, to));
  };
  const orAnywhere = cond({ $gte: ['$$near', 0] }, '$$near', { $indexOfArray: ['$$ids', '$_id'] });
  return withVariables(
    { ids: literal(ids) },
    withVariables({ near: between(0, ids.length) }, orAnywhere),
  );
}
