/**
 * `backfill()` numbers the stored documents that have no number, while the application keeps
 * running.
 *
 * It first seeds the counters, so that no stored value is issued again. Then workers take pages of
 * unnumbered documents, and number each page with one write. Last, it fills the companion paths of
 * documents that already had a value. A run can stop between any two pages, and `resumeFrom` tells
 * the next call where to continue.
 */
import { sequenceError } from '../errors';
import type { WriteContext } from '../model/context';
import { collectionOf, type Sequence } from '../model/sequence';
import { unnumberedFilter } from '../model/unique-index';
import { type DocumentToFill } from '../numbering/store-numbers';
import { isDueStored, readByIds, documentsToFill } from '../numbering/stored-documents';
import { aPath } from '../options/option-table';
import { baseModelOf } from '../seams/schemas';
import { concurrencyLimiter, runWorkers } from '../support/batches';
import type { Data } from '../support/data';
import { aBoolean, aFunction, anObject, anything, aSignal, between, oneOf } from '../support/rules';
import { checkArguments } from './arguments';
import { backfillCompanions } from './backfill-companions';
import { requireWritable } from './backfill-limits';
import { idHint, pagesById, sortedPages } from './backfill-pages';
import { numberBatch, ValidScopes } from './batches';
import { countDue } from './due';
import { FilteredScan } from './filtered-scan';
import { idCondition, restoreBound } from './id-ranges';
import { seedFirst } from './seed';

/**
 * The options of `backfill`.
 *
 * @example
 * await invoices.backfill({ sort: 'issuedAt', filter: { status: 'sent' } });
 */
export interface BackfillOptions {
  /** How many documents each write numbers, at most 10,000. Default: 1000. */
  batchSize?: number;
  /**
   * How many batches are written at once, while one more is read ahead. With `sort` or `gapless`,
   * it is always one. Default: 2.
   */
  concurrency?: number;
  /** Number only the documents that match. It is cast as in `find()`. */
  filter?: Record<string, unknown>;
  /** Number in the order of this path, with missing values last. Default: `_id` order. */
  sort?: string;
  /**
   * Where to begin. Pass the `resumeFrom` of an earlier call or, without `sort`, any `_id`. A call
   * with `from` doesn't seed the counters first.
   */
  from?: unknown;
  /** The `_id` to stop before. It can't be combined with `sort`. */
  to?: unknown;
  /**
   * After this many milliseconds, no further batch starts. The first batch always runs.
   *
   * @example
   * const first = await invoices.backfill({ timeBudgetMS: 5000 });
   * if (!first.done) await invoices.backfill({ from: first.resumeFrom });
   */
  timeBudgetMS?: number;
  /** Where to read the documents to number. Default: `'primary'`. */
  readPreference?: 'primary' | 'primaryPreferred' | 'secondary' | 'secondaryPreferred' | 'nearest';
  /** Count what would be numbered, and write nothing. */
  dryRun?: boolean;
  /**
   * Called at the start and after each batch. `total` counts the documents to number, without
   * drafts.
   */
  onProgress?: (progress: { numbered: number; total: number }) => void;
  /** Stops after the batches in flight, with `done: false`. */
  signal?: AbortSignal;
}

/** What `backfill` did. */
export interface BackfillResult {
  /** How many documents this call numbered. */
  numbered: number;
  /** Whether it reached the end of its range. */
  done: boolean;
  /**
   * What to pass as `from` to continue. It is null when the run is done, and also if the next call
   * must start from the beginning and seed.
   */
  resumeFrom: unknown;
}

