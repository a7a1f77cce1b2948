import { after, fits, isPast, roomAfter } from '../sequence/steps';
import { RecentMap } from '../support/recent-map';
import {
  addressOf,
  identityOf,
  type Counter,
  type CounterRequest,
  type CounterSource,
} from './counter';
import type { Increment } from './increment-queue';

/** Values that this process has reserved: `left` of them follow `last`. */
interface Block {
  readonly last: bigint;
  readonly left: number;
}

/** The blocks of sequences with a `cache`. */
export class BlockCache {
  readonly #blocks = new RecentMap<string, Block>(10_000);

  /** The value before the next one that this process holds, if it holds any. */
  peek(counter: Counter): bigint | undefined {
    return this.#blocks.get(identityOf(counter))?.last;
  }

  /** Serves the request from this process's block, if that is enough. */
  take({ counter, count, atLeast }: CounterRequest): bigint | undefined {
    const { steps } = counter.source;
    const block = this.#blocks.get(identityOf(counter));
    if (!block) return undefined;
    const distance =
      atLeast !== undefined && isPast(steps, atLeast, block.last) ? atLeast - block.last : 0n;
    const skipped = Number(distance / steps.step) + (distance % steps.step === 0n ? 0 : 1);
    if (skipped + count > block.left) return undefined;
    return this.#use(
      counter,
      { last: after(steps, block.last, skipped), left: block.left - skipped },
      count,
    );
  }

  /** `increment`, with a block reserved ahead. One call at a time for each counter. */
  async draw(request: CounterRequest, increment: Increment): Promise<bigint> {
    const { counter, count, atLeast } = request;
    const { steps, cache } = counter.source;
    if (cache === 1) return increment(request);
    const cached = this.take(request);
    if (cached !== undefined) return cached;

    let size = Math.max(cache, count);
    let base = await increment({ ...request, count: size });
    // Near the end, the last block is what remains.
    while (!fits(steps, base, size) && fits(steps, base, count)) {
      size = Number(roomAfter(steps, base));
      base = await increment({ ...request, count: size });
    }
    if (!fits(steps, base, size)) return base;

    // The rest of the old block is used only if the new one continues it, and no kept value is in it.
    const old = this.#blocks.get(identityOf(counter));
    const continues = old && atLeast === undefined && after(steps, old.last, old.left) === base;
    const block = continues
      ? { last: old.last, left: old.left + size }
      : { last: base, left: size };
    return this.#use(counter, block, count);
  }

  /** Gives up the blocks of these counters, after they were set to something else. */
  drop(source: CounterSource, keys: Iterable<string>): void {
    const dropped = new Set([...keys].map((key) => addressOf({ source, key })));
    for (const identity of this.#blocks.keys()) {
      if (dropped.has(identity.slice(0, identity.lastIndexOf('\0')))) this.#blocks.delete(identity);
    }
  }

  #use(counter: Counter, { last, left }: Block, count: number): bigint {
    const rest = { last: after(counter.source.steps, last, count), left: left - count };
    if (rest.left > 0) this.#blocks.set(identityOf(counter), rest);
    else this.#blocks.delete(identityOf(counter));
    return last;
  }
}
