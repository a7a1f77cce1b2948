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
  /** `unchecked`: as it was before it was screened. */
  | { readonly kind: 'update'; readonly write: QueryWrite; readonly unchecked: QueryWrite }
  /** An update that `bulkSave` built. */
  | { readonly kind: 'save'; readonly write: QueryWrite; readonly saveUpdate: SaveUpdate }
  /** The driver has the error for it. */
  | { readonly kind: 'invalid'; readonly write?: undefined }
);

const latestEdits = new WeakMap<object, SaveUpdate>();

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
    const saveUpdate = new SaveUpdate(saved).continuing(latestEdits.get(spec));
    latestEdits.set(spec, saveUpdate);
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

export function operationFor({ original }: BulkOperation, write: QueryWrite): Data {
  const sent = toSend(write);
  const spec = {
    ...(original.updateOne ?? original.updateMany ?? original.replaceOne),
    replacement: undefined,
    ...sent,
    upsert: write.upsert,
  };
  return { [sent.replacement ? 'replaceOne' : write.many ? 'updateMany' : 'updateOne']: spec };
}

/** The driver sends an unordered batch's inserts first, and its deletes last. */
export function inServerOrder(
  { options }: DriverCall,
  operations: readonly BulkOperation[],
): readonly BulkOperation[] {
  const rank = ({ kind }: BulkOperation): number =>
    kind === 'insert' ? 0 : kind === 'delete' ? 2 : 1;
  return options.ordered === false ? operations.toSorted((a, b) => rank(a) - rank(b)) : operations;
}

/** Whether the operation can change which documents a filter on these paths matches. */
export function mayChangeMatches({ kind, write }: BulkOperation, paths: readonly string[]): boolean {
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
