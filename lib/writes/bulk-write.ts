/**
 * `bulkWrite`, and `bulkSave`, which Mongoose sends as one.
 *
 * The batch stays one call to the driver, and its numbers are drawn together. So this plans all
 * operations first, numbers their slots, and sends them. Afterwards it numbers what only the result
 * can show: the drafts that were issued, and the upserts that inserted unexpectedly.
 */
import type { mongo } from 'mongoose';
import { addToMessage } from '../errors';
import { numberSlots } from '../numbering/number';
import { sendNumbered } from '../numbering/recovery';
import type { Slot, TopDocument } from '../numbering/slot';
import { slotsOf } from '../numbering/walk';
import { groupBy } from '../support/batches';
import type { Data } from '../support/data';
import { bulkResultOf, errorFieldsOf } from '../support/driver';
import { numberLateInserts, refuseUnusedNumbers } from './bulk-steps/late-inserts';
import { errorForMissedOperation } from './bulk-steps/missed-operations';
import {
  bulkOperationOf,
  operationFor,
  type BulkOperation,
  type DriverOperation,
} from './bulk-steps/operations';
import { planUpdates, type PendingUpdate } from './bulk-steps/update-plans';
import type { DriverCall, WriteResult } from './common/call';
import { numberIssuedDrafts } from './drafts/drafts-to-number';
import { SavedDrafts } from './drafts/saved-drafts';
import { refuseNumbersBesideOperators } from './save-steps/array-operators';
import { guardAgainstRaces } from './save-steps/save-update';
import { slotsToNumber } from './save-steps/slots-to-number';
import { refuseUnseenChanges } from './save-steps/unseen-changes';

/** An operation that waits for its numbers. */
interface Prepared {
  readonly slots: readonly Slot[];
  /** What an upsert is expected to do. One that is expected to match gets no number beforehand. */
  readonly outcome?: PendingUpdate['outcome'];
  /**
   * Builds the driver's operation, once the slots are numbered. `guarded` has, for each top-level
   * document, the slots with conditions under which its save must miss (`missIf`).
   */
  finish(guarded: Map<object, Slot[]>): Data;
}

/**
 * Numbers and sends operations that Mongoose has cast and validated. It doesn't change them,
 * because they are the caller's.
 */
export async function bulkWrite(
  call: DriverCall,
  driverOperations: DriverOperation[],
): Promise<unknown> {
  const given = driverOperations.map((operation) => bulkOperationOf(call, operation));
  for (const operation of given) {
    if (operation.kind !== 'save') continue;
    const { saveUpdate, write } = operation;
    await refuseUnseenChanges(call, saveUpdate.root.document!, write.update as Data);
  }
  const { operations, plans, drafts } = await planUpdates(call, given);
  const prepared = operations.map((operation) => prepare(operation, plans));

  const allSlots = prepared.flatMap((operation) => operation.slots);
  const slots = await slotsToNumber(allSlots, call);
  refuseNumbersBesideOperators(call, slots, updatesOfSaves(operations));
  const assignments = await numberSlots(slots, call);
  const guardedSlots = assignments.map(({ slot }) => slot).filter(({ missIf }) => missIf);
  const guarded = groupBy(guardedSlots, ({ root }): object => root);
  const finished = prepared.map((operation) => operation.finish(guarded));

  const send = (): Promise<mongo.BulkWriteResult> =>
    call.collection.bulkWrite(finished as mongo.AnyBulkWriteOperation[], call.options);
  const batch = {
    roots: prepared.map((operation) => operation.slots[0]?.root),
    isOrdered: call.options.ordered !== false,
  };
  const outcomes = prepared.map(({ outcome }) => outcome);
  const numberAfterwards = async (result: WriteResult): Promise<void> => {
    if (outcomes.includes('match')) await numberLateInserts(call, result, assignments);
    await numberIssuedDrafts(call, await drafts.groupsAfter(result));
    await SavedDrafts.among(slots)?.numberIfIssued(call);
  };
  const result = await sendNumbered(assignments, send, batch).catch(async (error) => {
    // A failed batch keeps the writes that succeeded, unless it ran in a transaction.
    const partialResult = bulkResultOf(error);
    const isPartlyStored = partialResult && !call.session?.inTransaction();
    if (isPartlyStored) await numberAfterwards(partialResult).catch(addingTo(error));
    throw error;
  });

  const expectedInserts = outcomes.filter((outcome) => outcome === 'insert').length;
  // An upsert that matched instead of inserting has left its number unused. If numbers for upserts
  // were drawn in a transaction, this aborts it and throws, so that no gap is committed.
  if (result.upsertedCount < expectedInserts) await refuseUnusedNumbers(assignments);
  // The other operations are stored, so they get their numbers before this error is thrown.
  const missedError = await errorForMissedOperation(call, plans, operations, result);
  if (missedError) {
    await numberAfterwards(result).catch(addingTo(missedError));
    throw missedError;
  }
  await numberAfterwards(result);
  return result;
}

/** Gives the update that `bulkSave` has built for each stored document. */
function updatesOfSaves(operations: readonly BulkOperation[]): Map<TopDocument, Data> {
  const saves = operations.filter((operation) => operation.kind === 'save');
  return new Map(saves.map(({ saveUpdate, write }) => [saveUpdate.root, write.update as Data]));
}

/**
 * Gives a handler that adds a later failure to the batch's own error. The caller must get that
 * error, because only it says which operations were not written.
 */
function addingTo(batchError: Error): (laterError: unknown) => void {
  return (laterError) => {
    const { message } = errorFieldsOf(laterError);
    addToMessage(batchError, `Numbering after the other operations failed too: ${message}`);
  };
}

/** Gives an operation's slots, and the way to build it once they have their numbers. */
function prepare(operation: BulkOperation, plans: Map<BulkOperation, PendingUpdate>): Prepared {
  const { original } = operation;
  switch (operation.kind) {
    case 'insert':
      return {
        slots: slotsOf(operation.root),
        finish: () => ({ insertOne: { ...original.insertOne, document: operation.root.data } }),
      };
    case 'update': {
      const plan = plans.get(operation)!;
      return { ...plan, finish: () => operationFor(operation, plan.finish()) };
    }
    case 'save': {
      const { write, saveUpdate } = operation;
      const finish: Prepared['finish'] = (guarded) =>
        operationFor(operation, {
          ...write,
          filter: guardAgainstRaces(
            write.filter,
            saveUpdate.root,
            guarded.get(saveUpdate.root) ?? [],
          ),
          update: saveUpdate.update(original.updateOne!.update as Data),
        });
      return { slots: slotsOf(saveUpdate.root), finish };
    }
    default:
      return { slots: [], finish: () => original };
  }
}
