import { sequenceError } from '../errors';
import type { WriteContext } from '../model/context';
import { collectionOf, type Sequence } from '../model/sequence';
import { unnumberedFilter } from '../model/unique-index';
import { type DocumentToFill } from '../numbering/store-numbers';
import { isDueStored, readByIds, documentsToFill } from '../numbering/stored-documents';
import { aPath } from '../options/option-table';
import { baseModelOf } from '../seams/schemas';
import { limited, runWorkers } from '../support/batches';
import type { Data } from '../support/data';
import { aBoolean, aFunction, anObject, anything, aSignal, between, oneOf } from '../support/rules';
import { checkArguments } from './arguments';
import { backfillHelpers } from './backfill-companions';
import { requireWritable } from './backfill-limits';
import { idHint, pagesById, sortedPages } from './backfill-pages';
import { numberBatch, ValidScopes } from './batches';
import { countDue } from './due';
import { idCondition, restoreBound } from './id-ranges';
import { seedFirst } from './seed';
import { Survey } from './survey';

/** The options of `backfill`. */
export interface BackfillOptions {
  /** Documents for each write, at most 10,000. Default: 1000. */
  batchSize?: number;
  /** Operations in flight, besides one read. Default: 2. */
  concurrency?: number;
  /** Number only the documents that match. It is cast as in `find()`. */
  filter?: Record<string, unknown>;
  /** Number in the order of this path, with missing values last. Default: `_id` order. */
  sort?: string;
  /** Where to begin: a `resumeFrom`, or without `sort` any `_id`. With it, no seeding is run. */
  from?: unknown;
  /** The `_id` to stop before. Not with `sort`. */
  to?: unknown;
  /** Start no batch after this long, except the first. */
  timeBudgetMS?: number;
  /** Where to read the documents to number. Default: `'primary'`. */
  readPreference?: 'primary' | 'primaryPreferred' | 'secondary' | 'secondaryPreferred' | 'nearest';
  /** Count what would be numbered, and write nothing. */
  dryRun?: boolean;
  /** Called at the start and after each batch. `total` counts the documents to number, without drafts. */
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
  const chosen = { $and: [sequence.filter, castFilter(sequence, options.filter)] };
  const filter = { $and: [unnumberedFilter(sequence.path), chosen] };
  const from = sort ? (options.from ?? undefined) : await restoreBound(sequence, options.from);
  const to = await restoreBound(sequence, options.to);
  const upToEnd = to === undefined ? filter : { ...filter, ...idCondition('$lt', to) };

  const shouldStop = (): boolean => signal?.aborted || performance.now() >= deadline;
  const bounds = [
    ...(from === undefined || sort ? [] : [idCondition('$gte', from)]),
    ...(to === undefined ? [] : [idCondition('$lt', to)]),
  ];

  let [numbered, total] = [0, 0];
  try {
    if (from === undefined && !dryRun)
      await seedFirst(new Survey(sequence, undefined, signal), { isForBackfill: true });
    const range = { $and: [filter, ...bounds] };
    if (onProgress) total = await countToNumber(sequence, range, { readPreference, signal });
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
  if (signal?.aborted) return { numbered, done: false, resumeFrom: from ?? null };
  onProgress?.({ numbered, total });

  const paging = { from, batchSize, readPreference };
  const pages = sort
    ? sortedPages(sequence, upToEnd, { ...paging, sort })
    : pagesById(sequence, upToEnd, paging);
  const batch = { filter, isWhole: !sort, inOrder: limited(1), writeOptions: idHint(filter) };
  const valid = new ValidScopes();
  const select = (documents: readonly Data[], context: WriteContext): Promise<DocumentToFill[]> =>
    valid.among(
      documentsToFill(sequence, documents, baseModelOf(sequence.model)).filter(isDueStored),
      context,
    );
  const countDry = async (page: Data[]): Promise<number> => {
    const documents = sort
      ? await readByIds(
          sequence,
          page.map(({ _id }) => _id),
          { filter, context: {} },
        )
      : page;
    return (await select(documents, {})).length;
  };
  // Gapless batches hold their counters until they commit, so a second would only abort the first.
  // A sorted batch first reads its documents, and a second could overtake it meanwhile.
  const workers = sequence.definition.gapless || sort ? 1 : concurrency;
  try {
    await runWorkers(workers, async () => {
      const page = await pages.take(shouldStop);
      if (!page) return false;
      const count = await (dryRun ? countDry(page) : numberBatch(sequence, page, select, batch));
      numbered += count;
      onProgress?.({ numbered, total: Math.max(total, numbered) });
      return true;
    });
    const rest = await pages.rest();
    if (!rest.done) return { numbered, ...rest };
    // Earlier calls that ran out of time have left this to the last, so only `to` can limit it.
    const range = { $and: [chosen, ...(to === undefined ? [] : bounds)] };
    const done = dryRun || (await backfillHelpers(sequence, range, valid, shouldStop));
    if (done && valid.error) throw valid.error;
    return { numbered, done, resumeFrom: done ? null : (from ?? null) };
  } finally {
    await pages.close();
  }
}

async function countToNumber(sequence: Sequence, filter: Data, options: Data): Promise<number> {
  if (sequence.definition.when) return countDue(sequence, filter, options);
  return Number(await collectionOf(sequence).countDocuments(filter, options));
}

function castFilter({ model }: Sequence, filter: Data = {}): Data {
  // With `strictQuery`, a path that is not in the schema would be dropped, and all would match.
  return model.find().setOptions({ strictQuery: false }).merge(filter).cast(model);
}
