/**
 * Finds out which paths of a document some code reads, such as an application's `when` function.
 *
 * Getters, virtuals and `get()` all end at the document's raw values. So those are swapped for a
 * proxy while the code runs. For `doc.meta.status === 'paid'`, the proxy sees that `meta` is opened
 * and `meta.status` is read. The result is the one path `['meta', 'status']`.
 */
import { isPlainObject, type Data } from '../support/data';
import type { Segments } from '../support/paths';
import { untyped, type AnyDocument } from './types';

interface Reads {
  /** The code may depend on the whole value of each of these dotted paths. */
  readonly whole: Set<string>;
  /** The code only stepped into these objects, as into `meta` on the way to `meta.status`. */
  readonly opened: Set<string>;
}

/** Runs `work`, and returns the paths that it read. An empty path stands for the whole document. */
export function pathsReadIn(document: AnyDocument, work: () => void): Segments[] {
  const reads: Reads = { whole: new Set(), opened: new Set() };
  const values: Data = untyped(document)._doc;
  untyped(document)._doc = watched(values, '', reads);
  try {
    work();
  } finally {
    untyped(document)._doc = values;
  }
  if (reads.whole.size + reads.opened.size === 0) return [];
  for (const path of reads.whole) reads.opened.delete(path);
  const all = [...reads.whole, ...reads.opened];
  // Code that opens an object and reads nothing in it has asked whether the object is there.
  const onlyOpened = [...reads.opened].filter(
    (path) => !all.some((other) => other.startsWith(`${path}.`)),
  );
  return [...reads.whole, ...onlyOpened].map((path) => (path === '' ? [] : path.split('.')));
}

/** Returns a proxy of the object at `path`, which notes in `reads` what is read through it. */
function watched(values: Data, path: string, reads: Reads): Data {
  // Mongoose probes objects for its own `$` members, and no stored path has such a name.
  const pathTo = (key: string | symbol): string | undefined => {
    if (typeof key !== 'string' || !/^[^$.][^.]*$/.test(key)) return undefined;
    return path === '' ? key : `${path}.${key}`;
  };
  return new Proxy(values, {
    get(_, key) {
      const value: unknown = Reflect.get(values, key);
      const inner = pathTo(key);
      if (inner === undefined) return value;
      // A proxy must give a frozen object's values as they are.
      if (isPlainObject(value) && !Object.isFrozen(values)) {
        reads.opened.add(inner);
        return watched(value, inner, reads);
      }
      reads.whole.add(inner);
      return value;
    },
    has(_, key) {
      reads.whole.add(pathTo(key) ?? path);
      return Reflect.has(values, key);
    },
    getOwnPropertyDescriptor(_, key) {
      // Mongoose asks this first, and reads no further if the path is missing.
      const inner = pathTo(key);
      if (inner !== undefined) reads.opened.add(inner);
      return Reflect.getOwnPropertyDescriptor(values, key);
    },
    ownKeys() {
      reads.whole.add(path);
      return Reflect.ownKeys(values);
    },
  });
}

/**
 * Whether an `init` hook has left something on a freshly loaded document. The hook may have read
 * any path to compute that, so `pathsReadIn` can't tell what later code depends on.
 */
export function hasStateFromHooks(document: AnyDocument): boolean {
  const isAdded = (key: string): boolean => !key.startsWith('$') && key !== '_doc';
  const hasLocals = Object.keys(document.$locals).length > 0;
  return hasLocals || document.isModified() || Object.keys(document).some(isAdded);
}
