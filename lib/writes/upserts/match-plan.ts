/** Writes whose numbers depend on the document that they match, which is therefore read first. */
import { sequenceError } from '../../errors';
import { collectFields, fieldsOf } from '../../numbering/collect';
import { pathOf, setValue, valueIn, type NumberedField } from '../../numbering/fields';
import { isInArray, StoredCopy } from '../../numbering/stored-copy';
import { modelForData, sequencesOfFamily } from '../../schema/sequences';
import type { AnyModel } from '../../seams/types';
import { isBlank } from '../../sequence/values';
import { freshRead } from '../../stored/fresh-read';
import { copyTree, isPlainObject, type Data } from '../../support/data';
import { setValueAt, valueAt } from '../../support/paths';
import type { Call } from '../call';
import { keyAround, withValues, type PathValue } from '../update-values';
import { pinnedTo } from './filters';
import type { WritePlan } from './insert-plan';
import type { Replacement, Write } from './write';

/** A replacement with subdocuments, or an update that sets the object around a number. */
export function needsMatch(model: AnyModel, write: Write): boolean {
  return (
    (write.replacement
      ? subdocumentFields(model, write.replacement.body)
      : overwrittenFields(model, write)
    ).length > 0
  );
}

/** The write keeps the numbers of the document that was found, so it may change no other. */
export function planMatch(model: AnyModel, write: Write, stored: Data): WritePlan {
  const pinned = { ...write, filter: pinnedTo(write.filter, stored._id) };
  if (write.replacement) return planReplacement(model, pinned, write.replacement, stored);
  const values = overwrittenFields(model, write)
    .map((field): PathValue => [pathOf(field), valueAt(stored, pathOf(field))])
    .filter(([, value]) => !isBlank(value));
  return {
    fields: [],
    finish: () => ({ ...pinned, update: withValues(Object(write.update), values, '$set', stored) }),
  };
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
    const value = isSame && isBlank(valueIn(field)) ? stored.valueFor(field) : undefined;
    if (value !== undefined) setValue(field, value);
    return {
      ...field,
      state: stored.holds(field) ? 'stored' : 'new',
      readInput: ({ path, inRoot, segments }) =>
        valueAt(carried.includes(path) ? data : inRoot ? body : field.container, segments),
    };
  });
  return { fields, finish: () => ({ ...write, replacement: { body, carried } }) };
}
