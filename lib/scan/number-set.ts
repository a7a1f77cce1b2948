/**
 * A set of numbers that stays small for millions of documents, so that reports can find gaps and
 * duplicates in memory.
 *
 * The numbers of a counter are mostly consecutive, so the set stores runs: 1, 2, 3, 7 and 8 are
 * stored as [1, 3, 7, 8]. A number that arrives out of order waits in a buffer, which is sorted
 * and merged into the runs when it is full.
 */

/** All whole numbers from `from` to `to`, both included. */
export type Run = readonly [from: bigint, to: bigint];

const NONE = new BigInt64Array(0);

/** A set of int64s, kept as runs: 1 to 1,000,000 without a gap takes 16 bytes. */
export class NumberSet {
  /**
   * The first and last number of each run, in order. It starts as a plain array, because most sets
   * have one run, and a typed array would be ten times the size.
   */
  #runs: BigInt64Array | bigint[] = NONE;
  /** The buffer. Its first `#waiting` numbers are still to be merged into the runs. */
  #added = NONE;
  #waiting = 0;

  /** `onRepeat` is called with each number that is added again, at the latest during `settle`. */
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
      // A merge takes time in proportion to the runs, so the buffer grows with them.
      const wanted = Math.max(Math.min(2 * room, 1024), this.#runs.length >> 2, 4);
      if (wanted > room) this.#added = new BigInt64Array(wanted);
    }
    this.#added[this.#waiting] = number;
    this.#waiting++;
  }

  /** Merges the added numbers into the runs. */
  settle(): void {
    if (this.#waiting === 0) return;
    const runs = this.#runs;
    const added = this.#added.subarray(0, this.#waiting).sort();
    const merged = new BigInt64Array(runs.length + 2 * added.length);
    let runsIndex = 0;
    let addedIndex = 0;
    // This is the index in `merged` of the end of the latest run.
    let last = -1;
    while (runsIndex < runs.length || addedIndex < added.length) {
      const isRunNext = addedIndex === added.length || runs[runsIndex] <= added[addedIndex];
      const from = isRunNext ? runs[runsIndex] : added[addedIndex];
      const to = isRunNext ? runs[runsIndex + 1] : from;
      if (isRunNext) runsIndex += 2;
      else addedIndex++;

      if (last > 0 && from <= merged[last]) {
        this.onRepeat?.(from);
        continue;
      }
      const startsNewRun = last < 0 || from > merged[last] + 1n;
      if (startsNewRun) {
        last += 2;
        merged[last - 1] = from;
      }
      merged[last] = to;
    }
    this.#runs = merged.subarray(0, last + 1);
    this.#waiting = 0;
  }

  /** The lowest and the highest number, if there is any. */
  range(): Run | undefined {
    this.settle();
    const runs = this.#runs;
    return runs.length > 0 ? [runs[0], runs[runs.length - 1]] : undefined;
  }

  /** The parts of a run that the set lacks. */
  *holesIn([from, to]: Run): Generator<Run> {
    this.settle();
    const runs = this.#runs;
    // A binary search finds the first run that ends at `from` or later.
    let low = 0;
    let high = runs.length / 2;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (runs[2 * middle + 1] < from) low = middle + 1;
      else high = middle;
    }
    let next = from;
    for (let index = 2 * low; index < runs.length && runs[index] <= to; index += 2) {
      if (runs[index] > next) yield [next, runs[index] - 1n];
      next = runs[index + 1] + 1n;
    }
    if (next <= to) yield [next, to];
  }
}
