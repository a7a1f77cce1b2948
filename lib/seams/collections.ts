/**
 * Intercepts writes at the point where Mongoose hands them to the driver.
 *
 * Numbering needs to see a write after it has been cast, given its defaults and validated, and with
 * its session. No public hook sees it in that state.
 *
 * Mongoose keeps the collection in three private properties: on the model, on each query and on the
 * documents' prototype. Each of them becomes a getter here, which returns a proxy of the collection
 * with some methods replaced. For example, `Model.insertMany()` ends by calling
 * `model.$__collection.insertMany()`, and so calls the plugin's function. The public
 * `Model.collection` stays the native collection, the one without the proxy.
 */
import {
  changedInMongoose,
  untyped,
  type AnyDocument,
  type AnyModel,
  type Collection,
  type Untyped,
} from './types';

/** The native collection is kept under this key, on a proxy and on the owner of a getter. */
const NATIVE = Symbol('native collection');

/** Returns the function to call in place of a method of the collection, or undefined to keep it. */
export type Overrides = (method: string) => ((...args: never[]) => Promise<unknown>) | undefined;

function standIn(native: Collection, overrides: Overrides): Collection {
  return new Proxy(native, {
    get(_, key) {
      if (key === NATIVE) return native;
      // Awaiting the proxy gives the native collection. Otherwise the proxy would reach the
      // application through `await Model.createCollection()`.
      if (key === 'then') return (resolve: (collection: Collection) => void) => resolve(native);
      const override = typeof key === 'string' ? overrides(key) : undefined;
      return override || Reflect.get(native, key);
    },
  });
}

/**
 * Turns `target[key]`, which holds a collection, into a getter. Each read asks `overridesFor` which
 * methods to replace, and passes it the model, query or document that is being read.
 */
function intercept<Owner>(
  target: Untyped,
  key: PropertyKey,
  overridesFor: (owner: Owner, native: Collection) => Overrides | undefined,
): void {
  // The collection is in a plain property, or under `NATIVE` if `target` or its parent is already
  // intercepted. Reading `target[key]` is the last resort, because it may run an inherited getter.
  // That getter expects a document, and `target` may be a prototype.
  const current =
    Object.getOwnPropertyDescriptor(target, key)?.value ?? target[NATIVE] ?? target[key];
  Object.defineProperty(target, key, {
    configurable: true,
    set(value) {
      // Mongoose copies the collection from one property to another, so this may be a proxy.
      this[NATIVE] = value?.[NATIVE] ?? value;
    },
    get() {
      const native = this[NATIVE];
      const overrides = native && overridesFor(this, native);
      return overrides ? standIn(native, overrides) : native;
    },
  });
  target[key] = current;
}

/**
 * Intercepts `insertMany` and `bulkWrite`, which use the model's collection, and queries, each of
 * which holds the collection in a property of its own.
 */
export function interceptModelWrites(
  model: AnyModel,
  overridesFor: (
    model: AnyModel,
    native: Collection,
    query?: { op: string },
  ) => Overrides | undefined,
): void {
  const { Query, $__collection: collection } = untyped(model);
  if (!collection || !new Query({}, {}, model, collection).mongooseCollection) {
    throw changedInMongoose(model, 'how it reaches the collection');
  }
  intercept(model, '$__collection', overridesFor);
  intercept<{ op: string; model?: AnyModel }>(
    Query.prototype,
    'mongooseCollection',
    (query, native) => overridesFor(query.model ?? model, native, query),
  );
}

/** Intercepts `save()`, which finds the collection under a symbol on the document's prototype. */
export function interceptSaves(
  model: AnyModel,
  overridesFor: (document: AnyDocument, native: Collection) => Overrides | undefined,
): void {
  const key = collectionKeyOf(model.prototype);
  if (!key) throw changedInMongoose(model, 'how save() reaches the collection');
  intercept(model.prototype, key, overridesFor);
  // `useConnection()` deletes that property, so the getter must be installed again.
  const { useConnection } = untyped(model);
  untyped(model).useConnection = function (connection: unknown) {
    const moved = useConnection.call(this, connection);
    intercept(this.prototype, key, overridesFor);
    return moved;
  };
}

/**
 * Finds the symbol under which Mongoose keeps the collection. A class that extends a numbered model
 * has no such property of its own, because Mongoose's assignment went to the setter that it
 * inherits. The symbol is then found on the parent.
 */
function collectionKeyOf(prototype: object): symbol | undefined {
  const own = Object.getOwnPropertySymbols(prototype).find(
    ({ description }) => description === 'mongoose#Model#collection',
  );
  if (own) return own;
  return NATIVE in prototype ? collectionKeyOf(Object.getPrototypeOf(prototype)) : undefined;
}

/**
 * Makes `insertMany` run on the model that it was called on. Once a schema has any `insertMany`
 * hook, and the plugin adds one, Mongoose 8 binds the method to the model that it compiles. With
 * `class Child extends Parent`, `Child.insertMany()` would then run on `Parent`. Mongoose 9 has no
 * `$__insertMany`, and needs nothing.
 */
export function unbindInsertMany(model: AnyModel): void {
  const { $__insertMany: insertMany } = untyped(model.base.Model);
  if (!insertMany) return;
  const options = { useErrorHandlers: true, numCallbackParams: 1 };
  untyped(model).$__insertMany = untyped(model.schema).s.hooks.createWrapper(
    'insertMany',
    insertMany,
    null,
    options,
  );
}

/**
 * Returns a collection without a model. Its calls run no hooks, ignore `sanitizeFilter`, and don't
 * join a transaction through `transactionAsyncLocalStorage`.
 */
export function nativeCollection(connection: object, name: string): Collection {
  return (connection as Untyped).collection(name);
}
