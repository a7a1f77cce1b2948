import { Option, type Command } from 'commander';
import { aPartCount, split } from '../../routines/id-ranges';
import { defineCommand } from '../command';
import { shellWord } from '../extended-json';
import { checked, dryRunFlag, integer, type CommonFlags } from '../flags';

export function splitCommand(): Command {
  return defineCommand<CommonFlags & { parts: number }>({
    name: 'split',
    description: 'seed, and print the --from and --to of backfills to run in parallel',
    example: '--models models.js --parts 4',
    flags: [
      new Option('--parts <integer>', 'how many ranges')
        .argParser(checked(aPartCount, integer))
        .makeOptionMandatory(),
      dryRunFlag(),
    ],
    async run(sequence, { parts, dryRun }) {
      const result = await split(sequence, parts, !dryRun);
      const rows = result.map(({ from, to }) => [
        `--from ${shellWord(sequence, from)}`,
        to === undefined ? '' : `--to ${shellWord(sequence, to)}`,
      ]);
      return { result, text: rows.map((words) => words.filter(Boolean).join(' ')).join('\n') };
    },
  });
}
