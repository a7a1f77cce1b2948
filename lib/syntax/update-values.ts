import { untyped } from '../seams/types';
import { copyTree, type Data } from '../support/data';
import { putValueAt, setValueAt, valueAt, type Segments } from '../support/paths';

export type PathValue = readonly [path: Segments, value: unknown];

/** The key under `operator` that names an object or array around the path. */
export function keyAround(update: Data, operator: string, path: Segments): string | undefined {
  const dotted = path.join('.');
  return Object.keys(update[operator] ?? {}).find((key) => dotted.startsWith(`${key}.`));
}

/**
 * A copy of an update that also writes these values: inside an object that it writes already, or
 * else under `fallback`. An undefined value is taken out, and with `unsets` also removed where it is stored.
 * `result` is the document after the update, which shows where pushes land.
 */
export function withValues(
  original: Data,
  values: readonly PathValue[],
  fallback: '$set' | '$setOnInsert',
  result: object,
  unsets = true,
): Data {
  const update = untyped(copyTree(original));
  for (const [path, value] of values) {
    // Naming a path twice, or a path and its parent, is a conflict to the server.
    for (const fields of Object.values(update)) delete fields[path.join('.')];
    const unset = keyAround(update, '$unset', path);
    if (unset && value === undefined) continue;
    if (unset) {
      delete update.$unset[unset];
      (update[fallback] ??= {})[unset] = {};
    }
    const operator = ['$set', '$setOnInsert', '$push', '$addToSet'].find((name) =>
      keyAround(update, name, path),
    );
    const key = operator && keyAround(update, operator, path);
    if (!key) {
      if (value !== undefined) (update[fallback] ??= {})[path.join('.')] = value;
      else if (unsets) (update.$unset ??= {})[path.join('.')] = 1;
      continue;
    }
    const [index, ...rest] = path.slice(key.split('.').length);
    if (operator.startsWith('$set')) {
      putValueAt(update[operator], [key, index, ...rest], value);
    } else {
      const { $each = [update[operator][key]], $position } = update[operator][key];
      const before = (valueAt(result, key.split('.')) as unknown[]).length - $each.length;
      const first =
        $position < 0 ? Math.max(0, before + $position) : Math.min($position ?? before, before);
      const item = $each[Number(index) - first];
      if (item) setValueAt(item, rest, value);
    }
  }
  return Object.fromEntries(
    Object.entries(update).filter(([, fields]) => Object.keys(fields).length > 0),
  );
}

/** A copy of an update that neither sets nor unsets these paths. */
export function withoutPaths(update: Data, paths: ReadonlySet<string>): Data {
  if (paths.size === 0) return update;
  const without = (fields: unknown): Data =>
    Object.fromEntries(Object.entries(fields ?? {}).filter(([path]) => !paths.has(path)));
  // The server matches for an empty `$set`, and takes an empty update for a replacement.
  return { ...update, $set: without(update.$set), $unset: without(update.$unset) };
}
