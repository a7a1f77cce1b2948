/** Notes which paths of a document some code reads. Getters, virtuals and `get()` all end at the raw values. */
import { isPlainObject, type Data } from '../support/data';
import type { Segments } from '../support/paths';
import { untyped, type AnyDocument } from './types';

interface Reads {
  /** The dotted paths whose whole value was seen. */
  readonly whole: Set<string>;
  /** The objects that were only opened, as `meta` is on the way to `meta.status`. */
  readonly opened: Set<string>;
}

/** Runs `work`, and gives the paths that it read. An empty path means that it read the whole document. */
export function pathsReadIn(document: AnyDocument, work: () => void): Segments[] {
  const reads: Reads = { whole: new Set(), opened: new Set() };
  const values: Data = untyped(document)._doc;
  untyped(document)._doc = watched(values, '', reads);
  try {
    work();
  } finally {
    untyped(document)._doc = values;
  }
  const all = [...reads.whole, ...reads.opened];
  // Code that opens an object and reads nothing in it has asked whether the object is there.
  const onlyOpened = [...reads.opened].filter(
    (path) => !all.some((one) => one.startsWith(`${path}.`)),
  );
  return [...new Set([...reads.whole, ...onlyOpened])].map((path) =>
    path === '' ? [] : path.split('.'),
  );
}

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
      const canWatch = isPlainObject(value) && !Object.isFrozen(values);
      (canWatch ? reads.opened : reads.whole).add(inner);
      return canWatch ? watched(value, inner, reads) : value;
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

/** Whether an `init` hook has left something on a freshly loaded document. It may have read any path for that. */
export function hasStateFromHooks(document: AnyDocument): boolean {
  const isAdded = (key: string): boolean => !key.startsWith('$') && key !== '_doc';
  const hasLocals = Object.keys(document.$locals).length > 0;
  return hasLocals || document.isModified() || Object.keys(document).some(isAdded);
}
