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
  requests: readonly CounterRequest[],
  session?: ClientSession,
): Promise<(bigint | undefined)[]> {
  const { source } = requests[0].counter;
  const { steps } = source;
  const lasts = await lastsOf(
    requests.map(({ counter }) => counter),
    session,
  );
  const bases = requests.map(({ atLeast }, index) => furthest(steps, lasts[index], atLeast));
  const operations = requests.map(({ counter, count }, index) => {
    const last = fits(steps, bases[index], count)
      ? after(steps, bases[index], count)
      : lasts[index];
    // With `upsert`, a counter that has moved is a duplicate key, and the error says which it is.
    const filter = { _id: counter.key, last: asLong(source, lasts[index]) };
    return {
      updateOne: { filter, update: { $set: { last: asLong(source, last) } }, upsert: true },
    };
  });
  const moved = await durableWrite(source, session, async (options) => {
    try {
      await source.collection.bulkWrite(operations, { ...options, ordered: false });
      return new Set<number>();
    } catch (error) {
      const result = bulkResultOf(error);
      if (session || !result || result.getWriteConcernError()) throw error;
      const lost = result.getWriteErrors().filter(({ code }) => code === DUPLICATE_KEY);
      if (result.matchedCount + result.upsertedCount + lost.length !== requests.length) throw error;
      return new Set(lost.map(({ index }) => index));
    }
  });
  return bases.map((base, index) => (moved.has(index) ? undefined : base));
}
