/** Reads, writes and compares nested paths such as `lines.0.no`. */
import { types } from 'node:util';
import { dataOf } from '../seams/documents';
import type { Data } from './data';

/** A path split at its dots. Array positions are segments too. */
export type Segments = readonly string[];

/** These are the attributes of a property that was made by assignment. */
const ORDINARY_PROPERTY = { writable: true, enumerable: true, configurable: true };

/** Reads through plain objects, Mongoose documents and maps alike, without running getters. */
export function valueAt(root: unknown, path: Segments): unknown {
  let value = root;
  for (const segment of path) {
    if (typeof value !== 'object' || value === null) return undefined;
    value = types.isMap(value) ? value.get(segment) : dataOf(value)[segment];
  }
  return value;
}

/**
 * Writes a value without running Mongoose's setters. A step on the way that is missing, or is not
 * an object, becomes a new object. For example, setting `['a', 'b']` to 1 in `{}` or in `{ a: 5 }`
 * gives `{ a: { b: 1 } }`.
 *
 * A path may lead through an entry that a `Map` already has, but this never sets an entry. If the
 * entry is missing, the value is not stored. If the last segment is a key of a `Map`, the value
 * becomes a property of that `Map`, which `valueAt` doesn't read.
 */
export function setValueAt(root: object, path: Segments, value: unknown): void {
  let container = dataOf(root);
  for (const segment of path.slice(0, -1)) {
    if (types.isMap(container)) {
      container = dataOf(container.get(segment) ?? {});
      continue;
    }
    // An inherited member, such as `__proto__`, is not the caller's data to write into.
    if (!Object.hasOwn(container, segment) || !isContainer(container[segment])) {
      Object.defineProperty(container, segment, { value: {}, ...ORDINARY_PROPERTY });
    }
    container = dataOf(container[segment] as Data);
  }
  container[path[path.length - 1]] = value;
}

export function deleteValueAt(root: object, path: Segments): void {
  const container = valueAt(root, path.slice(0, -1));
  if (isContainer(container)) delete dataOf(container)[path[path.length - 1]];
}

/** Sets the value, or deletes the path if it is undefined. */
export function putValueAt(root: object, path: Segments, value: unknown): void {
  if (value === undefined) deleteValueAt(root, path);
  else setValueAt(root, path, value);
}

/** Returns the paths that contain a path, outermost first: 'a.b.c' gives 'a' and 'a.b'. */
export function ancestorsOf(path: string): string[] {
  const segments = path.split('.');
  return segments.slice(1).map((_, index) => segments.slice(0, index + 1).join('.'));
}

/** Whether the lists have the same paths, in any order. */
export function areSamePaths(one: readonly string[], other: readonly string[]): boolean {
  return String(one.toSorted()) === String(other.toSorted());
}

/** Whether `path` is `prefix` itself, or lies inside it. */
export function startsWith(path: Segments, prefix: Segments): boolean {
  return prefix.every((segment, depth) => segment === path[depth]);
}

/** Whether the paths are the same, or either lies inside the other. */
export function overlaps(one: Segments, other: Segments): boolean {
  return startsWith(one, other) || startsWith(other, one);
}

/**
 * Whether the value is an object of any kind, so that a path can lead into it. Arrays, maps and
 * dates count too. It need not be the container of a slot.
 */
export function isContainer(value: unknown): value is object {
  return typeof value === 'object' && value !== null;
}
