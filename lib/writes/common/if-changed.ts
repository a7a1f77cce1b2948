/** Conditions that make a write miss if its document has changed since it was read. */
import { dataOf } from '../../seams/documents';
import { groupBy } from '../../support/batches';
import { copyTree, isPlainObject, type Data } from '../../support/data';
import { valueAt, type Segments } from '../../support/paths';
import { columnOf, columnValue, ifColumnChanged, type Column } from './columns';

/**
 * The most array positions that one filter names. The server looks for each from the array's start,
 * so the time grows with the square of their count.
 */
const MOST_POSITIONS = 100;

/**
 * Gives conditions, one of which a document meets if it differs from `data` at one of these paths.
 * For `[['paid']]` and `{ paid: false }`, that is `[{ paid: { $not: { $eq: false } } }]`.
 *
 * An empty path stands for every top-level field of `data`. With more than `MOST_POSITIONS` paths,
 * their columns are compared where that is possible, such as `paid` of every line for
 * `lines.7.paid`.
 */
export function ifChanged(paths: readonly Segments[], data: object): Data[] {
  const everyPath = (): Segments[] => Object.keys(dataOf(data)).map((key) => [key]);
  const named = paths.flatMap((path) => (path.length > 0 ? [path] : everyPath()));
  return named.length > MOST_POSITIONS
    ? comparedByColumn(named, data)
    : comparedByPath(named, data);
}

function comparedByPath(paths: readonly Segments[], data: object): Data[] {
  const byName = new Map(paths.map((path) => [path.join('.'), path]));
  return [...byName].map(([name, path]) => ({ [name]: isNot(valueAt(data, path)) }));
}

function comparedByColumn(paths: readonly Segments[], data: object): Data[] {
  const groups = groupBy(paths, (path) => columnOf(path, data).join('.'));
  const columns: Column[] = [];
  const otherPaths: Segments[][] = [];
  for (const group of groups.values()) {
    const column = columnOf(group[0], data);
    if (isComparable(columnValue(data, column))) columns.push(column);
    else otherPaths.push(group);
  }
  const conditions = comparedByPath(otherPaths.flat(), data);
  return columns.length > 0 ? [...conditions, ifColumnChanged(columns, data)] : conditions;
}

/** Compares the top-level field of each path whole where that is possible, such as `lines`. */
function comparedByField(paths: readonly Segments[], data: object): Data[] {
  const fields = [...new Set(paths.map(([field]) => field))];
  const comparable = new Set(fields.filter((field) => isComparable(valueAt(data, [field]))));
  const compared = paths.map((path) => (comparable.has(path[0]) ? [path[0]] : path));
  return comparedByPath(compared, data);
}

/**
 * Whether a value that was read is sure to equal the stored one. The server compares keys in their
 * order, but JavaScript sorts numeric keys: a stored `{ '10': 1, '2': 1 }` is read with '2' first.
 */
export function isComparable(value: unknown): boolean {
  if (Array.isArray(value)) return value.every(isComparable);
  if (!isPlainObject(value)) return true;
  const keys = Object.keys(value);
  // Numeric keys are sorted before all others, so the first key tells.
  const mayBeReordered = keys.length > 1 && /^\d+$/.test(keys[0]);
  return !mayBeReordered && Object.values(value).every(isComparable);
}

/**
 * Matches a path that has a value. `$ne: null` won't do: `{ 'lines.0.paid': null }` is true of
 * every array, because the server also looks for a path named '0' in its items.
 */
export const NOT_NULL = { $exists: true, $not: { $type: 'null' } };

/** Matches a path that has another value than this. Null and a missing path count as the same. */
export function isNot(value: unknown): Data {
  return value === undefined || value === null ? NOT_NULL : { $not: { $eq: copyTree(value) } };
}

interface PositionOptions {
  /** The paths that must keep their stored values too. */
  readonly unchangedPaths?: readonly Segments[];
  /** The conditions are for an upsert, in which the server refuses the `$expr` of a column. */
  readonly isForUpsert?: boolean;
}

/**
 * Gives the conditions, and adds those for a change at one of `unchangedPaths`. Where many of them
 * name array positions, one comparison of their columns or of the whole array takes their place.
 */
export function withFewPositions(
  conditions: readonly Data[],
  stored: object,
  { unchangedPaths = [], isForUpsert }: PositionOptions,
): readonly Data[] {
  const pathOf = (condition: Data): string => Object.keys(condition)[0];
  const hasPosition = (condition: Data): boolean => /\.\d+(\.|$)/.test(pathOf(condition));
  const positional = conditions.filter(hasPosition);
  if (positional.length + unchangedPaths.length <= MOST_POSITIONS)
    return [...conditions, ...comparedByPath(unchangedPaths, stored)];
  const paths = positional.map((condition) => pathOf(condition).split('.'));
  const others = conditions.filter((condition) => !hasPosition(condition));
  const compare = isForUpsert ? comparedByField : comparedByColumn;
  return [...others, ...compare([...paths, ...unchangedPaths], stored)];
}
