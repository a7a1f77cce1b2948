import { Option, type Command } from 'commander';
import { statSync } from 'node:fs';
import type { Sequence } from '../../model/sequence';
import { importCounters, type ImportResult } from '../../routines/import-counters';
import { BadEntry } from '../../routines/import-entries';
import type { ImportOptions } from '../../routines/import-sources';
import { defineCommand } from '../command';
import { EntryFile } from '../entry-file';
import { fromJson, idFlag } from '../extended-json';
import { UsageError } from '../failure';
import { dryRunFlag, type CommonFlags } from '../flags';
import { table } from '../output';

interface Flags extends CommonFlags {
  from?: ImportOptions['from'];
  fromFile?: string;
  id?: string;
  fromCollection?: string;
  fromModel?: string;
  valueField?: string;
}

export function importCommand(): Command {
  return defineCommand<Flags>({
    name: 'import',
    description: 'raise each counter to an old counter, or to the stored values if they are higher',
    example: '--models models.js --from mongoose-sequence --id order_seq',
    flags: [
      new Option('--from <tool>', 'whose counters').choices([
        'mongoose-sequence',
        'identitycounters',
        'custom',
      ]),
      new Option(
        '--from-file <file>',
        'or: {"scope","period","last"} on each line, or an array of them; - for standard input',
      ).conflicts(['from', 'fromCollection', 'id', 'fromModel', 'valueField']),
      new Option('--from-collection <name>', 'where that tool keeps them'),
      new Option('--id <id>', "mongoose-sequence's id option, or the custom counter's _id"),
      new Option('--from-model <name>', "identitycounters: the model's name there"),
      new Option('--value-field <path>', 'custom: the path of the last value issued'),
      dryRunFlag(),
    ],
    check,
    async run(sequence, flags) {
      const result = await (flags.fromFile
        ? fromFile(sequence, flags.fromFile, flags)
        : fromTool(sequence, flags));
      return { result, text: table([['Imported', result.imported]]) };
    },
  });
}

function fromTool(
  sequence: Sequence,
  { from, id, fromCollection, fromModel, valueField, dryRun }: Flags,
): Promise<ImportResult> {
  const source = {
    'mongoose-sequence': () => ({ id }),
    identitycounters: () => ({ model: fromModel }),
    custom: () => ({ id: fromJson(sequence, idFlag(id as string)), valueField }),
  }[from!]();
  return importCounters(sequence, {
    from,
    collection: fromCollection,
    dryRun,
    ...source,
  } as ImportOptions);
}

function fromFile(sequence: Sequence, name: string, { dryRun }: Flags): Promise<ImportResult> {
  const file = new EntryFile(sequence, name);
  return importCounters(sequence, { from: file.entries(), dryRun }).catch((error) => {
    throw error instanceof BadEntry ? file.problem(error.problem) : error;
  });
}

function check({
  from,
  fromFile,
  id,
  fromCollection,
  fromModel,
  valueField,
  collection,
}: Flags): void {
  if (
    fromFile &&
    fromFile !== '-' &&
    statSync(fromFile, { throwIfNoEntry: false })?.isDirectory() !== false
  )
    throw new UsageError(
      `there is no file "${fromFile}". Give --from-file a path, or - for standard input.`,
    );
  if (fromFile) return;
  if (!from)
    throw new UsageError('no counters are given. Pass --from <tool>, or --from-file <file>.');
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
