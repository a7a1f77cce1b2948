import { untyped } from '../seams/types';
import { copyTree, type Data } from '../support/data';
import {
  ancestorsOf,
  isContainer,
  putValueAt,
  setValueAt,
  valueAt,
  type Segments,
} from '../support/paths';

export type PathValue = readonly [path: Segments, value: unknown];

/** The key under `operator` that names an object or array around the path. */
export function keyAround(update: Data, operator: string, path: Segments): string | undefined {
  const fields = update[operator];
  if (!isContainer(fields)) return undefined;
  return ancestorsOf(path.join('.')).find((ancestor) => Object.hasOwn(fields, ancestor));
}

/** The operators of an update, each with its paths. */
type Operators = Record<string, Data>;

/**
 * A copy of an update that also writes these values: inside an object that it writes already, or
 * else under `fallback`. An undefined value is unset.
 * `result` is the document after the update, which shows where pushes land.
 */
export function withValues(
  original: Data,
  values: readonly PathValue[],
  fallback: '$set' | '$setOnInsert',
  result: object,
): Data {
  const update = copyTree(original) as Operators;
  for (const [path, value] of values) {
    removeConflicts(update, path, value, fallback);
    const isPlaced =
      putIntoSetObject(update, path, value) || putIntoAddedItem(update, path, value, result);
    if (isPlaced) continue;
    if (value !== undefined) (update[fallback] ??= {})[path.join('.')] = value;
    else if (!keyAround(update, '$unset', path)) (update.$unset ??= {})[path.join('.')] = 1;
  }
  return Object.fromEntries(
    Object.entries(update).filter(([, fields]) => Object.keys(fields).length > 0),
  );
}

/** Naming a path twice, or a path and its parent, is a conflict to the server. */
function removeConflicts(
  update: Operators,
  path: Segments,
  value: unknown,
  fallback: string,
): void {
  for (const fields of Object.values(update)) delete fields[path.join('.')];
  const unsetAround = value === undefined ? undefined : keyAround(update, '$unset', path);
  if (!unsetAround) return;
  // The object loses all that it has, and then gets the value.
  delete update.$unset[unsetAround];
  (update[fallback] ??= {})[unsetAround] = {};
}

/** Says whether the update sets an object around the path. */
function putIntoSetObject(update: Operators, path: Segments, value: unknown): boolean {
  for (const operator of ['$set', '$setOnInsert']) {
    const key = keyAround(update, operator, path);
    if (!key) continue;
    putValueAt(update[operator], [key, ...path.slice(key.split('.').length)], value);
    return true;
  }
  return false;
}

/** Says whether the update adds items to an array around the path. */
function putIntoAddedItem(
  update: Operators,
  path: Segments,
  value: unknown,
  result: object,
): boolean {
  for (const operator of ['$push', '$addToSet']) {
    const key = keyAround(update, operator, path);
    if (!key) continue;
    const arrayPath = key.split('.');
    const [index, ...rest] = path.slice(arrayPath.length);
    const operand = untyped(update[operator][key]);
    const { $each: items = [operand], $position } = operand;
    const storedCount = (valueAt(result, arrayPath) as unknown[]).length - items.length;
    const firstAdded =
      $position < 0
        ? Math.max(0, storedCount + $position)
        : Math.min($position ?? storedCount, storedCount);
    const item = items[Number(index) - firstAdded];
    if (item) setValueAt(item, rest, value);
    return true;
  }
  return false;
}

/** A copy of an update that neither sets nor unsets these paths. */
export function withoutPaths(update: Data, paths: ReadonlySet<string>): Data {
  if (paths.size === 0) return update;
  const without = (fields: unknown): Data =>
    Object.fromEntries(Object.entries(fields ?? {}).filter(([path]) => !paths.has(path)));
  // The server matches for an empty `$set`, and takes an empty update for a replacement.
  return { ...update, $set: without(update.$set), $unset: without(update.$unset) };
}
