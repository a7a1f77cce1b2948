import { getOrCreate } from './maps';

/** Groups items by key, keeping their order. */
export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) getOrCreate(groups, keyOf(item), () => []).push(item);
  return groups;
}

/** How many counters or filters share one command: far below the server's limits on a command. */
export const BATCH_SIZE = 1000;

/** A command may hold 16 MB, and some hold each item twice. */
export const BATCH_BYTES = 4_000_000;

export async function* inBatches<T>(
  items: AsyncIterable<T> | Iterable<T>,
  sizeOf: (item: T) => number = () => 0,
  limit = BATCH_SIZE,
): AsyncGenerator<T[]> {
  let [batch, bytes]: [T[], number] = [[], 0];
  for await (const item of items) {
    bytes += sizeOf(item);
    if (batch.push(item) < limit && bytes < BATCH_BYTES) continue;
    yield batch;
    [batch, bytes] = [[], 0];
  }
  if (batch.length > 0) yield batch;
}

/** Runs at most `limit` tasks at once. A failure starts no more, and waits for those running. */
export async function mapConcurrently<T, R>(
  items: readonly T[],
  limit: number,
  task: (item: T) => Promise<R>,
): Promise<R[]> {
  const results: R[] = [];
  let next = 0;
  await runWorkers(Math.min(limit, items.length), async () => {
    if (next === items.length) return false;
    const index = next++;
    results[index] = await task(items[index]);
    return true;
  });
  return results;
}

/** Each worker repeats `step` while it returns true. A failure stops all, and is thrown last. */
export async function runWorkers(count: number, step: () => Promise<boolean>): Promise<void> {
  const failures: unknown[] = [];
  const work = async (): Promise<void> => {
    try {
      while (failures.length === 0 && (await step()));
    } catch (error) {
      failures.push(error);
    }
  };
  await Promise.all(Array.from({ length: count }, work));
  if (failures.length > 0) throw failures[0];
}

/** `inBatches`, for items that are at hand. */
export function toBatches<T>(
  items: readonly T[],
  sizeOf: (item: T) => number,
  limit = BATCH_SIZE,
): T[][] {
  const batches: T[][] = [];
  let bytes = Infinity;
  for (const item of items) {
    const size = sizeOf(item);
    if (bytes + size > BATCH_BYTES || batches.at(-1)!.length === limit) {
      batches.push([]);
      bytes = 0;
    }
    batches.at(-1)!.push(item);
    bytes += size;
  }
  return batches;
}

/** Runs at most `limit` tasks at once, in the order given. */
export function limited(limit: number): <T>(task: () => Promise<T>) => Promise<T> {
  const waiting = new Set<() => void>();
  let running = 0;
  return async (task) => {
    if (running < limit) running++;
    else await new Promise<void>((start) => waiting.add(start));
    try {
      return await task();
    } finally {
      const [start] = waiting;
      if (waiting.delete(start)) start();
      else running--;
    }
  };
}

export function halvesOf<T>(items: readonly T[]): T[][] {
  return [items.slice(0, items.length >> 1), items.slice(items.length >> 1)];
}

/** `Promise.all`, but a failure waits for the rest, which may be using the caller's session. */
export async function settleAll<T>(values: readonly Promise<T>[]): Promise<T[]> {
  return (await Promise.allSettled(values)).map((outcome) => {
    if (outcome.status === 'rejected') throw outcome.reason;
    return outcome.value;
  });
}
