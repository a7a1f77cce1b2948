import type { ClientSession } from 'mongoose';
import { after, fits, furthest } from '../sequence/steps';
import { bulkResultOf, DUPLICATE_KEY } from '../support/driver-errors';
import type { CounterRequest } from './counter';
import { settingsMark, unmarkOthers } from './stale-counters';
import { isReady, withSeeds, type CounterState } from './state';
import { asLong, readCounters } from './store';
import { durableWrite } from './write-options';

/** Is given a request's base, or undefined if the request must be made alone. */
type Settle = (request: CounterRequest, base: bigint | undefined) => void;

/**
 * `increment` for many counters of one source, without a round trip for each: it reads them all,
 * and then moves each only if it still holds what was read.
 */
export async function incrementMany(
  requests: readonly CounterRequest[],
  session: ClientSession | undefined,
  settle: Settle,
): Promise<void> {
  const { source } = requests[0].counter;
  const stored = await readCounters(
    source,
    requests.map(({ counter }) => counter.key),
    session,
  );
  // Those that need no seeding don't wait for it.
  for (const needsSeed of [false, true]) {
    const group = requests.filter(
      ({ counter }) => isReady(source, stored.get(counter.key)) !== needsSeed,
    );
    if (group.length === 0) continue;
    const states = await withSeeds(
      group.map(({ counter }) => counter),
      stored,
      true,
    );
    await swap(group, states, needsSeed, session, settle);
  }
}

async function swap(
  requests: readonly CounterRequest[],
  states: readonly CounterState[],
  isSeeded: boolean,
  session: ClientSession | undefined,
  settle: Settle,
): Promise<void> {
  const { source } = requests[0].counter;
  const { steps } = source;
  const swaps = requests.flatMap((request, index) => {
    const { stored, last } = states[index];
    if (stored && !stored.isLong) {
      settle(request, undefined);
      return [];
    }
    const base = furthest(steps, last, request.atLeast);
    const to = fits(steps, base, request.count) ? after(steps, base, request.count) : last;
    // With `upsert`, a counter that has moved is a duplicate key, and the error says which it is.
    const filter = {
      _id: request.counter.key,
      last: asLong(source, stored?.last ?? last),
      ...(!isSeeded && settingsMark(source)),
    };
    const update = { $set: { last: asLong(source, to), ...settingsMark(source) } };
    return { request, base, operation: { updateOne: { filter, update, upsert: true } } };
  });
  if (swaps.length === 0) return;
  if (isSeeded)
    await unmarkOthers(
      source,
      requests.map(({ counter }) => counter.key),
      session,
    );
  const lost = await durableWrite(source, session, async (options) => {
    try {
      await source.collection.bulkWrite(
        swaps.map(({ operation }) => operation),
        { ...options, ordered: false },
      );
      return new Set<number>();
    } catch (error) {
      const result = bulkResultOf(error);
      if (session || !result || result.getWriteConcernError()) throw error;
      const moved = result.getWriteErrors().filter(({ code }) => code === DUPLICATE_KEY);
      if (result.matchedCount + result.upsertedCount + moved.length !== swaps.length) throw error;
      return new Set(moved.map(({ index }) => index));
    }
  });
  swaps.forEach(({ request, base }, index) => settle(request, lost.has(index) ? undefined : base));
}
