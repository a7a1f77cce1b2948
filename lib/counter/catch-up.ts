import { groupBy, inBatches } from '../support/batches';
import { RecentMap } from '../support/recent-map';
import { addressOf, type Counter, type CounterSource } from './counter';
import { withDeadline } from './deadline';

/** A number that turned out to be stored already. */
export interface Collision {
  readonly counter: Counter;
  /** When it was asked for, by `performance.now()`. */
  readonly drawnAt: number;
}

type Raise = (source: CounterSource, lasts: Map<string, bigint>) => Promise<unknown>;

/** Seeds counters that are behind their data, once for all who collided. */
export class CatchUp {
  readonly #latest = new RecentMap<string, { done: Promise<void>; endedAt: number }>(10_000);

  constructor(private readonly raise: Raise) {}

  async run(collisions: readonly Collision[]): Promise<void> {
    const waits = new Set<Promise<void>>();
    const open = new Map<string, Counter>();
    for (const { counter, drawnAt } of collisions) {
      // A seeding that ended after the number was drawn has dealt with it.
      const latest = this.#latest.get(addressOf(counter));
      if (latest && latest.endedAt > drawnAt) waits.add(latest.done);
      else open.set(addressOf(counter), counter);
    }
    const seeding = { done: this.#seed([...open.values()]), endedAt: Infinity };
    for (const address of open.keys()) this.#latest.set(address, seeding);
    const ended = seeding.done.then(
      () => (seeding.endedAt = performance.now()),
      () => (seeding.endedAt = -Infinity),
    );
    // If seeding fails too, the duplicate key is still the error to show.
    await Promise.allSettled([ended, ...waits]);
  }

  async #seed(counters: readonly Counter[]): Promise<void> {
    for (const [source, group] of groupBy(counters, (counter) => counter.source)) {
      for await (const batch of inBatches(group)) {
        const lasts = await withDeadline(source, undefined, (timeLeft) =>
          source.initialLasts(batch, timeLeft()),
        );
        await this.raise(source, new Map(batch.map(({ key }, index) => [key, lasts[index]])));
      }
    }
  }
}
