import type { mongo } from 'mongoose';
import { collationOf, collectionOf, type Sequence } from '../schema/sequences';
import { BATCH_SIZE } from '../support/batches';
import type { Data } from '../support/data';
import { freshRead } from '../support/fresh-read';

/** How many `_id`s or other examples a report gives of each kind of finding. */
export const SAMPLE_SIZE = 10;

/** Streams an aggregation, so that memory doesn't grow with its result. */
export async function* aggregateRows<Row>(
  sequence: Sequence,
  pipeline: Data[],
  options: mongo.AggregateOptions & { signal?: AbortSignal } = {},
  collection = collectionOf(sequence),
): AsyncGenerator<Row> {
  options.signal?.throwIfAborted();
  const defaults = {
    ...freshRead(),
    collation: collationOf(sequence),
    allowDiskUse: true,
    batchSize: BATCH_SIZE,
  };
  for await (const row of await collection.aggregate(pipeline, { ...defaults, ...options })) {
    options.signal?.throwIfAborted();
    yield row as Row;
  }
}

export async function allRows<Row>(
  sequence: Sequence,
  pipeline: Data[],
  signal?: AbortSignal,
): Promise<Row[]> {
  const rows: Row[] = [];
  for await (const row of aggregateRows<Row>(sequence, pipeline, { signal })) rows.push(row);
  return rows;
}
