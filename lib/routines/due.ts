import type { mongo } from 'mongoose';
import { lacksNumber } from '../core/decide';
import { rootOf, type Slot } from '../core/slot';
import { slotsFor } from '../core/walk';
import { collectionOf, type Sequence } from '../schema/sequence';
import { documentsOf } from '../schema/series';
import { BLANK } from '../sequence/values';
import { BATCH_SIZE } from '../support/batches';
import type { Data } from '../support/data';
import { freshRead } from '../support/fresh-read';

/** How many unnumbered documents or subdocuments that match are no drafts. Only the client can ask `when`. */
export async function countDue(
  sequence: Sequence,
  filter: Data,
  options: mongo.FindOptions = {},
  isWanted: (slot: Slot) => boolean = () => true,
): Promise<number> {
  const blank = sequence.containers.length === 0 ? { [sequence.path]: BLANK } : {};
  const cursor = await collectionOf(sequence).find(
    { $and: [filter, documentsOf(sequence), blank] },
    { ...freshRead(), batchSize: BATCH_SIZE, ...options },
  );
  let count = 0;
  for await (const data of cursor) {
    const slots = slotsFor(rootOf(sequence.model.hydrate(data)), [sequence]);
    count += slots.filter((slot) => lacksNumber(slot) && isWanted(slot)).length;
  }
  return count;
}
