import type { mongo } from 'mongoose';
import { numberSlots } from '../numbering/number';
import { sendNumbered } from '../numbering/recovery';
import type { Slot } from '../numbering/slot';
import { slotsOf } from '../numbering/walk';
import { groupBy } from '../support/batches';
import type { Data } from '../support/data';
import { bulkResultOf } from '../support/driver';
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
import { guardAgainstRaces } from './save-steps/save-update';
import { slotsToNumber } from './save-steps/slots-to-number';
import { refuseUnseenChanges } from './save-steps/unseen-changes';

/** The fields to number for an operation, and then the operation to send. */
interface Prepared {
  readonly slots: readonly Slot[];
  readonly outcome?: PendingUpdate['outcome'];
  finish(guarded: Map<object, Slot[]>): Data;
}

/** The operations are cast and valid by now. They are the caller's, so they are left unchanged. */
export async function bulkWrite(call: DriverCall, operations: DriverOperation[]): Promise<unknown> {
  const given = operations.map((operation) => bulkOperationOf(call, operation));
  for (const entry of given)
    if (entry.kind === 'save')
      await refuseUnseenChanges(call, entry.saveUpdate.root.document!, entry.write.update as Data);
  const { operations: entries, plans, drafts } = await planUpdates(call, given);
  const prepared = entries.map((entry) => prepare(entry, plans));

  const slots = await slotsToNumber(
    prepared.flatMap((one) => one.slots),
    call,
  );
  const assignments = await numberSlots(slots, call);
  const guarded = groupBy(
    assignments.map(({ slot }) => slot).filter(({ missIf }) => missIf),
    ({ root }): object => root,
  );
  const finished = prepared.map((one) => one.finish(guarded));
  const send = (): Promise<mongo.BulkWriteResult> =>
    call.collection.bulkWrite(finished as mongo.AnyBulkWriteOperation[], call.options);
  const batch = {
    roots: prepared.map((one) => one.slots[0]?.root),
    isOrdered: call.options.ordered !== false,
  };
  const outcomes = prepared.map(({ outcome }) => outcome);
  const mend = async (result: WriteResult): Promise<void> => {
    if (outcomes.includes('match')) await numberLateInserts(call, result, assignments);
    await numberIssuedDrafts(call, await drafts.groupsAfter(result));
    await SavedDrafts.among(slots)?.numberIfIssued(call);
  };
  const result = await sendNumbered(assignments, send, batch).catch(async (error) => {
    // In a transaction, the error has undone the writes before it.
    const partial = bulkResultOf(error);
    if (partial && !call.session?.inTransaction()) await mend(partial);
    throw error;
  });
  if (result.upsertedCount < outcomes.filter((one) => one === 'insert').length)
    await refuseUnusedNumbers(assignments);
  const missed = await errorForMissedOperation(call, plans, entries, result);
  await mend(result);
  if (missed) throw missed;
  return result;
}

function prepare(entry: BulkOperation, plans: Map<BulkOperation, PendingUpdate>): Prepared {
  const { original } = entry;
  switch (entry.kind) {
    case 'insert':
      return {
        slots: slotsOf(entry.root),
        finish: () => ({ insertOne: { ...original.insertOne, document: entry.root.data } }),
      };
    case 'update': {
      const plan = plans.get(entry)!;
      return { ...plan, finish: () => operationFor(entry, plan.finish()) };
    }
    case 'save': {
      const { write, saveUpdate } = entry;
      const finish: Prepared['finish'] = (guarded) =>
        operationFor(entry, {
          ...write,
          filter: guardAgainstRaces(write.filter, saveUpdate.root, guarded.get(saveUpdate.root) ?? []),
          update: saveUpdate.update(original.updateOne!.update as Data),
        });
      return { slots: slotsOf(saveUpdate.root), finish };
    }
    default:
      return { slots: [], finish: () => original };
  }
}
