import { runCommand, type Command } from '../counter/command';
import { isReady, compareAndSet, updateTo, type CounterState } from '../counter/compare-and-set';
import type { CounterValue } from '../counter/counter';
import { claim } from '../counter/marks';
import { announceSet, hasIssuedNothing, readCounters } from '../counter/store';
import { sequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { draw } from '../numbering/draw';
import { summarize } from '../scan/highest';
import { aBoolean, aWholeNumber } from '../support/rules';
import { INT64, isPast, within } from '../values/steps';
import { PERIOD_RULES, type PeriodWhere } from './arguments';
import { resolveWhere } from './resolve-where';

/** The options of `restart`. */
export interface RestartOptions extends PeriodWhere {
  /** The next number. Default: `start`. */
  at?: number | bigint;
  /** Go back even over stored values, which can then be issued again. */
  force?: boolean;
}

const RULES = { ...PERIOD_RULES, at: aWholeNumber, force: aBoolean };

/** Under live saves, the counter can move between the check and the write. */
const ATTEMPTS = 3;

/** Gives the number that is now next. */
export async function restart(
  declared: Sequence,
  options: RestartOptions = {},
  dryRun = false,
): Promise<bigint> {
  const { counter, context, transaction } = await resolveWhere(declared, options, dryRun, RULES);
  const { sequence } = counter;
  const { steps, range } = sequence.definition;
  const refuse = (problem: string): never => {
    throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
  };
  const at = BigInt(options.at ?? steps.start);
  const last = at - steps.step;
  if (isPast(steps, at, steps.end) || !within(range, at) || !within(INT64, last)) {
    refuse(
      `"at" is ${at}, outside the sequence's range. Use a number from ${steps.start} to ${steps.end}.`,
    );
  }
  const run = <T>(work: (command: Command) => Promise<T>): Promise<T> =>
    runCommand(sequence, transaction, work);
  const done = (): bigint => (announceSet(sequence, [counter]), at);
  if (options.force || steps.cycle)
    return dryRun ? at : run((command) => force({ counter, last }, command)).then(done);

  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const stored = (await run((command) => readCounters([counter], command))).get(counter.key);
    // Lookalikes don't count: `INV/1` and `INV-1` may be two good invoices.
    const [{ exact: highest }] = await summarize([counter], {
      session: transaction?.sessionFor(sequence),
    });
    if (highest !== undefined && !isPast(steps, at, highest)) {
      refuse(
        `restarting at ${at} would go back over stored values, which reach ${highest}. Choose an "at" past that, or pass force: true.`,
      );
    }
    if (dryRun) return at;
    // Going forward is safe however far live saves have got.
    const isUsed = stored?.last !== undefined && !hasIssuedNothing(sequence, stored);
    if (isUsed && isPast(steps, last, stored.last!))
      return draw({ counter, count: 0, atLeast: last }, { ...context, isRoutine: true }).then(done);
    const [isSet] = await run(async (command) =>
      compareAndSet([await claimed({ counter, stored, last }, command)], command),
    );
    if (isSet) return done();
  }
  return refuse(
    'the counter kept moving while the restart was checked. Pause its writers, or pass force: true.',
  );
}

/** The state to swap, with no other counter able to write its texts. */
async function claimed(state: CounterState, command: Command): Promise<CounterState> {
  const { sequence } = command;
  if (!sequence.definition.settings || isReady(state.counter, state.stored)) return state;
  const [{ stored }] = await claim([state], command, true);
  return { ...state, stored };
}

async function force({ counter, last }: CounterValue, command: Command): Promise<void> {
  const stored = (await readCounters([counter], command)).get(counter.key);
  const update = updateTo(await claimed({ counter, stored, last }, command));
  await command.collection.updateOne({ _id: counter.key }, update, {
    ...command.writeOptions(),
    upsert: true,
  });
}
