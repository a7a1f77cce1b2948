import { Attempt } from '../counter/attempt';
import { collectFields } from '../numbering/collect';
import type { RootDocument } from '../numbering/fields';
import { numberFields } from '../numbering/number-fields';
import { sendNumbered } from '../numbering/recovery';
import { modelForData, outputsOf, sequencesOf } from '../schema/sequences';
import { sourceDocumentOf } from '../seams/bulk-documents';
import { dataOf, isDocument, modelOf } from '../seams/documents';
import { changedInMongoose, type AnyModel } from '../seams/types';
import { copyTree, serializable } from '../support/data';
import { isContainer } from '../support/paths';
import type { Call } from './call';

/** `items` is Mongoose's own array, of the valid documents only. With `lean`, it also returns it. */
export async function insertMany(call: Call, items: unknown[]): Promise<unknown> {
  const { model, collection, options } = call;
  // The driver has the error for what is not an object.
  if (!items.every(isContainer)) return collection.insertMany(items, options);
  const given = [...items];
  const roots = given.map((item) =>
    options.lean ? leanRoot(model, item) : hydratedRoot(model, item),
  );
  const assignments = await numberFields(roots.flatMap(collectFields), call);
  const send = (): Promise<unknown> =>
    collection.insertMany(
      roots.map(({ data }) => data),
      options,
    );
  try {
    return await sendNumbered(assignments, send, { roots, isOrdered: options.ordered !== false });
  } finally {
    if (options.lean)
      roots.forEach((root, index) => (items[index] = leanResult(root, given[index])));
    // A transaction of the plugin's own may run this again, with the items as they were given.
    Attempt.of(call.session)?.own?.onAbort(() =>
      given.forEach((item, index) => (items[index] = item)),
    );
  }
}

function hydratedRoot(model: AnyModel, data: object): RootDocument {
  const document = sourceDocumentOf(data);
  if (!document) throw changedInMongoose(model, 'insertMany');
  return { model: modelOf(document), data, document };
}

/** The caller's object is copied as far as numbers are written into it. */
function leanRoot(called: AnyModel, item: object): RootDocument {
  const data = { ...Object(serializable(item)) };
  const model = modelForData(called, data);
  const tops = collectFields({ model, data }).flatMap(({ sequence }) =>
    outputsOf(sequence).map(({ path }) => path.split('.')[0]),
  );
  for (const top of new Set(tops)) if (top in data) data[top] = copyTree(data[top]);
  return { model, data, document: isDocument(item) ? item : undefined };
}

/** The driver gives an `_id` to the object that it inserts, and applications read it there. */
function leanResult({ model, data, document }: RootDocument, given: object): object {
  const isNumbered = sequencesOf(model).some(({ path }) => path === '_id');
  if (!isNumbered && Object.isExtensible(given)) dataOf(given)._id ??= dataOf(data)._id;
  return document ?? data;
}
