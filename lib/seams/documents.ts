/** What a document knows and doesn't tell through public methods. */
import type { Data } from '../support/data';
import { untyped, type AnyDocument, type AnyModel, type AnySchema, type Untyped } from './types';

export function isDocument(value: unknown): value is AnyDocument {
  return (value as Untyped | undefined)?.$isMongooseDocumentPrototype === true;
}

/** A document's raw values. Going around getters and setters gives every path the same value. */
export function dataOf(container: object): Data {
  const owner: Untyped = container;
  return owner.$isMongooseDocumentPrototype === true ? owner._doc : owner;
}

export function modelOf(document: AnyDocument): AnyModel {
  return (document as Untyped).constructor as AnyModel;
}

/** `doc.schema` is hidden by a path of that name. */
export function schemaOf(document: AnyDocument): AnySchema {
  return (document as Untyped).$__schema;
}

/** The top-level document. `ownerDocument()` would remember its answer, also for a subdocument that has no parent yet. */
export function ownerOf(document: AnyDocument): AnyDocument {
  const parent = (document as Untyped).$isSubdocument && document.$parent();
  return parent ? ownerOf(parent) : document;
}

/** Where a subdocument is in its owner, with array positions: ['comments', '2']. */
export function positionOf(document: AnyDocument): string[] {
  return ownerOf(document) === document
    ? []
    : (document as Untyped).$__fullPathWithIndexes().split('.');
}

/**
 * The options of the `save()` that is running: a new object for each call, and the same in all of
 * its hooks. `bulkSave` runs pre-save hooks too, and has none.
 */
export function saveOptionsOf(document: AnyDocument): Data | undefined {
  const { saving, saveOptions } = (document as Untyped).$__;
  return saving ? saveOptions : undefined;
}

/** The paths that the running `save()` of a stored document is limited to, if it is. */
export function savedPathsOf(document: AnyDocument): string[] | undefined {
  const paths = saveOptionsOf(document)?.pathsToSave;
  if (!Array.isArray(paths) || document.isNew) return undefined;
  if (!modelOf(document).base.version.startsWith('8.')) return paths;
  // 8 leaves out only what it would `$set`.
  const others = Object.entries(document.getChanges()).filter(([operator]) => operator !== '$set');
  const saved = [...new Set([...paths, ...others.flatMap(([, fields]) => Object.keys(fields))])];
  // Putting a number back can turn an `$unset` into a `$set`, which must still be sent.
  return (saveOptionsOf(document)!.pathsToSave = saved);
}

/** Mongoose's own state of a document. Cloning the document copies none of its symbols. */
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

/** Whether this is an array that saving only adds items to. */
export function isOnlyAppendedTo(value: unknown): boolean {
  const operators = Object.keys(untyped(value)?.$atomics?.() ?? {});
  return operators.length > 0 && operators.every((one) => one === '$push' || one === '$addToSet');
}

/** For such an array: those items. This copies the array, so call it once for all of them. */
export function appendedTo(value: unknown): unknown[] | undefined {
  if (!isOnlyAppendedTo(value)) return undefined;
  const { $push, $addToSet } = untyped(value).$atomics();
  // Building an update turns the listed items into plain data, so only their number and place tell.
  const count = ($push?.$each?.length ?? 0) + ($addToSet?.length ?? 0);
  const items = [...(value as unknown[])];
  const [before, at] = [items.length - count, $push?.$position ?? Infinity];
  const first = Math.max(0, at < 0 ? before + at : Math.min(at, before));
  return items.slice(first, first + count);
}

export function onOverwrite({ prototype }: AnyModel, note: (document: AnyDocument) => void): void {
  if (Object.getOwnPropertyDescriptor(prototype, 'overwrite')?.get) return;
  const { overwrite } = prototype;
  prototype.overwrite = function (...args: unknown[]) {
    note(this);
    return overwrite.apply(this, args);
  };
}

const AROUND_COPIES = Symbol.for('mongoose-nextval.aroundCopies');

/** Puts `around` around `toObject` and `toJSON`, for every document and subdocument of this model's Mongoose. */
export function aroundCopies(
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
