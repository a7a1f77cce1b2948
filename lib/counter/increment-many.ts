import type { ClientSession } from 'mongoose';
import { after, fits, furthest } from '../sequence/steps';
import { bulkResultOf, DUPLICATE_KEY } from '../support/driver-errors';
import type { CounterRequest } from './counter';
import { asLong, lastsOf } from './store';
import { durableWrite } from './write-options';

/**
 * `increment` for many counters of one source, without a round trip for each: it reads them all,
 * and then moves each only if it still holds what was read. For one that doesn't, it gives undefined.
 */
export async function incrementMany(
  all: readonly CounterRequest[],
  session?: ClientSession,
): Promise<(bigint | undefined)[]> {
  const { source } = all[0].counter;
  const { steps } = source;
  const stored = await lastsOf(
    all.map(({ counter }) => counter),
    session,
  );
  const swaps = all.flatMap(({ counter, count, atLeast }, index) => {
    const { last: from, isLong } = stored[index];
    const base = furthest(steps, from, atLeast);
    const to = fits(steps, base, count) ? after(steps, base, count) : from;
    return isLong ? { index, key: counter.key, base, from, to } : [];
  });
  // With `upsert`, a counter that has moved is a duplicate key, and the error says which it is.
  const operations = swaps.map(({ key, from, to }) => ({
    updateOne: {
      filter: { _id: key, last: asLong(source, from) },
      update: { $set: { last: asLong(source, to) } },
      upsert: true,
    },
  }));
  if (swaps.length === 0) return [];
  const moved = await durableWrite(source, session, async (options) => {
    try {
      await source.collection.bulkWrite(operations, { ...options, ordered: false });
      return new Set<number>();
    } catch (error) {
      const result = bulkResultOf(error);
      if (session || !result || result.getWriteConcernError()) throw error;
      const lost = result.getWriteErrors().filter(({ code }) => code === DUPLICATE_KEY);
      if (result.matchedCount + result.upsertedCount + lost.length !== swaps.length) throw error;
      return new Set(lost.map(({ index }) => index));
    }
  });
  const bases: bigint[] = [];
  for (const [position, { index, base }] of swaps.entries())
    if (!moved.has(position)) bases[index] = base;
  return bases;
}
