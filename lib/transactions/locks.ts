/**
 * Lets the transactions of this process use a counter one at a time.
 *
 * The server has no queue for a counter that a transaction holds. It aborts any other transaction
 * that writes to it, so many transactions on one counter would spend their time on retries. They
 * therefore queue here, in memory, before they begin. These locks only save work: it is the server
 * that keeps the numbers right.
 *
 * Other processes don't see these locks, and must try until they find the counter free. A process
 * whose queue is never empty would shut them out, so it pauses now and then.
 */
import { perClient, type Counter } from '../counter/counter';
import { RecentMap } from '../support/maps';
import { clearTimeout, setTimeout, sleep } from '../support/timers';

/** The right to use one counter, until it is released. */
export interface Lock {
  /** When the counter's queue last moved before this lock was given, by `performance.now()`. */
  readonly movedAt: number;
  /**
   * Passes the lock to the next transaction in the queue. `hasMoved` says whether this counts as
   * progress, which restarts the time limit of each transaction that waits.
   *
   * It is false if the holder has timed out, for example. If that counted as progress, each
   * transaction behind it would wait a whole `timeoutMS` again for a counter that is stuck.
   */
  release(hasMoved: boolean): void;
}

/** The transactions that wait for one counter's lock. */
interface LockQueue {
  /** The functions that wake them, in the order of their arrival. */
  readonly waiting: Set<() => void>;
  movedAt: number;
}

/** A stretch of time in which a counter went from one holder to the next without a pause. */
interface Streak {
  readonly began: number;
  readonly ended: number;
}

/** How long a counter is left free for other processes. */
const PAUSE_MS = 20;
/** How long this process may keep a counter busy before it pauses. */
const LONGEST_STREAK_MS = 1000;

export const locksOf = perClient(() => new Locks());

class Locks {
  /** The queues by `queueKey`. A counter has one exactly while it is locked. */
  readonly #queues = new Map<string, LockQueue>();
  /** The latest streak of each counter. */
  readonly #streaks = new RecentMap<string, Streak>(10_000);

  isHeld({ queueKey }: Counter): boolean {
    return this.#queues.has(queueKey);
  }

  /**
   * Waits for the counter's lock. It gives undefined if the queue has stood still for `limitMS`.
   * The time before `since` does not count.
   */
  async take(counter: Counter, since: number, limitMS: number): Promise<Lock | undefined> {
    const { queueKey } = counter;
    let queue = this.#queues.get(queueKey);
    if (queue) {
      const hasTurn = await waitForTurn(queue, since, limitMS);
      if (!hasTurn) return undefined;
    } else {
      queue = this.#openQueue(queueKey, since);
    }
    if (this.#mustPause(counter)) {
      await sleep(PAUSE_MS);
      this.#streaks.delete(queueKey);
    }
    return this.#createLock(queueKey, queue);
  }

  /** Takes the counter's lock only if that needs no waiting. */
  takeIfFree(counter: Counter, since: number): Lock | undefined {
    if (this.isHeld(counter) || this.#mustPause(counter)) return undefined;
    return this.#createLock(counter.queueKey, this.#openQueue(counter.queueKey, since));
  }

  #openQueue(queueKey: string, movedAt: number): LockQueue {
    const queue: LockQueue = { waiting: new Set(), movedAt };
    this.#queues.set(queueKey, queue);
    return queue;
  }

  #createLock(queueKey: string, queue: LockQueue): Lock {
    const began = this.#currentStreak(queueKey)?.began ?? performance.now();
    const release = (hasMoved: boolean): void => {
      const [wakeNext] = queue.waiting;
      const ended = performance.now();
      if (hasMoved) queue.movedAt = ended;
      this.#streaks.set(queueKey, { began, ended });
      if (wakeNext) wakeNext();
      else this.#queues.delete(queueKey);
    };
    return { movedAt: queue.movedAt, release };
  }

  /** Gives the latest streak, unless the counter has been free for a whole pause since. */
  #currentStreak(queueKey: string): Streak | undefined {
    const streak = this.#streaks.get(queueKey);
    return streak && performance.now() - streak.ended < PAUSE_MS ? streak : undefined;
  }

  /**
   * A streak ends after a tenth of `timeoutMS` at most, so that another process gets several
   * chances in time.
   */
  #mustPause({ queueKey, sequence }: Counter): boolean {
    const streak = this.#currentStreak(queueKey);
    const longestMS = Math.min(LONGEST_STREAK_MS, sequence.definition.timeoutMS / 10);
    return streak !== undefined && streak.ended - streak.began > longestMS;
  }
}

/**
 * Waits in a queue, and tells whether the turn came. A long queue is no fault, so the time limit
 * begins again whenever the queue moves.
 */
function waitForTurn(queue: LockQueue, since: number, limitMS: number): Promise<boolean> {
  return new Promise((resolve) => {
    let timer: NodeJS.Timeout | undefined;
    const leave = (hasTurn: boolean): void => {
      clearTimeout(timer);
      queue.waiting.delete(wake);
      resolve(hasTurn);
    };
    const wake = (): void => leave(true);
    const leaveIfStuck = (): void => {
      const leftMS = Math.max(since, queue.movedAt) + limitMS - performance.now();
      if (leftMS > 0) timer = setTimeout(leaveIfStuck, Math.ceil(leftMS));
      else leave(false);
    };
    queue.waiting.add(wake);
    leaveIfStuck();
  });
}