export const BACKFILL_RULES = {
  batchSize: between(1, 10_000),
  concurrency: between(1, 100),
  filter: anObject,
  sort: aPath,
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

/** Numbers the stored documents that have no number and are not drafts. */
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
    sort,
    dryRun,
    onProgress,
    signal,
  } = options;
  if (sort && options.to !== undefined) {
    throw sequenceError(
      'INVALID_ARGUMENT',
      sequence.name,
      '"to" is an _id, which says nothing of the order of "sort". Narrow the run with "filter".',
    );
  }
  // `chosen` matches the documents that the caller asked for, and `filter` those without a number.
  const chosen = { $and: [sequence.filter, castFilter(sequence, options.filter)] };
  const filter = { $and: [unnumberedFilter(sequence.path), chosen] };
  // With `sort`, `from` is a token that `sortedPages` reads. Otherwise it is an `_id`.
  const from = sort ? (options.from ?? undefined) : await restoreBound(sequence, options.from);
  const to = await restoreBound(sequence, options.to);
  const filterBeforeTo = to === undefined ? filter : { ...filter, ...idCondition('$lt', to) };
  const bounds: Data[] = [];
  if (from !== undefined && !sort) bounds.push(idCondition('$gte', from));
  if (to !== undefined) bounds.push(idCondition('$lt', to));
  const shouldStop = (): boolean => signal?.aborted || performance.now() >= deadline;

  let numbered = 0;
  let total = 0;
  try {
    if (from === undefined && !dryRun) {
      await seedFirst(new FilteredScan(sequence, undefined, signal), { isForBackfill: true });
    }
    const range = { $and: [filter, ...bounds] };
    if (onProgress) total = await countToNumber(sequence, range, { readPreference, signal });
  } catch (error) {
    // An abort is no failure. It is reported as `done: false`.
    if (!signal?.aborted) throw error;
  }
  if (signal?.aborted) return { numbered, done: false, resumeFrom: from ?? null };
  onProgress?.({ numbered, total });

  const paging = { from, batchSize, readPreference };
  const pages = sort
    ? sortedPages(sequence, filterBeforeTo, { ...paging, sort })
    : pagesById(sequence, filterBeforeTo, paging);
  const batch = {
    filter,
    hasDocuments: !sort,
    inOrder: concurrencyLimiter(1),
    writeOptions: idHint(filter),
  };
  const valid = new ValidScopes();
  const select = (documents: readonly Data[], context: WriteContext): Promise<DocumentToFill[]> =>
    valid.among(
      documentsToFill(sequence, documents, baseModelOf(sequence.model)).filter(isDueStored),
      context,
    );
  const countForDryRun = async (page: Data[]): Promise<number> => {
    const ids = page.map(({ _id }) => _id);
    const documents = sort ? await readByIds(sequence, ids, { filter, context: {} }) : page;
    const selected = await select(documents, {});
    return selected.length;
  };
  // Gapless batches hold their counters until they commit, so a second would only abort the first.
  // A sorted batch first reads its documents, and a second could overtake it meanwhile.
  const workers = sequence.definition.gapless || sort ? 1 : concurrency;
  try {
    await runWorkers(workers, async () => {
      const page = await pages.take(shouldStop);
      if (!page) return false;
      const count = dryRun
        ? await countForDryRun(page)
        : await numberBatch(sequence, page, select, batch);
      numbered += count;
      onProgress?.({ numbered, total: Math.max(total, numbered) });
      return true;
    });
    const rest = await pages.rest();
    if (!rest.done) return { numbered, ...rest };
    // A call that stops early doesn't get to the companion paths. So the call that reaches the end
    // fills them in all chosen documents, even those that come before `from`. A call with a `to` is
    // one part of a split, and keeps to its own range.
    const range = { $and: [chosen, ...(to === undefined ? [] : bounds)] };
    const done = dryRun || (await backfillCompanions(sequence, range, valid, shouldStop));
    if (done && valid.error) throw valid.error;
    return { numbered, done, resumeFrom: done ? null : (from ?? null) };
  } finally {
    await pages.close();
  }
}

/** Counts the matching documents that are not drafts, for the `total` of `onProgress`. */
async function countToNumber(sequence: Sequence, filter: Data, options: Data): Promise<number> {
  if (sequence.definition.when) return countDue(sequence, filter, options);
  return Number(await collectionOf(sequence).countDocuments(filter, options));
}

function castFilter({ model }: Sequence, filter: Data = {}): Data {
  // With `strictQuery`, a path that is not in the schema would be dropped, and all would match.
  return model.find().setOptions({ strictQuery: false }).merge(filter).cast(model);
}
