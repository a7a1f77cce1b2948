/** Counts the documents that should have a number and don't, for a sequence with `when`. */
import type { mongo } from 'mongoose';
import { collectionOf, type Sequence } from '../model/sequence';
import { documentFilterOf } from '../model/series';
import { lacksNumber } from '../numbering/decide';
import { rootOf, type Slot } from '../numbering/slot';
import { slotsFor } from '../numbering/walk';
import { BATCH_SIZE } from '../support/batches';
import type { Data } from '../support/data';
import { freshRead } from '../support/driver';
import { BLANK } from '../values/values';

/**
 * Counts the matching documents or subdocuments that have no number and are not drafts. It loads
 * each of them, because only the client can call `when`.
 */
export async function countDue(
  sequence: Sequence,
  filter: Data,
  options: mongo.FindOptions = {},
  isWanted: (slot: Slot) => boolean = () => true,
): Promise<number> {
  const blank = sequence.containers.length === 0 ? { [sequence.path]: BLANK } : {};
  const cursor = await collectionOf(sequence).find(
    { $and: [filter, documentFilterOf(sequence), blank] },
    { ...freshRead(options.session), batchSize: BATCH_SIZE, ...options },
  );
  let count = 0;
  for await (const data of cursor) {
    const slots = slotsFor(rootOf(sequence.model.hydrate(data)), [sequence]);
    count += slots.filter((slot) => lacksNumber(slot) && isWanted(slot)).length;
  }
  return count;
}
