import { collectionOf, type Sequence } from '../schema/sequences';
import { unnumberedFilter } from '../stored/reading';
import { inTurn, runWorkers } from '../support/collections';
import type { Data } from '../support/data';
import { aBoolean, aFunction, anObject, anything, aSignal, between, oneOf } from '../support/rules';
import { checkArguments } from './arguments';
import { dueAmong, numberBatch } from './backfill-batch';
import { requireWritable } from './backfill-limits';
import { Pages } from './backfill-pages';
import { idCondition, restoreBound } from './id-ranges';
import { seedForBackfill } from './seed';

/** The options of `backfill`. */
export interface BackfillOptions {
  /** Documents for each write, at most 10,000. Default: 1000. */
  batchSize?: number;
  /** Operations in flight, besides one read. Default: 2. */
  concurrency?: number;
  /** Number only the documents that match. It is cast as in `find()`. */
  filter?: Record<string, unknown>;
  /** The first `_id`, inclusive: a `resumeFrom`, or a range's `from`. With it, no seeding is run. */
  from?: unknown;
  /** The `_id` to stop before. */
  to?: unknown;
  /** Start no batch after this long, except the first. */
  timeBudgetMS?: number;
  /** Where to read the documents to number. Default: `'primary'`. */
  readPreference?: 'primary' | 'primaryPreferred' | 'secondary' | 'secondaryPreferred' | 'nearest';
  /** Count what would be numbered, and write nothing. */
  dryRun?: boolean;
  /** Called at the start and after each batch. `total` counts the unnumbered documents at the start. */
  onProgress?: (progress: { numbered: number; total: number }) => void;
  /** Stops after the batches in flight, with `done: false`. */
  signal?: AbortSignal;
}

/** What `backfill` did. */
export interface BackfillResult {
  /** Documents that this call numbered. */
  numbered: number;
  /** Whether it reached the end of its range. */
  done: boolean;
  /** What to pass as `from` to go on. Null when done, or if the next call must seed. */
  resumeFrom: unknown;
}

export const BACKFILL_RULES = {
  batchSize: between(1, 10_000),
  concurrency: between(1, 100),
  filter: anObject,
  from: anything,
  to: anything,
  timeBudgetMS: {
    expected: 'a number of milliseconds, 0 or more',
    accepts: (ms: unknown) => typeof ms === 'number' && ms >= 0,
  },
  readPreference: oneOf(
    'primary',
    'primaryPreferred',
    'secondary',
    'secondaryPreferred',
    'nearest',
  ),
  dryRun: aBoolean,
  onProgress: aFunction,
  signal: aSignal,
};

export async function backfill(
  sequence: Sequence,
  options: BackfillOptions = {},
): Promise<BackfillResult> {
  const deadline = performance.now() + (options?.timeBudgetMS ?? Infinity);
  checkArguments(sequence, options, BACKFILL_RULES);
  await requireWritable(sequence, 'backfill');
  const {
    batchSize = 1000,
    concurrency = 2,
    readPreference = 'primary',
    dryRun,
    onProgress,
    signal,
  } = options;
  const filter = {
    $and: [unnumberedFilter(sequence.path), sequence.filter, castFilter(sequence, options.filter)],
  };
  const [from, to] = [
    await restoreBound(sequence, options.from),
    await restoreBound(sequence, options.to),
  ];
  const upToEnd = to === undefined ? filter : { ...filter, ...idCondition('$lt', to) };

  let [numbered, total] = [0, 0];
  try {
    if (from === undefined && !dryRun) await seedForBackfill(sequence, signal);
    const range = from === undefined ? upToEnd : { $and: [upToEnd, idCondition('$gte', from)] };
    const countOptions = { readPreference, signal };
    if (onProgress)
      total = Number(await collectionOf(sequence).countDocuments(range, countOptions));
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
  if (signal?.aborted) return { numbered, done: false, resumeFrom: from ?? null };
  onProgress?.({ numbered, total });

  const pages = new Pages(sequence, upToEnd, from, { batchSize, readPreference });
  const drawsInOrder = inTurn();
  // Gapless batches hold their counters until they commit, so a second would only abort the first.
  await runWorkers(sequence.definition.gapless ? 1 : concurrency, async () => {
    const page = await pages.take(() => signal?.aborted || performance.now() >= deadline);
    if (!page) return false;
    const count = dryRun
      ? dueAmong(sequence, page).length
      : await numberBatch(sequence, page, filter, drawsInOrder);
    numbered += count;
    onProgress?.({ numbered, total: Math.max(total, numbered) });
    return true;
  });
  const [next] = await pages.peek();
  return { numbered, done: !next, resumeFrom: next ? next._id : null };
}

function castFilter({ model }: Sequence, filter: Data = {}): Data {
  // With `strictQuery`, a path that is not in the schema would be dropped, and all would match.
  return model.find().setOptions({ strictQuery: false }).merge(filter).cast(model);
}
