/**
 * Numbers the document that an upsert would insert.
 *
 * The server builds that document from the filter and the update, so the plugin predicts it, and
 * numbers the prediction. The new values then go into the write in a way that only an insert uses:
 *
 *     filter   { key: 'a' }
 *     given    { $set: { title: 'b' } }
 *     sent     { $set: { title: 'b' }, $setOnInsert: { no: 42 } }
 */
import { sequenceError } from '../../errors';
import { modelForData, sequencesOfFamily } from '../../model/sequences';
import { decideAndClear, lacksNumber, requireDrawable } from '../../numbering/decide';
import { pathOf, type Action, type Slot } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import { untyped, type AnyModel } from '../../seams/types';
import { copyTree, type Data } from '../../support/data';
import { setValueAt } from '../../support/paths';
import { documentFromFilter, UNKNOWN } from '../../syntax/filters';
import { pipelineWith, survives } from '../../syntax/on-insert';
import {
  predictedValueAt,
  predict,
  refuseUnknowns,
  type Prediction,
} from '../../syntax/prediction';
import { keyAround, withValues, type PathValue } from '../../syntax/update-values';
import type { DriverCall } from '../common/call';
import { replacementPipeline, type QueryWrite, type Replacement } from './query-write';

/**
 * A write that waits for its numbers. Once `slots` are numbered, `finish` gives the write to send.
 */
export interface PendingWrite {
  readonly slots: readonly Slot[];
  finish(): QueryWrite;
}

/**
 * How likely an upsert is to match after all.
 *
 * - `none`: a look-up has shown that the filter misses.
 * - `unlikely`: it missed, but an earlier operation or a collation may give it a match.
 * - `possible`: nothing shows that it misses.
 */
export type MatchRisk = 'none' | 'unlikely' | 'possible';

/** Plans the numbers of the document that an upsert would insert. A match keeps its own values. */
export function planInsert(call: DriverCall, write: QueryWrite, risk: MatchRisk): PendingWrite {
  const values: PathValue[] = [];
  const slots = predictedSlots(call.model, write, values);
  for (const slot of slots) {
    const action = decideAndClear(slot, call);
    if (action !== 'generate' && action !== 'clear') continue;
    const reason = reasonToRefuse(slot, write, risk, action);
    if (reason) throw sequenceError('UNSUPPORTED', slot.sequence.name, reason);
  }
  return {
    slots,
    finish: () =>
      values.length === 0 ? write : withInsertValues(write, values, slots[0].root.data),
  };
}

/**
 * Throws if a gapless number couldn't be drawn for this upsert's document. An upsert that is
 * expected to match can still insert, and by then it is too late to refuse it.
 */
export function requireLateInsertPossible(call: DriverCall, write: QueryWrite): void {
  const { model, session } = call;
  if (session?.inTransaction()) return;
  if (!sequencesOfFamily(model).some(({ definition }) => definition.gapless)) return;
  for (const slot of predictedSlots(model, write, [])) {
    if (lacksNumber(slot)) requireDrawable(slot, call);
  }
}

/** Predicts what the write makes of this document. */
export function predictWrite({ update = {}, replacement }: QueryWrite, before: Data): Prediction {
  if (!replacement) return predict(before, update);
  return { ...('_id' in before && { _id: before._id }), ...copyTree(replacement.body) };
}

/**
 * Gives the slots of the document that the upsert would insert. What numbering assigns to them is
 * added to `values`. Reading a path of it that only the server knows throws.
 */
function predictedSlots(model: AnyModel, write: QueryWrite, values: PathValue[]): Slot[] {
  const data = predictInsert(write);
  if (data === UNKNOWN) refuseUnknownInsert(model, '');
  const discriminatorKey = model.schema.get('discriminatorKey') ?? '';
  if (model.discriminators && data[discriminatorKey] === UNKNOWN)
    refuseUnknownInsert(model, discriminatorKey);
  const slots = slotsOf({
    model: modelForData(model, data),
    data,
    onAssign: (path, value) => values.push([path, value ?? null]),
  });
  refuseUnknowns(data, (path) => refuseUnknownInsert(model, path));
  return slots;
}

function predictInsert(write: QueryWrite): Prediction {
  const fromFilter = documentFromFilter(write.filter);
  const data = predictWrite(write, fromFilter);
  if (data === UNKNOWN) return data;
  // A replacement that carries a path over also takes it from its filter.
  for (const path of write.replacement?.carried ?? []) {
    const segments = path.split('.');
    const value = predictedValueAt(fromFilter, segments);
    if (value !== undefined) setValueAt(data, segments, value);
  }
  // In a new document, the added items are all that their arrays hold.
  const { $push, $addToSet } = untyped(write.update ?? {});
  for (const path of write.needs?.addsToArrays ?? []) {
    const addition = { ...$push, ...$addToSet }[path.join('.')];
    setValueAt(data, path, copyTree(addition.$each));
  }
  return data;
}

