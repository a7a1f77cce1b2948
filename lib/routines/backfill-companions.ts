/** The last step of a backfill, for documents that have a value but lack a companion path. */
import { collectionOf, type Sequence } from '../model/sequence';
import { fillStored, projectionFor, documentsToFill } from '../numbering/stored-documents';
import { baseModelOf } from '../seams/schemas';
import { BATCH_SIZE, inBatches } from '../support/batches';
import type { Data } from '../support/data';
import { freshRead } from '../support/driver';
import { BLANK, NOT_BLANK } from '../values/values';
import type { ValidScopes } from './batches';

/**
 * Fills `numberField` and `periodField` in the documents that have a readable value and lack them.
 * It returns whether it got to the end.
 */
export async function backfillCompanions(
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
    const filled = await fillStored(stored, { filter: {}, context });
    // It never stops after a batch that filled nothing. The next call would read the same
    // documents, and stop there again.
    if (filled > 0 && shouldStop()) return false;
  }
  return true;
}
