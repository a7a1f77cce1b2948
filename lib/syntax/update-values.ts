/**
 * Adds the plugin's values to an update that is made of operators.
 *
 * The server refuses an update that names both a path and an object around it. So a value can't
 * always go under `$set`: it must go inside whatever the update already writes there. To write 42:
 *
 *     path         the update has                  and becomes
 *     no           $set: { a: 1 }                  $set: { a: 1, no: 42 }
 *     meta.no      $set: { meta: { a: 1 } }        $set: { meta: { a: 1, no: 42 } }
 *     meta.no      $unset: { meta: 1 }             $set: { meta: { no: 42 } }
 *     lines.3.no   $push: { lines: { a: 1 } }      $push: { lines: { a: 1, no: 42 } }
 */
import { indexOfFirstAdded } from '../seams/documents';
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

/** A value to write, with its path. An undefined value means that the path is to be unset. */
export type PathValue = readonly [path: Segments, value: unknown];

/**
 * Returns the key under `operator` that names an object or array around the path, if there is one.
 */
export function keyAround(update: Data, operator: string, path: Segments): string | undefined {
  const fields = update[operator];
  if (!isContainer(fields)) return undefined;
  return ancestorsOf(path.join('.')).find((ancestor) => Object.hasOwn(fields, ancestor));
}

/** The operators of an update, each with its paths. */
type Operators = Record<string, Data>;

/**
 * Returns a copy of an update that also writes these values. Each goes inside an object that the
 * update already writes, or else under the operator `fallback`. `result` is the document after the
 * update, which shows at which positions pushed items land.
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
    if (value !== undefined) addField(update, fallback, path.join('.'), value);
    else if (!keyAround(update, '$unset', path)) addField(update, '$unset', path.join('.'), 1);
  }
  return Object.fromEntries(
    Object.entries(update).filter(([, fields]) => Object.keys(fields).length > 0),
  );
}

function addField(update: Operators, operator: string, key: string, operand: unknown): void {
  update[operator] ??= {};
  update[operator][key] = operand;
}

/**
 * Removes what would conflict with writing the path: any operator on the path itself, and an
 * `$unset` of an object around it.
 */
function removeConflicts(
  update: Operators,
  path: Segments,
  value: unknown,
  fallback: string,
): void {
  for (const fields of Object.values(update)) delete fields[path.join('.')];
  const unsetAround = value === undefined ? undefined : keyAround(update, '$unset', path);
  if (!unsetAround) return;
  // Setting an empty object removes the same data as `$unset`, and leaves a place for the value.
  delete update.$unset[unsetAround];
  addField(update, fallback, unsetAround, {});
}

/** Puts the value into an object that the update sets around the path. Returns false if none is. */
function putIntoSetObject(update: Operators, path: Segments, value: unknown): boolean {
  for (const operator of ['$set', '$setOnInsert']) {
    const key = keyAround(update, operator, path);
    if (!key) continue;
    const pathInObject = path.slice(key.split('.').length);
    putValueAt(update[operator], [key, ...pathInObject], value);
    return true;
  }
  return false;
}

/**
 * Puts the value into the item that the update adds at that position of an array. Returns false if
 * the update adds to no array around the path.
 *
 * The path counts positions in the whole array, so the first added item's position is worked out
 * from `result`. If two items are appended and `result` has five, they land at 3 and 4, and
 * `lines.4.no` goes into the second. A value for a stored item is left out, as the update doesn't
 * write that item. `save-steps/array-operators.ts` sees to it that no new number is among those.
 */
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
    const item = items[Number(index) - indexOfFirstAdded(storedCount, $position)];
    if (item) setValueAt(item, rest, value);
    return true;
  }
  return false;
}

/** Returns an update that neither sets nor unsets these paths. The given one is not changed. */
export function withoutPaths(update: Data, paths: ReadonlySet<string>): Data {
  if (paths.size === 0) return update;
  const without = (fields: unknown): Data =>
    Object.fromEntries(Object.entries(fields ?? {}).filter(([path]) => !paths.has(path)));
  // `$set` stays even if it is empty, because an empty update would be taken for a replacement.
  return { ...update, $set: without(update.$set), $unset: without(update.$unset) };
}
