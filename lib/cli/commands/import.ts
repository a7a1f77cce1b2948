/** The `import` command. It takes over another tool's counters, or those that a file lists. */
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
    check: checkFlags,
    async run(sequence, flags) {
      const result = await (flags.fromFile
        ? fromFile(sequence, flags.fromFile, flags)
        : fromTool(sequence, flags));
      return { result, text: table([['Imported', result.imported]]) };
    },
  });
}

function fromTool(sequence: Sequence, flags: Flags): Promise<ImportResult> {
  const { from, fromCollection, dryRun } = flags;
  const options = { from, collection: fromCollection, dryRun, ...optionsOfTool(sequence, flags) };
  return importCounters(sequence, options as ImportOptions);
}

/** The options that find the old counter, which differ from tool to tool. */
function optionsOfTool(sequence: Sequence, { from, id, fromModel, valueField }: Flags): object {
  if (from === 'mongoose-sequence') return { id };
  if (from === 'identitycounters') return { model: fromModel };
  // `checkFlags` has made sure that a custom counter has an --id.
  return { id: fromJson(sequence, idFlag(id as string)), valueField };
}

function fromFile(sequence: Sequence, name: string, { dryRun }: Flags): Promise<ImportResult> {
  const file = new EntryFile(sequence, name);
  return importCounters(sequence, { from: file.entries(), dryRun }).catch((error) => {
    throw error instanceof BadEntry ? file.problem(error.problem) : error;
  });
}

function checkFlags(flags: Flags): void {
  if (flags.fromFile) {
    requireFile(flags.fromFile);
    return;
  }
  if (!flags.from) {
    throw new UsageError('no counters are given. Pass --from <tool>, or --from-file <file>.');
  }
  const problem = problemWithToolFlags(flags);
  if (problem) throw new UsageError(`--from ${flags.from} ${problem}.`);
}

/** Anything but a directory will do, so that a pipe can be given as the file. */
function requireFile(file: string): void {
  if (file === '-') return;
  const stats = statSync(file, { throwIfNoEntry: false });
  if (stats && !stats.isDirectory()) return;
  throw new UsageError(
    `there is no file "${file}". Give --from-file a path, or - for standard input.`,
  );
}

function problemWithToolFlags(flags: Flags): string | undefined {
  const { from, id, fromCollection, fromModel, valueField, collection } = flags;
  if (from === 'custom' && !(id && fromCollection && valueField)) {
    return 'needs --from-collection, --id and --value-field';
  }
  if (from === 'identitycounters') {
    if (collection && !fromModel) return 'needs --from-model, or --models';
    if (id) return 'takes no --id';
  } else if (fromModel) {
    return 'takes no --from-model';
  }
  if (from !== 'custom' && valueField) return 'takes no --value-field';
  return undefined;
}
