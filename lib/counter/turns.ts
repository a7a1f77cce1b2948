import { RecentMap } from '../support/recent-map';
import { clearTimeout, setTimeout, sleep } from '../support/timers';
import { addressOf, type Counter } from './counter';
import { timedOut } from './deadline';

interface Line {
  readonly waiting: Set<() => void>;
  /** When the current turn began. */
  since: number;
}

/** A process that keeps a counter busy leaves it free for this long, now and then. See `contest.ts`. */
const PAUSE_MS = 20;
const LONGEST_STREAK_MS = 1000;

/** Lets this process's transactions use a counter one at a time. Together, they abort each other. */
export class Turns {
  readonly #lines = new Map<string, Line>();
  /** For each counter, the latest run of turns that had no pause between them. */
  readonly #streaks = new RecentMap<string, { began: number; ended: number }>(10_000);

  /** Waits for the counter's turn, and gives the function that ends it. */
  async take(counter: Counter, patienceMS = counter.source.timeoutMS): Promise<() => void> {
    const address = addressOf(counter);
    const busy = this.#lines.get(address);
    const line = busy ?? this.#open(address);
    if (busy) await waitIn(line, counter, patienceMS);
    if (this.#owesPause(counter)) {
      await sleep(PAUSE_MS);
      this.#streaks.delete(address);
    }
    return this.#begin(address, line);
  }

  takeIfFree(counter: Counter): (() => void) | undefined {
    const address = addressOf(counter);
    if (this.#lines.has(address) || this.#owesPause(counter)) return undefined;
    return this.#begin(address, this.#open(address));
  }

  #open(address: string): Line {
    const line: Line = { waiting: new Set(), since: performance.now() };
    this.#lines.set(address, line);
    return line;
  }

  #begin(address: string, line: Line): () => void {
    const began = this.#streakOf(address)?.began ?? performance.now();
    return () => {
      const [wake] = line.waiting;
      line.since = performance.now();
      this.#streaks.set(address, { began, ended: line.since });
      if (wake) wake();
      else this.#lines.delete(address);
    };
  }

  #streakOf(address: string): { began: number; ended: number } | undefined {
    const streak = this.#streaks.get(address);
    return streak && performance.now() - streak.ended < PAUSE_MS ? streak : undefined;
  }

  /** Another process gets several chances within its `timeoutMS`. */
  #owesPause(counter: Counter): boolean {
    const streak = this.#streakOf(addressOf(counter));
    return (
      streak !== undefined &&
      streak.ended - streak.began > Math.min(LONGEST_STREAK_MS, counter.source.timeoutMS / 10)
    );
  }
}

/** A long line is no fault, so only one turn that outlasts `patienceMS` fails those behind it. */
function waitIn(line: Line, { source }: Counter, patienceMS: number): Promise<void> {
  return new Promise((resolve, reject) => {
    let timer = setTimeout(check, patienceMS);
    function check(): void {
      const left = line.since + patienceMS - performance.now();
      if (left > 0) timer = setTimeout(check, left);
      else if (line.waiting.delete(wake)) reject(timedOut(source));
    }
    function wake(): void {
      clearTimeout(timer);
      line.waiting.delete(wake);
      resolve();
    }
    line.waiting.add(wake);
  });
}
