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
