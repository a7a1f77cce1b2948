/** The `gaps` command. It prints one line for each run of missing numbers. */
import { Option, type Command } from 'commander';
import { gaps } from '../../routines/gaps';
import { aWholeNumber } from '../../support/rules';
import { defineCommand } from '../command';
import { checked, integer } from '../flags';
import { print, printRows } from '../output';
import { requireMatch, whereFlags, whereFrom, type WhereFlags } from '../where';
import { counterColumns } from './list';

export function gapsCommand(): Command {
  return defineCommand<WhereFlags & { from?: number | bigint }>({
    name: 'gaps',
    description: 'print every run of missing numbers',
    example: `--models models.js --where '{"tenant":"north"}'`,
    flags: [
      ...whereFlags(),
      new Option(
        '--from <integer>',
        'the first number that should be there (default: its first)',
      ).argParser(checked(aWholeNumber, integer)),
    ],
    async run(sequence, flags) {
      await requireMatch(sequence, flags);
      const runs = gaps(sequence, { ...whereFrom(sequence, flags), from: flags.from });
      const hasAny = await printRows(
        sequence,
        runs,
        flags.json
          ? 'json'
          : { ...counterColumns(sequence), From: ({ from }) => from, To: ({ to }) => to },
      );
      if (!hasAny && !flags.json) await print('No number is missing.');
    },
  });
}
