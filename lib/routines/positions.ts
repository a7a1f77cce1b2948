/** A sequence's numbers as consecutive whole numbers, whatever its `start` and `step`, and runs of those. */
import type { Run } from '../scan/number-set';
import type { Steps } from '../values/steps';

/** For a number of the form `start + k * step`. Counting down it is one less, so that it fits an int64. */
export function positionOf({ start, step }: Steps, number: bigint): bigint {
  return (number - (start % step)) / step - (step < 0n ? 1n : 0n);
}

export function numberAt({ start, step }: Steps, position: bigint): bigint {
  return (position + (step < 0n ? 1n : 0n)) * step + (start % step);
}

/** Of the sequence's numbers from `first` to `last`, which may lie between its steps. */
export function positionsIn(steps: Steps, first: bigint, last: bigint): Run {
  return [positionOf(steps, snap(steps, first, 1n)), positionOf(steps, snap(steps, last, -1n))];
}

/** The nearest number of the sequence, going on (1) or back (-1) from this one. */
function snap({ start, step }: Steps, number: bigint, way: bigint): bigint {
  const [stride, direction] = step < 0n ? [-step, -way] : [step, way];
  return number + direction * (((((start - number) * direction) % stride) + stride) % stride);
}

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
  for (const [from, to] of runs.sort((a, b) => Number(a[0] - b[0])))
    result.push([result.at(-1)?.[1] === from - 1n ? result.pop()![0] : from, to]);
  return result;
}
