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
export function within<T>(ms: number, late: () => Error, promise: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(late()), ms);
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
