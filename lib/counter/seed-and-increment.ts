/** The general way to draw: read, seed, compute, then compare and swap. It serves many counters at once. */
import { after, fits, furthest, lastOfNewCounter } from '../values/steps';
import { runCommand, type Command, type CounterTransaction } from './command';
import { isReady, compareAndSet, type CounterState } from './compare-and-set';
import { stepsOf, type Counter, type CounterRequest } from './counter';
import { claim } from './marks';
import { scanForSeeding } from './seeding';
import { lastOf, readCounters, type StoredCounters } from './store';

/**
 * Gives each request's base: the value before the first one taken. If the request doesn't fit after
 * that, it takes none. Undefined where the counter has moved since it was read.
 */
export async function seedAndIncrement(
  requests: readonly CounterRequest[],
  stored: StoredCounters,
  command: Command,
): Promise<(bigint | undefined)[]> {
  const states = await statesOf(
    requests.map(({ counter }) => counter),
    stored,
    command,
    true,
  );
  const bases = requests.map(({ counter, atLeast }, index) =>
    furthest(stepsOf(counter), states[index].last, atLeast),
  );
  const swapped = await compareAndSet(
    states.map((state, index) => {
      const [base, { count }] = [bases[index], requests[index]];
      const steps = stepsOf(state.counter);
      return fits(steps, base, count) ? { ...state, lastBefore, last: after(steps, base, count) } : state;
    }),
    command,
  );
  return bases.map((base, index) => (swapped[index] ? base : undefined));
}

/** Where counters of one sequence stand. Those that are not ready are seeded in memory. */
async function statesOf(
  counters: readonly Counter[],
  found: StoredCounters,
  command: Command,
  willWrite: boolean,
): Promise<CounterState[]> {
  const { sequence } = command;
  const states = counters.map((counter) => {
    const stored = found.get(counter.key);
    return { counter, stored, last: stored && lastOf(sequence, stored) };
  });
  const cold = states.filter(({ counter, stored }) => !isReady(counter, stored));
  if (cold.length === 0) return states as CounterState[];
  const starts = await scanForSeeding(
    cold.map(({ counter }) => counter),
    command,
    willWrite,
  );
  const seeded = cold.map((state, index) => {
    const steps = stepsOf(state.counter);
    const last =
      state.last === undefined
        ? lastOfNewCounter(steps, starts[index])
        : furthest(steps, starts[index], state.last);
    return { ...state, last };
  });
  const claimed = sequence.definition.settings ? await claim(seeded, command, willWrite) : seeded;
  let next = 0;
  return states.map((state) => (state === cold[next] ? claimed[next++] : (state as CounterState)));
}

/** What counters of one sequence hold, or would start from. Writes nothing. */
export function peekCounters(
  counters: readonly Counter[],
  transaction?: CounterTransaction,
): Promise<bigint[]> {
  return runCommand(counters[0].sequence, transaction, async (command) => {
    const states = await statesOf(counters, await readCounters(counters, command), command, false);
    return states.map(({ last }) => last);
  });
}
