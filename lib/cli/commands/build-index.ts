import type { Command } from 'commander';
import type { mongo } from 'mongoose';
import { collationOf, collectionOf } from '../../model/sequence';
import { uniqueIndexOf } from '../../model/unique-index';
import { indexesOf } from '../../routines/index-state';
import { withoutUndefined } from '../../support/data';
import { codeOf, DUPLICATE_KEY } from '../../support/driver';
import { defineCommand } from '../command';
import { dryRunFlag } from '../flags';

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
      const { isMissing: built } = await indexesOf(sequence);
      const [keys, options] = index;
      if (built && !dryRun) {
        const settings = { collation: collationOf(sequence), ...options };
        await collectionOf(sequence)
          .createIndex(keys as mongo.IndexSpecification, withoutUndefined(settings))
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
