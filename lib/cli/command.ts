import { Command, type Option } from 'commander';
import type { Sequence } from '../model/sequence';
import { toJson } from './extended-json';
import { fail, UsageError } from './failure';
import { requireFittingCounters, requireReadable } from './fit';
import { commonFlags, type CommonFlags } from './flags';
import { print } from './output';
import { sequenceFromFlags } from './sequence-from-flags';
import { sequenceFromModels } from './sequence-from-models';

export interface Report {
  /** For `--json`. */
  readonly result: unknown;
  /** For people. */
  readonly text: string;
}

export interface CommandSpec<Flags> {
  readonly name: string;
  readonly description: string;
  /** The flags of an example. */
  readonly example: string;
  readonly flags?: readonly Option[];
  /** A field that no document has is an error, and not only a warning. */
  readonly needsValues?: boolean;
  /** It runs also where flags can read no stored value. */
  readonly findsFormats?: boolean;
  /** Refuses wrong usage before anything is loaded. */
  check?(flags: Flags): void;
  /** `takeInterrupt` makes Ctrl-C abort the signal that it gives, instead of ending the process. */
  run(sequence: Sequence, flags: Flags, takeInterrupt: () => AbortSignal): Promise<Report | void>;
}

/** A command that finds its sequence, runs, and prints its report. */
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

function watchInterrupts(): () => AbortSignal {
  let controller: AbortController | undefined;
  const interrupt = (): void => {
    // npm passes on a Ctrl-C that the terminal has sent already, so a second one means nothing.
    if (controller) controller.abort();
    else fail(new Error('stopped. It is safe to run the same command again.'));
  };
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  return () => (controller ??= new AbortController()).signal;
}
