/** Whole numbers from the first to the second. */
export type Run = readonly [from: bigint, to: bigint];

const NONE = new BigInt64Array(0);

/** A set of int64s, kept as runs: 1 to 1,000,000 without a gap takes 16 bytes. */
export class NumberSet {
  /** Each run's first and last number, in order. Most tallies have one run, and a typed array would be ten times its size. */
  #runs: BigInt64Array | bigint[] = NONE;
  /** The first `#waiting` of these are still to be merged into the runs. */
  #added = NONE;
  #waiting = 0;

  /** `onRepeat` hears of a number that was added before, at the latest in `settle`. */
  constructor(private readonly onRepeat?: (number: bigint) => void) {}

  add(number: bigint): void {
    const runs = this.#runs;
    if (runs.length === 0) this.#runs = [number, number];
    else if (runs.length === 2 && number === runs[1] + 1n) runs[1] = number;
    else this.#wait(number);
  }

  #wait(number: bigint): void {
    const room = this.#added.length;
    if (this.#waiting === room) {
      this.settle();
      // Merging takes as long as the runs are many, so it comes the more seldom.
      const wanted = Math.max(Math.min(2 * room, 1024), this.#runs.length >> 2, 4);
      if (wanted > room) this.#added = new BigInt64Array(wanted);
    }
    this.#added[this.#waiting++] = number;
  }

  /** Merges the added numbers into the runs. */
  settle(): void {
    if (this.#waiting === 0) return;
    const [runs, added] = [this.#runs, this.#added.subarray(0, this.#waiting).sort()];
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
    this.#runs = merged.subarray(0, last + 1);
    this.#waiting = 0;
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
