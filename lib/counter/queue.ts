/**
 * Lets concurrent requests for a counter share one increment.
 *
 * A counter is one document, so the server applies its updates one after another, and each must be
 * made durable. With an increment for each save, a busy counter would hold back the application.
 *
 * So the queue has at most one increment in flight for each counter. Requests that arrive in the
 * same turn of the event loop, or while an increment is in flight, wait in a line and share the
 * next one. Say that a counter holds 10, and four saves each want one number:
 *
 *     a and b arrive    The queue sends `$inc: 2`.
 *     c and d arrive    They wait, because an increment is in flight.
 *     the answer is 10  a gets 11, and b gets 12. The queue sends `$inc: 2` for c and d.
 *     the answer is 12  c gets 13, and d gets 14. Nobody waits, so the line is closed.
 *
 * A request never joins the increment in flight. The server may have applied that one already, and
 * another process may have drawn since. By waiting, a request that is made after another has
 * finished always gets later numbers, in whichever process.
 *
 * The increments of different counters that are due at the same time are handed over as one batch.
 */
import { AsyncResource } from 'node:async_hooks';
import { declaredOf } from '../model/sequence';
import { groupBy, toBatches } from '../support/batches';
import { codeOf } from '../support/driver';
import { nextTurn, waitUpTo } from '../support/timers';
import { after, fits, type Steps } from '../values/steps';
import { combine, exhausted, sizeOfKey, type Counter, type CounterRequest } from './counter';

/** For fewer counters than this, one increment each is faster than a read and a bulk write. */
export const MIN_COUNTERS_IN_BATCH = 8;

/**
 * While many counters are in flight, new requests gather for up to this long. Without the wait,
 * batches shrink until each counter goes alone, and a slow server gets the most commands.
 */
const GATHER_MS = 200;

/**
 * Once this many counters have gathered, they are sent at once. So the server has work to do while
 * it makes the previous batch durable.
 */
const FULL_BATCH = 32;

/** One increment that is about to be sent, for all the requests that waited for its counter. */
export interface PendingIncrement {
  /** The waiting requests, combined into one. */
  readonly request: CounterRequest;
  /** When it times out, by `performance.now()`. */
  readonly deadline: number;
  /**
   * The async context to send it in, so that tracing shows it under a request that waits for it.
   */
  readonly caller: AsyncResource;
}

/** Sends increments, each for another counter, and gives each one's `lastBefore`. */
type SendIncrements = (increments: readonly PendingIncrement[]) => Promise<bigint>[];

/** One call of `add` that has no answer yet. */
interface Waiter {
  readonly request: CounterRequest;
  readonly deadline: number;
  resolve(lastBefore: bigint): void;
  reject(error: unknown): void;
}

/** The requests that wait for the next increment of one counter. */
interface WaitingLine {
  waiters: Waiter[];
  caller: AsyncResource;
  /**
   * How many waiters the next increment may serve. It is set only near `end`, by `requeueNearEnd`.
   */
  limit?: number;
}

/** An increment, with the waiters that were taken out of the line for it. */
interface LineIncrement extends PendingIncrement {
  readonly line: WaitingLine;
  readonly served: readonly Waiter[];
}

/**
 * Keeps a waiting line for each busy counter, and passes the combined requests to `sendIncrements`.
 * Every save passes through here, so the code avoids needless promises, closures and copies.
 */
export class CounterQueue {
  /** The lines by `queueKey`. A counter has one only while requests wait or are in flight. */
  readonly #lines = new Map<string, WaitingLine>();
  /** The lines that have waiters and no increment in flight. They are sent next. */
  #linesToSend: WaitingLine[] = [];
  /** Ends the wait of `GATHER_MS` early. It does nothing if that wait is over. */
  #stopGathering?: () => void;

  constructor(private readonly sendIncrements: SendIncrements) {}

  /** Tells whether any request for this counter is waiting or in flight. */
  isBusy({ queueKey }: Counter): boolean {
    return this.#lines.has(queueKey);
  }

  /** Draws numbers from a counter, and gives the value before the first of them. */
  add(request: CounterRequest): Promise<bigint> {
    const { queueKey, sequence } = request.counter;
    let line = this.#lines.get(queueKey);
    if (!line) {
      line = { waiters: [], caller: new AsyncResource('nextval') };
      this.#lines.set(queueKey, line);
      void this.#sendSoon(line);
    } else if (line.waiters.length === 0) {
      // An increment is in flight, and this is the first request for the next one.
      line.caller = new AsyncResource('nextval');
    }
    const deadline = performance.now() + sequence.definition.timeoutMS;
    return new Promise((resolve, reject) => {
      line.waiters.push({ request, deadline, resolve, reject });
    });
  }

  /** Lists a line for sending. The first line in the list waits for others, and then sends all. */
  async #sendSoon(line: WaitingLine): Promise<void> {
    this.#linesToSend.push(line);
    if (this.#linesToSend.length === FULL_BATCH) this.#stopGathering?.();
    const isFirst = this.#linesToSend.length === 1;
    if (!isFirst) return;

    if (this.#hasManyInFlight()) {
      const stopped = new Promise<void>((stop) => {
        this.#stopGathering = stop;
      });
      await waitUpTo(GATHER_MS, stopped);
    } else {
      await nextTurn();
    }
    this.#sendListedLines();
  }

