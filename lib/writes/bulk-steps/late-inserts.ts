/**
 * Deals with the upserts of a `bulkWrite` that didn't do what `expectations.ts` expected. One that
 * matched instead of inserting has left its number unused. One that inserted instead of matching, a
 * "late insert", has stored a document without a number.
 */
import type { mongo } from 'mongoose';
import { sequenceError } from '../../errors';
import { modelForData } from '../../model/sequences';
import { scopeOf } from '../../numbering/counter-id';
import { numberSlots } from '../../numbering/number';
import type { Assignment } from '../../numbering/record';
import { valueIn, type Slot, type TopDocument } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import { abortForCaller } from '../../seams/sessions';
import { inBatches } from '../../support/batches';
import { freshRead } from '../../support/driver';
import { valueAt } from '../../support/paths';
import { scopeJson } from '../../values/scope';
import { BLANK, isBlank } from '../../values/values';
import type { DriverCall, WriteResult } from '../common/call';

/**
 * Call this when an upsert has matched though it was expected to insert. If an upsert drew a number
 * in a transaction, this aborts the transaction, so that the number doesn't become a gap.
 */
export async function refuseUnusedNumbers(assignments: readonly Assignment[]): Promise<void> {
  // The document of an upsert is only predicted: it has `onAssign`, and no Mongoose document.
  const unused = assignments.find(
    ({ slot: { root }, transaction, number }) =>
      !root.document && root.onAssign && transaction && number !== undefined,
  );
  if (!unused?.transaction) return;
  const { sequence } = unused.slot;
  await abortForCaller(unused.transaction.sessionFor(sequence));
  throw sequenceError(
    'UNSUPPORTED',
    sequence.name,
    "an upsert matched a document that was not expected, because this bulkWrite had changed it or through the collection's collation, which would leave a gap. The transaction is aborted. Send those operations with updateOne().",
  );
}

/**
 * Numbers the documents that upserts inserted because their match was deleted after the look-up.
 */
export async function numberLateInserts(
  call: DriverCall,
  { upsertedIds = {} }: WriteResult,
  assignments: readonly Assignment[],
): Promise<void> {
  const { model, collection, session, options } = call;
  const assigned = new Set(
    assignments.map(({ slot, target }) => numberKeyOf(slot, target.id.scope)),
  );
  // In an unordered batch the driver's indexes are not the operations', so all upserted ids are
  // read.
  for await (const ids of inBatches(Object.values<mongo.ObjectId>(upsertedIds))) {
    const readOptions = { ...freshRead(session), batchSize: ids.length + 1 };
    const documents = await collection.find({ _id: { $in: ids } }, readOptions).toArray();
    const updates: mongo.AnyBulkWriteOperation[] = [];
    const roots = documents.map((data): TopDocument => ({
      model: modelForData(model, data),
      data,
      onAssign(segments, value) {
        const path = segments.join('.');
        const filter = { _id: data._id, [path]: BLANK };
        updates.push({ updateOne: { filter, update: { $set: { [path]: value } } } });
      },
    }));
    const slots = roots.flatMap(slotsOf).flatMap((slot) => slotStillToNumber(slot, assigned) ?? []);
    await numberSlots(slots, call);
    const writeConcern = options.writeConcern as mongo.WriteConcern;
    if (updates.length > 0) await collection.bulkWrite(updates, { session, writeConcern });
  }
}

/**
 * Gives the slot of an upserted document if numbering must still see it. A blank slot needs a
 * number. A value that this call didn't assign is the caller's own, and its counter must be raised
 * past it.
 */
function slotStillToNumber(slot: Slot, assigned: ReadonlySet<string>): Slot | undefined {
  if (isBlank(valueIn(slot))) return slot;
  if (assigned.has(numberKeyOf(slot, scopeOf(slot)))) return undefined;
  return { ...slot, state: 'numbered' };
}

/** Identifies a slot's number by its sequence, its scope and the values at its written paths. */
function numberKeyOf({ sequence, container }: Slot, scope: readonly unknown[]): string {
  const values = sequence.writtenPaths.map(({ leaf }) => valueAt(container, leaf));
  return scopeJson([sequence.name, scope, values]);
}
