/**
 * The `doc` that a `format` function gets. Writes hold a document in many forms: hydrated, populated,
 * lean, or predicted from an upsert. Each becomes the same plain data here, so that one function
 * gives one text in every write.
 */
import type { mongo } from 'mongoose';
import { types } from 'node:util';
import { sequencesOf } from '../model/sequences';
import { dataOf, isDocument, stateOf } from '../seams/documents';
import type { AnyDocument } from '../seams/types';
import { bsonTypeOf, isPlainObject, serializable, type Data } from '../support/data';
import { deleteValueAt, setValueAt, valueAt, type Segments } from '../support/paths';
import { UUID_SUBTYPE } from '../values/scope';
import { isBlank } from '../values/values';
import type { Slot } from './slot';

/**
 * Gives the slot's document or subdocument as it will be stored, without the paths that its
 * sequence fills.
 */
export function formatDocumentOf(slot: Slot): Data {
  const asStored = slot.predict ? undefined : (slot.asStored as object | undefined);
  const document = toPlainData(slot.predict?.() ?? asStored ?? slot.container);
  if (asStored) addNumbersOfThisWrite(document, slot);
  // In some kinds of write, these still hold a number that is being replaced.
  for (const { leaf } of slot.sequence.writtenPaths) deleteValueAt(document, leaf);
  return document;
}

/** Other sequences may have numbered the document since `asStored` was made. */
function addNumbersOfThisWrite(document: Data, { root, sequence, container }: Slot): void {
  const neighbours = sequencesOf(root.model).filter(
    ({ containers }) => String(containers) === String(sequence.containers),
  );
  for (const { leaf } of neighbours.flatMap(({ writtenPaths }) => writtenPaths)) {
    const value = valueAt(container, leaf);
    if (!isBlank(value)) setValueAt(document, leaf, value);
  }
}

/**
 * Makes a deep copy, with references as ids and maps as objects. It doesn't call `toObject()`,
 * which runs the application's getters and transforms, and which `reads.ts` would take for a hook's
 * call.
 */
export function toPlainData(document: object): Data {
  return copyFields(dataOf(document), {}, isDocument(document) ? document : undefined, []);
}

/**
 * Copies each field of `source` into `copy`. `path` leads to `source` from `owner`, the nearest
 * Mongoose document around it.
 */
function copyFields<Copy extends object>(
  source: object,
  copy: Copy,
  owner: AnyDocument | undefined,
  path: Segments,
): Copy {
  for (const key of Object.keys(source)) {
    const read = (): unknown => copyValue((source as Data)[key], owner, [...path, key]);
    // In an upsert, a path that only the server knows has a getter that throws. It must not run yet.
    const isLazy = Object.getOwnPropertyDescriptor(source, key)?.get !== undefined;
    const property = isLazy ? { get: read } : { value: read(), writable: true };
    Object.defineProperty(copy, key, { ...property, enumerable: true, configurable: true });
  }
  return copy;
}

function copyValue(value: unknown, owner: AnyDocument | undefined, path: Segments): unknown {
  if (isDocument(value))
    return stateOf(value).wasPopulated ? dataOf(value)._id : toPlainData(value);
  // Populating leaves a plain object with `lean`, and null for a document that is gone.
  const ids: unknown = owner?.populated(path.join('.'));
  if (ids != null && ![value].flat().some(isDocument)) return copyValue(ids, undefined, path);
  if (types.isMap(value)) return copyFields(Object.fromEntries(value), {}, owner, path);
  if (isPlainObject(value)) return copyFields(value, {}, owner, path);
  // Only an array in a Mongoose document has keys besides its positions.
  if (Array.isArray(value)) return copyFields(owner ? [...value] : value, [], undefined, path);
  return copyScalar(serializable(value));
}

/** Gives the type that the driver reads back, where Mongoose holds another. */
function copyScalar(value: unknown): unknown {
  if (types.isDate(value)) return new Date(value);
  const type = bsonTypeOf(value);
  if (type === 'Int32' || type === 'Double') return Number(value);
  const binary = value as mongo.Binary;
  return type === 'Binary' && binary.sub_type === UUID_SUBTYPE ? binary.toUUID() : value;
}