/** An empty `path` stands for the whole document. */
function refuseUnknownInsert(model: AnyModel, path: string): never {
  const sequences = sequencesOfFamily(model);
  const affected = sequences.find(
    (sequence) =>
      sequence.path.startsWith(path) ||
      sequence.readPaths.some((readPath) => readPath.path.startsWith(path)),
  );
  throw sequenceError(
    'UNSUPPORTED',
    (affected ?? sequences[0])?.name ?? model.modelName,
    `only the server knows ${path ? `the "${path}"` : 'the document'} that this upsert would insert, so it can't be numbered. ` +
      'Give that as a plain value in $set or $setOnInsert, or insert with create().',
  );
}

/** Gives the error message if the upsert can't safely store a new value in this slot. */
function reasonToRefuse(
  slot: Slot,
  { filter, update, replacement, many }: QueryWrite,
  risk: MatchRisk,
  action: Action,
): string | undefined {
  const { sequence, position } = slot;
  const fromFilter = documentFromFilter(filter);
  if (sequence.path === '_id' && '_id' in fromFilter) {
    return "an upsert can't replace the _id in its filter. Take _id out of the filter, or give it a value to keep.";
  }
  if (action === 'generate' && risk === 'possible' && sequence.definition.gapless) {
    return 'this upsert in bulkWrite would reserve a number, and a match would leave a gap. Use a plain equality filter, or updateOne().';
  }
  if (position.length > 0 && Array.isArray(update)) {
    return "a pipeline's subdocuments can't be numbered. Use $setOnInsert or a replacement, or take values from next().";
  }
  if (replacement) {
    if (position.length === 0 || risk === 'none') return undefined;
    // The subdocuments may count by the document's own number. That is a new one if the upsert
    // inserts, and the stored one if it matches, so their counter can't be chosen beforehand.
    const carried = sequence.scope.find(({ path }) => replacement.carried.includes(path));
    if (!carried) return undefined;
    return `subdocuments count by "${carried.path}", which this upsert in bulkWrite may draw or keep. Use a plain equality filter, or replaceOne().`;
  }
  // If the update overwrites the number's path, `$setOnInsert` can't be used to spare a match.
  const isPipeline = Array.isArray(update);
  const reachesMatch = isPipeline
    ? !survives(fromFilter, update, pathOf(slot))
    : keyAround(update ?? {}, '$set', pathOf(slot));
  if (reachesMatch && (risk !== 'none' || (many && isPipeline))) {
    return `this upsert overwrites "${sequence.path}", so the new number would reach a match too. Leave that path alone, or use updateOne().`;
  }
  return undefined;
}

/** Rewrites the write so that it stores these values when it inserts. */
function withInsertValues(
  write: QueryWrite,
  values: readonly PathValue[],
  inserted: object,
): QueryWrite {
  const { filter, update = {}, replacement } = write;
  if (replacement) return { ...write, update: replacementWithValues(filter, replacement, values) };
  if (Array.isArray(update)) return { ...write, update: pipelineWith(filter, update, values) };
  return { ...write, update: withValues(update, values, '$setOnInsert', inserted) };
}

/**
 * Writes a replacing upsert as a pipeline that has its new values. A value for a carried path, such
 * as `no`, is stored only by an insert, so that a document which matches after all keeps its own.
 * The others, such as `lines.0.no`, go into the body, which is stored either way.
 */
function replacementWithValues(
  filter: Data,
  replacement: Replacement,
  values: readonly PathValue[],
): Data[] {
  // A new `_id` is normally stored only by an insert too. But numbers in the body may have been
  // counted by it, and would be wrong in another document. So the `_id` then goes into the body
  // with them, and the server refuses the write if it matches, since an `_id` can't change.
  const carriedOrId = [...replacement.carried, '_id'];
  const leavesBodyAlone = values.every(([path]) => carriedOrId.includes(path.join('.')));
  const insertOnlyPaths = leavesBodyAlone ? carriedOrId : replacement.carried;

  const body = copyTree(replacement.body);
  const insertOnlyValues: PathValue[] = [];
  for (const [path, value] of values) {
    if (insertOnlyPaths.includes(path.join('.'))) insertOnlyValues.push([path, value]);
    else setValueAt(body, path, value);
  }
  const pipeline = replacementPipeline({ ...replacement, body });
  // The pipeline keeps each of these paths, so all can be set in front of it, for an insert only.
  const isCarried = (): boolean => true;
  return pipelineWith(filter, pipeline, insertOnlyValues, isCarried);
}
