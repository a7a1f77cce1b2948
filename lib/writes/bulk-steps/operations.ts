/** Turns the driver's operations of a `bulkWrite` into the plugin's own form, and back again. */
import { modelForData } from '../../model/sequences';
import type { TopDocument } from '../../numbering/slot';
import { sourceDocumentOf } from '../../seams/bulk-documents';
import { isDocument, modelOf } from '../../seams/documents';
import { copyTree, isPlainObject, type Data } from '../../support/data';
import { pathsNamedBy } from '../../syntax/editable-update';
import { documentFromFilter, plainEqualitiesOf, UNKNOWN } from '../../syntax/filters';
import { predictedValueAt } from '../../syntax/prediction';
import { scopeJson } from '../../values/scope';
import type { DriverCall } from '../common/call';
import { SaveUpdate } from '../save-steps/save-update';
import { checkBeforeReading } from '../update-steps/check-before-reading';
import { predictWrite } from '../update-steps/insert-plan';
import { toSend, writeOf, type QueryWrite, type WriteSpec } from '../update-steps/query-write';

/** An operation as Mongoose hands it to the driver. It has one of these keys. */
export type DriverOperation = { insertOne?: { document: Data } } & {
  [Kind in 'updateOne' | 'updateMany' | 'replaceOne' | 'deleteOne' | 'deleteMany']?: WriteSpec;
};

/** One operation of a `bulkWrite`. */
export type BulkOperation = { readonly original: DriverOperation } & (
  | { readonly kind: 'insert'; readonly root: TopDocument; readonly write?: undefined }
  | { readonly kind: 'delete'; readonly write: QueryWrite }
  /** The `write` has been through `checkBeforeReading`, and `unchecked` is the caller's version. */
  | { readonly kind: 'update'; readonly write: QueryWrite; readonly unchecked: QueryWrite }
  /** An update that `bulkSave` built. */
  | { readonly kind: 'save'; readonly write: QueryWrite; readonly saveUpdate: SaveUpdate }
  /** A malformed operation is sent as it is, so that the driver reports it. */
  | { readonly kind: 'invalid'; readonly write?: undefined }
);

/**
 * The last `SaveUpdate` of each operation of `bulkSave`. When a write runs again, Mongoose's update
 * is still the first one, so the new `SaveUpdate` must know what the last one has changed.
 */
const latestSaveUpdates = new WeakMap<object, SaveUpdate>();

/** Tells an operation's kind. It also checks an update, and throws if that is refused. */
export function bulkOperationOf(call: DriverCall, original: DriverOperation): BulkOperation {
  const { insertOne, updateOne, updateMany, replaceOne, deleteOne, deleteMany } = original;
  if (insertOne) {
    const { document } = insertOne;
    const data = copyTree(document);
    const model = isDocument(document) ? modelOf(document) : modelForData(call.model, data);
    return {
      kind: 'insert',
      original,
      root: { model, data, document: sourceDocumentOf(insertOne) },
    };
  }
  const spec = updateOne ?? updateMany ?? replaceOne ?? deleteOne ?? deleteMany;
  if (!spec?.filter) return { kind: 'invalid', original };
  const write = writeOf(call, spec, Boolean(updateMany ?? deleteMany));
  if (deleteOne ?? deleteMany) return { kind: 'delete', original, write };
  if (!(spec.update ?? spec.replacement)) return { kind: 'invalid', original };
  const saved = sourceDocumentOf(spec);
  if (saved) {
    const saveUpdate = new SaveUpdate(saved).continuing(latestSaveUpdates.get(spec));
    latestSaveUpdates.set(spec, saveUpdate);
    return { kind: 'save', original, write, saveUpdate };
  }
  const matchesAreUnread = write.many || !plainEqualitiesOf(write.filter);
  return {
    kind: 'update',
    original,
    unchecked: write,
    write: checkBeforeReading(call, write, { matchesAreUnread, isInBulk: true }),
  };
}

/** Builds the driver's operation for a planned write. It keeps the caller's options. */
export function operationFor({ original }: BulkOperation, write: QueryWrite): Data {
  const sent = toSend(write);
  const spec = {
    ...(original.updateOne ?? original.updateMany ?? original.replaceOne),
    replacement: undefined,
    ...sent,
    upsert: write.upsert,
  };
  if (sent.replacement) return { replaceOne: spec };
  return write.many ? { updateMany: spec } : { updateOne: spec };
}

/**
 * Gives the operations in the order in which they run. The driver sends an unordered batch's
 * inserts first, and its deletes last.
 */
export function inServerOrder(
  { options }: DriverCall,
  operations: readonly BulkOperation[],
): readonly BulkOperation[] {
  if (options.ordered !== false) return operations;
  return operations.toSorted((a, b) => unorderedRankOf(a) - unorderedRankOf(b));
}

function unorderedRankOf({ kind }: BulkOperation): number {
  if (kind === 'insert') return 0;
  return kind === 'delete' ? 2 : 1;
}

/** Whether the operation can change which stored documents a filter on these paths matches. */
export function mayChangeMatches(
  { kind, write }: BulkOperation,
  paths: readonly string[],
): boolean {
  if (kind === 'delete') return true;
  if (!write) return false;
  const before = documentFromFilter(write.filter);
  const after = predictWrite(write, before);
  // A pipeline or a replacement may change any field.
  const namedFields = isPlainObject(write.update)
    ? pathsNamedBy(write.update).map(topLevelFieldOf)
    : undefined;

  return paths.some((path) => {
    // An operator such as `$expr` can read any field.
    if (path.startsWith('$')) return true;
    if (path === '_id') return false;
    if (namedFields && !namedFields.includes(topLevelFieldOf(path))) return false;
    const oldValue = predictedValueAt(before, path.split('.'));
    const newValue = predictedValueAt(after, path.split('.'));
    if (oldValue === UNKNOWN || newValue === UNKNOWN) return true;
    if (oldValue !== undefined) return scopeJson(oldValue) !== scopeJson(newValue);
    // The filter doesn't tell the old value, but a `$set` stage leaves alone what it doesn't name.
    return !isOneSetStage(write.update) || newValue !== undefined;
  });
}

function topLevelFieldOf(path: string): string {
  return path.split('.')[0];
}

function isOneSetStage(update: QueryWrite['update']): boolean {
  if (!Array.isArray(update)) return false;
  const stages = update.map((stage) => Object.keys(stage));
  return stages.length === 1 && stages[0].length === 1 && stages[0][0] === '$set';
}
