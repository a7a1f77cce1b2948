/**
 * The general way to draw: read the counter, seed it if it needs that, compute its new value here,
 * and write that if the counter has not moved meanwhile.
 *
 * It takes more commands than `incrementIfReady`, but it handles new counters, and the same few
 * commands serve many counters at once.
 */
import { after, fits, furthest, lastOfNewCounter } from '../values/steps';
import { runCommand, type Command, type CounterTransaction } from './command';
import { isReady, compareAndSet, type CounterState } from './compare-and-set';
import { stepsOf, type Counter, type CounterRequest } from './counter';
import { claim } from './marks';
import { scanForSeeding } from './seeding';
import { lastOf, readCounters, type StoredCounters } from './store';

/**
 * Draws from counters of one sequence, which the caller has read into `stored`. It gives each
 * request's `lastBefore`, or undefined if that counter has moved since it was read.
 */
export async function seedAndIncrement(
  requests: readonly CounterRequest[],
  stored: StoredCounters,
  command: Command,
): Promise<(bigint | undefined)[]> {
  const counters = requests.map(({ counter }) => counter);
  const states = await seededStates(counters, stored, command, { willWrite: true });
  const lastsBefore = requests.map(({ counter, atLeast }, index) =>
    furthest(stepsOf(counter), states[index].last, atLeast),
  );
  const statesAfter = states.map((state, index) =>
    afterDrawing(state, lastsBefore[index], requests[index].count),
  );
  const wasSet = await compareAndSet(statesAfter, command);
  return lastsBefore.map((lastBefore, index) => (wasSet[index] ? lastBefore : undefined));
}

/**
 * Gives the state to write after `count` numbers are drawn. A request that doesn't fit before `end`
 * draws nothing. Its state is given unchanged, so that what seeding found is still written.
 */
function afterDrawing(state: CounterState, lastBefore: bigint, count: number): CounterState {
  const steps = stepsOf(state.counter);
  if (!fits(steps, lastBefore, count)) return state;
  return { ...state, lastBefore, last: after(steps, lastBefore, count) };
}

/**
 * Tells where counters of one sequence stand. For those that are not ready, it gives the `last`
 * that seeding finds, which the caller has yet to write. Without `willWrite`, nothing at all is
 * written.
 */
async function seededStates(
  counters: readonly Counter[],
  found: StoredCounters,
  command: Command,
  { willWrite }: { willWrite: boolean },
): Promise<CounterState[]> {
  const { sequence } = command;
  const states = counters.map((counter) => {
    const stored = found.get(counter.key);
    return { counter, stored, last: stored && lastOf(sequence, stored) };
  });
  // A counter that is ready is stored, and so has a `last`. The casts below rest on that.
  const unready = states.filter(({ counter, stored }) => !isReady(counter, stored));
  if (unready.length === 0) return states as CounterState[];

  const toScan = unready.map(({ counter }) => counter);
  const scanned = await scanForSeeding(toScan, command, willWrite);
  let seeded: CounterState[] = unready.map((state, index) => {
    const steps = stepsOf(state.counter);
    const last =
      state.last === undefined
        ? lastOfNewCounter(steps, scanned[index])
        : furthest(steps, scanned[index], state.last);
    return { ...state, last };
  });
  if (sequence.definition.settings) seeded = await claim(seeded, command, willWrite);

  const replacements = new Map(unready.map((state, index) => [state, seeded[index]]));
  return states.map((state) => replacements.get(state) ?? (state as CounterState));
}

/**
 * Gives the `last` that counters of one sequence hold, or would hold after seeding. It writes
 * nothing.
 */
export function peekCounters(
  counters: readonly Counter[],
  transaction?: CounterTransaction,
): Promise<bigint[]> {
  return runCommand(counters[0].sequence, transaction, async (command) => {
    const stored = await readCounters(counters, command);
    const states = await seededStates(counters, stored, command, { willWrite: false });
    return states.map(({ last }) => last);
  });
}
