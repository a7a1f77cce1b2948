import { sequenceError } from '../errors';
import { periodAt } from '../model/dates';
import type { Sequence } from '../model/sequence';
import { documentsToFill } from '../numbering/stored-documents';
import { aPath } from '../options/option-table';
import type { Row } from '../scan/rows';
import { toBatches } from '../support/batches';
import type { Data } from '../support/data';
import { valueAt } from '../support/paths';
import { aBoolean, aFunction, aSignal, show } from '../support/rules';
import { momentOn } from '../values/calendar';
import { firstDayOf } from '../values/period';
import { scopeJson } from '../values/scope';
import { checkArgument, filterFrom, PERIOD_RULES, type PeriodWhere } from './arguments';
import { requireWritable } from './backfill-limits';
import { numberBatch } from './batches';
import { bsonOrder } from './bson-order';
import { Duplicates, type Suspect } from './duplicates';
import { seedFirst } from './seed';
import { requireKnownPeriod } from './stored-counters';
import { Survey } from './survey';

/** The options of `repair`. */
export interface RepairOptions extends Omit<PeriodWhere, 'session'> {
  /** The path that gets a renumbered document's old value. It need not be in the schema. */
  keepOldIn: string;
  /** Also renumber values that only look alike, such as `INV/1` and `INV-1`. Default: false. */
  lookalikes?: boolean;
  /** The first document by this path keeps its value. Default: `'_id'`. */
  sort?: string;
  /** Count what would be renumbered, and write nothing. */
  dryRun?: boolean;
  /** Called after each batch. `total` counts the documents that were found to need a new number. */
  onProgress?: (progress: RepairResult & { total: number }) => void;
  /** Stops after the batch in flight, and rejects with the signal's reason. It is safe to run again. */
  signal?: AbortSignal;
}

/** What `repair` did. */
export interface RepairResult {
  /** Documents that got a new number. */
  renumbered: number;
  /** Duplicates that were left as they are, because they have `keepOldIn` already or changed meanwhile. */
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

export async function repair(whole: Sequence, options: RepairOptions): Promise<RepairResult> {
  const filter = filterFrom(whole, options, REPAIR_RULES);
  const { keepOldIn, dryRun, onProgress, signal } = options;
  await requireRepairable(whole, keepOldIn);
  await requireKnownPeriod(whole, filter);
  const survey = new Survey(whole, filter, signal);
  const copies = await laterCopies(survey, options);
  requirePeriods(whole, copies);
  if (!dryRun) await seedFirst(survey);

  const result = { renumbered: 0, skipped: 0 };
  const total = copies.length;
  if (total > 0) onProgress?.({ ...result, total });
  for (const rows of toBatches(copies, () => 0)) {
    signal?.throwIfAborted();
    const open = rows.filter(({ stored }) => stored.canKeep);
    const renumbered = dryRun ? open.length : await renumber(whole, open, keepOldIn);
    result.renumbered += renumbered;
    result.skipped += rows.length - renumbered;
    onProgress?.({ ...result, total });
  }
  survey.throwIfInvalid();
  return result;
}

async function requireRepairable(sequence: Sequence, keepOldIn: string): Promise<void> {
  checkArgument(sequence, 'keepOldIn', keepOldIn, aPath);
  const used = [
    '_id',
    ...[...sequence.writtenPaths, ...sequence.readPaths].map(({ path }) => path),
  ];
  const clash = used.find(
    (path) => `${path}.`.startsWith(`${keepOldIn}.`) || keepOldIn.startsWith(`${path}.`),
  );
  if (clash)
    throw sequenceError(
      'INVALID_ARGUMENT',
      sequence.name,
      `"keepOldIn" would overwrite "${clash}". Name a path of its own, such as 'oldNumber'.`,
    );
  if (sequence.definition.steps.cycle) {
    throw sequenceError(
      'UNSUPPORTED',
      sequence.name,
      'values of a "cycle" repeat on purpose, so there is nothing to repair.',
    );
  }
  await requireWritable(sequence, 'repair');
}

/** Without `dateField`, a duplicate that shows no period and has none stored would move into the current one. */
function requirePeriods({ name, periodPath }: Sequence, copies: readonly Row[]): void {
  const undated = copies.find(({ isUndated }) => isUndated);
  if (!undated || !periodPath) return;
  throw sequenceError(
    'UNSUPPORTED',
    name,
    `with "reset", a stored document's period must come from its date, and the one with _id ${show(undated.stored._id)} has no "${periodPath.path}". Set "dateField", or fill that path.`,
  );
}

/** The rows that have the value of an earlier one, in order. */
async function laterCopies(
  survey: Survey,
  { keepOldIn, lookalikes, sort = '_id' }: RepairOptions,
): Promise<Row[]> {
  const duplicates = new Duplicates(survey);
  for await (const rows of survey.rows({ projection: { _id: 0 } }))
    for (const row of rows) if (survey.selectsRow(row)) duplicates.add(row);

  // The old value must not overwrite anything, there or on the way there.
  const segments = keepOldIn.split('.');
  const isFree = segments.map((_, index) => ({
    $in: [
      { $type: `$${segments.slice(0, index + 1).join('.')}` },
      ['missing', 'null', ...(index < segments.length - 1 ? ['object'] : [])],
    ],
  }));
  const suspects: Suspect[] = [];
  for await (const one of duplicates.suspects({ order: `$${sort}`, canKeep: { $and: isFree } }))
    suspects.push(one);

  const compare = bsonOrder(survey.sequence);
  const orderOf = ({ row: { stored } }: Suspect): unknown[] => [
    stored.order == null,
    stored.order,
    stored._id,
  ];
  const [values, numbers] = [new Set<string>(), new Set<string | undefined>()];
  return suspects
    .sort((a, b) => compare(orderOf(a), orderOf(b)))
    .flatMap(({ row, value, number }) => {
      const isCopy = values.has(value) || (lookalikes && number && numbers.has(number));
      values.add(value);
      numbers.add(number);
      return isCopy && !row.isShared ? row : [];
    });
}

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
      isWhole: false,
      filter: { [keepOldIn]: null },
      keepOldIn,
      dateOf: (data) => dateFor(rowOf(data)),
      lackingScopeOf: (data) => rowOf(data).scope.values,
    },
  );
}

/** The document's own date if it lies in the period; else the date that its value shows, or the period's first day. */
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
  return !Number.isNaN(shown.getTime()) && periodAt(sequence, shown) === period
    ? shown
    : momentOn(first, definition.timeZone);
}
