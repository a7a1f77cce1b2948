/** The one runner of the transactions that the plugin opens: for a write, a routine or `transaction()`. */
import type { ClientSession } from 'mongoose';
import { timedOut } from '../counter/command';
import type { Counter } from '../counter/counter';
import type { Sequence } from '../model/sequence';
import { runAsMongooseDoes } from '../seams/sessions';
import { codeOf, isTransient, WRITE_CONFLICT } from '../support/driver';
import { sleep } from '../support/timers';
import { Attempt } from './attempt';
import {
  commit,
  durabilityFor,
  endAfterFailedCommit,
  endSession,
  startSession,
  type Durability,
} from './commit';
import { expiredTwice, explainUnsupportedCollection, hasExpired, keptFailing } from './failures';
import { holdCounters } from './hold-counters';
import { locksOf, type Lock } from './locks';
import { createCollections, requireReplicaSet } from './required';

export interface TransactionSetup {
  /** The counters that are known beforehand. */
  readonly counters?: readonly Counter[];
  readonly durability?: Durability;
  /** When the wait for this transaction began. Default: now. */
  readonly since?: number;
  /** Fail with `HeldByAnother` after this long, instead of waiting for `timeoutMS`. */
  readonly giveUpAfterMS?: Partial<Record<HeldByAnother['what'], number>>;
  /** The work is the application's. It runs as in `connection.transaction()`, and is never stopped to wait for a lock. */
  readonly isCallers?: boolean;
  /** For work inside a transaction on another client, which holds locks already. */
  readonly skipsLocks?: boolean;
  /** A session whose later reads must see the result. */
  readonly follows?: ClientSession;
}

/** Another transaction holds something that this one needs. */
export class HeldByAnother extends Error {
  constructor(readonly what: 'counter' | 'document') {
    super(`another transaction holds a ${what}`);
  }
}

/** Ends an attempt that has found out that it must wait for a lock. */
class LockNeeded extends Error {}

/** Well under the pause that a busy process makes in `locks.ts`. */
const POLL_MS = 4;
const LONGEST_BACKOFF_MS = 200;
const FIRST_PATIENCE_MS = 50;

/**
 * A write learns its counters only as it goes, and waiting for one while holding documents could
 * deadlock. So if a counter is busy it aborts, locks all that it knows in key order, and begins again.
 *
 * Say that one write needs the counters a and then b, and another needs b and then a:
 *
 *     first:  locks a, finds b busy, and aborts
 *     second: locks b, finds a busy, and aborts
 *     both:   let go, and queue for a and then b. One runs, and then the other.
 */
export class Transaction {
  readonly #counters = new Map<string, Counter>();
  readonly #locks = new Map<string, Lock>();
  readonly #onAbort: (() => void)[] = [];
  /** Since when it has made no progress. The time of its own work is left out once. */
  #since: number;
  #failures = 0;
  #expiries = 0;
  #attempt?: Attempt;
  /** Take hold of the counters before the work. */
  #holdsFirst = false;
  /** After a failure: whether it had begun to commit, so that the work may be stored. */
  mayHaveCommitted = false;

  constructor(
    private readonly sequence: Sequence,
    private readonly setup: TransactionSetup = {},
  ) {
    this.#since = setup.since ?? performance.now();
    for (const counter of setup.counters ?? []) this.#counters.set(counter.queueKey, counter);
  }

