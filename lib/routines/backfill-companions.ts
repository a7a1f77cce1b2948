import { collectionOf, type Sequence } from '../model/sequence';
import { fillStored, projectionFor, documentsToFill } from '../numbering/stored-documents';
import { baseModelOf } from '../seams/schemas';
import { BATCH_SIZE, inBatches } from '../support/batches';
import type { Data } from '../support/data';
import { freshRead } from '../support/driver';
import { BLANK, NOT_BLANK } from '../values/values';
import type { ValidScopes } from './batches';

/** Fills `numberField` and `periodField` where a readable value lacks them. Says whether it got to the end. */
export async function backfillHelpers(
  sequence: Sequence,
  within: Data,
  valid: ValidScopes,
  shouldStop: () => boolean,
): Promise<boolean> {
  const lacking = sequence.writtenPaths.slice(1).map(({ path }) => ({ [path]: BLANK }));
  if (lacking.length === 0) return true;
  const filter = { $and: [within, { [sequence.path]: NOT_BLANK }, { $or: lacking }] };
  const cursor = await collectionOf(sequence).find(filter, {
    ...freshRead(),
    projection: projectionFor(sequence),
    batchSize: BATCH_SIZE,
  });
  for await (const documents of inBatches<Data>(cursor)) {
    const context = { isRoutine: true };
    const stored = await valid.among(
      documentsToFill(sequence, documents, baseModelOf(sequence.model)),
      context,
    );
    // Keep going if this batch filled nothing. Otherwise the next call would stop at the same documents.
    if ((await fillStored(stored, { filter: {}, context })) > 0 && shouldStop()) return false;
  }
  return true;
}
