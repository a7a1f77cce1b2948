import { fieldsOf } from '../../numbering/collect';
import { setValue, valueIn, type NumberedField } from '../../numbering/fields';
import { numberFields } from '../../numbering/number-fields';
import { isInArray, StoredCopy } from '../../numbering/stored-copy';
import { modelForData, sequencesOf } from '../../schema/sequences';
import { untyped } from '../../seams/types';
import { isBlank } from '../../sequence/values';
import { copyTree, type Data } from '../../support/data';
import { valueAt } from '../../support/paths';
import type { Call } from '../call';
import { baseOf } from './prediction';
import type { Write } from './write';

/** A replacement that keeps the stored numbers, and has its new subdocuments numbered if it matches. */
export async function prepareReplacement(call: Call, filter: Data, given: Data): Promise<Write> {
  const body = copyTree(given);
  const root = { model: modelForData(call.model, body), data: body };
  const sequences = sequencesOf(root.model);
  const carried = sequences
    .filter(
      ({ containers, path, leaf }) =>
        containers.length === 0 && path !== '_id' && isBlank(valueAt(body, leaf)),
    )
    .map(({ path }) => path);
  const { sort, collation, hint, upsert } = untyped(call.options);
  const write = { filter, upsert: Boolean(upsert), many: false, collation };

  const fields = fieldsOf(
    root,
    sequences.filter(({ containers }) => containers.length > 0),
  );
  const readOptions = {
    sort,
    collation,
    hint,
    session: call.session,
    readPreference: 'primary',
  } as const;
  const stored = fields.length > 0 && (await call.collection.findOne(filter, readOptions));
  if (!stored) return { ...write, replacement: { body, carried, hasNumberedSubdocuments: false } };

  body._id ??= stored._id;
  const copy = new StoredCopy(root, stored);
  await numberFields(
    fields.map((field) => keepStoredValue(field, copy, carried)),
    call,
  );
  // Its numbers are those of the document that was found, so it may replace no other.
  const pinned =
    '_id' in baseOf(filter) ? filter : { $and: [filter, { _id: { $eq: stored._id } }] };
  return {
    ...write,
    filter: pinned,
    replacement: { body, carried, hasNumberedSubdocuments: true },
  };
}

function keepStoredValue(
  field: NumberedField,
  stored: StoredCopy,
  carried: readonly string[],
): NumberedField {
  // In an array, a position alone doesn't show that it is the same subdocument.
  const isSame = !isInArray(field) || valueAt(field.container, ['_id']) !== undefined;
  const value = isSame && isBlank(valueIn(field)) ? stored.valueFor(field) : undefined;
  if (value !== undefined) setValue(field, value);
  return {
    ...field,
    state: stored.holds(field) ? 'stored' : 'new',
    readInput: ({ path, inRoot, segments }) =>
      valueAt(
        carried.includes(path) ? stored.data : inRoot ? field.root.data : field.container,
        segments,
      ),
  };
}
