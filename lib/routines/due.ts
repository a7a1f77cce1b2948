import type { mongo } from 'mongoose';
import { collectionOf, type Sequence } from '../model/sequence';
import { documentsOf } from '../model/series';
import { lacksNumber } from '../numbering/decide';
import { rootOf, type Slot } from '../numbering/slot';
import { slotsFor } from '../numbering/walk';
import { BATCH_SIZE } from '../support/batches';
import type { Data } from '../support/data';
import { freshRead } from '../support/driver';
import { BLANK } from '../values/values';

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
    { ...freshRead(options.session), batchSize: BATCH_SIZE, ...options },
  );
  let count = 0;
  for await (const data of cursor) {
    const slots = slotsFor(rootOf(sequence.model.hydrate(data)), [sequence]);
    count += slots.filter((slot) => lacksNumber(slot) && isWanted(slot)).length;
  }
  return count;
}
