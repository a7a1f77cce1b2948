/**
 * Runs every transaction that the plugin opens: for a write, for a routine, or for `transaction()`.
 * It locks the counters (see `locks.ts`), runs the work, commits, and retries for up to
 * `timeoutMS`.
 *
 * A write may learn which counters it needs only as it goes. If it waited for one in the middle,
 * while it holds documents and other counters, two writes could wait for each other for ever. So an
 * attempt never waits for a lock. If a counter is busy, the attempt aborts. The transaction then
 * locks all the counters that it knows of, in the order of their keys, and begins again.
 *
 * Say that one write needs the counters a and then b, and another needs b and then a:
 *
 *     first:  locks a, finds b busy, and aborts
 *     second: locks b, finds a busy, and aborts
 *     both:   release their lock, and queue for a and then b. One runs, and then the other.
 *
 * In this folder, a lock is in the memory of this process. To hold a counter or a document is to
 * have written it in a transaction that is still open on the server.
 */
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

/** What another transaction can hold on the server: a counter, or a document or its unique key. */
type Obstacle = 'counter' | 'document';

export interface TransactionSetup {
  /** The counters that are known before the work begins. They are locked first. */
  readonly counters?: readonly Counter[];
  /** How to commit. By default, a majority must confirm the commit. */
  readonly durability?: Durability;
  /** When the wait for this transaction began, by `performance.now()`. The default is now. */
  readonly since?: number;
  /**
   * How long to wait for each obstacle before failing with `HeldByAnother`. Without it, the wait
   * ends in a timeout.
   */
  readonly giveUpAfterMS?: Partial<Record<Obstacle, number>>;
  /**
   * Whether the work is the application's own callback. That runs as in `connection.transaction()`,
   * and is never stopped to wait for a lock.
   */
  readonly isCallers?: boolean;
  /**
   * Set for work inside a transaction on another client. That one has locks already, so waiting for
   * more could deadlock.
   */
  readonly skipsLocks?: boolean;
  /** A session of the caller's, whose later reads must see what this transaction has written. */
  readonly follows?: ClientSession;
}

/** Says that another transaction has held something for longer than `giveUpAfterMS`. */
export class HeldByAnother extends Error {
  constructor(readonly what: Obstacle) {
    super(`another transaction holds a ${what}`);
  }
}

/** Ends an attempt that has found out that it must wait for a lock. */
class LockNeeded extends Error {}

/** One way to wait for a counter's lock. */
interface LockWait {
  /**
   * The wait ends once the lock's queue has stood still for `limitMS`, not counting the time before
   * `since`.
   */
  readonly since: number;
  readonly limitMS: number;
  /**
   * Makes the error to throw then. Without it, the transaction releases its locks and starts over.
   */
  readonly failure?: () => Error;
}

/**
 * How often to ask for a counter that another process holds. It is well under that process's pause
 * in `locks.ts`.
 */
const POLL_MS = 4;
const LONGEST_POLL_MS = 10;
const LONGEST_BACKOFF_MS = 200;
/** How long a transaction at first waits for a lock while it has others. */
const FIRST_PATIENCE_MS = 50;

/** The plugin's own work reads the newest data, whatever the connection's defaults are. */
const OWN_READ_OPTIONS = { readConcern: { level: 'local' }, readPreference: 'primary' } as const;

/** One transaction, through all its attempts. Call `run` once. */
export class Transaction {
  /** Every counter that it is known to need, by `queueKey`. */
  readonly #counters = new Map<string, Counter>();
  /** The locks that it has, by `queueKey`. */
  readonly #locks = new Map<string, Lock>();
  readonly #onAbort: (() => void)[] = [];
  /**
   * The time from which `timeoutMS` is counted. It moves forward while the queue for a lock moves,
   * and by the length of the first attempt that fails, because neither is time spent stuck.
   */
  #stuckSince: number;
  #failures = 0;
  #expiriesInARow = 0;
  #attempt?: Attempt;
  /** Whether an attempt holds its counters on the server before it does any work. */
  #holdsCountersFirst = false;
  /**
   * After `run` has failed, this tells whether the work may be stored all the same. That is so if
   * the commit has failed, and the server has not confirmed that the transaction is aborted.
   */
  mayHaveCommitted = false;

  constructor(
    private readonly sequence: Sequence,
    private readonly setup: TransactionSetup = {},
  ) {
    this.#stuckSince = setup.since ?? performance.now();
    for (const counter of setup.counters ?? []) this.#counters.set(counter.queueKey, counter);
  }

