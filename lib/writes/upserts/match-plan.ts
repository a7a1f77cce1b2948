/** Writes whose numbers depend on the document that they match, which is therefore read first. */
import { pathOf, setValue, valueIn, type Slot } from '../../core/slot';
import { slotsFor } from '../../core/walk';
import { sequenceError } from '../../errors';
import { modelForData, sequencesOfFamily } from '../../schema/sequences';
import type { AnyModel } from '../../seams/types';
import { isBlank, NOT_BLANK } from '../../sequence/values';
import { copyTree, isPlainObject, type Data } from '../../support/data';
import { freshRead } from '../../support/fresh-read';
import { setValueAt, valueAt } from '../../support/paths';
import type { Call } from '../call';
import { isInArray, StoredCopy } from '../edits/stored-copy';
import { keyAround, withValues, type PathValue } from '../update-values';
import { slotsOf } from '../writer';
import { pinnedTo } from './filters';
import type { WritePlan } from './insert-plan';
import type { Replacement, Write } from './write';

/** A replacement with subdocuments, an update that sets the object around a number, or one that pushes. */
export function needsMatch(model: AnyModel, write: Write): boolean {
  if (write.replacement) return subdocumentSlots(model, write.replacement.body).length > 0;
  return overwrittenSlots(model, write).length > 0 || write.pushes !== undefined;
}

/**
 * The write has the numbers of the document that was found, so it may change no other. With
 * `canRetry`, it also misses if what they were taken from has changed.
 */
export function planMatch(model: AnyModel, write: Write, match: Data, canRetry = false): WritePlan {
  const pinned = { ...write, filter: pinnedTo(write.filter, match._id) };
  if (!needsMatch(model, write)) return { slots: [], finish: () => pinned };
  if (write.replacement) return planReplacement(model, pinned, write.replacement, match);
  const overwritten = overwrittenSlots(model, write).flatMap(({ sequence }) =>
    sequence.outputs.map(({ path }) => path),
  );
  const values = overwritten
    .map((path): PathValue => [path.split('.'), valueAt(match, path.split('.'))])
    .filter(([, value]) => !isBlank(value));
  const update = withValues(Object(write.update), values, '$set', match);
  const slots = write.pushes?.slotsIn(update, match) ?? [];
  const read = [
    ...overwritten,
    ...slots.flatMap(({ sequence }) =>
      sequence.inputs.flatMap(({ inRoot, path }) => (inRoot && path !== '_id' ? path : [])),
    ),
  ];
  const unchanged = [...new Set(canRetry ? read : [])].map((path) => ({
    [path]: { $eq: valueAt(match, path.split('.')) ?? null },
  }));
  const filter =
    unchanged.length > 0
      ? { ...pinned.filter, $and: [pinned.filter.$and ?? [], unchanged].flat() }
      : pinned.filter;
  return {
    slots,
    finish: () => ({
      ...pinned,
      filter,
      update: withValues(update, defaultsOf(slots), '$set', match),
    }),
  };
}

/** The scope values that numbering gave the parent of pushed subdocuments, because the match lacks them. */
function defaultsOf(slots: readonly Slot[]): PathValue[] {
  return slots
    .flatMap(({ sequence, root }) =>
      sequence.scope
        .filter(({ inRoot, path }) => inRoot && path !== '_id')
        .map(({ segments }): PathValue => [segments, valueAt(root.data, segments)]),
    )
    .filter(([, value]) => value !== undefined);
}

/** One update can't give each of many documents its own number back. */
export async function refuseIfManyLoseNumbers(
  { model, collection, session }: Call,
  write: Write,
): Promise<void> {
  for (const slot of overwrittenSlots(model, write)) {
    const { path, name } = slot.sequence;
    const filter = { $and: [write.filter, { [path]: NOT_BLANK }] };
    if (!(await collection.findOne(filter, { ...write.matching, ...freshRead(session) }))) continue;
    throw sequenceError(
      'UNSUPPORTED',
      name,
      `this updateMany sets the whole object around "${path}", which would remove the stored numbers. Set the paths inside that object one by one.`,
    );
  }
}

function subdocumentSlots(model: AnyModel, data: Data): Slot[] {
  return slotsOf({ model: modelForData(model, data), data }).filter(
    ({ position }) => position.length > 0,
  );
}

/** The fields outside arrays that `$set` would drop by setting an object around them. */
function overwrittenSlots(model: AnyModel, { update }: Write): Slot[] {
  if (!isPlainObject(update)) return [];
  return sequencesOfFamily(model).flatMap((sequence) => {
    const key = sequence.path.includes('.') && keyAround(update, '$set', sequence.path.split('.'));
    const value = key && copyTree(valueAt(update.$set, [key]));
    if (!key || !isPlainObject(value)) return [];
    const data = {};
    setValueAt(data, key.split('.'), value);
    return slotsFor({ model, data }, [sequence]).filter(
      (slot) => pathOf(slot).join('.') === sequence.path && isBlank(valueIn(slot)),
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
  const found = subdocumentSlots(model, body);
  const stored = new StoredCopy(found[0].root, data);
  const slots = found.map((slot): Slot => {
    // In an array, a position alone doesn't show that it is the same subdocument.
    const isSame = !isInArray(slot) || valueAt(slot.container, ['_id']) !== undefined;
    const isKept =
      isSame &&
      stored.valueFor(slot) !== undefined &&
      [stored.valueFor(slot), undefined, null, ''].includes(valueIn(slot));
    if (isKept) for (const [leaf, value] of stored.outputsFor(slot)) setValue(slot, value, leaf);
    return {
      ...slot,
      state: stored.holds(slot) ? 'stored' : 'new',
      readInput: ({ path, inRoot, segments }) =>
        valueAt(carried.includes(path) ? data : inRoot ? body : slot.container, segments),
    };
  });
  return { slots, finish: () => ({ ...write, replacement: { body, carried } }) };
}
