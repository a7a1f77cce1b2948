/** Recognises and copies plain data, such as filters, updates and the values of documents. */
import { types } from 'node:util';

/** A plain object: a document's data, a filter or an aggregation expression. */
export type Data = Record<string, unknown>;

/**
 * Whether the value is an object literal, or has no prototype. This doesn't compare with
 * `Object.prototype`, because test runners and hot reloaders have an `Object` of their own.
 */
export function isPlainObject(value: unknown): value is Data {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Returns the driver's name for a BSON wrapper, such as 'ObjectId' or 'Long'. */
export function bsonTypeOf(value: unknown): string | undefined {
  return isPlainObject(value) ? undefined : (value as { _bsontype?: string } | null)?._bsontype;
}

/**
 * Returns the result of the value's `toBSON` method, which is what the driver would send, or the
 * value itself if it has none. For example, a Mongoose subdocument becomes a plain object. This
 * doesn't look for such methods inside the value, as `copyTree` does.
 */
export function serializable(value: unknown): unknown {
  const wrapper = value as { toBSON?: () => unknown } | null | undefined;
  return typeof wrapper?.toBSON === 'function' ? wrapper.toBSON() : value;
}

/** Copies nested objects, arrays and maps. Other values in them, such as dates, are shared. */
export function copyTree<T>(tree: T): T {
  const value = serializable(tree);
  if (Array.isArray(value)) return value.map(copyTree) as T;
  if (types.isMap(value)) {
    return new Map([...value].map(([key, item]) => [key, copyTree(item)])) as T;
  }
  if (!isPlainObject(value)) return value as T;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, copyTree(item)])) as T;
}

/** Returns a copy without undefined properties, as the driver sends it under `ignoreUndefined`. */
export function withoutUndefined<T>(tree: T): T {
  if (Array.isArray(tree)) return tree.map(withoutUndefined) as T;
  if (!isPlainObject(tree)) return tree;
  const entries = Object.entries(tree).filter(([, item]) => item !== undefined);
  return Object.fromEntries(entries.map(([key, item]) => [key, withoutUndefined(item)])) as T;
}
