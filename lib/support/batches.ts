/** Splits work into batches that fit one command, and limits how many tasks run at once. */
import { getOrCreate } from './maps';

/** Groups items by key, keeping their order. */
export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) getOrCreate(groups, keyOf(item), () => []).push(item);
  return groups;
}

/** How many counters or filters share one command. This is far below the server's limits. */
export const BATCH_SIZE = 1000;

/**
 * How many bytes of items fill a batch. This is well below the 16 MB that a command may hold,
 * because the items' sizes are estimates, and some commands hold each item twice.
 */
export const BATCH_BYTES = 4_000_000;

/**
 * Collects a stream of items into batches. A batch ends with the item that brings it to `limit`
 * items or to `BATCH_BYTES`, so it may pass `BATCH_BYTES` by one item. For example, two items of 3
 * MB share a batch here, while `toBatches` separates them. Without `sizeOf`, only `limit` counts.
 */
export async function* inBatches<T>(
  items: AsyncIterable<T> | Iterable<T>,
  sizeOf: (item: T) => number = () => 0,
  limit = BATCH_SIZE,
): AsyncGenerator<T[]> {
  let batch: T[] = [];
  let bytes = 0;
  for await (const item of items) {
    bytes += sizeOf(item);
    batch.push(item);
    const hasRoom = batch.length < limit && bytes < BATCH_BYTES;
    if (hasRoom) continue;
    yield batch;
    batch = [];
    bytes = 0;
  }
  if (batch.length > 0) yield batch;
}

/**
 * Runs `task` for each item, at most `limit` at once, and returns the results in the items' order.
 * After a failure it starts no more tasks, and waits for the running ones before it throws.
 */
export async function mapConcurrently<T, R>(
  items: readonly T[],
  limit: number,
  task: (item: T) => Promise<R>,
): Promise<R[]> {
  const results: R[] = [];
  let next = 0;
  await runWorkers(Math.min(limit, items.length), async () => {
    if (next === items.length) return false;
    const index = next;
    next++;
    results[index] = await task(items[index]);
    return true;
  });
  return results;
}

/**
 * Runs `count` workers, each of which repeats `step` until that returns false. After a failure no
 * worker begins another step. The first error is thrown when all workers have stopped.
 */
export async function runWorkers(count: number, step: () => Promise<boolean>): Promise<void> {
  const failures: unknown[] = [];
  const work = async (): Promise<void> => {
    try {
      let hasMore = true;
      while (hasMore && failures.length === 0) hasMore = await step();
    } catch (error) {
      failures.push(error);
    }
  };
  await Promise.all(Array.from({ length: count }, work));
  if (failures.length > 0) throw failures[0];
}

/**
 * Splits an array into batches of at most `limit` items and `BATCH_BYTES`. An item that is larger
 * than that gets a batch of its own.
 */
export function toBatches<T>(
  items: readonly T[],
  sizeOf: (item: T) => number,
  limit = BATCH_SIZE,
): T[][] {
  const batches: T[][] = [];
  let batch: T[] | undefined;
  let bytes = 0;
  for (const item of items) {
    const size = sizeOf(item);
    if (!batch || bytes + size > BATCH_BYTES || batch.length === limit) {
      batch = [];
      batches.push(batch);
      bytes = 0;
    }
    batch.push(item);
    bytes += size;
  }
  return batches;
}

/** Returns a function that runs tasks in the order of its calls, at most `limit` at once. */
export function concurrencyLimiter(limit: number): <T>(task: () => Promise<T>) => Promise<T> {
  const waiting = new Set<() => void>();
  let running = 0;
  return async (task) => {
    if (running < limit) running++;
    else await new Promise<void>((start) => waiting.add(start));
    try {
      return await task();
    } finally {
      const [startNext] = waiting;
      if (startNext) {
        // The next task takes this one's place, so the count stays the same.
        waiting.delete(startNext);
        startNext();
      } else {
        running--;
      }
    }
  };
}

/** Splits a list in two, so that a search can narrow it down: [1, 2, 3] gives [1] and [2, 3]. */
export function halvesOf<T>(items: readonly T[]): T[][] {
  const middle = Math.floor(items.length / 2);
  return [items.slice(0, middle), items.slice(middle)];
}

/**
 * Works like `Promise.all`, but throws only when every promise has settled. The others may still be
 * using the caller's session, which the caller may end as soon as it sees the error.
 */
export async function settleAll<T>(values: readonly Promise<T>[]): Promise<T[]> {
  const outcomes = await Promise.allSettled(values);
  return outcomes.map((outcome) => {
    if (outcome.status === 'rejected') throw outcome.reason;
    return outcome.value;
  });
}
