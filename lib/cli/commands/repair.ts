/** The `repair` command. It gives new numbers to documents that repeat another's value. */
import { Option, type Command } from 'commander';
import { repair, REPAIR_RULES, type RepairOptions } from '../../routines/repair';
import { defineCommand } from '../command';
import { advise, UsageError } from '../failure';
import { checked, dryRunFlag } from '../flags';
import { countsTable } from '../output';
import { progressBar } from '../progress';
import { whereFlags, whereFrom, type WhereFlags } from '../where';

type Flags = WhereFlags & Pick<RepairOptions, 'keepOldIn' | 'lookalikes' | 'sort'>;

export function repairCommand(): Command {
  return defineCommand<Flags>({
    name: 'repair',
    description: 'give duplicates new numbers, and keep their old values',
    example: '--models models.js --keep-old-in oldNumber',
    flags: [
      new Option('--keep-old-in <path>', 'the path that gets the old value')
        .argParser(checked(REPAIR_RULES.keepOldIn))
        .makeOptionMandatory(),
      new Option('--lookalikes', 'also renumber values that only look alike'),
      new Option(
        '--sort <path>',
        'the first by this path keeps its value (default: _id)',
      ).argParser(checked(REPAIR_RULES.sort)),
      ...whereFlags(),
      dryRunFlag(),
    ],
    check({ models }) {
      if (!models) {
        throw new UsageError(
          'repair needs --models FILE, since only the schema knows what a duplicate is.',
        );
      }
    },
    async run(sequence, flags, takeInterrupt) {
      const { keepOldIn, lookalikes, sort, dryRun } = flags;
      const signal = takeInterrupt();
      const progress = progressBar();
      const onProgress: RepairOptions['onProgress'] = ({ renumbered, skipped, total }) =>
        progress?.update(renumbered + skipped, total);
      const result = await repair(sequence, {
        ...whereFrom(sequence, flags),
        keepOldIn,
        lookalikes,
        sort,
        dryRun,
        signal,
        onProgress,
      }).catch((error) => {
        progress?.end(false);
        throw signal.aborted
          ? new Error('stopped. It is safe to run the same command again.')
          : error;
      });
      progress?.end(true);
      if (result.skipped > 0) {
        advise(
          `Skipped ${result.skipped} that have "${keepOldIn}" already, or changed meanwhile. To renumber them, run repair with another --keep-old-in.`,
        );
      }
      return {
        result,
        text: countsTable([
          ['Renumbered', result.renumbered],
          ['Skipped', result.skipped],
        ]),
      };
    },
  });
}
