/**
 * The arithmetic of a series. It uses bigints, so every result is exact.
 *
 * A counter stores `last`, the number that it gave out most recently. With start 10, step 5 and end
 * 20, a new counter holds 5, and gives 10, 15 and 20. A negative step counts down, so this file
 * says "past" and "before" in place of "higher" and "lower".
 */

/** The numbers of a series are `start + k * step`, up to `end`. With `cycle` they then repeat. */
export interface Steps {
  readonly start: bigint;
  readonly step: bigint;
  readonly end: bigint;
  readonly cycle: boolean;
}

/** The whole numbers from `min` to `max`, both included. */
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

/** Returns what a counter holds before its first number is drawn: one step before `start`. */
export function origin({ start, step }: Steps): bigint {
  return start - step;
}

/** Whether `value` is further along than `other`: higher, or lower when counting down. */
export function isPast({ step }: Steps, value: bigint, other: bigint): boolean {
  return step > 0n ? value > other : value < other;
}

/** Returns whichever of the two is further along. A missing `other` is ignored. */
export function furthest(steps: Steps, value: bigint, other: bigint | undefined): bigint {
  return other !== undefined && isPast(steps, other, value) ? other : value;
}

/** Returns the number that comes first in the series. Undefined entries are ignored. */
export function earliest(
  steps: Steps,
  numbers: readonly (bigint | undefined)[],
): bigint | undefined {
  let first: bigint | undefined;
  for (const number of numbers) {
    if (number === undefined) continue;
    if (first === undefined || isPast(steps, first, number)) first = number;
  }
  return first;
}

/** Returns a `last` that comes before every number. Raising a counter to it changes nothing. */
export function beforeAll({ step }: Steps): bigint {
  return step > 0n ? INT64.min : INT64.max;
}

/**
 * Returns what a counter must hold so that its next number is the first one past `stored`. With
 * start 10 and step 5, a stored 17 gives 15, so that 20 comes next. The result may lie before
 * `start`, because an existing counter keeps counting when `start` changes.
 */
export function lastCovering(steps: Steps, stored: bigint | undefined): bigint {
  if (stored === undefined) return beforeAll(steps);
  const { start, step } = steps;
  // Division rounds towards `start`, which before `start` is one step too far.
  const rounded = start + ((stored - start) / step) * step;
  const last = isPast(steps, rounded, stored) ? rounded - step : rounded;
  return within(INT64, last) ? last : beforeAll(steps);
}

/** Returns what a new counter holds: it begins at `start`, or after `last` if that is further. */
export function lastOfNewCounter(steps: Steps, last: bigint): bigint {
  return furthest(steps, origin(steps), last);
}

/** Returns how many numbers are left after `last`. */
export function roomAfter(steps: Steps, last: bigint): bigint {
  return isPast(steps, last, steps.end) ? 0n : (steps.end - last) / steps.step;
}

/** Whether a counter that holds `last` can give `count` more numbers. */
export function fits(steps: Steps, last: bigint, count: number): boolean {
  return steps.cycle || count === 0 || !isPast(steps, after(steps, last, count), steps.end);
}

/** Returns the number `count` steps after `last`. With `cycle`, `start` follows the end. */
export function after(steps: Steps, last: bigint, count: number): bigint {
  const beyondEnd = steps.cycle ? BigInt(count) - roomAfter(steps, last) : 0n;
  if (beyondEnd <= 0n) return last + BigInt(count) * steps.step;
  const cycleLength = roomAfter(steps, origin(steps));
  return steps.start + ((beyondEnd - 1n) % cycleLength) * steps.step;
}
