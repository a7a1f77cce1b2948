/** The `list` command. It prints one line for each stored counter. */
import type { Command } from 'commander';
import type { Sequence } from '../../model/sequence';
import { list, type CounterName } from '../../routines/list';
import { defineCommand } from '../command';
import { toJson } from '../extended-json';
import { print, printRows } from '../output';
import { filterOf, whereFlags, type WhereFlags } from '../where';

export function listCommand(): Command {
  return defineCommand<WhereFlags>({
    name: 'list',
    description: "print the sequence's counters",
    example: '--collection tickets --field number --json',
    flags: whereFlags(),
    async run(sequence, flags) {
      const counters = list(sequence, filterOf(sequence, flags));
      const hasAny = await printRows(
        sequence,
        counters,
        flags.json ? 'json' : { ...counterColumns(sequence), Last: ({ last }) => last },
      );
      if (!hasAny && !flags.json) await print(`Sequence "${sequence.name}" has no counters.`);
    },
  });
}

/** The columns that name a counter, for `printRows`. */
export function counterColumns(
  sequence: Sequence,
): Record<string, (counter: CounterName) => string> {
  return { Scope: ({ scope }) => toJson(sequence, scope), Period: ({ period }) => period ?? '-' };
}
