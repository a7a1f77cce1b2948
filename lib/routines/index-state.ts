/** How the collection's indexes compare with the one that the sequence declares. */
import type { mongo } from 'mongoose';
import { collectionOf, type Sequence } from '../model/sequence';
import { sequencesOfFamily } from '../model/sequences';
import { guards, uniqueIndexOf } from '../model/unique-index';
import { baseModelOf } from '../seams/schemas';
import { codeOf } from '../support/driver';

/** `'stale'`: an index that the plugin built under earlier options is still there. `'none'`: the sequence declares none. */
export type IndexState = 'ok' | 'missing' | 'stale' | 'none';

const NO_SUCH_COLLECTION = 26;

export async function indexesOf(
  sequence: Sequence,
): Promise<{ state: IndexState; isBuilt: boolean; isMissing: boolean; stale: string[] }> {
  const { model, path, filter } = sequence;
  const indexes = await collectionOf(sequence)
    .indexes()
    .catch((error) => (codeOf(error) === NO_SUCH_COLLECTION ? [] : Promise.reject(error)));
  const serves = (index: mongo.IndexDescriptionInfo, one: Sequence): boolean =>
    guards([index.key, { ...index }], one);
  const isOfKind = ({ partialFilterExpression = {} }: mongo.IndexDescriptionInfo): boolean =>
    Object.entries(filter).every(([key, value]) => partialFilterExpression[key] === value);
  const family = [sequence, ...sequencesOfFamily(baseModelOf(model) ?? model)];
  const stale = indexes
    .filter(({ name, key }) => name?.startsWith('nextval_') && Object.keys(key).at(-1) === path)
    .filter((index) => isOfKind(index) && !family.some((one) => serves(index, one)))
    .map(({ name }) => name!);
  const isDeclared = uniqueIndexOf(sequence) !== undefined;
  const isBuilt = indexes.some((index) => serves(index, sequence) && isOfKind(index));
  const isMissing = isDeclared && !isBuilt;
  const state = stale.length > 0 ? 'stale' : isMissing ? 'missing' : isDeclared ? 'ok' : 'none';
  return { state, isBuilt, isMissing, stale };
}
