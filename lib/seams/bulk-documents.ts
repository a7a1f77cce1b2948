/** Bulk writes reach the collection as data. These tell which document each piece was made from. */
import { hiddenField } from '../support/maps';
import { dataOf, isDocument } from './documents';
import { changedInMongoose, untyped, type AnyDocument, type AnyModel, type Untyped } from './types';

const sources = hiddenField<object, AnyDocument>();

/** For an object of `insertMany`, and for the `insertOne` or `updateOne` of a bulk operation. */
export const sourceDocumentOf = sources.get;

export function traceInsertMany(model: AnyModel): void {
  const { prototype } = untyped(model);
  for (const method of ['toObject', '$toObject', '$__toObjectShallow']) {
    // A path of that name has replaced the method with a getter.
    if (Object.getOwnPropertyDescriptor(prototype, method)?.get) continue;
    const serialize = prototype[method];
    prototype[method] = function (this: AnyDocument, ...args: Untyped[]) {
      const data = serialize.apply(this, args);
      const isForInsert = method === '$__toObjectShallow' || args[0]?._skipDepopulateTopLevel;
      // A document that is used as a reference gives only its _id.
      if (isForInsert && typeof data === 'object' && data && data !== dataOf(this)._id) {
        sources.set(data, this);
      }
      return data;
    };
  }
}

/** Casting goes on to replace each document to insert with a copy. */
export function traceBulkWrite(model: AnyModel): void {
  // 8 passes `next` first, and no arguments at all to a hook that declares no parameter.
  untyped(model).hooks.pre('bulkWrite', async (first: unknown, ...rest: unknown[]) => {
    for (const operation of [typeof first === 'function' ? rest[0] : first].flat()) {
      const insert = untyped(operation)?.insertOne;
      if (isDocument(insert?.document)) sources.set(insert, insert.document);
    }
  });
}

/** `prepare` sees each stored document, and says whether it has changed it. `onTaken` sees all. */
export function traceBulkSave(
  model: AnyModel,
  prepare: (document: AnyDocument, options?: Untyped) => boolean,
  onTaken: (document: AnyDocument) => void,
): void {
  const build = untyped(model).buildBulkWriteOperations;
  if (!build) throw changedInMongoose(model, 'bulkSave');
  // 9 collects the position of each operation's document in `positions`.
  untyped(model).buildBulkWriteOperations = function (
    documents: AnyDocument[],
    options?: Untyped,
    positions?: number[],
  ) {
    let operations: Untyped[] = build.call(this, documents, options, positions);
    documents.filter(isDocument).forEach(onTaken);
    const isStored = (document: AnyDocument): boolean => isDocument(document) && !document.isNew;
    if (
      documents.filter((document) => isStored(document) && prepare(document, options)).length > 0
    ) {
      positions?.splice(0);
      operations = build.call(this, documents, { ...options, skipValidation: true }, positions);
    }
    // Updates are in the order of their documents, and an unchanged document has none.
    const updates = operations.flatMap(({ updateOne }) => updateOne ?? []).reverse();
    for (const document of documents.filter(isStored)) {
      const isIts = String(updates.at(-1)?.filter._id) === String(dataOf(document)._id);
      if (isIts && untyped(document).$__dirty().length > 0) sources.set(updates.pop(), document);
    }
    return operations;
  };
}
