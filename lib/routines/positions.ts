/**
 * Maps a sequence's numbers to consecutive whole numbers, called positions, whatever its `start`
 * and `step`. With `start: 10` and `step: 5`, the numbers 10, 15 and 20 have the positions 2, 3 and
 * 4. A gap is then simply a hole between positions, also for a sequence that counts down.
 */
import type { Run } from '../scan/number-set';
import type { Steps } from '../values/steps';

/**
 * Returns the position of a number of the form `start + k * step`. When counting down, the position
 * is one less, so that it always fits an int64.
 */
export function positionOf({ start, step }: Steps, number: bigint): bigint {
  return (number - (start % step)) / step - (step < 0n ? 1n : 0n);
}

/** The inverse of `positionOf`. */
export function numberAt({ start, step }: Steps, position: bigint): bigint {
  return (position + (step < 0n ? 1n : 0n)) * step + (start % step);
}

/**
 * Returns the positions of the sequence's numbers from `first` to `last`. Those two need not be
 * numbers of the sequence themselves.
 */
export function positionsIn(steps: Steps, first: bigint, last: bigint): Run {
  return [positionOf(steps, snap(steps, first, 1n)), positionOf(steps, snap(steps, last, -1n))];
}

/**
 * Rounds a number to one of the sequence. `way` is 1 to round in the direction of counting, and -1
 * to round against it. With `start: 10` and `step: 5`, 12 gives 15 for 1, and 10 for -1.
 */
function snap({ start, step }: Steps, number: bigint, way: bigint): bigint {
  const stride = step < 0n ? -step : step;
  const direction = step < 0n ? -way : way;
  const remainder = ((start - number) * direction) % stride;
  const distance = remainder < 0n ? remainder + stride : remainder;
  return number + direction * distance;
}

/** Returns the part that two runs have in common, if there is any. */
export function overlapOf([from, to]: Run, [first, last]: Run): Run | undefined {
  const start = from > first ? from : first;
  const end = to < last ? to : last;
  return start <= end ? [start, end] : undefined;
}

/** Returns the parts of the first run that lie outside the second. */
export function partsOutside([from, to]: Run, [first, last]: Run): Run[] {
  if (first > last || last < from || first > to) return [[from, to]];
  const parts: Run[] = [
    [from, first - 1n],
    [last + 1n, to],
  ];
  return parts.filter((part) => part[0] <= part[1]);
}

/** Sorts runs that don't overlap, and joins those that touch. */
export function joined(runs: Run[]): Run[] {
  const result: Run[] = [];
  for (const [from, to] of runs.sort((a, b) => Number(a[0] - b[0]))) {
    const previous = result.at(-1);
    if (previous && previous[1] === from - 1n) result[result.length - 1] = [previous[0], to];
    else result.push([from, to]);
  }
  return result;
}
