/** Numbers one batch of stored documents. `backfill` and `repair` share this. */
import type { ClientSession } from 'mongoose';
import type { WriteContext } from '../model/context';
import { hasSettings, type Sequence } from '../model/sequence';
import { scopeOf } from '../numbering/counter-id';
import { type BatchOptions, type DocumentToFill } from '../numbering/store-numbers';
import { numberStored, readByIds } from '../numbering/stored-documents';
import { InvalidSettings, variantOrError } from '../settings/variants';
import { settleAll } from '../support/batches';
import type { Data } from '../support/data';
import { Transaction } from '../transactions/transaction';

/**
 * Numbers the documents of the page that `select` picks, and returns how many it numbered.
 * `hasDocuments` says that the page holds the documents themselves, and not only their `_id`s.
 */
export async function numberBatch(
  sequence: Sequence,
  page: readonly Data[],
  select: (documents: readonly Data[], context: WriteContext) => Promise<DocumentToFill[]>,
  options: Omit<BatchOptions, 'context'> & { hasDocuments: boolean },
): Promise<number> {
  const numberIn = async (session?: ClientSession): Promise<number> => {
    const batch = { ...options, context: { session, isRoutine: true } };
    // A transaction reads the documents again. Each one in its snapshot is then either written or
    // causes a conflict, so no number is drawn and left unused.
    const mustRead = !options.hasDocuments || Boolean(session);
    const ids = page.map(({ _id }) => _id);
    const documents = mustRead ? await readByIds(sequence, ids, batch) : page;
    return numberStored(sequence, documents, (read) => select(read, batch.context), batch);
  };
  return sequence.definition.gapless ? new Transaction(sequence).run(numberIn) : numberIn();
}

/** Leaves out the documents of scopes whose settings are not valid, and remembers the first error. */
export class ValidScopes {
  error?: InvalidSettings;

  async among(stored: readonly DocumentToFill[], context: WriteContext): Promise<DocumentToFill[]> {
    if (!stored.some(({ slot }) => hasSettings(slot.sequence))) return [...stored];
    const outcomes = await settleAll(
      stored.map(({ slot }) => variantOrError(slot.sequence, scopeOf(slot), context)),
    );
    this.error ??= outcomes.find((outcome) => outcome instanceof InvalidSettings);
    return stored.filter((_, index) => !(outcomes[index] instanceof InvalidSettings));
  }
}
