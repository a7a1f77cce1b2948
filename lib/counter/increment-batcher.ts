import { AsyncResource } from 'node:async_hooks';
import type { ClientSession } from 'mongoose';
import { BATCH_SIZE } from '../support/batches';
import { codeOf } from '../support/driver-errors';
import { RecentMap } from '../support/recent-map';
import { nextTurn, within } from '../support/timers';
import { addressOf, type CounterRequest, type CounterSource } from './counter';
import { increment } from './increment';
import { incrementMany } from './increment-many';

/** For fewer counters than this, one increment each is faster than a read and a bulk write. */
const WORTH_A_BATCH = 8;

/** How long requests gather behind a batch in flight, which may be stuck on one counter. */
const LINGER_MS = 20;

/** How long a counter that another process has moved is incremented alone. In a batch it would lose again. */
const CONTENDED_MS = 2000;

/** Runs an operation on counters, inside a transaction or not. */
export type Runner = <T>(
  source: CounterSource,
  operation: (session?: ClientSession) => Promise<T>,
) => Promise<T>;

interface Waiter {
  readonly context: AsyncResource;
  resolve(base: Promise<bigint> | bigint): void;
  reject(error: unknown): void;
}

/** Lets requests for different counters of one source share their commands. */
export class IncrementBatcher {
  readonly #waiting = new Map<CounterSource, Map<CounterRequest, Waiter>>();
  readonly #inFlight = new Map<CounterSource, Promise<void>>();
  readonly #contendedUntil = new RecentMap<string, number>(10_000);

  constructor(private readonly run: Runner) {}

  /** An `Increment`. One call at a time for each counter. */
  readonly add = (request: CounterRequest): Promise<bigint> => {
    const { source, id } = request.counter;
    const isOnlyCounter = id.scope.length === 0 && id.period === null;
    if (
      isOnlyCounter ||
      (this.#contendedUntil.get(addressOf(request.counter)) ?? 0) > performance.now()
    )
      return this.#alone(request);
    const waiters = this.#waiting.get(source) ?? new Map<CounterRequest, Waiter>();
    if (!this.#waiting.has(source)) void this.#gather(source, waiters);
    return new Promise((resolve, reject) => {
      waiters.set(request, { context: new AsyncResource('nextval'), resolve, reject });
      if (waiters.size === BATCH_SIZE) this.#waiting.delete(source);
    });
  };

  async #gather(source: CounterSource, waiters: Map<CounterRequest, Waiter>): Promise<void> {
    this.#waiting.set(source, waiters);
    const earlier = this.#inFlight.get(source);
    if (earlier) await within(LINGER_MS, () => new Error(), earlier).catch(() => undefined);
    await nextTurn();
    if (this.#waiting.get(source) === waiters) this.#waiting.delete(source);
    if (waiters.size < WORTH_A_BATCH) return this.#eachAlone(waiters);
    const batch = this.#together(source, waiters);
    this.#inFlight.set(source, batch);
    await batch;
    if (this.#inFlight.get(source) === batch) this.#inFlight.delete(source);
  }

  async #together(source: CounterSource, waiters: Map<CounterRequest, Waiter>): Promise<void> {
    const settle = (request: CounterRequest, base: bigint | undefined): void => {
      if (base === undefined)
        return void this.#contendedUntil.set(
          addressOf(request.counter),
          performance.now() + CONTENDED_MS,
        );
      waiters.get(request)?.resolve(base);
      waiters.delete(request);
    };
    try {
      await this.run(source, (session) => incrementMany([...waiters.keys()], session, settle));
    } catch (error) {
      // One damaged counter must not fail the others.
      if (codeOf(error) !== 'UNSUPPORTED') return waiters.forEach(({ reject }) => reject(error));
    }
    this.#eachAlone(waiters);
  }

  #eachAlone(waiters: Map<CounterRequest, Waiter>): void {
    for (const [request, { context, resolve }] of waiters)
      resolve(context.runInAsyncScope(() => this.#alone(request)));
  }

  #alone(request: CounterRequest): Promise<bigint> {
    return this.run(request.counter.source, (session) => increment(request, session));
  }
}
