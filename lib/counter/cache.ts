/** `cache`: each process reserves a block of values at a time. */
import { codeOf } from '../support/driver';
import { RecentMap } from '../support/maps';
import { after, fits, furthest, isPast, roomAfter } from '../values/steps';
import { perClient, type Counter, type CounterRequest } from './counter';
import { queueOf } from './increment';
import { CounterQueue } from './queue';
import { peekCounters } from './seed-and-increment';
import { setListenersOf } from './store';

/** A routine uses what is left of the block, and reserves nothing ahead. */
export async function drawCached(request: CounterRequest, isRoutine?: boolean): Promise<bigint> {
  const { sequence } = request.counter;
  const { blocks, refills } = cacheOf(sequence);
  if (isRoutine) return blocks.take(request) ?? queueOf(sequence).add(request);
  return (
    (refills.isBusy(request.counter) ? undefined : blocks.take(request)) ?? refills.add(request)
  );
}

export async function peekCached(counters: readonly Counter[]): Promise<bigint[]> {
  const { blocks } = cacheOf(counters[0].sequence);
  const held = counters.map((counter) => blocks.peek(counter));
  const stored = held.includes(undefined) ? await peekCounters(counters) : [];
  return held.map((last, index) => last ?? stored[index]);
}

const cacheOf = perClient((sequence) => {
  const [blocks, queue] = [new BlockCache(), queueOf(sequence)];
  setListenersOf(sequence).add((counters) => blocks.drop(counters));
  const refills = new CounterQueue((jobs) =>
    jobs.map(({ request, caller }) =>
      caller.runInAsyncScope(() => blocks.draw(request, (sized) => queue.add(sized))),
    ),
  );
  return { blocks, refills };
});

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
    return this.#blocks.get(counter.queueKey)?.last;
  }

  /** Serves the request from this process's block, if that is enough. */
  take({ counter, count, atLeast }: CounterRequest): bigint | undefined {
    const { steps } = counter.sequence.definition;
    const block = this.#blocks.get(counter.queueKey);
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
  async draw(
    request: CounterRequest,
    increment: (request: CounterRequest) => Promise<bigint>,
  ): Promise<bigint> {
    const { counter, count, atLeast } = request;
    const { steps, cache } = counter.sequence.definition;
    const cached = this.take(request);
    if (cached !== undefined) return cached;

    let size = Math.max(cache, count);
    let base: bigint | undefined;
    while (base === undefined) {
      try {
        base = await increment({ ...request, count: size });
      } catch (error) {
        if (codeOf(error) !== 'EXHAUSTED') throw error;
        // Near the end, the last block is what remains.
        const last = furthest(steps, (await peekCounters([counter]))[0], atLeast);
        if (!fits(steps, last, count)) return last;
        size = Number(roomAfter(steps, last));
      }
    }

    // The rest of the old block is used only if the new one continues it, and no kept value is in it.
    const old = this.#blocks.get(counter.queueKey);
    const continues = old && atLeast === undefined && after(steps, old.last, old.left) === base;
    const block = continues
      ? { last: old.last, left: old.left + size }
      : { last: base, left: size };
    return this.#use(counter, block, count);
  }

  /** Gives up the blocks of these counters, after they were set to something else. */
  drop(counters: readonly Counter[]): void {
    for (const { queueKey } of counters) this.#blocks.delete(queueKey);
  }

  #use(counter: Counter, { last, left }: Block, count: number): bigint {
    const rest = {
      last: after(counter.sequence.definition.steps, last, count),
      left: left - count,
    };
    if (rest.left > 0) this.#blocks.set(counter.queueKey, rest);
    else this.#blocks.delete(counter.queueKey);
    return last;
  }
}
