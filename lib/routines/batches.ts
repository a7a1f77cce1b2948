import { OwnTransaction } from '../counter/own-transaction';
import { numberStored, readByIds, type BatchOptions } from '../numbering/stored-batch';
import type { Sequence } from '../schema/sequences';
import type { Data } from '../support/data';

/** A document that changes under each of these attempts is left for the next run. */
const ATTEMPTS = 3;

/**
 * Numbers those of the page that `select` picks, and gives how many that was. `isWhole`: the page
 * holds the documents, and not only their `_id`s.
 */
export async function numberBatch(
  sequence: Sequence,
  page: readonly Data[],
  select: (documents: readonly Data[]) => Data[],
  options: BatchOptions & { isWhole: boolean },
): Promise<number> {
  const read = async (documents: readonly Data[], from: BatchOptions): Promise<Data[]> =>
    select(
      await readByIds(
        sequence,
        documents.map(({ _id }) => _id),
        from,
      ),
    );
  if (sequence.definition.gapless) {
    // In the transaction's snapshot, each document that is read is written or conflicts.
    return new OwnTransaction(sequence).run(async (session) =>
      numberStored(sequence, await read(page, { ...options, session }), { ...options, session }),
    );
  }
  let [open, numbered] = [options.isWhole ? select(page) : await read(page, options), 0];
  for (let attempt = 1; attempt <= ATTEMPTS && open.length > 0; attempt++) {
    const written = await numberStored(sequence, open, options);
    numbered += written;
    open = written < open.length ? await read(open, options) : [];
  }
  return numbered;
}
