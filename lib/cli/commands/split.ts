/** The `split` command. Each line that it prints holds the flags for one parallel backfill. */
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
      const lines = result.map(({ from, to }) => {
        const fromFlag = `--from ${shellWord(sequence, from)}`;
        return to === undefined ? fromFlag : `${fromFlag} --to ${shellWord(sequence, to)}`;
      });
      return { result, text: lines.join('\n') };
    },
  });
}
