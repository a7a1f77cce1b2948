import { Allocator } from '../counter/allocator';
import { increment } from '../counter/increment';
import { READABLE, readCounters, setCounter } from '../counter/store';
import { sequenceError } from '../errors';
import { WHERE_RULES, type Where } from '../routines/where';
import type { Sequence } from '../schema/sequences';
import { INT64, isPast, within } from '../sequence/steps';
import { summarize } from '../stored/highest';
import { aBoolean, aWholeNumber } from '../support/rules';
import { resolveWhere } from './target';

/** The options of `restart`. */
export interface RestartOptions extends Where {
  /** The next number. Default: `start`. */
  at?: number | bigint;
  /** Go back even over stored values, which can then be issued again. */
  force?: boolean;
}

const RULES = { ...WHERE_RULES, at: aWholeNumber, force: aBoolean };

/** Under live saves, the counter can move between the check and the write. */
const ATTEMPTS = 3;

/** Gives the number that is now next. */
export async function restart(
  sequence: Sequence,
  options: RestartOptions = {},
  dryRun = false,
): Promise<bigint> {
  const {
    id,
    counter,
    attempt: transaction,
  } = await resolveWhere(sequence, options, !dryRun, RULES);
  const session = transaction?.session;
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
  const done = (): bigint => {
    Allocator.of(sequence).blocks.drop(counter.source, [counter.key]);
    return at;
  };
  if (options.force || steps.cycle) {
    return dryRun ? at : setCounter(counter, last, session).then(done);
  }
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const current = (await readCounters(counter.source, [counter.key], session, READABLE)).get(
      counter.key,
    );
    // Lookalikes don't count: `INV/1` and `INV-1` may be two good invoices.
    const [{ exact: highest }] = await summarize(sequence, [id], { session });
    if (highest !== undefined && !isPast(steps, at, highest)) {
      refuse(
        `restarting at ${at} would go back over stored values, which reach ${highest}. Choose an "at" past that, or pass force: true.`,
      );
    }
    if (dryRun) return at;
    // Going forward is safe however far live saves have got.
    if (current !== undefined && isPast(steps, last, current.last)) {
      return increment({ counter, count: 0, atLeast: last }, session).then(done);
    }
    const expected = current?.isLong ? [current.last] : (['absent', 'not a long'] as const);
    for (const one of expected) if (await setCounter(counter, last, session, one)) return done();
  }
  return refuse(
    'the counter kept moving while the restart was checked. Pause its writers, or pass force: true.',
  );
}
