/** Reads the state of a Mongoose document that its public methods don't give. */
import type { Data } from '../support/data';
import { untyped, type AnyDocument, type AnyModel, type AnySchema, type Untyped } from './types';

export function isDocument(value: unknown): value is AnyDocument {
  return (value as Untyped | undefined)?.$isMongooseDocumentPrototype === true;
}

/**
 * Returns the object that holds a document's raw values. Any other object is returned as it is. Raw
 * values go around getters and setters, so every kind of write sees the same value.
 */
export function dataOf(container: object): Data {
  const owner: Untyped = container;
  return owner.$isMongooseDocumentPrototype === true ? owner._doc : owner;
}

export function modelOf(document: AnyDocument): AnyModel {
  return (document as Untyped).constructor as AnyModel;
}

/** Returns the document's schema. `doc.schema` won't do, because a path of that name hides it. */
export function schemaOf(document: AnyDocument): AnySchema {
  return (document as Untyped).$__schema;
}

/**
 * Returns the top-level document. `ownerDocument()` won't do, because it remembers its answer, even
 * for a subdocument that has no parent yet.
 */
export function ownerOf(document: AnyDocument): AnyDocument {
  const parent = (document as Untyped).$isSubdocument && document.$parent();
  return parent ? ownerOf(parent) : document;
}

/**
 * Returns the path of a subdocument in its top-level document, with array positions, such as
 * `['comments', '2']`. The path of a top-level document is empty.
 */
export function positionOf(document: AnyDocument): string[] {
  return ownerOf(document) === document
    ? []
    : (document as Untyped).$__fullPathWithIndexes().split('.');
}

/**
 * Returns the options of the `save()` that is running. They are a new object for each call, and the
 * same object in all of its hooks. Under `bulkSave`, which runs pre-save hooks too, there are none.
 */
export function saveOptionsOf(document: AnyDocument): Data | undefined {
  const { saving, saveOptions } = (document as Untyped).$__;
  return saving ? saveOptions : undefined;
}

/**
 * Returns the paths that the running `save({ pathsToSave })` of a stored document will write, or
 * undefined if the save is not limited.
 *
 * On Mongoose 8, `pathsToSave` limits only `$set`, and changes under other operators are sent
 * anyway. This adds their paths to the save's own `pathsToSave`. Putting a removed number back can
 * turn an `$unset` into a `$set`, and Mongoose would otherwise leave that out.
 */
export function savedPathsOf(document: AnyDocument): string[] | undefined {
  const options = saveOptionsOf(document);
  const listed = options?.pathsToSave;
  if (!options || !Array.isArray(listed) || document.isNew) return undefined;
  if (!modelOf(document).base.version.startsWith('8.')) return listed;

  const sentAnyway = Object.entries(document.getChanges())
    .filter(([operator]) => operator !== '$set')
    .flatMap(([, fields]) => Object.keys(fields));
  const saved = [...new Set([...listed, ...sentAnyway])];
  options.pathsToSave = saved;
  return saved;
}

/**
 * Returns the object in which Mongoose keeps its own state of a document. What is stored there
 * under a symbol is not copied when the document is cloned.
 */
export function stateOf(document: AnyDocument): Untyped {
  return (document as Untyped).$__;
}

/** Whether the document was loaded without some of its paths. */
export function isProjected(document: AnyDocument): boolean {
  return Object.keys(stateOf(document).selected ?? {}).length > 0;
}

export function populatedPathsOf(document: AnyDocument): string[] {
  return Object.keys(stateOf(document).populated ?? {});
}

/** Lists the operators with which Mongoose will save an array. Any other value has none. */
function operatorsOf(value: unknown): string[] {
  return Object.keys(untyped(value)?.$atomics?.() ?? {});
}

/**
 * Whether the value is a Mongoose array that will be saved with an operator such as `$push` or
 * `$pull`, and not written whole.
 */
export function isSavedByOperator(value: unknown): boolean {
  const operators = operatorsOf(value);
  return operators.length > 0 && !operators.includes('$set');
}

/** Whether the value is a Mongoose array that will be saved with `$push` or `$addToSet` alone. */
export function isOnlyAppendedTo(value: unknown): boolean {
  const operators = operatorsOf(value);
  return (
    operators.length > 0 &&
    operators.every((operator) => operator === '$push' || operator === '$addToSet')
  );
}

/**
 * Returns the items that a save will add to an array, or undefined if it changes the array in
 * another way. This copies the array, so call it once for the array and not for each item.
 */
export function appendedTo(value: unknown): unknown[] | undefined {
  if (!isOnlyAppendedTo(value)) return undefined;
  const { $push, $addToSet } = untyped(value).$atomics();
  // Building an update turns the items under these operators into plain data. So the subdocuments
  // are found in the array itself, by how many were added and where.
  const addedCount = ($push?.$each?.length ?? 0) + ($addToSet?.length ?? 0);
  const items = [...(value as unknown[])];
  const firstAdded = indexOfFirstAdded(items.length - addedCount, $push?.$position);
  return items.slice(firstAdded, firstAdded + addedCount);
}

/**
 * Gives the index at which each item of an array was loaded, or undefined for an item that the save
 * adds. After `lines.push({ $each: [line], $position: 0 })`, that is `[undefined, 0, 1]`.
 */
export function loadedIndexesOf(array: readonly unknown[]): (number | undefined)[] {
  const added = new Set(appendedTo(array));
  let nextIndex = 0;
  return Array.from(array, (item) => (added.has(item) ? undefined : nextIndex++));
}

/**
 * Gives the index at which `$push` puts its first item, in an array of `storedCount` items. A
 * negative `$position` counts from the end. Without one, the items are appended.
 */
export function indexOfFirstAdded(storedCount: number, $position?: number | null): number {
  const position = $position ?? storedCount;
  return Math.max(0, position < 0 ? storedCount + position : Math.min(position, storedCount));
}

/**
 * Calls `note` before each `doc.overwrite()` on a document of this model. Afterwards, a path that
 * `overwrite()` left out looks the same as one that was unset on purpose.
 */
export function onOverwrite({ prototype }: AnyModel, note: (document: AnyDocument) => void): void {
  // If the schema has a path of this name, the property is that path's getter and not a method.
  if (Object.getOwnPropertyDescriptor(prototype, 'overwrite')?.get) return;
  const { overwrite } = prototype;
  prototype.overwrite = function (...args: unknown[]) {
    note(this);
    return overwrite.apply(this, args);
  };
}

const AROUND_COPIES = Symbol.for('mongoose-nextval.aroundCopies');

/**
 * Makes `toObject()` and `toJSON()` run through `around`, for every document and subdocument of
 * this model's Mongoose. Later calls do nothing. A copy may run every getter, and this lets the
 * plugin tell that from a hook that reads the number itself.
 */
export function aroundToObject(
  { base }: AnyModel,
  around: (document: AnyDocument, copy: () => unknown) => unknown,
): void {
  const prototype = untyped(base.Document.prototype);
  const { $toObject } = prototype;
  if ($toObject[AROUND_COPIES]) return;
  prototype.$toObject = function (this: AnyDocument, ...args: unknown[]) {
    return around(this, () => $toObject.apply(this, args));
  };
  prototype.$toObject[AROUND_COPIES] = true;
}
