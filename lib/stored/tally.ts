/** Whole numbers from the first to the second. */
export type Run = readonly [from: bigint, to: bigint];

const NO_RUNS = new BigInt64Array(0);

/** A set of int64s, kept as runs: 1 to 1,000,000 without a gap takes 16 bytes. */
export class Tally {
  /** Each run's first and last number, in order. */
  #runs = NO_RUNS;
  #added: bigint[] = [];

  /** `onRepeat` hears of a number that was added before, at the latest in `settle`. */
  constructor(private readonly onRepeat?: (number: bigint) => void) {}

  add(number: bigint): void {
    // Merging takes as long as the runs are many, so it comes the more seldom.
    if (this.#added.push(number) > 256 + this.#runs.length / 4) this.settle();
  }

  /** Merges the added numbers into the runs. */
  settle(): void {
    if (this.#added.length === 0) return;
    const [runs, added] = [this.#runs, BigInt64Array.from(this.#added).sort()];
    const merged = new BigInt64Array(runs.length + 2 * added.length);
    let [inRuns, inAdded, last] = [0, 0, -1];
    while (inRuns < runs.length || inAdded < added.length) {
      const isRun = inAdded === added.length || runs[inRuns] <= added[inAdded];
      const from = isRun ? runs[inRuns++] : added[inAdded++];
      const to = isRun ? runs[inRuns++] : from;
      if (last > 0 && from <= merged[last]) {
        this.onRepeat?.(from);
        continue;
      }
      if (last < 0 || from > merged[last] + 1n) merged[(last += 2) - 1] = from;
      merged[last] = to;
    }
    this.#runs = merged.slice(0, last + 1);
    this.#added = [];
  }

  /** The lowest and the highest number, if there is any. */
  range(): Run | undefined {
    this.settle();
    return this.#runs.length > 0 ? [this.#runs[0], this.#runs.at(-1)!] : undefined;
  }

  /** The parts of a run that the set lacks. */
  *holesIn([from, to]: Run): Generator<Run> {
    this.settle();
    const runs = this.#runs;
    let [low, high, next] = [0, runs.length / 2, from];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (runs[2 * middle + 1] < from) low = middle + 1;
      else high = middle;
    }
    for (let index = 2 * low; index < runs.length && runs[index] <= to; index += 2) {
      if (runs[index] > next) yield [next, runs[index] - 1n];
      next = runs[index + 1] + 1n;
    }
    if (next <= to) yield [next, to];
  }
}
