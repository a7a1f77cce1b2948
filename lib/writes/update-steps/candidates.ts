/** Finds the documents that some updates may change, and reads them again afterwards. */
import type { Sequence } from '../../model/sequence';
import type { BatchOptions } from '../../numbering/write-outputs';
import { groupBy, toBatches } from '../../support/batches';
import type { Data } from '../../support/data';
import { isCombinable } from '../../syntax/filters';
import { lookUpOptions, type DriverCall, type WriteResult } from '../common/call';
import type { QueryWrite } from './query-write';

/** The `_id`s of the documents that match one of the writes and `also`, in `_id` order. */
export async function findIds(
  call: DriverCall,
  writes: readonly QueryWrite[],
  also: Data,
): Promise<unknown[]> {
  const groups = groupBy(writes, (write) =>
    isCombinable(write) ? JSON.stringify(write.matching.collation) : write,
  );
  const { calculateObjectSize } = call.model.base.mongo.BSON;
  const ids: unknown[] = [];
  for (const group of groups.values()) {
    for (const batch of toBatches(group, ({ filter }) => calculateObjectSize(filter))) {
      const { collation, let: variables } = batch[0].matching;
      const options = {
        ...lookUpOptions(call),
        collation,
        let: variables,
        projection: { _id: 1 },
        sort: { _id: 1 },
        batchSize: 100_000,
      } as const;
      const any = batch.length === 1 ? batch[0].filter : { $or: batch.map(({ filter }) => filter) };
      for await (const { _id } of await call.collection.find({ $and: [any, also] }, options))
        ids.push(_id);
    }
  }
  return ids;
}

export function insertedIdsIn(result: WriteResult | null): unknown[] {
  return [...Object.values(result?.insertedIds ?? {}), ...Object.values(result?.upsertedIds ?? {})];
}

/** The follow-up's writes are as durable as the update, and always acknowledged. */
export function batchOptionsFor(call: DriverCall, filter: Data): BatchOptions {
  const { writeConcern } = call.options;
  return {
    context: call,
    filter,
    writeOptions: writeConcern && writeConcern.w !== 0 ? { writeConcern } : {},
  };
}

/** One of these sequences for each path. A document's own model says which it really has there. */
export function onePerPath(sequences: readonly Sequence[]): Sequence[] {
  return [...groupBy(sequences, ({ path }) => path).values()].map(([first]) => first);
}
