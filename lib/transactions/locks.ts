/** Lets this process's transactions use a counter one at a time. Together, they abort each other. */
import { perClient, type Counter } from '../counter/counter';
import { RecentMap } from '../support/maps';
import { sleep } from '../support/timers';

export interface Lock {
  /** When the queue for the counter last moved. */
  readonly movedAt: number;
  /** A holder that has timed out has not moved the queue, so those behind it don't wait as long again. */
  release(hasMoved: boolean): void;
}

interface LockQueue {
  readonly waiting: Set<() => void>;
  movedAt: number;
}

/** The server has no queue for a held counter, so a process that keeps one busy leaves it free for this long, now and then. */
const PAUSE_MS = 20;
const LONGEST_STREAK_MS = 1000;

export const locksOf = perClient(() => new Locks());

class Locks {
  readonly #lines = new Map<string, LockQueue>();
  /** For each counter, the latest run of holders that had no pause between them. */
  readonly #streaks = new RecentMap<string, { began: number; ended: number }>(10_000);

  isHeld({ queueKey }: Counter): boolean {
    return this.#lines.has(queueKey);
  }

  /** Undefined if the queue has not moved for `limitMS`, counted from `since` at the earliest. */
  async take(counter: Counter, since: number, limitMS: number): Promise<Lock | undefined> {
    const { queueKey } = counter;
    const busy = this.#lines.get(queueKey);
    const line = busy ?? this.#open(queueKey, since);
    if (busy && !(await waitIn(line, since, limitMS))) return undefined;
    if (this.#owesPause(counter)) {
      await sleep(PAUSE_MS);
      this.#streaks.delete(queueKey);
    }
    return this.#hold(queueKey, line);
  }

  takeIfFree(counter: Counter, since: number): Lock | undefined {
    if (this.isHeld(counter) || this.#owesPause(counter)) return undefined;
    return this.#hold(counter.queueKey, this.#open(counter.queueKey, since));
  }

  #open(queueKey: string, movedAt: number): LockQueue {
    const line: LockQueue = { waiting: new Set(), movedAt };
    this.#lines.set(queueKey, line);
    return line;
  }

  #hold(queueKey: string, line: LockQueue): Lock {
    const began = this.#streakOf(queueKey)?.began ?? performance.now();
    const release = (hasMoved: boolean): void => {
      const [wake] = line.waiting;
      const ended = performance.now();
      if (hasMoved) line.movedAt = ended;
      this.#streaks.set(queueKey, { began, ended });
      if (wake) wake();
      else this.#lines.delete(queueKey);
    };
    return { movedAt: line.movedAt, release };
  }

  #streakOf(queueKey: string): { began: number; ended: number } | undefined {
    const streak = this.#streaks.get(queueKey);
    return streak && performance.now() - streak.ended < PAUSE_MS ? streak : undefined;
  }

  /** Another process gets several chances within its `timeoutMS`. */
  #owesPause({ queueKey, sequence }: Counter): boolean {
    const streak = this.#streakOf(queueKey);
    const longest = Math.min(LONGEST_STREAK_MS, sequence.definition.timeoutMS / 10);
    return streak !== undefined && streak.ended - streak.began > longest;
  }
}

/** A long line is no fault, so only one that stands still fails those in it. Says whether its turn came. */
function waitIn(line: LockQueue, since: number, limitMS: number): Promise<boolean> {
  return new Promise((resolve) => {
    let timer: NodeJS.Timeout | undefined;
    const end = (hasTurn: boolean): void => {
      clearTimeout(timer);
      line.waiting.delete(wake);
      resolve(hasTurn);
    };
    const wake = (): void => end(true);
    const check = (): void => {
      const left = Math.max(since, line.movedAt) + limitMS - performance.now();
      if (left > 0) timer = setTimeout(check, Math.ceil(left));
      else end(false);
    };
    line.waiting.add(wake);
    check();
  });
}
