import { isDue } from '../numbering/actions';
import { clearIfAborted } from '../numbering/assignments';
import { collectFields } from '../numbering/collect';
import { rootOf, valueIn, type NumberedField, type RootDocument } from '../numbering/fields';
import { numberFields } from '../numbering/number-fields';
import { resolveStored } from '../numbering/resolve-stored';
import { modelForData } from '../schema/sequences';
import { sourceDocumentOf } from '../seams/bulk-documents';
import { isDocument, modelOf } from '../seams/documents';
import { sessionFor } from '../seams/sessions';
import type { AnyDocument, Untyped } from '../seams/types';
import { isBlank } from '../sequence/values';
import { groupBy } from '../support/collections';
import { copyTree, type Data } from '../support/data';
import type { Call } from './call';
import { Edit, guardDrafts } from './edit';
import { expectOutcomes, type Expectation } from './upserts/expectations';
import { planInsert, requireTransactionForLateInsert } from './upserts/insert-plan';
import { sendAndSettle } from './upserts/late-inserts';
import { prepareReplacement } from './upserts/replacement';
import { updateOf, type Write } from './upserts/write';

/** One operation: it inserts a document, saves a stored one, updates by a filter, or deletes. */
interface Entry {
  readonly operation: Untyped;
  readonly inserted?: RootDocument;
  readonly edit?: Edit;
  readonly write?: Write;
}

/** The fields to number for an entry, and then the operation to send. */
interface Prepared {
  readonly fields: readonly NumberedField[];
  finish(numbered: Map<RootDocument, NumberedField[]>): Data;
}

/** The operations are cast and valid by now. They are the caller's, so they are left unchanged. */
export async function bulkWrite(call: Call, operations: Untyped[]): Promise<unknown> {
  const entries: Entry[] = [];
  for (const operation of operations) {
    const { replaceOne } = operation;
    const options = replaceOne && { ...call.options, ...replaceOne };
    const write =
      replaceOne &&
      (await prepareReplacement({ ...call, options }, replaceOne.filter, replaceOne.replacement));
    entries.push(write ? { operation, write } : entryOf(call, operation));
  }
  const expectations = await expectOutcomes(call, entries);
  const prepared = entries.map((entry, index) => prepare(call, entry, expectations[index]));
  const fields = await resolveStored(
    prepared.flatMap((one) => one.fields),
    call.session,
  );
  const assignments = await numberFields(fields, call);
  const drafts = groupBy(
    fields.filter(({ unless }) => unless),
    ({ root }) => root,
  );
  return sendAndSettle(
    call,
    prepared.map((one) => one.finish(drafts)),
    expectations,
    assignments,
  );
}

/** Before `bulkSave` builds its operations: makes sure that a document which needs a number gets one. */
export function prepareForBulkSave(document: AnyDocument, options?: Data): boolean {
  let isChanged = false;
  const session = sessionFor(modelOf(document), options);
  for (const field of collectFields(rootOf(document))) {
    if (clearIfAborted(field, session)) isChanged = true;
    const { definition, leaf } = field.sequence;
    if (document.isModified() || !definition.when || !isBlank(valueIn(field)) || !isDue(field))
      continue;
    field.document?.markModified(leaf.join('.'));
    isChanged = true;
  }
  return isChanged;
}

function entryOf({ model }: Call, operation: Untyped): Entry {
  const { insertOne, updateOne, updateMany } = operation;
  if (insertOne) {
    const data = copyTree(insertOne.document);
    const own = isDocument(insertOne.document)
      ? modelOf(insertOne.document)
      : modelForData(model, data);
    return { operation, inserted: { model: own, data, document: sourceDocumentOf(insertOne) } };
  }
  const saved = updateOne && sourceDocumentOf(updateOne);
  const { filter, update, upsert, collation } = updateOne ?? updateMany ?? {};
  const write = update
    ? { filter, update, upsert: Boolean(upsert), many: !updateOne, collation }
    : undefined;
  return { operation, write, edit: saved && new Edit(saved) };
}

function prepare(
  call: Call,
  { operation, inserted, edit, write }: Entry,
  expectation?: Expectation,
): Prepared {
  if (inserted) {
    const finish = (): Data => ({ insertOne: { ...operation.insertOne, document: inserted.data } });
    return { fields: collectFields(inserted), finish };
  }
  if (!write) return { fields: [], finish: () => operation };
  if (edit) {
    const finish: Prepared['finish'] = (drafts) => {
      const filter = guardDrafts(write.filter, drafts.get(edit.root) ?? []);
      return operationFor(operation, {
        ...write,
        filter,
        update: edit.update(operation.updateOne.update),
      });
    };
    return { fields: collectFields(edit.root), finish };
  }
  if (expectation === 'insert' || expectation === 'either') {
    const plan = planInsert(call.model, write, expectation === 'either');
    return { fields: plan.fields, finish: () => operationFor(operation, plan.finish()) };
  }
  if (expectation === 'match') requireTransactionForLateInsert(call, write);
  return { fields: [], finish: () => operationFor(operation, write) };
}

function operationFor(original: Untyped, write: Write): Data {
  const { filter, many } = write;
  const spec = { ...(original.updateOne ?? original.updateMany ?? original.replaceOne), filter };
  const update = updateOf(write);
  if (!update) return { replaceOne: { ...spec, replacement: write.replacement?.body } };
  return { [many ? 'updateMany' : 'updateOne']: { ...spec, replacement: undefined, update } };
}
