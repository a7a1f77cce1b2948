import type { Command } from 'commander';
import { collationOf, collectionOf, type Sequence } from '../../schema/sequences';
import { guards, uniqueIndexOf } from '../../schema/unique-index';
import { withoutUndefined } from '../../support/data';
import { codeOf, DUPLICATE_KEY } from '../../support/driver-errors';
import { defineCommand } from '../command';
import { dryRunFlag } from '../flags';

const NO_SUCH_COLLECTION = 26;

export function indexCommand(): Command {
  return defineCommand({
    name: 'index',
    description: "build the sequence's unique index, and no other",
    example: '--models models.js',
    flags: [dryRunFlag()],
    async run(sequence, { dryRun }) {
      const index = uniqueIndexOf(sequence);
      if (!index)
        throw new Error(
          'this sequence declares no unique index: its field is _id or in a subdocument, or "index" is false.',
        );
      const built = await lacksIndex(sequence);
      const [keys, options] = index;
      if (built && !dryRun) {
        const settings = { collation: collationOf(sequence), ...options };
        await collectionOf(sequence)
          .createIndex(Object(keys), withoutUndefined(settings))
          .catch((error) => {
            throw codeOf(error) === DUPLICATE_KEY
              ? new Error(
                  'the collection holds duplicates, so the index was not built. Run repair first.',
                )
              : error;
          });
      }
      return {
        result: { built },
        text: built
          ? `Built the unique index on ${Object.keys(keys).join(', ')}.`
          : 'The unique index exists already.',
      };
    },
  });
}

/** Whether the sequence declares a unique index that the collection doesn't have. */
export async function lacksIndex(sequence: Sequence): Promise<boolean> {
  if (!uniqueIndexOf(sequence)) return false;
  const indexes = await collectionOf(sequence)
    .indexes()
    .catch((error) => {
      if (codeOf(error) === NO_SUCH_COLLECTION) return [];
      throw error;
    });
  const isOwn = (filter: object = {}): boolean =>
    Object.entries(sequence.filter).every(([key, value]) => Object(filter)[key] === value);
  return !indexes.some(
    (index) => guards([index.key, { ...index }], sequence) && isOwn(index.partialFilterExpression),
  );
}
