/** Writes whose numbers depend on the document that they match, which is therefore read first. */
import { sequenceError } from '../../errors';
import { collectFields, fieldsOf } from '../../numbering/collect';
import { pathOf, setValue, valueIn, type NumberedField } from '../../numbering/fields';
import { isInArray, StoredCopy } from '../../numbering/stored-copy';
import { inputsOf, modelForData, outputsOf, sequencesOfFamily } from '../../schema/sequences';
import type { AnyModel } from '../../seams/types';
import { isBlank } from '../../sequence/values';
import { freshRead } from '../../stored/fresh-read';
import { copyTree, isPlainObject, type Data } from '../../support/data';
import { setValueAt, valueAt } from '../../support/paths';
import type { Call } from '../call';
import { keyAround, withValues, type PathValue } from '../update-values';
import { pushedFields, pushesOf } from '../updates/pushes';
import { pinnedTo } from './filters';
import type { WritePlan } from './insert-plan';
import type { Replacement, Write } from './write';

/** A replacement with subdocuments, an update that sets the object around a number, or one that pushes. */
export function needsMatch(model: AnyModel, write: Write): boolean {
  if (write.replacement) return subdocumentFields(model, write.replacement.body).length > 0;
  return overwrittenFields(model, write).length > 0 || pushesOf(model, write.update).length > 0;
}

/**
 * The write has the numbers of the document that was found, so it may change no other. With
 * `canRetry`, it also misses if what they were taken from has changed.
 */
export function planMatch(model: AnyModel, write: Write, match: Data, canRetry = false): WritePlan {
  const pinned = { ...write, filter: pinnedTo(write.filter, match._id) };
  if (!needsMatch(model, write)) return { fields: [], finish: () => pinned };
  if (write.replacement) return planReplacement(model, pinned, write.replacement, match);
  const overwritten = overwrittenFields(model, write).flatMap(({ sequence }) =>
    outputsOf(sequence).map(({ path }) => path),
  );
  const values = overwritten
    .map((path): PathValue => [path.split('.'), valueAt(match, path.split('.'))])
    .filter(([, value]) => !isBlank(value));
  const update = withValues(Object(write.update), values, '$set', match);
  const fields = pushedFields(model, { ...write, update }, match);
  const read = [
    ...overwritten,
    ...fields.flatMap(({ sequence }) =>
      inputsOf(sequence).flatMap(({ inRoot, path }) => (inRoot && path !== '_id' ? path : [])),
    ),
  ];
  const unchanged = [...new Set(canRetry ? read : [])].map((path) => ({
    [path]: { $eq: valueAt(match, path.split('.')) ?? null },
  }));
  const filter =
    unchanged.length > 0
      ? { ...pinned.filter, $and: [pinned.filter.$and ?? [], unchanged].flat() }
      : pinned.filter;
  return { fields, finish: () => ({ ...pinned, filter, update }) };
}

/** One update can't give each of many documents its own number back. */
export async function refuseIfManyLoseNumbers(
  { model, collection, session }: Call,
  write: Write,
): Promise<void> {
  for (const field of overwrittenFields(model, write)) {
    const { path, name } = field.sequence;
    const filter = { $and: [write.filter, { [path]: { $nin: [null, ''] } }] };
    if (!(await collection.findOne(filter, { ...write.matching, ...freshRead(session) }))) continue;
    throw sequenceError(
      'UNSUPPORTED',
      name,
      `this updateMany sets the whole object around "${path}", which would remove the stored numbers. Set the paths inside that object one by one.`,
    );
  }
}

function subdocumentFields(model: AnyModel, data: Data): NumberedField[] {
  return collectFields({ model: modelForData(model, data), data }).filter(
    ({ position }) => position.length > 0,
  );
}

/** The fields outside arrays that `$set` would drop by setting an object around them. */
function overwrittenFields(model: AnyModel, { update }: Write): NumberedField[] {
  if (!isPlainObject(update)) return [];
  return sequencesOfFamily(model).flatMap((sequence) => {
    const key = sequence.path.includes('.') && keyAround(update, '$set', sequence.path.split('.'));
    const value = key && copyTree(valueAt(update.$set, [key]));
    if (!key || !isPlainObject(value)) return [];
    const data = {};
    setValueAt(data, key.split('.'), value);
    return fieldsOf({ model, data }, [sequence]).filter(
      (field) => pathOf(field).join('.') === sequence.path && isBlank(valueIn(field)),
    );
  });
}

function planReplacement(
  model: AnyModel,
  write: Write,
  { body: given, carried }: Replacement,
  data: Data,
): WritePlan {
  const body = { ...copyTree(given), _id: given._id ?? data._id };
  const found = subdocumentFields(model, body);
  const stored = new StoredCopy(found[0].root, data);
  const fields = found.map((field): NumberedField => {
    // In an array, a position alone doesn't show that it is the same subdocument.
    const isSame = !isInArray(field) || valueAt(field.container, ['_id']) !== undefined;
    const isKept =
      isSame &&
      stored.valueFor(field) !== undefined &&
      [stored.valueFor(field), undefined, null, ''].includes(valueIn(field));
    if (isKept) for (const [leaf, value] of stored.outputsFor(field)) setValue(field, value, leaf);
    return {
      ...field,
      state: stored.holds(field) ? 'stored' : 'new',
      readInput: ({ path, inRoot, segments }) =>
        valueAt(carried.includes(path) ? data : inRoot ? body : field.container, segments),
    };
  });
  return { fields, finish: () => ({ ...write, replacement: { body, carried } }) };
}
