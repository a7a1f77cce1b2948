/**
 * `repair()` gives new numbers to duplicates, so that the unique index can be built.
 *
 * Of the documents that share a value, the first keeps it. Each later one gets a new number in its
 * own scope and period, and its old value goes to `keepOldIn`. The counters are seeded first, so
 * that a new number can't be another duplicate.
 */
import { sequenceError } from '../errors';
import { periodAt } from '../model/dates';
import type { Sequence } from '../model/sequence';
import { documentsToFill } from '../numbering/stored-documents';
import { aPath } from '../options/option-table';
import type { Row } from '../scan/rows';
import { toBatches } from '../support/batches';
import type { Data } from '../support/data';
import { ancestorsOf, overlaps, valueAt } from '../support/paths';
import { aBoolean, aFunction, aSignal, show } from '../support/rules';
import { momentOn } from '../values/calendar';
import { firstDayOf } from '../values/period';
import { scopeJson } from '../values/scope';
import { checkArgument, filterFrom, PERIOD_RULES, type PeriodWhere } from './arguments';
import { requireWritable } from './backfill-limits';
import { numberBatch } from './batches';
import { bsonOrder } from './bson-order';
import { Duplicates, type Suspect } from './duplicates';
import { FilteredScan } from './filtered-scan';
import { seedFirst } from './seed';
import { requireKnownPeriod } from './stored-counters';

/**
 * The options of `repair`.
 *
 * @example
 * await invoices.repair({ keepOldIn: 'oldNumber', sort: 'issuedAt' });
 */
export interface RepairOptions extends Omit<PeriodWhere, 'session'> {
  /** The path that gets a renumbered document's old value. It need not be in the schema. */
  keepOldIn: string;
  /** Also renumber values that only look alike, such as `INV/1` and `INV-1`. Default: false. */
  lookalikes?: boolean;
  /**
   * Of the documents that share a value, the first in the order of this path keeps it. Default:
   * `'_id'`.
   */
  sort?: string;
  /** Count what would be renumbered, and write nothing. */
  dryRun?: boolean;
  /**
   * Called at the start and after each batch, if there is anything to repair. `total` counts the
   * documents that were found to need a new number.
   */
  onProgress?: (progress: RepairResult & { total: number }) => void;
  /** Stops after the batch in flight, and rejects with the signal's reason. It is safe to run again. */
  signal?: AbortSignal;
}

/** What `repair` did. */
export interface RepairResult {
  /** How many documents got a new number. */
  renumbered: number;
  /**
   * How many duplicates were left as they are, because their `keepOldIn` path was already in use or
   * they changed meanwhile.
   */
  skipped: number;
}

export const REPAIR_RULES = {
  ...PERIOD_RULES,
  session: {
    expected: 'no session: repair() commits each batch on its own',
    accepts: (session: unknown) => session === null,
  },
  keepOldIn: aPath,
  lookalikes: aBoolean,
  sort: aPath,
  dryRun: aBoolean,
  onProgress: aFunction,
  signal: aSignal,
};

/** Renumbers the duplicates among the documents that the options select. */
export async function repair(sequence: Sequence, options: RepairOptions): Promise<RepairResult> {
  const filter = filterFrom(sequence, options, REPAIR_RULES);
  const { keepOldIn, dryRun, onProgress, signal } = options;
  await requireRepairable(sequence, keepOldIn);
  await requireKnownPeriod(sequence, filter);
  const filteredScan = new FilteredScan(sequence, filter, signal);
  const copies = await findLaterCopies(filteredScan, options);
  requirePeriods(sequence, copies);
  if (!dryRun) await seedFirst(filteredScan);

  const result = { renumbered: 0, skipped: 0 };
  const total = copies.length;
  if (total > 0) onProgress?.({ ...result, total });
  for (const rows of toBatches(copies, () => 0)) {
    signal?.throwIfAborted();
    const writable = rows.filter(({ stored }) => stored.canKeep);
    const renumbered = dryRun ? writable.length : await renumber(sequence, writable, keepOldIn);
    result.renumbered += renumbered;
    result.skipped += rows.length - renumbered;
    onProgress?.({ ...result, total });
  }
  filteredScan.throwIfInvalid();
  return result;
}

async function requireRepairable(sequence: Sequence, keepOldIn: string): Promise<void> {
  checkArgument(sequence, 'keepOldIn', keepOldIn, aPath);
  const used = [
    '_id',
    ...[...sequence.writtenPaths, ...sequence.readPaths].map(({ path }) => path),
  ];
  const clash = used.find((path) => overlaps(path.split('.'), keepOldIn.split('.')));
  if (clash) {
    throw sequenceError(
      'INVALID_ARGUMENT',
      sequence.name,
      `"keepOldIn" would overwrite "${clash}". Name a path of its own, such as 'oldNumber'.`,
    );
  }
  if (sequence.definition.steps.cycle) {
    throw sequenceError(
      'UNSUPPORTED',
      sequence.name,
      'values of a "cycle" repeat on purpose, so there is nothing to repair.',
    );
  }
  await requireWritable(sequence, 'repair');
}

