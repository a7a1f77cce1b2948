/** Numbers the documents of `insertMany`, after Mongoose has cast and validated them. */
import { modelForData, sequencesOf } from '../model/sequences';
import { numberSlots } from '../numbering/number';
import { sendNumbered } from '../numbering/recovery';
import { copyToNumber, type TopDocument } from '../numbering/slot';
import { slotsOf } from '../numbering/walk';
import { sourceDocumentOf } from '../seams/bulk-documents';
import { dataOf, isDocument, modelOf } from '../seams/documents';
import { changedInMongoose, type AnyModel } from '../seams/types';
import { serializable, type Data } from '../support/data';
import { isContainer } from '../support/paths';
import type { DriverCall } from './common/call';
import { withTransactionIfNeeded } from './common/own-transaction';

/**
 * Stands in for the driver's `insertMany`. `items` is Mongoose's own array of the valid documents.
 * With `lean`, Mongoose returns that array, so the numbered copies are put into it.
 */
export async function insertMany(call: DriverCall, items: unknown[]): Promise<unknown> {
  const { model, collection, options } = call;
  // The driver reports an item that is not an object.
  if (!items.every(isContainer)) return collection.insertMany(items, options);
  const given = [...items];
  let roots: TopDocument[] = [];
  // A transaction of the plugin's own may run this several times.
  const insert = async (thisCall: DriverCall): Promise<unknown> => {
    roots = given.map((item) => (options.lean ? leanRoot(model, item) : hydratedRoot(model, item)));
    const assignments = await numberSlots(roots.flatMap(slotsOf), thisCall);
    const send = (): Promise<unknown> =>
      collection.insertMany(
        roots.map(({ data }) => data),
        thisCall.options,
      );
    return sendNumbered(assignments, send, { roots, isOrdered: options.ordered !== false });
  };
  try {
    return await withTransactionIfNeeded({ ...call, operations: given }, insert);
  } finally {
    if (options.lean) {
      roots.forEach((root, index) => {
        items[index] = leanResult(root, given[index]);
      });
    }
  }
}

/** Pairs the plain data that Mongoose sends with the document that it was made from. */
function hydratedRoot(model: AnyModel, data: object): TopDocument {
  const document = sourceDocumentOf(data);
  if (!document) throw changedInMongoose(model, 'insertMany');
  return { model: modelOf(document), data, document };
}

/** A lean item is numbered in a copy, so that the caller's object gets no number. */
function leanRoot(called: AnyModel, item: object): TopDocument {
  const given = serializable(item) as Data;
  const model = modelForData(called, given);
  const sequences = new Set(slotsOf({ model, data: given }).map(({ sequence }) => sequence));
  const data = copyToNumber(given, sequences);
  return { model, data, document: isDocument(item) ? item : undefined };
}

/**
 * Gives what a lean insert returns for one item. The caller's object gets the copy's `_id`, because
 * the driver would have put it there, and applications read it there.
 */
function leanResult({ model, data, document }: TopDocument, given: object): object {
  const isNumbered = sequencesOf(model).some(({ path }) => path === '_id');
  if (!isNumbered && Object.isExtensible(given)) dataOf(given)._id ??= dataOf(data)._id;
  return document ?? data;
}
