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
 * Numbers those of the page that `select` picks, and gives how many that was. `isWhole`: the page
 * holds the documents, and not only their `_id`s.
 */
export async function numberBatch(
  sequence: Sequence,
  page: readonly Data[],
  select: (documents: readonly Data[], context: WriteContext) => Promise<DocumentToFill[]>,
  options: Omit<BatchOptions, 'context'> & { isWhole: boolean },
): Promise<number> {
  const number = async (session?: ClientSession): Promise<number> => {
    const batch = { ...options, context: { session, isRoutine: true } };
    // In a transaction's snapshot, each document that is read is written or conflicts.
    const documents =
      options.isWhole && !session
        ? page
        : await readByIds(
            sequence,
            page.map(({ _id }) => _id),
            batch,
          );
    return numberStored(sequence, documents, (read) => select(read, batch.context), batch);
  };
  return sequence.definition.gapless ? new Transaction(sequence).run(number) : number();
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
