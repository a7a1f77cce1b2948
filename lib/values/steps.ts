/** The values of a sequence: `start + k * step`, up to `end`. All arithmetic is exact. */
export interface Steps {
  readonly start: bigint;
  readonly step: bigint;
  readonly end: bigint;
  readonly cycle: boolean;
}

export interface Range {
  readonly min: bigint;
  readonly max: bigint;
}

export const INT32: Range = { min: -(2n ** 31n), max: 2n ** 31n - 1n };
export const INT64: Range = { min: -(2n ** 63n), max: 2n ** 63n - 1n };
export const SAFE_INTEGERS: Range = { min: 1n - 2n ** 53n, max: 2n ** 53n - 1n };

export function within(range: Range, value: bigint): boolean {
  return value >= range.min && value <= range.max;
}

/** What a counter holds before it has issued anything. */
export function origin({ start, step }: Steps): bigint {
  return start - step;
}

/** Whether `value` is further along than `other`: higher, or lower when counting down. */
export function isPast({ step }: Steps, value: bigint, other: bigint): boolean {
  return step > 0n ? value > other : value < other;
}

export function furthest(steps: Steps, value: bigint, other: bigint | undefined): bigint {
  return other !== undefined && isPast(steps, other, value) ? other : value;
}

/** The one that comes first in the sequence, of those that are given. */
export function earliest(
  steps: Steps,
  numbers: readonly (bigint | undefined)[],
): bigint | undefined {
  return numbers.reduce(
    (one, other) =>
      one === undefined || (other !== undefined && isPast(steps, one, other)) ? other : one,
    undefined,
  );
}

/** A `last` that every number is past. Raising a counter to it changes nothing. */
export function beforeAll({ step }: Steps): bigint {
  return step > 0n ? INT64.min : INT64.max;
}

/**
 * What a counter must hold so that its next value is the first step past `stored`. That may lie
 * before `start`, because a counter that exists keeps counting when `start` changes.
 */
export function lastCovering(steps: Steps, stored: bigint | undefined): bigint {
  if (stored === undefined) return beforeAll(steps);
  const { start, step } = steps;
  // Division rounds towards `start`, which before `start` is one step too far.
  const rounded = start + ((stored - start) / step) * step;
  const last = isPast(steps, rounded, stored) ? rounded - step : rounded;
  return within(INT64, last) ? last : beforeAll(steps);
}

/** What a new counter holds, so that it begins at `start`, or after `last` if that is further. */
export function lastOfNewCounter(steps: Steps, last: bigint): bigint {
  return furthest(steps, origin(steps), last);
}

/** How many values follow `last` before the end. */
export function roomAfter(steps: Steps, last: bigint): bigint {
  return isPast(steps, last, steps.end) ? 0n : (steps.end - last) / steps.step;
}

export function fits(steps: Steps, last: bigint, count: number): boolean {
  return steps.cycle || count === 0 || !isPast(steps, after(steps, last, count), steps.end);
}

/** The value `count` steps after `last`. */
export function after(steps: Steps, last: bigint, count: number): bigint {
  const beyondEnd = steps.cycle ? BigInt(count) - roomAfter(steps, last) : 0n;
  if (beyondEnd <= 0n) return last + BigInt(count) * steps.step;
  return steps.start + ((beyondEnd - 1n) % roomAfter(steps, origin(steps))) * steps.step;
}
