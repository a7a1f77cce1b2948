/** Where counters stand, seeded in memory if they are not ready. */
import type { ClientSession } from 'mongoose';
import { furthest } from '../sequence/steps';
import type { Counter, CounterSource } from './counter';
import { withDeadline } from './deadline';
import { readCounters, type StoredCounter } from './store';

/** A counter, and the value that its next follows. */
export interface CounterState {
  readonly stored?: StoredCounter;
  readonly last: bigint;
}

/** Whether a counter can be drawn from without being seeded first. */
export function isReady(
  { settings }: CounterSource,
  stored: StoredCounter | undefined,
): stored is StoredCounter {
  return stored !== undefined && (settings === undefined || stored.settings === settings);
}

/** What counters of one source hold, or would start from. */
export async function lastsOf(
  counters: readonly Counter[],
  session?: ClientSession,
): Promise<CounterState[]> {
  return withSeeds(
    counters,
    await readCounters(
      counters[0].source,
      counters.map(({ key }) => key),
      session,
    ),
    false,
  );
}

/** Seeds those that are not ready, without writing. `forDraw`: a scan that is late still creates them. */
export async function withSeeds(
  counters: readonly Counter[],
  found: Map<string, StoredCounter>,
  forDraw: boolean,
): Promise<CounterState[]> {
  const [{ source }] = counters;
  const cold = counters.filter(({ key }) => !isReady(source, found.get(key)));
  const initial =
    cold.length === 0
      ? []
      : await withDeadline(source, undefined, (timeLeft) =>
          source.initialLasts(cold, forDraw ? timeLeft() : undefined),
        );
  let next = 0;
  return counters.map(({ key }) => {
    const stored = found.get(key);
    return {
      stored,
      last: isReady(source, stored)
        ? stored.last
        : furthest(source.steps, initial[next++], found.get(key)?.last),
    };
  });
}
