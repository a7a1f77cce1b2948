/**
 * The steps that every command shares: read the flags, find the sequence, run, and print the
 * report. Each file in commands/ describes its own part in a `CommandSpec`.
 */
import { Command, type Option } from 'commander';
import type { Sequence } from '../model/sequence';
import { toJson } from './extended-json';
import { fail, UsageError } from './failure';
import { requireFittingCounters, requireReadable } from './fit';
import { commonFlags, type CommonFlags } from './flags';
import { print } from './output';
import { sequenceFromFlags } from './sequence-from-flags';
import { sequenceFromModels } from './sequence-from-models';

/** What a command has to say, in both forms. */
export interface Report {
  /** The data that `--json` prints. */
  readonly result: unknown;
  /** The text that is printed without `--json`. */
  readonly text: string;
}

export interface CommandSpec<Flags> {
  readonly name: string;
  readonly description: string;
  /** The flags of the example that `--help` shows. */
  readonly example: string;
  /** The command's own flags. The common ones are added to them. */
  readonly flags?: readonly Option[];
  /**
   * Whether a `--field` that no document has is an error instead of a warning. There is neither
   * with `--models`, for an empty collection, or if `--type` or `--format` confirms a new field.
   */
  readonly needsValues?: boolean;
  /**
   * Whether the command may run even if its flags can read none of the stored values. `audit` may,
   * because it suggests the formats that would read them.
   */
  readonly findsFormats?: boolean;
  /** Refuses wrong usage before anything is loaded. */
  check?(flags: Flags): void;
  /**
   * Does the work. A command that prints for itself returns no report.
   *
   * Ctrl-C normally ends the process. A command that can stop cleanly calls `takeInterrupt`, and
   * Ctrl-C then aborts the signal that this returns.
   */
  run(sequence: Sequence, flags: Flags, takeInterrupt: () => AbortSignal): Promise<Report | void>;
}

/** Makes a command that finds its sequence, runs, and prints its report. */
export function defineCommand<Flags extends CommonFlags>(spec: CommandSpec<Flags>): Command {
  const command = new Command(spec.name)
    .description(spec.description)
    .addHelpText('after', `\nExample:\n  mongoose-nextval ${spec.name} ${spec.example}`);
  for (const flag of [...(spec.flags ?? []), ...commonFlags()]) command.addOption(flag);
  return command.action(async (flags: Flags) => {
    spec.check?.(flags);
    const takeInterrupt = watchInterrupts();
    const sequence = await findSequence(flags, spec);
    const report = await spec.run(sequence, flags, takeInterrupt);
    if (!report) return;
    const note = flags.dryRun ? '\nThis was a dry run: nothing was written.' : '';
    await print(flags.json ? toJson(sequence, report.result) : report.text + note);
  });
}

/** Takes the sequence from the application's models file, or else builds it from the flags. */
async function findSequence(
  flags: CommonFlags,
  { needsValues = false, findsFormats }: CommandSpec<never>,
): Promise<Sequence> {
  if (flags.models) return sequenceFromModels(flags.models, flags);
  if (!flags.collection)
    throw new UsageError('no sequence is given. Pass --models FILE, or --collection C --field F.');
  const sequence = await sequenceFromFlags(flags.collection, flags, needsValues);
  await requireFittingCounters(sequence);
  if (!findsFormats) await requireReadable(sequence);
  return sequence;
}

/** Handles Ctrl-C and SIGTERM. Returns the `takeInterrupt` function that `run` is given. */
function watchInterrupts(): () => AbortSignal {
  let controller: AbortController | undefined;
  const interrupt = (): void => {
    // A second Ctrl-C must not force an exit, because one key press can arrive twice: once from
    // the terminal, and once passed on by npm.
    if (controller) controller.abort();
    else fail(new Error('stopped. It is safe to run the same command again.'));
  };
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  return () => {
    controller ??= new AbortController();
    return controller.signal;
  };
}
