/**
 * A stored subdocument that an update issues, as with `'lines.$.status'`, is numbered straight
 * after the update.
 */
import type { Sequence } from '../../model/sequence';
import { modelForData } from '../../model/sequences';
import { lacksNumber } from '../../numbering/decide';
import { numberSlots } from '../../numbering/number';
import { sendNumbered } from '../../numbering/recovery';
import { pathOf, fullPathOf, valueIn, type Slot } from '../../numbering/slot';
import { keptChanging, TRIES } from '../../numbering/stored-documents';
import { slotsOf } from '../../numbering/walk';
import { copyTree, type Data } from '../../support/data';
import { valueAt, type Segments } from '../../support/paths';
import { excluding } from '../../syntax/filters';
import { restartInTransactionIfGapless } from '../../transactions/required';
import { BLANK, isBlank } from '../../values/values';
import { lookUpOptions, type DriverCall } from '../common/call';
import { ifChanged, isComparable } from '../common/if-changed';
import { batchOptionsFor } from '../update-steps/candidates';
import type { QueryWrite } from '../update-steps/query-write';
import { asStored, PossibleValues } from './expected-changes';
import { draftsIn, isAmong, pathsKeepingDrafts } from './judge-draft';

/** The condition that a document may have a subdocument without this sequence's number. */
export function ifHasDraftSubdocument({ path }: Sequence): Data {
  return { [path]: BLANK };
}

/**
 * Whether the stored document has a subdocument without a number. If the writes may issue it and its
 * sequence is gapless, this restarts the call in a transaction.
 */
export function hasSubdocumentDrafts(
  call: DriverCall,
  sequences: readonly Sequence[],
  writes: readonly QueryWrite[],
  stored: Data,
): boolean {
  const drafts = sequences.length > 0 ? draftsIn(call.model, sequences, asStored(stored)) : [];
  const gapless = drafts.find(({ sequence }) => sequence.definition.gapless);
  if (gapless && !call.session?.inTransaction()) {
    const unknownPaths = new PossibleValues(writes).pathsThatMayChange(stored);
    const mayIssue = !pathsKeepingDrafts(drafts, { data: stored, unknownPaths });
    if (mayIssue) restartInTransactionIfGapless(gapless.sequence, call);
  }
  return drafts.length > 0;
}

/**
 * Numbers the subdocuments that are due by now. Gives the sequences whose values may have changed.
 */
export async function numberDueSubdocuments(
  call: DriverCall,
  sequences: readonly Sequence[],
  ids: readonly unknown[],
): Promise<readonly Sequence[]> {
  for (const _id of ids) {
    for (let tries = 1; ; tries++) {
      const isDone = await tryNumbering(call, sequences, _id);
      if (isDone) break;
      if (tries === TRIES) throw keptChanging(sequences[0], _id);
    }
  }
  return ids.length > 0 ? sequences : [];
}

/** Numbers one document's due subdocuments. It gives false if they changed after they were read. */
async function tryNumbering(
  call: DriverCall,
  sequences: readonly Sequence[],
  _id: unknown,
): Promise<boolean> {
  const filter = { _id: { $eq: _id } };
  const stored = await call.collection.findOne(filter, lookUpOptions(call));
  if (!stored) return true;
  const $set: Data = {};
  const model = modelForData(call.model, stored);
  const hydrated = model.hydrate(copyTree(stored));
  const due = slotsOf({
    model,
    data: copyTree(stored),
    onAssign: (path, value) => {
      $set[path.join('.')] = value;
    },
  })
    .filter((slot) => isBlank(valueIn(slot)) && isAmong(slot.sequence, sequences))
    .map((slot): Slot => ({
      ...slot,
      state: 'unnumbered',
      asStored: valueAt(hydrated, slot.position),
    }))
    .filter(lacksNumber);
  if (due.length === 0) return true;

  for (const { sequence } of due) restartInTransactionIfGapless(sequence, call);
  const unchanged = excluding(filter, ifChanged(due.flatMap(pathsReliedOn), stored));
  const options = { session: call.session, ...batchOptionsFor(call, filter).writeOptions };
  const { matchedCount } = await sendNumbered(await numberSlots(due, call), () =>
    call.collection.updateOne(unchanged, { $set }, options),
  );
  return matchedCount !== 0;
}

/**
 * Lists the paths that must not change before the number is stored. If one does, the subdocument
 * has got a number, has moved to another place, or belongs to another counter.
 */
function pathsReliedOn(slot: Slot): Segments[] {
  const { position, sequence } = slot;
  return [
    pathOf(slot),
    ...pathsIdentifying(slot),
    ...sequence.readPaths.map((readPath) => fullPathOf(position, readPath)),
  ];
}

/** A subdocument is known by its `_id`, or else by as much of its content as can be compared. */
function pathsIdentifying({ position, container }: Slot): Segments[] {
  if (valueAt(container, ['_id']) !== undefined) return [[...position, '_id']];
  if (isComparable(container)) return [position];
  return Object.entries(container)
    .filter(([, value]) => isComparable(value))
    .map(([key]) => [...position, key]);
}