/**
 * Refuses a duplicate whose period is unknown. Without `dateField`, one that neither shows nor
 * stores a period would be renumbered into the current period.
 */
function requirePeriods({ name, periodPath }: Sequence, copies: readonly Row[]): void {
  const undated = copies.find(({ isUndated }) => isUndated);
  if (!undated || !periodPath) return;
  throw sequenceError(
    'UNSUPPORTED',
    name,
    `with "reset", a stored document's period must come from its date, and the one with _id ${show(undated.stored._id)} has no "${periodPath.path}". Set "dateField", or fill that path.`,
  );
}

/**
 * Finds the rows to renumber, in the order of `sort`: those that have the value of an earlier row.
 * The `stored` of each also has `canKeep`, which says whether its `keepOldIn` path is free.
 */
async function findLaterCopies(
  filteredScan: FilteredScan,
  { keepOldIn, lookalikes, sort = '_id' }: RepairOptions,
): Promise<Row[]> {
  const duplicates = new Duplicates(filteredScan);
  for await (const rows of filteredScan.rows({ projection: { _id: 0 } })) {
    for (const row of rows) {
      if (filteredScan.selectsRow(row)) duplicates.add(row);
    }
  }

  const suspects: Suspect[] = [];
  const projection = { order: `$${sort}`, canKeep: isPathFree(keepOldIn) };
  for await (const suspect of duplicates.suspects(projection)) suspects.push(suspect);

  // Documents that lack the `sort` path come last, and `_id` breaks ties.
  const compare = bsonOrder(filteredScan.sequence);
  const orderOf = ({ row: { stored } }: Suspect): unknown[] => [
    stored.order == null,
    stored.order,
    stored._id,
  ];
  suspects.sort((a, b) => compare(orderOf(a), orderOf(b)));

  const seenValues = new Set<string>();
  const seenNumbers = new Set<string | undefined>();
  const copies: Row[] = [];
  for (const { row, valueKey, numberKey } of suspects) {
    const isLookalike = lookalikes && numberKey && seenNumbers.has(numberKey);
    const isCopy = seenValues.has(valueKey) || isLookalike;
    if (isCopy && !row.isShared) copies.push(row);
    seenValues.add(valueKey);
    seenNumbers.add(numberKey);
  }
  return copies;
}

/**
 * Builds an expression for whether a write to this path would overwrite nothing. The path must be
 * missing or null, and each of its parents must be missing, null or an object.
 */
function isPathFree(path: string): Data {
  const hasType = (at: string, types: string[]): Data => ({ $in: [{ $type: `$${at}` }, types] });
  const parents = ancestorsOf(path).map((parent) => hasType(parent, ['missing', 'null', 'object']));
  return { $and: [...parents, hasType(path, ['missing', 'null'])] };
}

/**
 * Renumbers the rows whose value hasn't changed since the scan, and returns how many those were.
 */
function renumber(sequence: Sequence, rows: readonly Row[], keepOldIn: string): Promise<number> {
  const byId = new Map(rows.map((row) => [scopeJson(row.stored._id), row]));
  const rowOf = (data: Data): Row => byId.get(scopeJson(data._id))!;
  const isUnchanged = (data: Data): boolean =>
    scopeJson(valueAt(data, sequence.leaf)) === scopeJson(rowOf(data).stored.value);
  return numberBatch(
    sequence,
    rows.map(({ stored }) => stored),
    async (documents) => documentsToFill(sequence, documents.filter(isUnchanged)),
    {
      hasDocuments: false,
      filter: { [keepOldIn]: null },
      keepOldIn,
      dateOf: (data) => dateFor(rowOf(data)),
      lackingScopeOf: (data) => rowOf(data).scope.values,
    },
  );
}

/**
 * Picks the date for a duplicate's new value, so that it stays in its period. It returns undefined
 * if the document's own date will do. Otherwise it returns the date that the old value shows, or
 * else the period's first day.
 */
function dateFor({ source: sequence, stored, period, reading }: Row): Date | undefined {
  const { definition } = sequence;
  if (!period || (stored.date && periodAt(sequence, stored.date) === period)) return undefined;
  const first = firstDayOf(period, definition.yearStart);
  const {
    YYYY: year = first.year,
    MM: month = first.month,
    DD: day = first.day,
  } = reading?.dates ?? {};
  const shown = momentOn({ year, month, day }, definition.timeZone);
  const isInPeriod = !Number.isNaN(shown.getTime()) && periodAt(sequence, shown) === period;
  return isInPeriod ? shown : momentOn(first, definition.timeZone);
}
