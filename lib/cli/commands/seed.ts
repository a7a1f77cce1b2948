/** The `seed` command. It raises the counters past the numbers that are already stored. */
import type { Command } from 'commander';
import { seed } from '../../routines/seed';
import { defineCommand } from '../command';
import { advise } from '../failure';
import { dryRunFlag } from '../flags';
import { countsTable, idExamples } from '../output';
import { whereFlag, whereFrom, type WhereFlags } from '../where';

export function seedCommand(): Command {
  return defineCommand<WhereFlags>({
    name: 'seed',
    description: 'raise each counter to the highest value that is stored',
    example: '--collection reports --field id',
    flags: [whereFlag(), dryRunFlag()],
    needsValues: true,
    async run(sequence, flags) {
      const result = await seed(sequence, {
        scope: whereFrom(sequence, flags).scope,
        dryRun: flags.dryRun,
      });
      const text = countsTable([
        ['Counters', result.counters],
        ['Raised', result.raised],
        ['Highest', result.highest ?? 'none'],
        ['Skipped', result.skipped, idExamples(sequence, result.skippedSamples)],
      ]);
      if (result.skipped > 0)
        advise(`Skipped ${result.skipped} unreadable values. audit says how to read them.`);
      return { result, text };
    },
  });
}
