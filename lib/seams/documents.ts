/** What a document knows and doesn't tell through public methods. */
import type { Data } from '../support/data';
import { untyped, type AnyDocument, type AnyModel, type AnySchema } from './types';

export function isDocument(value: unknown): value is AnyDocument {
  return untyped(value)?.$isMongooseDocumentPrototype === true;
}

/** A document's raw values. Going around getters and setters gives every path the same value. */
export function dataOf(container: object): Data {
  return isDocument(container) ? untyped(container)._doc : untyped(container);
}

export function modelOf(document: AnyDocument): AnyModel {
  return untyped(document).constructor as AnyModel;
}

/** `doc.schema` is hidden by a path of that name. */
export function schemaOf(document: AnyDocument): AnySchema {
  return untyped(document).$__schema;
}

/** The top-level document. */
export function ownerOf(document: AnyDocument): AnyDocument {
  return untyped(document).$isSubdocument ? untyped(document).ownerDocument() : document;
}

/** Where a subdocument is in its owner, with array positions: ['comments', '2']. */
export function positionOf(document: AnyDocument): string[] {
  return ownerOf(document) === document
    ? []
    : untyped(document).$__fullPathWithIndexes().split('.');
}

/**
 * The options of the `save()` that is running: a new object for each call, and the same in all of
 * its hooks. `bulkSave` runs pre-save hooks too, and has none.
 */
export function saveOptionsOf(document: AnyDocument): Data | undefined {
  const { saving, saveOptions } = untyped(document).$__;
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

/** `overwrite()` leaves the same changes as unsetting each path on purpose. */
export function traceOverwrite({ prototype }: AnyModel): void {
  if (Object.getOwnPropertyDescriptor(prototype, 'overwrite')?.get) return;
  const { overwrite } = prototype;
  prototype.overwrite = function (...args: unknown[]) {
    this.$__.nextvalOverwritten = true;
    return overwrite.apply(this, args);
  };
}

export function forgetOverwrite(document: AnyDocument): void {
  if (isOverwritten(document)) untyped(document).$__.nextvalOverwritten = false;
}

export function isOverwritten(document: AnyDocument): boolean {
  return untyped(document).$__.nextvalOverwritten === true;
}