  /**
   * An attempt calls this before each draw. It locks the counter if that is free. Otherwise it
   * throws, which aborts the attempt, and `run` waits for the lock before the next one.
   */
  needs(counter: Counter): void {
    const { queueKey } = counter;
    if (this.#locks.has(queueKey)) return;
    // A known counter has no lock only if an earlier draw of this attempt has found it busy.
    const isAlreadyAborting = this.#locks.size < this.#counters.size;
    this.#counters.set(queueKey, counter);
    if (isAlreadyAborting) throw new LockNeeded();
    const lock = locksOf(this.sequence).takeIfFree(counter, performance.now());
    if (!lock) throw new LockNeeded();
    this.#locks.set(queueKey, lock);
  }

  /** Registers a function to call if the current attempt fails. */
  onAbort(undo: () => void): void {
    this.#onAbort.push(undo);
  }

  /** Runs `work` in a transaction, and commits. `work` runs once for each attempt. */
  async run<T>(work: (session: ClientSession) => Promise<T>): Promise<T> {
    let wasStuck = false;
    try {
      for (;;) {
        await this.#lockAll();
        const startedAt = performance.now();
        try {
          return await this.#runAttempt(work);
        } catch (error) {
          for (const undo of this.#onAbort.splice(0)) undo();
          if (error instanceof LockNeeded) continue;
          await this.#waitToRetry(error, performance.now() - startedAt);
        }
      }
    } catch (error) {
      wasStuck = codeOf(error) === 'TIMEOUT' || error instanceof HeldByAnother;
      throw error;
    } finally {
      this.#unlockAll({ hasMoved: !wasStuck });
    }
  }

  /**
   * Locks all the counters that are known so far, in the order of their keys.
   *
   * Say that it has locked a, and b is stuck behind a long transaction. If it simply waited for b,
   * those who need only a would be stuck too. So it waits briefly, releases a, and starts over with
   * b first. Its patience doubles each time, or counters that are merely busy would starve it.
   */
  async #lockAll(): Promise<void> {
    if (this.setup.skipsLocks || this.#locks.size === this.#counters.size) return;
    const locks = locksOf(this.sequence);
    const beganAt = performance.now();
    let order = [...this.#counters.values()].sort(byQueueKey);
    let patienceMS = FIRST_PATIENCE_MS;
    // The previous attempt took its locks in the order of its draws. Keeping them would break the
    // order of the keys, so they are released first.
    this.#unlockAll({ hasMoved: false });

    while (this.#locks.size < order.length) {
      const counter = order[this.#locks.size];
      const wait = this.#chooseWait(beganAt, patienceMS);
      const lock =
        locks.takeIfFree(counter, this.#stuckSince) ??
        (await locks.take(counter, wait.since, wait.limitMS));
      if (lock) {
        this.#keepLock(counter, lock);
        continue;
      }
      if (wait.failure) throw wait.failure();
      order = [counter, ...order.filter((other) => other !== counter)];
      this.#unlockAll({ hasMoved: true });
      patienceMS *= 2;
    }
  }

  /** Chooses how to wait for the next lock. */
  #chooseWait(beganAt: number, patienceMS: number): LockWait {
    const giveUpAfterMS = this.setup.giveUpAfterMS?.counter;
    if (giveUpAfterMS !== undefined) return waitThenGiveUp(beganAt, giveUpAfterMS);
    const hasOtherLocks = this.#locks.size > 0;
    if (hasOtherLocks) return waitThenStartOver(patienceMS);
    return waitThenTimeOut(this.sequence, this.#stuckSince);
  }

  #keepLock(counter: Counter, lock: Lock): void {
    this.#locks.set(counter.queueKey, lock);
    // After a failure the clock keeps running, or a busy queue would let it retry for ever.
    if (this.#failures === 0) this.#stuckSince = Math.max(this.#stuckSince, lock.movedAt);
  }

  /** `Lock.release` explains `hasMoved`. */
  #unlockAll({ hasMoved }: { hasMoved: boolean }): void {
    for (const lock of this.#locks.values()) lock.release(hasMoved);
    this.#locks.clear();
  }

  /**
   * Runs the work and the commit once, on a session of their own. The start of the session and the
   * commit each get `limitMS`. The work itself gets no time limit here.
   */
  async #runAttempt<T>(work: (session: ClientSession) => Promise<T>): Promise<T> {
    const { sequence, setup } = this;
    const { timeoutMS } = sequence.definition;
    // Even after a long wait, a commit gets enough time to succeed.
    const limitMS = Math.max(this.#stuckSince + timeoutMS - performance.now(), timeoutMS / 4);
    const session = await startSession(sequence, limitMS);
    let failedCommit: { error: unknown } | undefined;
    try {
      requireReplicaSet(sequence);
      await createCollections(sequence);
      const durability = setup.durability ?? durabilityFor(sequence);
      const attempt = this.#startAttempt(session, durability);
      if (this.#holdsCountersFirst) await holdCounters([...this.#counters.values()], attempt);

      const workAndCommit = async (): Promise<T> => {
        const result = await work(session);
        // The application may commit or abort inside its callback. If the plugin's own work has no
        // transaction left, the driver aborted it as its client closed, and the commit must fail.
        if (setup.isCallers && !session.inTransaction()) return result;
        await commit(sequence, session, durability, limitMS).catch((error) => {
          // An error from here makes Mongoose reset the documents that it saved. That is right only
          // if the transaction has surely aborted, so any other error is kept and thrown later.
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

  #startAttempt(session: ClientSession, durability: Durability): Attempt {
    const { isCallers } = this.setup;
    session.startTransaction({
      maxCommitTimeMS: this.sequence.definition.timeoutMS,
      ...(isCallers ? {} : OWN_READ_OPTIONS),
      ...durability.options,
    });
    const attempt = Attempt.of(session)!;
    this.#attempt = attempt;
    if (!isCallers) attempt.ownTransaction = this;
    return attempt;
  }

  /**
   * Ends an attempt's session. If a failed commit has left the outcome unknown, it also sends an
   * abort, which frees the counters and may prove that nothing was stored.
   */
  async #endSession(session: ClientSession, commitError: unknown): Promise<void> {
    const { sequence, setup } = this;
    const attempt = this.#attempt;
    if (commitError && attempt?.outcome === 'unknown') {
      const isAborted = await endAfterFailedCommit(sequence, session, commitError);
      if (isAborted) {
        attempt.outcome = 'open';
        this.mayHaveCommitted = false;
      }
      return;
    }
    const ending = endSession(sequence, session);
    // After a conflict the server has aborted already, so the next attempt need not wait for this.
    if (!setup.isCallers && attempt?.hasCounterConflict) ending.catch(() => undefined);
    else await ending;
  }

  /**
   * Prepares the next attempt, and pauses before it. It throws if the error is final, or if no time
   * is left.
   */
  async #waitToRetry(error: unknown, attemptMS: number): Promise<void> {
    const isFinal = !isTransient(error) || this.mayHaveCommitted;
    if (isFinal) throw explainUnsupportedCollection(this.sequence, error);
    this.#countFailure(error, attemptMS);

    const obstacle = this.#obstacleOf(error);
    const waitedMS = performance.now() - this.#stuckSince;
    this.#throwIfOutOfTime(error, obstacle, waitedMS);

    // Others may use a counter while this transaction waits for a document, or for another counter.
    if (obstacle === 'document') this.#unlockAll({ hasMoved: true });
    if (obstacle === 'counter') {
      if (this.#locks.size > 1) this.#unlockAll({ hasMoved: false });
      // The server has no queue for a held counter, so this must ask often. Asking for the counters
      // before the work makes each failed try cheap.
      this.#holdsCountersFirst = true;
    }
    const averageMS =
      obstacle === 'counter'
        ? Math.min(POLL_MS + waitedMS / 20, LONGEST_POLL_MS)
        : Math.min(2 ** this.#failures, LONGEST_BACKOFF_MS);
    await sleep(averageMS * (0.5 + Math.random()));
  }

  /** Counts a failed attempt, and throws if the work takes longer than the server allows. */
  #countFailure(error: unknown, attemptMS: number): void {
    // The first attempt's time is not counted, so that even slow work is retried.
    if (this.#failures === 0) this.#stuckSince += attemptMS;
    this.#failures++;
    // A failover ends a transaction with the same error, but hardly twice in a row.
    this.#expiriesInARow = hasExpired(error, attemptMS) ? this.#expiriesInARow + 1 : 0;
    if (this.#expiriesInARow === 2) throw expiredTwice(this.sequence, error);
  }

  /** Tells what another transaction holds, if that is why the attempt has failed. */
  #obstacleOf(error: unknown): Obstacle | undefined {
    if (codeOf(error) !== WRITE_CONFLICT) return undefined;
    return this.#attempt?.hasCounterConflict ? 'counter' : 'document';
  }

  #throwIfOutOfTime(error: unknown, obstacle: Obstacle | undefined, waitedMS: number): void {
    const { sequence, setup } = this;
    if (obstacle && waitedMS >= (setup.giveUpAfterMS?.[obstacle] ?? Infinity)) {
      throw new HeldByAnother(obstacle);
    }
    if (waitedMS >= sequence.definition.timeoutMS) {
      throw obstacle === 'counter' ? timedOut(sequence, error) : keptFailing(sequence, error);
    }
  }
}

/** This is the usual wait. The transaction has no lock yet, so its waiting holds up nobody. */
function waitThenTimeOut(sequence: Sequence, since: number): LockWait {
  return { since, limitMS: sequence.definition.timeoutMS, failure: () => timedOut(sequence) };
}

/** This wait is for a transaction that has other locks, which it must not keep for long. */
function waitThenStartOver(patienceMS: number): LockWait {
  return { since: performance.now(), limitMS: patienceMS };
}

/**
 * This wait is for a transaction with `giveUpAfterMS.counter`. Saves that share a transaction use
 * it, so that one held counter doesn't delay the saves that need only other counters. See
 * `writes/gapless-save/shared-inserts.ts`.
 */
function waitThenGiveUp(since: number, limitMS: number): LockWait {
  return { since, limitMS, failure: () => new HeldByAnother('counter') };
}

function byQueueKey(a: Counter, b: Counter): number {
  return a.queueKey < b.queueKey ? -1 : 1;
}
