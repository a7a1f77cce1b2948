import type { mongo } from 'mongoose';
import { isDue } from '../numbering/actions';
import { fieldsOf } from '../numbering/collect';
import { inputIn, rootOf, valueIn, type NumberedField } from '../numbering/fields';
import { collectionOf, type Sequence } from '../schema/sequences';
import { isBlank } from '../sequence/values';
import { freshRead } from '../stored/fresh-read';
import { BATCH_SIZE } from '../support/batches';
import type { Data } from '../support/data';
import type { ScopeGroup } from './scope-groups';

/** How many unnumbered documents or subdocuments that match are no drafts. Only the client can ask `when`. */
export async function countDue(
  sequence: Sequence,
  filter: Data,
  options: mongo.FindOptions = {},
  part?: ScopeGroup,
): Promise<number> {
  const blank = sequence.containers.length === 0 ? { [sequence.path]: { $in: [null, ''] } } : {};
  const cursor = await collectionOf(sequence).find(
    { $and: [filter, sequence.filter, blank] },
    { ...freshRead(), batchSize: BATCH_SIZE, ...options },
  );
  const isWanted = (field: NumberedField): boolean =>
    !part || part.holds((input) => inputIn(field, input));
  let count = 0;
  for await (const data of cursor) {
    const fields = fieldsOf(rootOf(sequence.model.hydrate(data)), [sequence]);
    count += fields.filter(
      (field) => isBlank(valueIn(field)) && isDue(field) && isWanted(field),
    ).length;
  }
  return count;
}
