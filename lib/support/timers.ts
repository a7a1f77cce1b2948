/** Waits and time limits that keep working when an application's tests use fake timers. */
import timers from 'node:timers';
import { scheduler } from 'node:timers/promises';

// These are read when the file loads, so that fake timers installed later don't replace them. A
// write that waits on a fake timer, as before a retry, would hang until the test moved the clock.
export const { setTimeout, clearTimeout } = timers;

/**
 * Waits for the event loop's next turn. Fake timers don't replace this function, even if they were
 * installed before this file loaded.
 */
export function nextTurn(): Promise<void> {
  return scheduler.yield();
}

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/**
 * Settles as the promise does, or rejects with the error from `makeError` after `ms`. The work
 * behind the promise is not cancelled.
 */
export function withTimeLimit<T>(
  ms: number,
  makeError: () => Error,
  promise: Promise<T>,
): Promise<T> {
  return new Promise((resolve, reject) => {
    // The duration is rounded up to whole milliseconds. Node would cut a fraction off, and so make
    // the limit shorter than `ms`.
    const timer = setTimeout(() => reject(makeError()), Math.max(1, Math.ceil(ms)));
    promise.then(
      (value) => {
        clearTimeout(timer);
        resolve(value);
      },
      (error) => {
        clearTimeout(timer);
        reject(error);
      },
    );
  });
}

/** Waits for the promise to settle either way, but no longer than `ms`. */
export async function waitUpTo(ms: number, promise: Promise<unknown>): Promise<void> {
  await withTimeLimit(ms, () => new Error(), promise).catch(() => undefined);
}