  /** Called before each draw. */
  needs(counter: Counter): void {
    const { queueKey } = counter;
    if (this.#locks.has(queueKey)) return;
    const isBlocked = this.#locks.size < this.#counters.size;
    this.#counters.set(queueKey, counter);
    const lock = !isBlocked && locksOf(this.sequence).takeIfFree(counter, performance.now());
    if (!lock) throw new LockNeeded();
    this.#locks.set(queueKey, lock);
  }

  onAbort(undo: () => void): void {
    this.#onAbort.push(undo);
  }

  /** `work` may run several times. */
  async run<T>(work: (session: ClientSession) => Promise<T>): Promise<T> {
    let hasMoved = true;
    try {
      for (;;) {
        await this.#lockAll();
        const started = performance.now();
        try {
          return await this.#runOnce(work);
        } catch (error) {
          for (const undo of this.#onAbort.splice(0)) undo();
          if (!(error instanceof LockNeeded))
            await this.#waitToRetry(error, performance.now() - started);
        }
      }
    } catch (error) {
      hasMoved = codeOf(error) !== 'TIMEOUT' && !(error instanceof HeldByAnother);
      throw error;
    } finally {
      this.#unlock(hasMoved);
    }
  }

  /**
   * Others must not wait for a counter that this one holds while it waits for a stuck one. So then it
   * lets go of all, and waits for that one first. Each time it is more patient, or busy counters
   * would starve it.
   */
  async #lockAll(): Promise<void> {
    if (this.setup.skipsLocks || this.#locks.size === this.#counters.size) return;
    const { sequence } = this;
    const locks = locksOf(sequence);
    const early = this.setup.giveUpAfterMS?.counter;
    const began = performance.now();
    const order = [...this.#counters.keys()].sort();
    this.#unlock(false);
    for (let patienceMS = FIRST_PATIENCE_MS; this.#locks.size < order.length;) {
      const key = order[this.#locks.size];
      const counter = this.#counters.get(key)!;
      const holdsOthers = this.#locks.size > 0 && early === undefined;
      let [since, limitMS] = [this.#since, sequence.definition.timeoutMS];
      if (early !== undefined) [since, limitMS] = [began, early];
      else if (holdsOthers) [since, limitMS] = [performance.now(), patienceMS];
      const lock =
        locks.takeIfFree(counter, this.#since) ?? (await locks.take(counter, since, limitMS));
      if (lock) {
        this.#locks.set(key, lock);
        if (this.#failures === 0) this.#since = Math.max(this.#since, lock.movedAt);
      } else if (holdsOthers) {
        order.unshift(...order.splice(this.#locks.size, 1));
        this.#unlock(true);
        patienceMS *= 2;
      } else {
        throw early === undefined ? timedOut(sequence) : new HeldByAnother('counter');
      }
    }
  }

  #unlock(hasMoved: boolean): void {
    for (const lock of this.#locks.values()) lock.release(hasMoved);
    this.#locks.clear();
  }

  async #runOnce<T>(work: (session: ClientSession) => Promise<T>): Promise<T> {
    const { sequence, setup } = this;
    const { timeoutMS } = sequence.definition;
    // Even after a long wait, a commit gets time enough to succeed.
    const limitMS = Math.max(this.#since + timeoutMS - performance.now(), timeoutMS / 4);
    const session = await startSession(sequence, limitMS);
    let failedCommit: { error: unknown } | undefined;
    try {
      requireReplicaSet(sequence);
      await createCollections(sequence);
      const durability = setup.durability ?? durabilityFor(sequence);
      const reading = setup.isCallers
        ? {}
        : ({ readConcern: { level: 'local' }, readPreference: 'primary' } as const);
      session.startTransaction({ maxCommitTimeMS: timeoutMS, ...reading, ...durability.options });
      const attempt = (this.#attempt = Attempt.of(session)!);
      if (!setup.isCallers) attempt.own = this;
      if (this.#holdsFirst) await holdCounters([...this.#counters.values()], attempt);

      const workAndCommit = async (): Promise<T> => {
        const result = await work(session);
        // The application may end its own. Any other was aborted by the driver, as its client closed.
        if (setup.isCallers && !session.inTransaction()) return result;
        await commit(sequence, session, durability, limitMS).catch((error) => {
          // Mongoose resets the documents of work that fails, which is right only after an abort.
          if (isTransient(error)) throw error;
          failedCommit = { error };
        });
        return result;
      };
      const result = await (setup.isCallers
        ? runAsMongooseDoes(sequence.connection, session, workAndCommit)
        : workAndCommit());
      this.mayHaveCommitted = failedCommit !== undefined;
      if (failedCommit) throw failedCommit.error;
      if (session.operationTime) setup.follows?.advanceOperationTime(session.operationTime);
      return result;
    } finally {
      await this.#endSession(session, failedCommit?.error);
    }
  }

  async #endSession(session: ClientSession, commitError: unknown): Promise<void> {
    const { sequence, setup } = this;
    const attempt = this.#attempt;
    if (commitError && attempt?.outcome === 'unknown') {
      const isAborted = await endAfterFailedCommit(sequence, session, commitError);
      if (!isAborted) return;
      attempt.outcome = 'open';
      this.mayHaveCommitted = false;
      return;
    }
    const ending = endSession(sequence, session);
    // After a conflict the server has aborted already, so the next attempt need not wait for this.
    if (!setup.isCallers && attempt?.hasCounterConflict) ending.catch(() => undefined);
    else await ending;
  }

  /** Throws if the error is final, or if no time is left. */
  async #waitToRetry(error: unknown, attemptMS: number): Promise<void> {
    const { sequence, setup } = this;
    if (!isTransient(error) || this.mayHaveCommitted) throw explainUnsupportedCollection(sequence, error);
    if (this.#failures++ === 0) this.#since += attemptMS;
    // A failover ends a transaction in the same way, but hardly twice in a row.
    this.#expiries = hasExpired(error, attemptMS) ? this.#expiries + 1 : 0;
    if (this.#expiries === 2) throw expiredTwice(sequence, error);

    const isConflict = codeOf(error) === WRITE_CONFLICT;
    const what = isConflict
      ? this.#attempt?.hasCounterConflict
        ? 'counter'
        : 'document'
      : undefined;
    const waitedMS = performance.now() - this.#since;
    if (what && waitedMS >= (setup.giveUpAfterMS?.[what] ?? Infinity)) throw new HeldByAnother(what);
    if (waitedMS >= sequence.definition.timeoutMS)
      throw what === 'counter' ? timedOut(sequence, error) : keptFailing(sequence, error);

    // The server has no queue for what a transaction holds. So the next attempt asks for the counters first, and often.
    this.#holdsFirst ||= what === 'counter';
    // Others may use a counter while this one waits for a document, or for another of its counters.
    if (what === 'document' || (what && this.#locks.size > 1)) this.#unlock(what === 'document');
    const longestMS =
      what === 'counter'
        ? Math.min(POLL_MS + waitedMS / 20, 2.5 * POLL_MS)
        : Math.min(2 ** this.#failures, LONGEST_BACKOFF_MS);
    await sleep(longestMS * (0.5 + Math.random()));
  }
}
