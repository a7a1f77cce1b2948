/**
 * Numbering hangs on private parts of Mongoose. These hooks are public, so they still run if those
 * parts change, and they fail a write that numbering didn't see.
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

const seen = new WeakSet<object>();

/** Takes what a post hook will be given: the query or the result, and the inserted items. */
export function noteSeen(outcome: unknown, [item]: unknown[] = []): void {
  if (isContainer(outcome)) seen.add(outcome);
  if (isContainer(item)) seen.add(sourceDocumentOf(item) ?? item);
}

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
      if (ownerOf(this) !== this) return;
      requireSetUp(modelOf(this));
      // Only `bulkSave` may run this hook outside a `Save`.
      if (this.isNew && !saveOptionsOf(this)) recordOf(this).awaitsBulkWrite = true;
    }),
  );

  // A hook can skip a write and invent its result, so a result must also show an insert.
  hooks.post(['insertMany', 'bulkWrite'], function (this: AnyModel, result: Untyped) {
    const isUnseen = Array.isArray(result)
      ? !result.some((item) => seen.has(item)) && result.some((item) => isUnnumberedIn(this, item))
      : !seen.has(result) && (result?.insertedCount > 0 || result?.upsertedCount > 0);
    if (isUnseen) throw unseenWrite(this);
  });
  hooks.post(QUERIES, function (this: Untyped, result: WriteResult | null) {
    const { upsert } = this.options;
    if (seen.has(this)) return;
    const mayNumber =
      draftSequencesOf(this.model).length > 0 ||
      mayTouchNumbers(this.model, this.getUpdate() ?? {});
    if (mayNumber && result?.modifiedCount) throw unseenWrite(this.model);
    if (!upsert) return;
    const mayHaveInserted = this.op.startsWith('findOne')
      ? !result || isUnnumberedIn(this.model, result)
      : result?.upsertedCount;
    if (mayHaveInserted) throw unseenWrite(this.model);
  });
  hooks.post('save', function (this: AnyDocument) {
    const record = recordOf(this);
    const isUnnumbered =
      record.awaitsBulkWrite && !this.isNew && isUnnumberedIn(modelOf(this), this);
    record.awaitsBulkWrite = false;
    if (isUnnumbered || record.save?.wentUnseen()) throw unseenWrite(modelOf(this));
  });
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
