import type { mongo } from 'mongoose';
import { Attempt } from '../../counter/attempt';
import { sequenceError } from '../../errors';
import type { Assignments } from '../../numbering/assignments';
import { collectFields } from '../../numbering/collect';
import { valueIn, type NumberedField, type RootDocument } from '../../numbering/fields';
import { numberFields } from '../../numbering/number-fields';
import { planField } from '../../numbering/plan';
import { modelForData } from '../../schema/sequences';
import type { Untyped } from '../../seams/types';
import { isBlank } from '../../sequence/values';
import { freshRead } from '../../stored/fresh-read';
import { inBatches } from '../../support/batches';
import { bulkResultOf } from '../../support/driver-errors';
import type { Call } from '../call';

/** Waits for a bulk write, and mends what its upserts did otherwise than expected. */
export async function settleUpserts(
  call: Call,
  outcomes: readonly ('match' | 'insert' | undefined)[],
  assignments: Assignments,
  sent: Promise<Untyped>,
): Promise<Untyped> {
  const { session } = call;
  const mayBeLate = outcomes.includes('match');
  const result = await sent.catch(async (error) => {
    // In a transaction, the error has undone the writes before it.
    const partial = bulkResultOf(error);
    if (mayBeLate && partial && !session?.inTransaction())
      await numberLateInserts(call, partial, assignments);
    throw error;
  });
  const [gapless] =
    [...assignments].find(
      ([{ root }, { attempt, number }]) =>
        !root.document && root.onAssign && attempt && number !== undefined,
    ) ?? [];
  if (gapless && result.upsertedCount < outcomes.filter((one) => one === 'insert').length) {
    await Attempt.of(session)?.abort();
    throw sequenceError(
      'UNSUPPORTED',
      gapless.sequence.name,
      "an upsert matched a document that was not expected, because this bulkWrite had changed it or through the collection's collation, which would leave a gap. The transaction is aborted. Send those operations with updateOne().",
    );
  }
  if (mayBeLate) await numberLateInserts(call, result, assignments);
  return result;
}

/** Numbers what was inserted because its match was deleted after the look-up. */
async function numberLateInserts(
  call: Call,
  { upsertedIds = {} }: Untyped,
  assignments: Assignments,
): Promise<void> {
  const { model, collection, session, options } = call;
  const known = new Set([...assignments.values()].map(({ key, value }) => `${key} ${value}`));
  const unknown = (field: NumberedField): NumberedField[] => {
    if (isBlank(valueIn(field))) return [field];
    const { key } = planField(field, 'keep', new Date());
    return known.has(`${key} ${valueIn(field)}`) ? [] : [{ ...field, state: 'stored' }];
  };
  // In an unordered batch the driver's indexes are not the operations', so all upserted ids are read.
  for await (const ids of inBatches(Object.values<mongo.ObjectId>(upsertedIds))) {
    const readOptions = { ...freshRead(session), batchSize: ids.length + 1 };
    const updates: mongo.AnyBulkWriteOperation[] = [];
    const roots = (await collection.find({ _id: { $in: ids } }, readOptions).toArray()).map(
      (data): RootDocument => ({
        model: modelForData(model, data),
        data,
        onAssign(segments, value) {
          const path = segments.join('.');
          const filter = { _id: data._id, [path]: { $in: [null, ''] } };
          updates.push({ updateOne: { filter, update: { $set: { [path]: value } } } });
        },
      }),
    );
    await numberFields(roots.flatMap(collectFields).flatMap(unknown), call);
    const writeConcern = options.writeConcern as mongo.WriteConcern;
    if (updates.length > 0) await collection.bulkWrite(updates, { session, writeConcern });
  }
}
