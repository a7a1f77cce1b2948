import { Option, type Command } from 'commander';
import { importCounters } from '../../routines/import-counters';
import type { ImportOptions } from '../../routines/import-sources';
import { defineCommand } from '../command';
import { fromJson, idFlag } from '../extended-json';
import { UsageError } from '../failure';
import { dryRunFlag, type CommonFlags } from '../flags';
import { table } from '../output';

interface Flags extends CommonFlags {
  from: ImportOptions['from'];
  id?: string;
  fromCollection?: string;
  fromModel?: string;
  valueField?: string;
}

export function importCommand(): Command {
  return defineCommand<Flags>({
    name: 'import',
    description: "raise each counter to another tool's, or to the stored values if they are higher",
    example: '--models models.js --from mongoose-sequence --id order_seq',
    flags: [
      new Option('--from <tool>', 'whose counters')
        .choices(['mongoose-sequence', 'identitycounters', 'custom'])
        .makeOptionMandatory(),
      new Option('--from-collection <name>', 'where that tool keeps them'),
      new Option('--id <id>', "mongoose-sequence's id option, or the custom counter's _id"),
      new Option('--from-model <name>', "identitycounters: the model's name there"),
      new Option('--value-field <path>', 'custom: the path of the last value issued'),
      dryRunFlag(),
    ],
    check,
    async run(sequence, { from, id, fromCollection, fromModel, valueField, dryRun }) {
      const source = {
        'mongoose-sequence': () => ({ id }),
        identitycounters: () => ({ model: fromModel }),
        custom: () => ({ id: fromJson(sequence, idFlag(id as string)), valueField }),
      }[from]();
      const options = { from, collection: fromCollection, dryRun, ...source } as ImportOptions;
      const result = await importCounters(sequence, options);
      return { result, text: table([['Imported', result.imported]]) };
    },
  });
}

function check({ from, id, fromCollection, fromModel, valueField, collection }: Flags): void {
  const problems: [unknown, string][] = [
    [
      from === 'custom' && !(id && fromCollection && valueField),
      'needs --from-collection, --id and --value-field',
    ],
    [from === 'identitycounters' && collection && !fromModel, 'needs --from-model, or --models'],
    [from === 'identitycounters' && id, 'takes no --id'],
    [from !== 'identitycounters' && fromModel, 'takes no --from-model'],
    [from !== 'custom' && valueField, 'takes no --value-field'],
  ];
  const problem = problems.find(([holds]) => holds);
  if (problem) throw new UsageError(`--from ${from} ${problem[1]}.`);
}
