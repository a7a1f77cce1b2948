/** Compares the collection's indexes with the unique index that the sequence declares. */
import type { mongo } from 'mongoose';
import { collectionOf, type Sequence } from '../model/sequence';
import { sequencesOfFamily } from '../model/sequences';
import { isUniqueIndexFor, uniqueIndexOf } from '../model/unique-index';
import { baseModelOf } from '../seams/schemas';
import { codeOf } from '../support/driver';

/**
 * The state of a sequence's unique index.
 *
 * - `'ok'`: the collection has it.
 * - `'missing'`: the collection lacks it.
 * - `'stale'`: an index that the plugin built under earlier options is still there.
 * - `'none'`: the sequence declares no index.
 */
export type IndexState = 'ok' | 'missing' | 'stale' | 'none';

const NO_SUCH_COLLECTION = 26;

interface Indexes {
  readonly state: IndexState;
  /** Whether the collection has an index that keeps the sequence's values unique. */
  readonly isBuilt: boolean;
  /** Whether the sequence declares an index that the collection lacks. */
  readonly isMissing: boolean;
  /** The names of the indexes that the plugin built under earlier options. */
  readonly stale: string[];
}

/** Reads the collection's indexes. A collection that doesn't exist yet has none. */
export async function indexesOf(sequence: Sequence): Promise<Indexes> {
  const { model, path, filter } = sequence;
  const indexes = await collectionOf(sequence)
    .indexes()
    .catch((error) => (codeOf(error) === NO_SUCH_COLLECTION ? [] : Promise.reject(error)));
  const serves = (index: mongo.IndexDescriptionInfo, served: Sequence): boolean =>
    isUniqueIndexFor([index.key, { ...index }], served);
  // A discriminator's index is limited to its own documents.
  const isOfThisModel = ({ partialFilterExpression = {} }: mongo.IndexDescriptionInfo): boolean =>
    Object.entries(filter).every(([key, value]) => partialFilterExpression[key] === value);
  const family = [sequence, ...sequencesOfFamily(baseModelOf(model) ?? model)];
  const stale = indexes
    .filter(({ name, key }) => name?.startsWith('nextval_') && Object.keys(key).at(-1) === path)
    .filter((index) => isOfThisModel(index) && !family.some((member) => serves(index, member)))
    .flatMap(({ name }) => name ?? []);
  const isDeclared = uniqueIndexOf(sequence) !== undefined;
  const isBuilt = indexes.some((index) => serves(index, sequence) && isOfThisModel(index));
  const isMissing = isDeclared && !isBuilt;

  let state: IndexState = 'none';
  if (stale.length > 0) state = 'stale';
  else if (isMissing) state = 'missing';
  else if (isDeclared) state = 'ok';
  return { state, isBuilt, isMissing, stale };
}
