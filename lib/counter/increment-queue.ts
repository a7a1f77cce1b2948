import { AsyncResource } from 'node:async_hooks';
import { after, fits, furthest } from '../sequence/steps';
import { clearTimeout, nextTurn, setTimeout } from '../support/timers';
import { exhausted, identityOf, type Counter, type CounterRequest } from './counter';
import { timedOut } from './deadline';

/** Gives the value before the first one taken. If the request doesn't fit after that, it takes none. */
export type Increment = (request: CounterRequest) => Promise<bigint>;

interface Waiter {
  readonly request: CounterRequest;
  /** The caller's async context, so that tracing shows an increment under one who waits for it. */
  readonly context: AsyncResource;
  resolve(base: bigint): void;
  reject(error: unknown): void;
}

/**
 * Requests for a counter that arrive together, or while its increment is in flight, share the next
 * increment. They never join the one in flight, so a request made after another has finished gets
 * higher numbers, in whichever process.
 */
export class IncrementQueue {
  /** A counter is listed only while it is busy. */
  readonly #waiting = new Map<string, Set<Waiter>>();

  constructor(private readonly increment: Increment) {}

  isBusy(counter: Counter): boolean {
    return this.#waiting.has(identityOf(counter));
  }

  add(request: CounterRequest): Promise<bigint> {
    const { source } = request.counter;
    const identity = identityOf(request.counter);
    const waiters = this.#waiting.get(identity) ?? new Set();
    if (!this.#waiting.has(identity)) void this.#serveUntilIdle(identity, waiters);
    let timer: NodeJS.Timeout;
    return new Promise<bigint>((resolve, reject) => {
      const waiter = { request, context: new AsyncResource('nextval'), resolve, reject };
      waiters.add(waiter);
      timer = setTimeout(() => {
        waiters.delete(waiter);
        reject(timedOut(source));
      }, source.timeoutMS);
    }).finally(() => clearTimeout(timer));
  }

  async #serveUntilIdle(identity: string, waiters: Set<Waiter>): Promise<void> {
    this.#waiting.set(identity, waiters);
    do {
      await nextTurn();
      const served = [...waiters];
      waiters.clear();
      if (served.length > 0) await this.#serve(served);
    } while (waiters.size > 0);
    this.#waiting.delete(identity);
  }

  async #serve(waiters: readonly Waiter[]): Promise<void> {
    const request = combine(waiters.map((waiter) => waiter.request));
    const { steps } = request.counter.source;
    try {
      let base = await waiters[0].context.runInAsyncScope(this.increment, undefined, request);
      if (fits(steps, base, request.count)) {
        for (const waiter of waiters) {
          waiter.resolve(base);
          base = after(steps, base, waiter.request.count);
        }
      } else if (waiters.length === 1) {
        throw exhausted(request);
      } else {
        // Some may fit where all together didn't.
        for (const waiter of waiters) await this.#serve([waiter]);
      }
    } catch (error) {
      for (const waiter of waiters) waiter.reject(error);
    }
  }
}

/** One request that does the work of several on the same counter. */
export function combine(requests: readonly CounterRequest[]): CounterRequest {
  const [{ counter }] = requests;
  let count = 0;
  let atLeast: bigint | undefined;
  for (const request of requests) {
    count += request.count;
    if (request.atLeast !== undefined)
      atLeast = furthest(counter.source.steps, request.atLeast, atLeast);
  }
  return { counter, count, atLeast };
}
