import { fillStored, projectionFor } from '../numbering/stored-batch';
import { collectionOf, outputsOf, type Sequence } from '../schema/sequences';
import { freshRead } from '../stored/fresh-read';
import { inBatches } from '../support/batches';
import type { Data } from '../support/data';

/** Fills `numberField` and `periodField` where a readable value lacks them. Says whether it got to the end. */
export async function backfillHelpers(
  sequence: Sequence,
  within: Data,
  shouldStop: () => boolean,
): Promise<boolean> {
  const lacking = outputsOf(sequence)
    .slice(1)
    .map(({ path }) => ({ [path]: { $in: [null, ''] } }));
  if (lacking.length === 0) return true;
  const filter = { $and: [within, { [sequence.path]: { $nin: [null, ''] } }, { $or: lacking }] };
  const cursor = await collectionOf(sequence).find(filter, {
    ...freshRead(),
    projection: projectionFor(sequence),
    batchSize: 1000,
  });
  for await (const documents of inBatches<Data>(cursor)) {
    // A call that only meets values that it can't fill must go on, or the next would meet the same.
    if ((await fillStored(sequence, documents, { filter: {} })) > 0 && shouldStop()) return false;
  }
  return true;
}
