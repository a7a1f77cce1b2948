/**
 * Writes the numbers that a batch of stored documents was given in memory.
 *
 * One pipeline update writes the whole batch, which the server runs about twice as fast as an
 * update for each document. The update has a list of the `_id`s and a list of values for each path.
 * Each document finds its `_id` in the first, and takes the values at that index:
 *
 *     _id    [ a,  b,  c]
 *     no     [41, 42, 43]    b is at index 1, so it gets 42
 */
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
  /** The path to which the old value is moved, if the new number replaces one. */
  readonly keepOldIn?: string;
  /** The date that a document's new value is for, where that is not its own. */
  readonly dateOf?: (data: Data) => Date | undefined;
  /**
   * Gives the scope that a document is counted in, with one value for each scope path. A value is
   * used only where the document's own is missing or null.
   */
  readonly lackingScopeOf?: (data: Data) => readonly unknown[];
  /** More options for the write. */
  readonly writeOptions?: Data;
}

/** A document as it was read, and the slot of a copy that gets the new values. */
export interface DocumentToFill {
  readonly data: Data;
  readonly slot: Slot;
}

/**
 * Writes the numbers, and gives how many documents it wrote. It leaves out a document whose scope,
 * date or value is no longer what was read.
 */
export async function storeNumbers(
  stored: readonly DocumentToFill[],
  options: BatchOptions,
): Promise<number> {
  let written = 0;
  for (const group of groupBy(stored, ({ slot }) => slot.sequence).values())
    written += await writeGroup(group, options);
  return written;
}

/** Writes documents that all have the same sequence. */
async function writeGroup(
  stored: readonly DocumentToFill[],
  { filter, context: { session }, keepOldIn, writeOptions }: BatchOptions,
): Promise<number> {
  const { sequence } = stored[0].slot;
  const ids = stored.map(({ data }) => data._id);
  const index = positionAmong(ids);
  const withIndex = (body: unknown): Data => withVariables({ index }, body);

  const unchanged = unchangedSinceRead(stored);
  const conditions: Data[] = [{ _id: { $in: ids } }, filter];
  if (unchanged.length > 0) conditions.push({ $expr: withIndex({ $and: unchanged }) });

  const fields: [path: string, value: unknown][] = [];
  if (keepOldIn) fields.push([keepOldIn, `$${sequence.path}`]);
  for (const { path, segments } of sequence.scope) {
    if (!stored.some((document) => wasGivenDefault(document, segments))) continue;
    const defaultValue = withIndex(itemAtIndex(newValuesAt(stored, segments)));
    fields.push([path, cond(isType(`$${path}`, 'missing'), defaultValue, `$${path}`)]);
  }
  for (const { path, leaf } of sequence.writtenPaths) {
    const values = newValuesAt(stored, leaf);
    const value = itemAtIndex(values);
    fields.push([
      path,
      withIndex(values.includes(null) ? { $ifNull: [value, '$$REMOVE'] } : value),
    ]);
  }

  // With the connection's `w: 0`, the server wouldn't say how many documents it wrote.
  const isUnacknowledged =
    !session?.inTransaction() && sequence.connection.getClient().writeConcern?.w === 0;
  const { modifiedCount } = await collectionOf(sequence).updateMany(
    { $and: conditions },
    [{ $set: Object.fromEntries(fields) }],
    { session, ...(isUnacknowledged && { writeConcern: { w: 1 } }), ...writeOptions },
  );
  return modifiedCount;
}

/**
 * Gives expressions that are all true of a document whose scope, date and value are as they were
 * read.
 */
function unchangedSinceRead(stored: readonly DocumentToFill[]): Data[] {
  const { sequence } = stored[0].slot;
  const paths = sequence.readPaths.map(({ path }) => path);
  const hasValues = stored.some(({ data }) => !isBlank(valueAt(data, sequence.leaf)));
  if (hasValues) paths.push(sequence.path);
  return paths.map((path) => {
    const valuesRead = stored.map(({ data }) => valueAt(data, path.split('.')) ?? null);
    return { $eq: [{ $ifNull: [`$${path}`, null] }, itemAtIndex(valuesRead)] };
  });
}

function wasGivenDefault({ data, slot }: DocumentToFill, scopePath: Segments): boolean {
  return valueAt(data, scopePath) === undefined && valueAt(slot.container, scopePath) !== undefined;
}

function newValuesAt(stored: readonly DocumentToFill[], path: Segments): unknown[] {
  return stored.map(({ slot }) => valueAt(slot.container, path) ?? null);
}

/**
 * Gives the expression for the current document's item, in a list that has one for each document.
 */
function itemAtIndex(list: readonly unknown[]): Data {
  return { $arrayElemAt: [literal(list), '$$index'] };
}

/** Below this, comparing with each `_id` is faster than halving again. */
const SHORT_LIST = 32;

/**
 * Gives the expression for the index of the document's `_id` in the list. In an update,
 * `$indexOfArray` compares with each item, so a batch's time would grow with the square of its
 * size. Most lists are in `_id` order, so this does a binary search, and searches the whole list
 * only if that finds nothing.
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
