/**
 * Compares many paths of a document with their values of an earlier read, in one condition.
 *
 * A condition for each of `lines.0.no` to `lines.9999.no` would be slow, because the server looks
 * for each position from the array's start. Comparing `lines` whole would send the array a second
 * time, and could take the command past MongoDB's 16 MB. So a "column" is compared instead, which is
 * one path of every item:
 *
 *     document    { lines: [{ no: 1, text: 'a' }, { text: 'b' }] }
 *     column      ['lines', EACH_ITEM, 'no']
 *     its value   [1, null]
 */
import { cond, isType, literal, type Expression } from '../../scan/expressions';
import { copyTree, type Data } from '../../support/data';
import { isContainer, valueAt, type Segments } from '../../support/paths';

/** This stands in a column where a path has an array position. No stored key begins with `$`. */
const EACH_ITEM = '$[]';

/** A path with `EACH_ITEM` in place of its array positions. */
export type Column = Segments;

/** Gives the column that a path lies in. A segment of digits may also be the key of a `Map`. */
export function columnOf(path: Segments, data: object): Column {
  return path.map((segment, depth) => {
    const isInArray = Array.isArray(valueAt(data, path.slice(0, depth)));
    return isInArray ? EACH_ITEM : segment;
  });
}

/**
 * Reads a column. Whatever is missing or has another shape gives null. `columnExpression` must give
 * the same result on the server, or a write would miss though nothing has changed.
 */
export function columnValue(value: unknown, [segment, ...rest]: Column): unknown {
  if (segment === undefined) return copyTree(value) ?? null;
  if (segment === EACH_ITEM) {
    return Array.isArray(value) ? Array.from(value, (item) => columnValue(item, rest)) : null;
  }
  const isObject = isContainer(value) && !Array.isArray(value);
  return isObject ? columnValue(valueAt(value, [segment]), rest) : null;
}

/** Builds the expression that reads a column from `source`, such as `$$ROOT`. */
function columnExpression(source: string, [segment, ...rest]: Column): Expression {
  if (segment === undefined) return { $ifNull: [source, null] };
  if (segment === EACH_ITEM) {
    const items = { $map: { input: source, in: columnExpression('$$this', rest) } };
    return cond(isType(source, 'array'), items, null);
  }
  return cond(isType(source, 'object'), columnExpression(`${source}.${segment}`, rest), null);
}

/** Gives the condition that a document meets if it differs from `data` in one of these columns. */
export function ifColumnChanged(columns: readonly Column[], data: object): Data {
  const onServer = columns.map((column) => columnExpression('$$ROOT', column));
  const asRead = columns.map((column) => columnValue(data, column));
  return { $expr: { $ne: [onServer, literal(asRead)] } };
}
