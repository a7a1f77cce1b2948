import timers from 'node:timers';
import { scheduler } from 'node:timers/promises';

// Taken at load, so that an application's fake timers can't stop a counter.
export const { setTimeout, clearTimeout } = timers;

/** Waits for the event loop's next turn. Fake timers leave this alone, whenever they were enabled. */
export function nextTurn(): Promise<void> {
  return scheduler.yield();
}

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Settles as the promise does, or fails with `late()` after `ms`. */
export function withTimeLimit<T>(ms: number, late: () => Error, promise: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    // Node keeps a list for each duration, so a fraction would make a new list each time.
    const timer = setTimeout(() => reject(late()), Math.max(1, Math.ceil(ms)));
    promise.then(
      (value) => (clearTimeout(timer), resolve(value)),
      (error) => (clearTimeout(timer), reject(error)),
    );
  });
}

/** Waits for the promise to settle either way, but no longer than `ms`. */
export async function waitUpTo(ms: number, promise: Promise<unknown>): Promise<void> {
  await withTimeLimit(ms, () => new Error(), promise).catch(() => undefined);
}
