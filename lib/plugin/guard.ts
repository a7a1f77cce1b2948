/**
 * Fails any write that has bypassed numbering.
 *
 * Numbering relies on private parts of Mongoose (the seams). If a new Mongoose changed one,
 * documents could be stored without numbers, and nobody would notice. The hooks in this file use
 * public middleware, so they would still run.
 *
 * For example, numbering calls `noteSeen` for each insertMany() that it handles. If the post hook
 * then gets unnumbered documents that were never noted, it throws.
 */
import { addToMessage } from '../errors';
import { isSetUp } from '../model/sequences';
import { lacksNumber } from '../numbering/decide';
import { recordOf } from '../numbering/record';
import { slotsOf } from '../numbering/walk';
import { sourceDocumentOf } from '../seams/bulk-documents';
import { ownHook } from '../seams/compile';
import { modelOf, ownerOf, saveOptionsOf } from '../seams/documents';
import {
  changedInMongoose,
  untyped,
  type AnyDocument,
  type AnyModel,
  type AnySchema,
  type Untyped,
} from '../seams/types';
import { isContainer } from '../support/paths';
import { QUERY_METHODS, type WriteResult } from '../writes/common/call';
import { draftSequencesOf } from '../writes/drafts/document-drafts';
import { mayTouchNumbers } from '../writes/update-steps/touched-numbers';

const QUERIES = Object.keys(QUERY_METHODS);

/** The queries, results and inserted items of the writes that numbering has handled. */
const seen = new WeakSet<object>();

/**
 * Notes that numbering has handled a write. The arguments are what a post hook will be given: the
 * query or the result, and the inserted items. The first item is enough to recognize the write.
 */
export function noteSeen(outcome: unknown, [item]: unknown[] = []): void {
  if (isContainer(outcome)) seen.add(outcome);
  if (isContainer(item)) seen.add(sourceDocumentOf(item) ?? item);
}

/** Adds the hooks. A schema needs them only once, however many sequences it has. */
export function addGuard(schema: AnySchema): void {
  const hooks = untyped(schema);
  hooks.pre(['insertMany', 'bulkWrite'], function (this: AnyModel) {
    requireSetUp(this);
  });
  hooks.pre(QUERIES, function (this: Untyped) {
    requireSetUp(this.model);
  });
  hooks.pre(
    'save',
    ownHook(function (this: AnyDocument) {
      checkBeforeSave(this);
    }),
  );

  hooks.post(['insertMany', 'bulkWrite'], function (this: AnyModel, result: Untyped) {
    checkAfterBulkCall(this, result);
  });
  hooks.post(QUERIES, function (this: Untyped, result: WriteResult | null) {
    checkAfterQuery(this, result);
  });
  hooks.post('save', function (this: AnyDocument) {
    checkAfterSave(this);
  });
}

function checkBeforeSave(document: AnyDocument): void {
  const isSubdocument = ownerOf(document) !== document;
  if (isSubdocument) return;
  requireSetUp(modelOf(document));
  // Only `bulkSave` should run pre-save hooks without the options of a running `save()`. It clears
  // this flag when it builds its operations, so a flag that stays set shows that it never came.
  if (document.isNew && !saveOptionsOf(document)) recordOf(document).awaitsBulkWrite = true;
}

/**
 * Throws if a document was stored without the plugin seeing the write. That shows in two ways:
 *
 * - Its save was taken for a `bulkSave` that never came, and it is now stored without a number.
 * - Its save drew a number, or put that off until the write, but the write was not intercepted.
 */
function checkAfterSave(document: AnyDocument): void {
  const record = recordOf(document);
  const isUnnumbered =
    record.awaitsBulkWrite && !document.isNew && isUnnumberedIn(modelOf(document), document);
  record.awaitsBulkWrite = false;
  if (isUnnumbered || record.save?.wentUnseen()) throw unseenWrite(modelOf(document));
}

/**
 * Checks the result of insertMany() or bulkWrite(). Another plugin's hook can skip a write and
 * invent its result, so an unseen result is an error only if it also shows an insert.
 */
function checkAfterBulkCall(model: AnyModel, result: Untyped): void {
  if (Array.isArray(result)) {
    if (result.some((item) => seen.has(item))) return;
    if (result.some((item) => isUnnumberedIn(model, item))) throw unseenWrite(model);
    return;
  }
  if (seen.has(result)) return;
  if (result?.insertedCount > 0 || result?.upsertedCount > 0) throw unseenWrite(model);
}

/** An unseen update is an error if it may have changed a number, issued a draft or inserted. */
function checkAfterQuery(query: Untyped, result: WriteResult | null): void {
  if (seen.has(query)) return;
  const { model } = query;
  const mayNumber =
    draftSequencesOf(model).length > 0 || mayTouchNumbers(model, query.getUpdate() ?? {});
  if (mayNumber && result?.modifiedCount) throw unseenWrite(model);

  if (!query.options.upsert) return;
  // Without `new: true`, a findOneAnd… query returns null when it inserts.
  const mayHaveInserted = query.op.startsWith('findOne')
    ? !result || isUnnumberedIn(model, result)
    : result?.upsertedCount;
  if (mayHaveInserted) throw unseenWrite(model);
}

function requireSetUp(model: AnyModel): void {
  if (!isSetUp(model)) throw changedInMongoose(model, 'how it compiles models');
}

function isUnnumberedIn(model: AnyModel, data: unknown): boolean {
  return isContainer(data) && slotsOf({ model, data }).some(lacksNumber);
}

function unseenWrite(model: AnyModel): Error {
  const error = changedInMongoose(model, `how "${model.modelName}" reaches its collection`);
  addToMessage(error, 'This write may be stored without its numbers: run audit() and backfill().');
  return error;
}
