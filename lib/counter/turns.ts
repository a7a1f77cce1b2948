import { clearTimeout, setTimeout } from '../support/timers';
import { addressOf, type Counter } from './counter';
import { timedOut } from './deadline';

interface Line {
  readonly waiting: Set<() => void>;
  /** When the current turn began. */
  since: number;
}

/** Lets this process's transactions use a counter one at a time. Together, they abort each other. */
export class Turns {
  readonly #lines = new Map<string, Line>();

  /** Waits for the counter's turn, and gives the function that ends it. */
  async take(counter: Counter, patienceMS = counter.source.timeoutMS): Promise<() => void> {
    const address = addressOf(counter);
    const line = this.#lines.get(address);
    if (!line) return this.takeIfFree(counter)!;
    await waitIn(line, counter, patienceMS);
    return () => this.#end(address, line);
  }

  takeIfFree(counter: Counter): (() => void) | undefined {
    const address = addressOf(counter);
    if (this.#lines.has(address)) return undefined;
    const line: Line = { waiting: new Set(), since: performance.now() };
    this.#lines.set(address, line);
    return () => this.#end(address, line);
  }

  #end(address: string, line: Line): void {
    const [wake] = line.waiting;
    line.since = performance.now();
    if (wake) wake();
    else this.#lines.delete(address);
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
