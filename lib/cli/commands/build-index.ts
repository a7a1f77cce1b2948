/**
 * The `index` command, for an application that turns `autoIndex` off or whose index failed to
 * build.
 */
import type { Command } from 'commander';
import type { mongo } from 'mongoose';
import { collationOf, collectionOf, type Sequence } from '../../model/sequence';
import { uniqueIndexOf } from '../../model/unique-index';
import { indexesOf } from '../../routines/index-state';
import { withoutUndefined, type Data } from '../../support/data';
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
      if (!index) {
        throw new Error(
          'this sequence declares no unique index: its field is _id or in a subdocument, or "index" is false.',
        );
      }
      const { isMissing } = await indexesOf(sequence);
      if (!isMissing) return { result: { built: false }, text: 'The unique index exists already.' };

      const [keys, options] = index;
      if (!dryRun) await buildIndex(sequence, keys, options);
      const text = `Built the unique index on ${Object.keys(keys).join(', ')}.`;
      return { result: { built: true }, text };
    },
  });
}

async function buildIndex(sequence: Sequence, keys: Data, options: Data): Promise<void> {
  const withCollation = withoutUndefined({ collation: collationOf(sequence), ...options });
  try {
    await collectionOf(sequence).createIndex(keys as mongo.IndexSpecification, withCollation);
  } catch (error) {
    if (codeOf(error) !== DUPLICATE_KEY) throw error;
    throw new Error(
      'the collection holds duplicates, so the index was not built. Run repair first.',
    );
  }
}
