/**
 * Finds the Mongoose document behind each piece of a bulk write.
 *
 * The plugin numbers `insertMany`, `bulkWrite` and `bulkSave` where they reach the collection. By
 * then Mongoose has turned the documents into plain data, but the caller's documents must get their
 * numbers too. So each `trace…` function wraps the step at which Mongoose makes that data, and
 * notes which document it came from. `sourceDocumentOf` reads the note.
 */
import { hiddenField } from '../support/maps';
import { dataOf, isDocument } from './documents';
import { changedInMongoose, untyped, type AnyDocument, type AnyModel, type Untyped } from './types';

const sources = hiddenField<object, AnyDocument>();

/**
 * Returns the document that the data was made from. It takes an object that `insertMany` sends, or
 * the `insertOne` or `updateOne` of a bulk operation.
 */
export const sourceDocumentOf = sources.get;

/** Notes the source of each object that `insertMany` makes from a document. */
export function traceInsertMany(model: AnyModel): void {
  const { prototype } = untyped(model);
  for (const method of ['toObject', '$toObject', '$__toObjectShallow']) {
    // If the schema has a path of this name, the property is that path's getter and not a method.
    if (Object.getOwnPropertyDescriptor(prototype, method)?.get) continue;
    const serialize = prototype[method];
    prototype[method] = function (this: AnyDocument, ...args: Untyped[]) {
      const data = serialize.apply(this, args);
      // Mongoose uses this method, or passes this option, when it copies a document to store it.
      const isForInsert = method === '$__toObjectShallow' || args[0]?._skipDepopulateTopLevel;
      // A document that is used as a reference gives only its _id.
      if (isForInsert && typeof data === 'object' && data && data !== dataOf(this)._id) {
        sources.set(data, this);
      }
      return data;
    };
  }
}

/**
 * Notes the document of each `insertOne` before Mongoose casts the operation, because casting
 * replaces the document with a copy.
 */
export function traceBulkWrite(model: AnyModel): void {
  // Mongoose 8 passes `next` first, and no arguments at all to a hook that declares no parameter.
  untyped(model).hooks.pre('bulkWrite', async (first: unknown, ...rest: unknown[]) => {
    const operations = typeof first === 'function' ? rest[0] : first;
    for (const operation of [operations].flat()) {
      const insert = untyped(operation)?.insertOne;
      if (isDocument(insert?.document)) sources.set(insert, insert.document);
    }
  });
}

/**
 * Wraps the step in which `bulkSave` builds its operations, and notes the document of each update.
 *
 * - `onTaken` is called for every document, once Mongoose has built the operations. It tells the
 *   plugin that the document, whose pre-save hooks ran without a `save()`, has reached `bulkSave`.
 * - `prepare` is then called for each stored document, and returns whether it changed it. Mongoose
 *   builds no operation for a document that looks unchanged, so a due draft, for example, must be
 *   marked as modified to get its number.
 *
 * If `prepare` changed any document, the operations are built again. That skips validation, which
 * is the job of the first build.
 */
export function traceBulkSave(
  model: AnyModel,
  prepare: (document: AnyDocument, options?: Untyped) => boolean,
  onTaken: (document: AnyDocument) => void,
): void {
  const build = untyped(model).buildBulkWriteOperations;
  if (!build) throw changedInMongoose(model, 'bulkSave');
  // For each operation, Mongoose 9 adds its document's index to `positions`. So that list must be
  // emptied before a second build.
  untyped(model).buildBulkWriteOperations = function (
    documents: AnyDocument[],
    options?: Untyped,
    positions?: number[],
  ) {
    let operations: Untyped[] = build.call(this, documents, options, positions);
    documents.filter(isDocument).forEach(onTaken);

    let isAnyChanged = false;
    for (const document of documents) {
      if (isStored(document) && prepare(document, options)) isAnyChanged = true;
    }
    if (isAnyChanged) {
      positions?.splice(0);
      operations = build.call(this, documents, { ...options, skipValidation: true }, positions);
    }
    noteSourcesOfUpdates(operations, documents.filter(isStored));
    return operations;
  };
}

function isStored(document: AnyDocument): boolean {
  return isDocument(document) && !document.isNew;
}

/**
 * Pairs updates with documents. They are in the same order, but an unchanged document has no
 * update.
 */
function noteSourcesOfUpdates(operations: Untyped[], storedDocuments: AnyDocument[]): void {
  // The list is reversed, so that the next update is at its end.
  const updates = operations.flatMap(({ updateOne }) => updateOne ?? []).reverse();
  for (const document of storedDocuments) {
    const hasSameId = String(updates.at(-1)?.filter._id) === String(dataOf(document)._id);
    if (!hasSameId || untyped(document).$__dirty().length === 0) continue;
    const update = updates.pop();
    sources.set(update, document);
  }
}
