import { getOrCreate } from '../support/batches';
import type { Counter } from './counter';
import { raiseCounters } from './store';

/**
 * The scans that seed one source's counters. A scan may outlast those who wait for it, and beginning
 * again would never get further. So it runs on, later requests join it, and it stores what it found.
 */
export class Scans {
  readonly #running = new Map<string, Promise<bigint>>();

  constructor(private readonly scan: (counters: readonly Counter[]) => Promise<bigint[]>) {}

  /** `patienceMS`: when the caller gives up. Without it, nothing is stored. */
  async lastsOf(counters: readonly Counter[], patienceMS = Infinity): Promise<bigint[]> {
    const deadline = performance.now() + patienceMS;
    const fresh = counters.filter(({ key }) => !this.#running.has(key));
    const scan = fresh.length > 0 ? this.scan(fresh) : undefined;
    const indexes = new Map(fresh.map(({ key }, index) => [key, index]));
    try {
      const lasts = await Promise.all(
        counters.map(({ key }) =>
          getOrCreate(this.#running, key, async () => (await scan!)[indexes.get(key)!]),
        ),
      );
      if (performance.now() > deadline)
        await raiseCounters(
          counters[0].source,
          new Map(counters.map(({ key }, index) => [key, lasts[index]])),
        );
      return lasts;
    } finally {
      for (const { key } of fresh) this.#running.delete(key);
    }
  }
}
