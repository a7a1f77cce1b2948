/**
 * The `cache` option: each process reserves a block of numbers with one increment, and then issues
 * them from memory. With `cache: 100`, the first save moves the counter from 0 to 100 and gets 1.
 * The next 99 saves send no command to the counter. What a process never issues becomes a gap.
 */
import { codeOf } from '../support/driver';
import { RecentMap } from '../support/maps';
import { after, fits, furthest, isPast, roomAfter, type Steps } from '../values/steps';
import { perClient, type Counter, type CounterRequest } from './counter';
import { queueOf } from './increment';
import { CounterQueue } from './queue';
import { peekCounters } from './seed-and-increment';
import { setListenersOf } from './store';

/**
 * Draws from this process's block, and reserves a new one if that is not enough. A routine, such as
 * `backfill`, uses what is left of the block but reserves nothing ahead.
 */
export async function drawCached(request: CounterRequest, isRoutine?: boolean): Promise<bigint> {
  const { sequence } = request.counter;
  const { blocks, refills } = cacheOf(sequence);
  if (isRoutine) return blocks.take(request) ?? queueOf(sequence).add(request);
  // A request must not overtake those that wait for a new block.
  if (refills.isBusy(request.counter)) return refills.add(request);
  return blocks.take(request) ?? refills.add(request);
}

/** Gives, for each counter, the value before the next number that this process would issue. */
export async function peekCached(counters: readonly Counter[]): Promise<bigint[]> {
  const { blocks } = cacheOf(counters[0].sequence);
  const cached = counters.map((counter) => blocks.peek(counter));
  const stored = cached.includes(undefined) ? await peekCounters(counters) : [];
  return cached.map((last, index) => last ?? stored[index]);
}

const cacheOf = perClient((sequence) => {
  const blocks = new BlockCache();
  const queue = queueOf(sequence);
  setListenersOf(sequence).add((counters) => blocks.drop(counters));
  const reserve = (request: CounterRequest): Promise<bigint> => queue.add(request);
  // This second queue gathers the requests that found no block, so that they share one new block.
  const refills = new CounterQueue((batch) =>
    batch.map(({ request, caller }) => caller.runInAsyncScope(() => blocks.draw(request, reserve))),
  );
  return { blocks, refills };
});

/** Numbers that this process has reserved and not yet issued: the `left` numbers after `last`. */
interface Block {
  readonly last: bigint;
  readonly left: number;
}

/** Holds a block for each counter that was used recently. */
export class BlockCache {
  readonly #blocks = new RecentMap<string, Block>(10_000);

  /** Gives the value before the next number of the block, or undefined if there is no block. */
  peek(counter: Counter): bigint | undefined {
    return this.#blocks.get(counter.queueKey)?.last;
  }

  /**
   * Serves the request from the block and gives its `lastBefore`, or undefined if the block is too
   * small.
   */
  take({ counter, count, atLeast }: CounterRequest): bigint | undefined {
    const { steps } = counter.sequence.definition;
    const block = this.#blocks.get(counter.queueKey);
    if (!block) return undefined;
    const skipped = numbersToSkip(steps, block, atLeast);
    if (skipped + count > block.left) return undefined;
    const rest = { last: after(steps, block.last, skipped), left: block.left - skipped };
    return this.#issueFrom(counter, rest, count);
  }

  /**
   * Serves the request from the block, and first reserves a new one with `increment` if it must.
   * Only one call may run at a time for each counter.
   */
  async draw(
    request: CounterRequest,
    increment: (request: CounterRequest) => Promise<bigint>,
  ): Promise<bigint> {
    const { counter, count, atLeast } = request;
    const { steps, cache } = counter.sequence.definition;
    const cached = this.take(request);
    if (cached !== undefined) return cached;

    let size = Math.max(cache, count);
    let lastBefore: bigint | undefined;
    while (lastBefore === undefined) {
      try {
        lastBefore = await increment({ ...request, count: size });
      } catch (error) {
        if (codeOf(error) !== 'EXHAUSTED') throw error;
        // A whole block doesn't fit before `end`, so the last block is whatever remains.
        const [storedLast] = await peekCounters([counter]);
        const last = furthest(steps, storedLast, atLeast);
        // From this answer, the queue sees that the request doesn't fit either.
        if (!fits(steps, last, count)) return last;
        size = Number(roomAfter(steps, last));
      }
    }

    // The rest of the old block is used only if the new one follows it directly, and if no kept
    // value may lie in it.
    const old = this.#blocks.get(counter.queueKey);
    const continuesOld =
      old && atLeast === undefined && after(steps, old.last, old.left) === lastBefore;
    const block = continuesOld
      ? { last: old.last, left: old.left + size }
      : { last: lastBefore, left: size };
    return this.#issueFrom(counter, block, count);
  }

  /** Gives up the blocks of counters that were set or removed. */
  drop(counters: readonly Counter[]): void {
    for (const { queueKey } of counters) this.#blocks.delete(queueKey);
  }

  /**
   * Takes `count` numbers off the front of a block, keeps the rest, and gives their `lastBefore`.
   */
  #issueFrom(counter: Counter, { last, left }: Block, count: number): bigint {
    const rest = {
      last: after(counter.sequence.definition.steps, last, count),
      left: left - count,
    };
    if (rest.left > 0) this.#blocks.set(counter.queueKey, rest);
    else this.#blocks.delete(counter.queueKey);
    return last;
  }
}

/**
 * Tells how many of a block's numbers must go unused, so that the next one is past a kept value.
 */
function numbersToSkip(steps: Steps, block: Block, keptValue: bigint | undefined): number {
  if (keptValue === undefined || !isPast(steps, keptValue, block.last)) return 0;
  const distance = keptValue - block.last;
  const wholeSteps = Number(distance / steps.step);
  return distance % steps.step === 0n ? wholeSteps : wholeSteps + 1;
}
