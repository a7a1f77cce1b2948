/**
 * Where Mongoose hands writes to the driver. There they are cast, defaulted and validated, and
 * have their session; no public hook sees them so. `Model.collection` stays the native one.
 */
import {
  changedInMongoose,
  untyped,
  type AnyDocument,
  type AnyModel,
  type Collection,
  type Untyped,
} from './types';

const NATIVE = Symbol('native collection');

/** Gives the function to call in place of a method of the native collection, if there is one. */
export type Overrides = (method: string) => ((...args: never[]) => Promise<unknown>) | undefined;

function standIn(native: Collection, overrides: Overrides): Collection {
  return new Proxy(native, {
    get(_, key) {
      if (key === NATIVE) return native;
      // `await Model.createCollection()` gives the application the native collection.
      if (key === 'then') return (resolve: (collection: Collection) => void) => resolve(native);
      return (typeof key === 'string' && overrides(key)) || Reflect.get(native, key);
    },
  });
}

function intercept<Owner>(
  target: Untyped,
  key: PropertyKey,
  overridesFor: (container: Owner, native: Collection) => Overrides | undefined,
): void {
  // An inherited getter expects a document, and not a prototype.
  const current =
    Object.getOwnPropertyDescriptor(target, key)?.value ?? target[NATIVE] ?? target[key];
  Object.defineProperty(target, key, {
    configurable: true,
    set(value) {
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

/** `insertMany` and `bulkWrite` reach the collection through the model, and queries through a copy. */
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

/** `save` reaches it through a symbol on the document's prototype. */
export function interceptSaves(
  model: AnyModel,
  overridesFor: (document: AnyDocument, native: Collection) => Overrides | undefined,
): void {
  const key = collectionKeyOf(model.prototype);
  if (!key) throw changedInMongoose(model, 'how save() reaches the collection');
  intercept(model.prototype, key, overridesFor);
  // Moving a model deletes that property.
  const { useConnection } = untyped(model);
  untyped(model).useConnection = function (connection: unknown) {
    const moved = useConnection.call(this, connection);
    intercept(this.prototype, key, overridesFor);
    return moved;
  };
}

/** A class that extends a numbered model has set the collection through its parent's property. */
function collectionKeyOf(prototype: object): symbol | undefined {
  const own = Object.getOwnPropertySymbols(prototype).find(
    ({ description }) => description === 'mongoose#Model#collection',
  );
  return (
    own ?? (NATIVE in prototype ? collectionKeyOf(Object.getPrototypeOf(prototype)) : undefined)
  );
}

/** With any `insertMany` hook, such as the guard's, 8 sends a subclass's call to the first model. */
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

/** The native collection runs no hook, passes by `sanitizeFilter`, and joins no ambient transaction. */
export function nativeCollection(connection: object, name: string): Collection {
  return (connection as Untyped).collection(name);
}
