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
import { replacementPipeline, type QueryWrite } from './query-write';

/** The fields that a write needs numbered, and then the write that stores their values. */
export interface PendingWrite {
  readonly slots: readonly Slot[];
  finish(): QueryWrite;
}

/** `none`: a look-up has shown that the filter misses. `unlikely`: nearly so. `possible`: nothing has. */
export type MatchRisk = 'none' | 'unlikely' | 'possible';

/** For the document that an upsert would insert. A match keeps its own values. */
export function planInsert(call: DriverCall, write: QueryWrite, risk: MatchRisk): PendingWrite {
  const values: PathValue[] = [];
  const slots = predictedSlots(call.model, write, values);
  for (const slot of slots) {
    const action = decideAndClear(slot, call);
    const obstacle =
      (action === 'generate' || action === 'clear') && obstacleTo(slot, write, risk, action);
    if (obstacle) throw sequenceError('UNSUPPORTED', slot.sequence.name, obstacle);
  }
  return {
    slots,
    finish: () =>
      values.length === 0 ? write : withInsertValues(write, values, slots[0].root.data),
  };
}

/** An upsert that is expected to match can still insert, and by then it is too late to refuse. */
export function requireLateInsertPossible(call: DriverCall, write: QueryWrite): void {
  const { model, session } = call;
  if (
    session?.inTransaction() ||
    !sequencesOfFamily(model).some(({ definition }) => definition.gapless)
  )
    return;
  for (const slot of predictedSlots(model, write, []))
    if (lacksNumber(slot)) requireDrawable(slot, call);
}

/** What the write makes of this document. */
export function predictWrite({ update = {}, replacement }: QueryWrite, fromFilter: Data): Prediction {
  if (!replacement) return predict(fromFilter, update);
  return { ...('_id' in fromFilter && { _id: fromFilter._id }), ...copyTree(replacement.body) };
}

function predictedSlots(called: AnyModel, write: QueryWrite, values: PathValue[]): Slot[] {
  const family = sequencesOfFamily(called);
  const refuse = (path: string): never => {
    const reader = family.find((one) =>
      [one, ...one.readPaths].some((read) => read.path.startsWith(path)),
    );
    throw sequenceError(
      'UNSUPPORTED',
      (reader ?? family[0])?.name ?? called.modelName,
      `only the server knows ${path ? `the "${path}"` : 'the document'} that this upsert would insert, so it can't be numbered. ` +
        'Give that as a plain value in $set or $setOnInsert, or insert with create().',
    );
  };
  const fromFilter = documentFromFilter(write.filter);
  const data = predictWrite(write, fromFilter);
  if (data === UNKNOWN) return refuse('');
  // A replacement that carries a path over also takes it from its filter.
  for (const path of write.replacement?.carried.map((one) => one.split('.')) ?? []) {
    if (predictedValueAt(fromFilter, path) !== undefined)
      setValueAt(data, path, predictedValueAt(fromFilter, path));
  }
  // The added items are all that their arrays hold.
  const { $push, $addToSet } = untyped(write.update ?? {});
  for (const path of write.needs?.addsToArrays ?? [])
    setValueAt(data, path, copyTree({ ...$push, ...$addToSet }[path.join('.')].$each));
  const key = called.schema.get('discriminatorKey') ?? '';
  if (called.discriminators && data[key] === UNKNOWN) refuse(key);
  const slots = slotsOf({
    model: modelForData(called, data),
    data,
    onAssign: (path, value) => values.push([path, value ?? null]),
  });
  refuseUnknowns(data, refuse);
  return slots;
}

function obstacleTo(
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
    const carried =
      position.length > 0 && sequence.scope.find(({ path }) => replacement.carried.includes(path));
    return risk !== 'none' && carried
      ? `subdocuments count by "${carried.path}", which this upsert in bulkWrite may draw or keep. Use a plain equality filter, or replaceOne().`
      : undefined;
  }
  const isPipeline = Array.isArray(update);
  const reachesMatch = isPipeline
    ? !survives(fromFilter, update, pathOf(slot))
    : keyAround(update ?? {}, '$set', pathOf(slot));
  if (reachesMatch && (risk !== 'none' || (many && isPipeline))) {
    return `this upsert overwrites "${sequence.path}", so the new number would reach a match too. Leave that path alone, or use updateOne().`;
  }
  return undefined;
}

function withInsertValues(
  write: QueryWrite,
  values: readonly PathValue[],
  inserted: object,
): QueryWrite {
  const { filter, update = {}, replacement } = write;
  if (!replacement) {
    const rewritten = Array.isArray(update)
      ? pipelineWith(filter, update, values)
      : withValues(update, values, '$setOnInsert', inserted);
    return { ...write, update: rewritten };
  }
  // Subdocuments may count by a new _id. With that in the body, the server refuses a late match.
  const isOwn = ([path]: PathValue): boolean =>
    [...replacement.carried, '_id'].includes(path.join('.'));
  const carried = values.every(isOwn) ? [...replacement.carried, '_id'] : replacement.carried;
  const isCarried = ([path]: PathValue): boolean => carried.includes(path.join('.'));
  const body = copyTree(replacement.body);
  for (const [path, value] of values.filter((one) => !isCarried(one)))
    setValueAt(body, path, value);
  const pipeline = replacementPipeline({ ...replacement, body });
  return { ...write, update: pipelineWith(filter, pipeline, values.filter(isCarried), () => true) };
}