  #sendListedLines(): void {
    const increments = this.#linesToSend.map(nextIncrementOf);
    this.#linesToSend = [];
    const batches = increments.length === 1 ? [increments] : batchesOf(increments);
    for (const batch of batches) {
      const answers = this.sendIncrements(batch);
      for (let index = 0; index < batch.length; index++) {
        void this.#answerWaiters(batch[index], answers[index]);
      }
    }
  }

  #hasManyInFlight(): boolean {
    const inFlight = this.#lines.size - this.#linesToSend.length;
    return inFlight >= MIN_COUNTERS_IN_BATCH;
  }

  /** Passes an increment's outcome on to its waiters, and then sends or closes their line. */
  async #answerWaiters(increment: LineIncrement, answer: Promise<bigint>): Promise<void> {
    const { line, request } = increment;
    const { sequence, queueKey } = request.counter;
    const { steps } = sequence.definition;
    try {
      const lastBefore = await answer;
      if (fits(steps, lastBefore, request.count)) shareOut(increment.served, steps, lastBefore);
      else requeueNearEnd(increment, lastBefore);
    } catch (error) {
      rejectOrRequeue(increment, error);
    }
    if (line.waiters.length > 0) void this.#sendSoon(line);
    else this.#lines.delete(queueKey);
    if (!this.#hasManyInFlight()) this.#stopGathering?.();
  }
}

/** Gives each waiter its part of the numbers that were drawn, in the order of their arrival. */
function shareOut(served: readonly Waiter[], steps: Steps, lastBefore: bigint): void {
  let last = lastBefore;
  for (const waiter of served) {
    waiter.resolve(last);
    // A lone save is the usual case, and it can do without this arithmetic.
    if (served.length > 1) last = after(steps, last, waiter.request.count);
  }
}

/**
 * Handles a combined request that did not fit before `end`, and so drew nothing. Some of its parts
 * may still fit, and the answer tells how many numbers are left. A waiter that wants more than that
 * fails now. The others go back into the line, and the next increment serves as many as fit.
 *
 * Say that three numbers are left, and a, b and c want 2, 5 and 2. Then b fails, and the next
 * increment serves a alone. The one after that finds that c doesn't fit either.
 */
function requeueNearEnd({ line, served, request }: LineIncrement, lastBefore: bigint): void {
  const { steps } = request.counter.sequence.definition;
  if (served.length > 1 && request.atLeast !== undefined) {
    // `lastBefore` may be one waiter's kept value instead of what the counter holds. If the counter
    // holds 5 and a waiter keeps 100, which is `end`, it is 100 although the others have room. So
    // nobody fails yet, and the first half of the waiters try next.
    line.waiters = [...served, ...line.waiters];
    line.limit = Math.floor(served.length / 2);
    return;
  }

  const requeued: Waiter[] = [];
  let totalWanted = 0;
  let waitersThatFit = 0;
  for (const waiter of served) {
    const { count } = waiter.request;
    if (!fits(steps, lastBefore, count)) {
      waiter.reject(exhausted(waiter.request));
      continue;
    }
    requeued.push(waiter);
    totalWanted += count;
    if (fits(steps, lastBefore, totalWanted)) waitersThatFit++;
  }
  line.waiters = [...requeued, ...line.waiters];
  line.limit = waitersThatFit > 0 ? waitersThatFit : undefined;
}

/**
 * Fails the waiters of an increment that has failed. A timeout is the exception: the increment had
 * the deadline of its first waiter, so those who came much later still have time. If they have more
 * than a tenth of `timeoutMS` left, they go back to the front of the line.
 */
function rejectOrRequeue({ line, served, request, deadline }: LineIncrement, error: unknown): void {
  const { timeoutMS } = request.counter.sequence.definition;
  const isTimeout = codeOf(error) === 'TIMEOUT';
  const cutoff = isTimeout ? Math.max(performance.now() + timeoutMS / 10, deadline) : Infinity;
  const requeued: Waiter[] = [];
  for (const waiter of served) {
    if (waiter.deadline > cutoff) requeued.push(waiter);
    else waiter.reject(error);
  }
  line.waiters = [...requeued, ...line.waiters];
}

/** Takes the waiters for the next increment out of the line, and combines their requests. */
function nextIncrementOf(line: WaitingLine): LineIncrement {
  const served = line.waiters.splice(0, line.limit ?? Infinity);
  const request = combine(served.map((waiter) => waiter.request));
  // A `limit` means that these waiters were put back near `end`, after an increment that drew
  // nothing. That may take several rounds, so each round gets a whole `timeoutMS`.
  const deadline = line.limit
    ? performance.now() + request.counter.sequence.definition.timeoutMS
    : served.reduce((earliest, waiter) => Math.min(earliest, waiter.deadline), Infinity);
  line.limit = undefined;
  return { line, served, caller: line.caller, deadline, request };
}

/** Splits increments into batches that are each of one sequence, and fit into one command. */
function batchesOf(increments: readonly LineIncrement[]): LineIncrement[][] {
  const bySequence = groupBy(increments, ({ request }) => declaredOf(request.counter.sequence));
  return [...bySequence.values()].flatMap((group) =>
    toBatches(group, ({ request }) => sizeOfKey(request.counter)),
  );
}
