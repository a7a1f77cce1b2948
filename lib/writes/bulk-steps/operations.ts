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
export type BulkOperation = { readonly operation: DriverOperation } & (
  | { readonly kind: 'insert'; readonly root: TopDocument; readonly write?: undefined }
  | { readonly kind: 'delete'; readonly write: QueryWrite }
  /** `given`: as it was before it was screened. */
  | { readonly kind: 'update'; readonly write: QueryWrite; readonly given: QueryWrite }
  /** An update that `bulkSave` built. */
  | { readonly kind: 'save'; readonly write: QueryWrite; readonly edit: SaveUpdate }
  /** The driver has the error for it. */
  | { readonly kind: 'invalid'; readonly write?: undefined }
);

const latestEdits = new WeakMap<object, SaveUpdate>();

export function bulkOperationOf(call: DriverCall, operation: DriverOperation): BulkOperation {
  const { insertOne, updateOne, updateMany, replaceOne, deleteOne, deleteMany } = operation;
  if (insertOne) {
    const { document } = insertOne;
    const data = copyTree(document);
    const model = isDocument(document) ? modelOf(document) : modelForData(call.model, data);
    return {
      kind: 'insert',
      operation,
      root: { model, data, document: sourceDocumentOf(insertOne) },
    };
  }
  const spec = updateOne ?? updateMany ?? replaceOne ?? deleteOne ?? deleteMany;
  if (!spec?.filter) return { kind: 'invalid', operation };
  const write = writeOf(call, spec, Boolean(updateMany ?? deleteMany));
  if (deleteOne ?? deleteMany) return { kind: 'delete', operation, write };
  if (!(spec.update ?? spec.replacement)) return { kind: 'invalid', operation };
  const saved = sourceDocumentOf(spec);
  if (saved) {
    const edit = new SaveUpdate(saved).continuing(latestEdits.get(spec));
    latestEdits.set(spec, edit);
    return { kind: 'save', operation, write, edit };
  }
  const matchesAreUnread = write.many || !plainEqualitiesOf(write.filter);
  return {
    kind: 'update',
    operation,
    given: write,
    write: checkBeforeReading(call, write, { matchesAreUnread, isInBulk: true }),
  };
}

export function operationFor({ operation }: BulkOperation, write: QueryWrite): Data {
  const sent = toSend(write);
  const spec = {
    ...(operation.updateOne ?? operation.updateMany ?? operation.replaceOne),
    replacement: undefined,
    ...sent,
    upsert: write.upsert,
  };
  return { [sent.replacement ? 'replaceOne' : write.many ? 'updateMany' : 'updateOne']: spec };
}

/** The driver sends an unordered batch's inserts first, and its deletes last. */
export function inServerOrder(
  { options }: DriverCall,
  entries: readonly BulkOperation[],
): readonly BulkOperation[] {
  const rank = ({ kind }: BulkOperation): number =>
    kind === 'insert' ? 0 : kind === 'delete' ? 2 : 1;
  return options.ordered === false ? entries.toSorted((a, b) => rank(a) - rank(b)) : entries;
}

/** Whether the operation can change which documents a filter on these paths matches. */
export function mayChange({ kind, write }: BulkOperation, paths: readonly string[]): boolean {
  if (!write || kind === 'delete') return kind === 'delete';
  const before = documentFromFilter(write.filter);
  const after = predictWrite(write, before);
  const written = isPlainObject(write.update) ? pathsNamedBy(write.update) : undefined;
  return paths.some((path) => {
    if (path.startsWith('$')) return true;
    const top = (one: unknown): string => String(one).split('.')[0];
    if (path === '_id' || (written && !written.some((one) => top(one) === top(path)))) return false;
    const [was, is] = [before, after].map((document: unknown) =>
      predictedValueAt(document, path.split('.')),
    );
    if (is === UNKNOWN || was === UNKNOWN) return true;
    // A pipeline leaves alone what it doesn't name.
    if (was === undefined)
      return (
        !Array.isArray(write.update) ||
        JSON.stringify(write.update.map(Object.keys)) !== '[["$set"]]' ||
        is !== undefined
      );
    return scopeJson(was) !== scopeJson(is);
  });
}
