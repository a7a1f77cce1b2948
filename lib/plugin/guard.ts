/**
 * Numbering hangs on private parts of Mongoose. These hooks are public, so they still run if those
 * parts change, and they fail a write that numbering didn't see.
 */
import { isDue } from '../numbering/actions';
import { collectFields } from '../numbering/collect';
import { valueIn } from '../numbering/fields';
import { isSetUp, sequencesOf } from '../schema/sequences';
import { sourceDocumentOf } from '../seams/bulk-documents';
import { modelOf, ownerOf } from '../seams/documents';
import {
  changedInMongoose,
  untyped,
  type AnyDocument,
  type AnyModel,
  type AnySchema,
  type Untyped,
} from '../seams/types';
import { isBlank } from '../sequence/values';
import { hiddenField } from '../support/hidden-field';
import { isContainer } from '../support/paths';
import { QUERY_METHODS } from '../writes/query';
import { Save } from '../writes/save';

const QUERIES = Object.keys(QUERY_METHODS);

const seen = new WeakSet<object>();
const awaitsNumbers = hiddenField<AnyDocument, boolean>();

/** Takes what a post hook will be given: the query or the result, and the inserted items. */
export function markSeen(outcome: unknown, [item]: unknown[] = []): void {
  if (isContainer(outcome)) seen.add(outcome);
  if (isContainer(item)) seen.add(sourceDocumentOf(item) ?? item);
}

/** After a failed `bulkSave`, early Mongoose 8 runs the post hooks of documents that it never wrote. */
export function markSent(operations: Untyped[]): void {
  for (const { insertOne } of operations) {
    const document = insertOne && sourceDocumentOf(insertOne);
    if (document) awaitsNumbers.set(document, false);
  }
}

export function addGuard(schema: AnySchema): void {
  const hooks = untyped(schema);
  hooks.pre(['insertMany', 'bulkWrite'], function (this: AnyModel) {
    requireSetUp(this);
  });
  hooks.pre(QUERIES, function (this: Untyped) {
    requireSetUp(this.model);
  });
  hooks.pre('save', function (this: AnyDocument) {
    if (ownerOf(this) !== this) return;
    requireSetUp(modelOf(this));
    // Only `bulkSave` may run this hook outside a `Save`.
    if (this.isNew && !Save.of(this)) awaitsNumbers.set(this, true);
  });

  // A hook can skip a write and invent its result, so a result must also show an insert.
  hooks.post(['insertMany', 'bulkWrite'], function (this: AnyModel, result: Untyped) {
    const isUnseen = Array.isArray(result)
      ? !result.some((item) => seen.has(item)) && result.some((item) => lacksNumber(this, item))
      : !seen.has(result) && (result?.insertedCount > 0 || result?.upsertedCount > 0);
    if (isUnseen) throw unseenWrite(this);
  });
  hooks.post(QUERIES, function (this: Untyped, result: Untyped | null) {
    if (seen.has(this)) return;
    const numbersUpdates = sequencesOf(this.model).some(({ definition }) => definition.updates);
    if (numbersUpdates && result?.modifiedCount > 0) throw unseenWrite(this.model);
    if (!this.getOptions().upsert) return;
    const mayHaveInserted = this.op.startsWith('findOne')
      ? !result || lacksNumber(this.model, result)
      : result?.upsertedCount > 0;
    if (mayHaveInserted) throw unseenWrite(this.model);
  });
  hooks.post('save', function (this: AnyDocument) {
    const isUnnumbered = awaitsNumbers.get(this) && !this.isNew && lacksNumber(modelOf(this), this);
    if (awaitsNumbers.get(this)) awaitsNumbers.set(this, false);
    if (isUnnumbered || Save.wentUnseen(this)) throw unseenWrite(modelOf(this));
  });
}

function requireSetUp(model: AnyModel): void {
  if (!isSetUp(model)) throw changedInMongoose(model, 'how it compiles models');
}

function lacksNumber(model: AnyModel, data: unknown): boolean {
  return (
    isContainer(data) &&
    collectFields({ model, data }).some((field) => isBlank(valueIn(field)) && isDue(field))
  );
}

function unseenWrite(model: AnyModel): Error {
  const error = changedInMongoose(model, `how "${model.modelName}" reaches its collection`);
  error.message += ' This write may be stored without its numbers: run audit() and backfill().';
  return error;
}
