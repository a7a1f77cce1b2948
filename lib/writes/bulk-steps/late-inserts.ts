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

/** An upsert has matched where it was expected to insert. In a transaction, its number must not become a gap. */
export async function refuseUnusedNumbers(assignments: readonly Assignment[]): Promise<void> {
  const unused = assignments.find(
    ({ slot: { root }, transaction, number }) =>
      !root.document && root.onAssign && transaction && number !== undefined,
  );
  if (!unused) return;
  const { sequence } = unused.slot;
  await abortForCaller(unused.transaction!.sessionFor(sequence));
  throw sequenceError(
    'UNSUPPORTED',
    sequence.name,
    "an upsert matched a document that was not expected, because this bulkWrite had changed it or through the collection's collation, which would leave a gap. The transaction is aborted. Send those operations with updateOne().",
  );
}

/** Numbers what was inserted because its match was deleted after the look-up. */
export async function numberLateInserts(
  call: DriverCall,
  { upsertedIds = {} }: WriteResult,
  assignments: readonly Assignment[],
): Promise<void> {
  const { model, collection, session, options } = call;
  const spell = (slot: Slot, scope: readonly unknown[]): string =>
    scopeJson([
      slot.sequence.name,
      scope,
      slot.sequence.writtenPaths.map(({ leaf }) => valueAt(slot.container, leaf)),
    ]);
  const known = new Set(assignments.map(({ slot, target }) => spell(slot, target.id.scope)));
  const unknown = (slot: Slot): Slot[] => {
    if (isBlank(valueIn(slot))) return [slot];
    return known.has(spell(slot, scopeOf(slot))) ? [] : [{ ...slot, state: 'numbered' }];
  };
  // In an unordered batch the driver's indexes are not the operations', so all upserted ids are read.
  for await (const ids of inBatches(Object.values<mongo.ObjectId>(upsertedIds))) {
    const readOptions = { ...freshRead(session), batchSize: ids.length + 1 };
    const updates: mongo.AnyBulkWriteOperation[] = [];
    const roots = (await collection.find({ _id: { $in: ids } }, readOptions).toArray()).map(
      (data): TopDocument => ({
        model: modelForData(model, data),
        data,
        onAssign(segments, value) {
          const path = segments.join('.');
          const filter = { _id: data._id, [path]: BLANK };
          updates.push({ updateOne: { filter, update: { $set: { [path]: value } } } });
        },
      }),
    );
    await numberSlots(roots.flatMap(slotsOf).flatMap(unknown), call);
    const writeConcern = options.writeConcern as mongo.WriteConcern;
    if (updates.length > 0) await collection.bulkWrite(updates, { session, writeConcern });
  }
}
