import { AsyncResource } from 'node:async_hooks';
import { declaredOf } from '../model/sequence';
import { groupBy, toBatches } from '../support/batches';
import { codeOf } from '../support/driver';
import { nextTurn, waitUpTo } from '../support/timers';
import { after, fits } from '../values/steps';
import { combine, exhausted, sizeOfKey, type Counter, type CounterRequest } from './counter';

/** For fewer counters than this, a `take` for each is faster than a read and a bulk write. */
export const MIN_COUNTERS_IN_BATCH = 8;

/**
 * While that many counters are in flight, new requests gather for up to this long. Otherwise batches
 * shrink until each counter goes alone, and a slow server gets the most commands.
 */
const LINGER_MS = 200;

/** Once this many counters have gathered, they go at once. So the server has work while the last batch is made durable. */
const FULL_BATCH = 32;

/** One increment, for all the requests that were waiting for its counter. */
export interface PendingIncrement {
  readonly request: CounterRequest;
  /** By `performance.now()`. */
  readonly deadline: number;
  /** So that tracing shows the increment under a request that waits for it. */
  readonly caller: AsyncResource;
}

/** Gives each job's base: the value before the first one taken. If it doesn't fit after that, it takes none. */
type Increment = (jobs: readonly PendingIncrement[]) => Promise<bigint>[];

interface Waiter {
  readonly request: CounterRequest;
  readonly deadline: number;
  resolve(base: bigint): void;
  reject(error: unknown): void;
}

/** The requests that wait for one counter. */
interface WaitingLine {
  waiters: Waiter[];
  caller: AsyncResource;
  /** After a request that didn't fit before `end`: how many of the waiters to try next. */
  limit?: number;
}

interface LineIncrement extends PendingIncrement {
  readonly line: WaitingLine;
  readonly served: readonly Waiter[];
}

/**
 * Requests for a counter that arrive together, or while its increment is in flight, share the next
 * increment. They never join the one in flight, so a request made after another has finished gets
 * higher numbers, in whichever process.
 */
export class CounterQueue {
  /** A counter is listed only while it is busy. */
  readonly #lines = new Map<string, WaitingLine>();
  /** The lines with no increment in flight. */
  #ready: WaitingLine[] = [];
  #stopLingering?: () => void;

  constructor(private readonly increment: Increment) {}

  isBusy({ queueKey }: Counter): boolean {
    return this.#lines.has(queueKey);
  }

  /** Takes values from a counter, and gives the value before the first. */
  add(request: CounterRequest): Promise<bigint> {
    const { queueKey, sequence } = request.counter;
    let line = this.#lines.get(queueKey);
    if (!line) {
      line = { waiters: [], caller: new AsyncResource('nextval') };
      this.#lines.set(queueKey, line);
      void this.#schedule(line);
    } else if (line.waiters.length === 0) {
      line.caller = new AsyncResource('nextval');
    }
    const deadline = performance.now() + sequence.definition.timeoutMS;
    return new Promise((resolve, reject) =>
      line.waiters.push({ request, deadline, resolve, reject }),
    );
  }

  async #schedule(line: WaitingLine): Promise<void> {
    const waiting = this.#ready.push(line);
    if (waiting === FULL_BATCH) this.#stopLingering?.();
    if (waiting > 1) return;
    if (this.#isCrowded())
      await waitUpTo(LINGER_MS, new Promise<void>((stop) => (this.#stopLingering = stop)));
    else await nextTurn();
    const turns = this.#ready.map(nextIncrementOf);
    this.#ready = [];
    for (const batch of turns.length === 1 ? [turns] : batchesOf(turns)) {
      const bases = this.increment(batch);

      for (let index = 0; index < batch.length; index++)
        void this.#settle(batch[index], bases[index]);
    }
  }

  #isCrowded(): boolean {
    return this.#lines.size - this.#ready.length >= MIN_COUNTERS_IN_BATCH;
  }

  async #settle({ line, served, request, deadline }: LineIncrement, drawn: Promise<bigint>): Promise<void> {
    const { sequence, queueKey } = request.counter;
    const { steps, timeoutMS } = sequence.definition;
    try {
      let base = await drawn;
      if (fits(steps, base, request.count)) {
        for (const waiter of served) {
          waiter.resolve(base);
          if (served.length > 1) base = after(steps, base, waiter.request.count);
        }
      } else {
        shareOutRest(line, served, request, base);
      }
    } catch (error) {
      // The increment had the deadline of the first. Those who came much later still have time.
      const retryAfter =
        codeOf(error) === 'TIMEOUT' ? performance.now() + timeoutMS / 10 : Infinity;
      const hasTime = (waiter: Waiter): boolean => waiter.deadline > Math.max(retryAfter, deadline);
      for (const waiter of served) if (!hasTime(waiter)) waiter.reject(error);
      line.waiters = [...served.filter(hasTime), ...line.waiters];
    }
    if (line.waiters.length > 0) void this.#schedule(line);
    else this.#lines.delete(queueKey);
    if (!this.#isCrowded()) this.#stopLingering?.();
  }
}

/** The answer says how many values are left. Those who want more fail now, and as many as fit go next. */
function shareOutRest(
  line: WaitingLine,
  served: readonly Waiter[],
  { counter, atLeast }: CounterRequest,
  base: bigint,
): void {
  const { steps } = counter.sequence.definition;
  // One waiter's kept value has raised `base`, so it says nothing of the others.
  const isRaised = served.length > 1 && atLeast !== undefined;
  const open: Waiter[] = [];
  let [wanted, fitting] = [0, 0];
  for (const waiter of served) {
    const { count } = waiter.request;
    if (!isRaised && !fits(steps, base, count)) {
      waiter.reject(exhausted(waiter.request));
      continue;
    }
    open.push(waiter);
    if (fits(steps, base, (wanted += count))) fitting++;
  }
  line.waiters = [...open, ...line.waiters];
  line.limit = isRaised ? open.length >> 1 : fitting || undefined;
}

/** Takes the next increment's waiters out of the line. */
function nextIncrementOf(line: WaitingLine): LineIncrement {
  const served = line.waiters.splice(0, line.limit ?? Infinity);
  const request = combine(served.map((waiter) => waiter.request));
  // The wait for an answer that served nobody doesn't count.
  const deadline = line.limit
    ? performance.now() + request.counter.sequence.definition.timeoutMS
    : served.reduce((first, waiter) => Math.min(first, waiter.deadline), Infinity);
  line.limit = undefined;
  return { line, served, caller: line.caller, deadline, request };
}

function batchesOf(turns: readonly LineIncrement[]): LineIncrement[][] {
  return [
    ...groupBy(turns, ({ request }) => declaredOf(request.counter.sequence)).values(),
  ].flatMap((group) => toBatches(group, ({ request }) => sizeOfKey(request.counter)));
}
