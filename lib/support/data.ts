import { types } from 'node:util';

/** A plain object: a document's data, a filter or an aggregation expression. */
export type Data = Record<string, unknown>;

/** Plain in any realm: test runners and hot reloaders have an `Object` of their own. */
export function isPlainObject(value: unknown): value is Data {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** The driver's name for a BSON wrapper such as ObjectId or Long. */
export function bsonTypeOf(value: unknown): string | undefined {
  return isPlainObject(value) ? undefined : (value as { _bsontype?: string } | null)?._bsontype;
}

/** What the driver would send for this value: Mongoose's wrappers become plain data. */
export function serializable(value: unknown): unknown {
  const wrapper = value as { toBSON?: () => unknown } | null | undefined;
  return typeof wrapper?.toBSON === 'function' ? wrapper.toBSON() : value;
}

/** Copies nested objects and arrays, and shares the values in them. */
export function copyTree<T>(tree: T): T {
  const value = serializable(tree);
  if (Array.isArray(value)) return value.map(copyTree) as T;
  if (types.isMap(value))
    return new Map([...value].map(([key, item]) => [key, copyTree(item)])) as T;
  if (!isPlainObject(value)) return value as T;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, copyTree(item)])) as T;
}

/** A copy as the driver's `ignoreUndefined` sends it. */
export function withoutUndefined<T>(tree: T): T {
  if (Array.isArray(tree)) return tree.map(withoutUndefined) as T;
  if (!isPlainObject(tree)) return tree;
  const entries = Object.entries(tree).filter(([, item]) => item !== undefined);
  return Object.fromEntries(entries.map(([key, item]) => [key, withoutUndefined(item)])) as T;
}
