/** Conditions that make a write miss if its document has changed since it was read. */
import { dataOf } from '../../seams/documents';
import { copyTree, isPlainObject, type Data } from '../../support/data';
import { valueAt, type Segments } from '../../support/paths';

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
 * their top-level fields are compared whole where that is possible, such as `lines` for
 * `lines.7.paid`.
 */
export function ifChanged(paths: readonly Segments[], data: object): Data[] {
  const everyPath = (): Segments[] => Object.keys(dataOf(data)).map((key) => [key]);
  const named = paths.flatMap((path) => (path.length > 0 ? [path] : everyPath()));
  const compared = named.length > MOST_POSITIONS ? byWholeFields(named, data) : named;
  const byName = new Map(compared.map((path) => [path.join('.'), path]));
  return [...byName].map(([name, path]) => ({ [name]: isNot(valueAt(data, path)) }));
}

function byWholeFields(paths: readonly Segments[], data: object): Segments[] {
  const fields = [...new Set(paths.map(([field]) => field))];
  const comparable = new Set(fields.filter((field) => isComparable(valueAt(data, [field]))));
  return paths.map((path) => (comparable.has(path[0]) ? [path[0]] : path));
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

/**
 * Gives the conditions, and adds those for a change at one of `unchangedPaths`. Where many of them
 * name array positions, one comparison of the whole stored array takes their place.
 */
export function withFewPositions(
  conditions: readonly Data[],
  stored: object,
  unchangedPaths: readonly Segments[] = [],
): readonly Data[] {
  const pathOf = (condition: Data): string => Object.keys(condition)[0];
  const hasPosition = (condition: Data): boolean => /\.\d+(\.|$)/.test(pathOf(condition));
  const positional = conditions.filter(hasPosition);
  if (positional.length + unchangedPaths.length <= MOST_POSITIONS)
    return [...conditions, ...ifChanged(unchangedPaths, stored)];
  const paths = positional.map((condition) => pathOf(condition).split('.'));
  const others = conditions.filter((condition) => !hasPosition(condition));
  return [...others, ...ifChanged([...paths, ...unchangedPaths], stored)];
}
