/**
 * Notices an update of a `bulkWrite` that was skipped because another call changed its document.
 *
 * The plugin extends some filters to leave out the documents that the write would be wrong for,
 * such as one whose number has changed since it was read. A `bulkWrite` only counts its matches,
 * and doesn't say which operation missed. So unless the counts show that all have matched, the
 * server is asked for a document that fits the caller's filter but is one of those left out.
 */
import { sequenceError, type SequenceError } from '../../errors';
import { sequenceNameOf } from '../../model/sequences';
import { pathOf, valueIn, type Slot } from '../../numbering/slot';
import type { Data } from '../../support/data';
import { valueAt } from '../../support/paths';
import { show } from '../../support/rules';
import { pathsInFilter, requiring } from '../../syntax/filters';
import { isUnacknowledged, type DriverCall, type WriteResult } from '../common/call';
import { isNot } from '../common/if-changed';
import { isPositional } from '../common/stored-slots';
import { findOneMatching } from '../update-steps/candidates';
import type { MatchPlan } from '../update-steps/match-plan';
import type { QueryWrite } from '../update-steps/query-write';
import { wrongMatchesOf } from '../update-steps/server-checks';
import { inServerOrder, mayChangeMatches, type BulkOperation } from './operations';
import type { PendingUpdate } from './update-plans';
import { WrittenDocuments } from './written-documents';

/** Gives an error if one of the plugin's conditions may have made a single update miss. */
export async function errorForMissedOperation(
  call: DriverCall,
  plans: Map<BulkOperation, PendingUpdate>,
  operations: readonly BulkOperation[],
  result: WriteResult,
): Promise<SequenceError | undefined> {
  if (isUnacknowledged(call) || hasEachMatched(plans, operations, result)) return undefined;
  const ordered = inServerOrder(call, operations);
  const written = new WrittenDocuments(ordered);
  // Each question is a filter that finds a document only if the operation may have missed it.
  const questions = ordered.flatMap((operation, index) => {
    const { write } = operation;
    if (operation.kind !== 'update' || !write || write.many) return [];
    const { matchPlan } = plans.get(operation) ?? {};
    const checked = matchPlan?.pinned ?? write;
    const filters = [...wrongMatchesOf(checked), ...(matchPlan ? ifOvertaken(matchPlan) : [])];
    if (filters.length === 0 || mayGainMatchLater(written, write, index)) return [];
    return filters.map((question) => ({ ...question, callersFilter: write.filter }));
  });
  const found = await findOneMatching(call, questions);
  if (!found) return undefined;
  return sequenceError(
    'UNSUPPORTED',
    sequenceNameOf(call.model),
    `the operation with the filter ${show(found.callersFilter)} may not have been applied, because its document's number or scope changed while this bulkWrite ran. ` +
      'The other operations are written. Check that document, and send the operation again.',
  );
}

/** A document that a later operation has made fit the filter says nothing of what this one met. */
function mayGainMatchLater(written: WrittenDocuments, write: QueryWrite, index: number): boolean {
  const paths = pathsInFilter(write.filter);
  return written
    .mayBeMatchedBy(write)
    .some(
      (later) => later.index > index && (later.isNew || mayChangeMatches(later.operation, paths)),
    );
}

/**
 * Whether the result's counts prove that no update has missed. With an `updateMany`, they can't.
 */
function hasEachMatched(
  plans: Map<BulkOperation, PendingUpdate>,
  operations: readonly BulkOperation[],
  { matchedCount = 0, upsertedCount = 0 }: WriteResult,
): boolean {
  const writes = operations.flatMap(({ kind, write }) => (kind === 'delete' ? [] : (write ?? [])));
  // An upsert that the condition kept from its match has inserted instead.
  const expectedInserts = [...plans.values()].filter(({ outcome }) => outcome === 'insert').length;
  const accountedFor = matchedCount + Math.min(upsertedCount, expectedInserts);
  return !writes.some(({ many }) => many) && accountedFor === writes.length;
}

/**
 * Gives a filter that finds the match if another call has changed it first. Its numbers are then
 * neither those that were read, nor those that this write gave it.
 */
function ifOvertaken({ pinned, missIf, changed }: MatchPlan): QueryWrite[] {
  if (missIf.length === 0) return [];
  const notAsWritten = changed.filter((slot) => !isPositional(slot)).flatMap(ifNotAsWritten);
  const condition = {
    $or: missIf,
    ...(notAsWritten.length > 0 && { $and: [{ $or: notAsWritten }] }),
  };
  return [{ ...pinned, filter: requiring(pinned.filter, condition) }];
}

/**
 * Gives the conditions under which a slot is not as this write would have left it. The write may
 * have moved a subdocument in its array, so its `_id` must be in the new place too.
 */
function ifNotAsWritten(slot: Slot): Data[] {
  const conditions = [{ [pathOf(slot).join('.')]: isNot(valueIn(slot)) }];
  const _id = slot.position.length > 0 ? valueAt(slot.container, ['_id']) : undefined;
  if (_id !== undefined) conditions.push({ [[...slot.position, '_id'].join('.')]: isNot(_id) });
  return conditions;
}
