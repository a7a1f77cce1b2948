/**
 * `restart()` sets the next number of one counter.
 *
 * Unless it is forced, it refuses to go back over stored values, because they would be issued
 * again. Saves may go on meanwhile, so it reads the counter, looks at the stored values, and then
 * sets the counter only if the counter hasn't moved meanwhile.
 */
import { runCommand, type Command } from '../counter/command';
import { isReady, compareAndSet, updateTo, type CounterState } from '../counter/compare-and-set';
import type { CounterValue } from '../counter/counter';
import { claim } from '../counter/marks';
import { announceSet, hasIssuedNothing, readCounters } from '../counter/store';
import { SequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { draw } from '../numbering/draw';
import { summarize } from '../scan/highest';
import { aBoolean, aWholeNumber } from '../support/rules';
import { INT64, isPast, within } from '../values/steps';
import { PERIOD_RULES, type PeriodWhere } from './arguments';
import { resolveWhere } from './resolve-where';

/**
 * The options of `restart`.
 *
 * @example
 * await invoices.restart({ scope: { tenant: 'north' }, at: 5000 });
 */
export interface RestartOptions extends PeriodWhere {
  /** The number that the counter issues next. Default: the `start` option. */
  at?: number | bigint;
  /** Go back even over stored values, which can then be issued again. Default: false. */
  force?: boolean;
}

const RULES = { ...PERIOD_RULES, at: aWholeNumber, force: aBoolean };

/** Under live saves, the counter can move between the check and the write. */
const ATTEMPTS = 3;

/** How the caller writes the options that a refusal mentions. The command line has flags. */
interface OptionNames {
  readonly at: string;
  readonly force: string;
}

/** Gives the cause of a refusal and its fix, as sentences that use the caller's option names. */
type Explanation = (names: OptionNames) => { problem: string; fix: string };

/** A restart that was refused. The command line builds its own message from `explain`. */
export class RestartRefusal extends SequenceError {
  readonly #explanation: Explanation;

  constructor({ name }: Sequence, explanation: Explanation) {
    const { problem, fix } = explanation({ at: '"at"', force: 'force: true' });
    super('INVALID_ARGUMENT', `Sequence "${name}": ${problem} ${fix}`);
    this.#explanation = explanation;
  }

  explain(names: OptionNames): ReturnType<Explanation> {
    return this.#explanation(names);
  }
}

/** Restarts the counter that `options` picks, and returns the number that is now next. */
export async function restart(
  declared: Sequence,
  options: RestartOptions = {},
  dryRun = false,
): Promise<bigint> {
  const { counter, context, transaction } = await resolveWhere(declared, options, dryRun, RULES);
  const { sequence } = counter;
  const { steps } = sequence.definition;
  const at = BigInt(options.at ?? steps.start);
  const last = at - steps.step;
  requireInRange(sequence, at, last);

  const run = <T>(work: (command: Command) => Promise<T>): Promise<T> =>
    runCommand(sequence, transaction, work);
  const finish = (): bigint => {
    announceSet(sequence, [counter]);
    return at;
  };
  // A cycle repeats its values on purpose, so it needs no check either.
  if (options.force || steps.cycle) {
    if (dryRun) return at;
    return run((command) => overwrite({ counter, last }, command)).then(finish);
  }

  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const storedByKey = await run((command) => readCounters([counter], command));
    const stored = storedByKey.get(counter.key);
    // Only values in the exact format count, because `INV/1` and `INV-1` may be two good invoices.
    const [{ exact: highest }] = await summarize([counter], {
      session: transaction?.sessionFor(sequence),
    });
    requirePastStored(sequence, at, highest);
    if (dryRun) return at;

    // Going forward is safe however far live saves have got, so the counter is only raised.
    const isGoingForward =
      stored?.last !== undefined &&
      !hasIssuedNothing(sequence, stored) &&
      isPast(steps, last, stored.last);
    if (isGoingForward) {
      // A request for no numbers only moves the counter to `atLeast`, if it is still behind that.
      const request = { counter, count: 0, atLeast: last };
      return draw(request, { ...context, isRoutine: true }).then(finish);
    }
    const [isSet] = await run(async (command) =>
      compareAndSet([await claimed({ counter, stored, last }, command)], command),
    );
    if (isSet) return finish();
  }
  throw new RestartRefusal(sequence, (names) => ({
    problem: 'the counter kept moving while the restart was checked.',
    fix: `Pause its writers, or pass ${names.force}.`,
  }));
}

/**
 * Refuses an `at` that the sequence can't issue. The counter would store `last`, which is one step
 * before `at`, so that must fit an int64 too.
 */
function requireInRange(sequence: Sequence, at: bigint, last: bigint): void {
  const { steps, range } = sequence.definition;
  if (!isPast(steps, at, steps.end) && within(range, at) && within(INT64, last)) return;
  throw new RestartRefusal(sequence, (names) => ({
    problem: `${names.at} is ${at}, outside the sequence's range.`,
    fix: `Use a number from ${steps.start} to ${steps.end}.`,
  }));
}

function requirePastStored(sequence: Sequence, at: bigint, highest: bigint | undefined): void {
  if (highest === undefined || isPast(sequence.definition.steps, at, highest)) return;
  throw new RestartRefusal(sequence, (names) => ({
    problem: `restarting at ${at} would go back over stored values, which reach ${highest}.`,
    fix: `Choose an ${names.at} past that, or pass ${names.force}.`,
  }));
}

/**
 * With `settings`, another counter of the scope may be able to write the same values. This claims
 * them for this counter first, and returns the counter's state after the claim.
 */
async function claimed(state: CounterState, command: Command): Promise<CounterState> {
  const { sequence } = command;
  if (!sequence.definition.settings || isReady(state.counter, state.stored)) return state;
  const [{ stored }] = await claim([state], command, true);
  return { ...state, stored };
}

/** Sets the counter, whatever it holds, and creates it if need be. */
async function overwrite({ counter, last }: CounterValue, command: Command): Promise<void> {
  const stored = (await readCounters([counter], command)).get(counter.key);
  const update = updateTo(await claimed({ counter, stored, last }, command));
  await command.collection.updateOne({ _id: counter.key }, update, {
    ...command.writeOptions(),
    upsert: true,
  });
}
