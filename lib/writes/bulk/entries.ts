import type { RootDocument } from '../../numbering/fields';
import { modelForData } from '../../schema/sequences';
import { sourceDocumentOf } from '../../seams/bulk-documents';
import { isDocument, modelOf } from '../../seams/documents';
import type { Untyped } from '../../seams/types';
import { scopeJson } from '../../sequence/scope';
import { copyTree, isPlainObject, type Data } from '../../support/data';
import type { Call } from '../call';
import { Edit } from '../edit';
import { baseOf, UNKNOWN } from '../upserts/filters';
import { predictWrite } from '../upserts/insert-plan';
import { lookUp } from '../upserts/prediction';
import { toSend, writeOf, type Write } from '../upserts/write';

/** One operation of a `bulkWrite`. */
export interface Entry {
  readonly operation: Untyped;
  /** For `insertOne`. */
  readonly inserted?: RootDocument;
  /** For an update or a replacement. */
  readonly write?: Write;
  /** For an update that `bulkSave` built. */
  readonly edit?: Edit;
  /** For a delete: only its filter counts. */
  readonly deletes?: Write;
}

export function entryOf(call: Call, operation: Untyped): Entry {
  const { insertOne, updateOne, updateMany, replaceOne, deleteOne, deleteMany } = operation;
  if (insertOne) {
    const { document } = insertOne;
    const data = copyTree(document);
    const model = isDocument(document) ? modelOf(document) : modelForData(call.model, data);
    return { operation, inserted: { model, data, document: sourceDocumentOf(insertOne) } };
  }
  const spec = updateOne ?? updateMany ?? replaceOne ?? deleteOne ?? deleteMany;
  if (!spec?.filter) return { operation };
  const write = writeOf(call, spec, Boolean(updateMany ?? deleteMany));
  if (deleteOne ?? deleteMany) return { operation, deletes: write };
  const saved = sourceDocumentOf(spec);
  return (spec.update ?? spec.replacement)
    ? { operation, write, edit: saved && new Edit(saved, call.settings) }
    : { operation };
}

export function operationFor({ operation }: Entry, write: Write): Data {
  const sent = toSend(write);
  const spec = {
    ...(operation.updateOne ?? operation.updateMany ?? operation.replaceOne),
    replacement: undefined,
    ...sent,
  };
  return { [sent.replacement ? 'replaceOne' : write.many ? 'updateMany' : 'updateOne']: spec };
}

/** The driver sends an unordered batch's inserts first, and its deletes last. */
export function inServerOrder({ options }: Call, entries: readonly Entry[]): readonly Entry[] {
  const rank = ({ inserted, deletes }: Entry): number => (inserted ? 0 : deletes ? 2 : 1);
  return options.ordered === false ? entries.toSorted((a, b) => rank(a) - rank(b)) : entries;
}

/** Whether the operation can change which documents a filter on these paths matches. */
export function disturbs({ write, deletes }: Entry, paths: readonly string[]): boolean {
  if (!write) return deletes !== undefined;
  const before = baseOf(write.filter);
  const after = predictWrite(write, before);
  const written = isPlainObject(write.update)
    ? Object.entries(write.update).flatMap(([operator, fields]) =>
        operator === '$setOnInsert'
          ? []
          : operator === '$rename'
            ? Object.entries(Object(fields)).flat()
            : Object.keys(Object(fields)),
      )
    : undefined;
  return paths.some((path) => {
    if (path.startsWith('$')) return true;
    const top = (one: unknown): string => String(one).split('.')[0];
    if (path === '_id' || (written && !written.some((one) => top(one) === top(path)))) return false;
    const [was, is] = [before, after].map((document: unknown) => lookUp(document, path.split('.')));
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
