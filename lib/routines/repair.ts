import { sequenceError } from '../errors';
import { periodAt } from '../schema/dates';
import { scopeFrom } from '../schema/inputs';
import type { Sequence } from '../schema/sequences';
import type { Untyped } from '../seams/types';
import { momentOn } from '../sequence/calendar';
import { aPath } from '../sequence/option-table';
import { firstDayOf } from '../sequence/period';
import { scopeJson } from '../sequence/scope';
import { readValue } from '../sequence/values';
import { IS_READABLE, IS_UNNUMBERED, type Row } from '../stored/reading';
import { inBatches } from '../support/batches';
import type { Data } from '../support/data';
import { valueAt } from '../support/paths';
import { aBoolean, aFunction, aSignal, show } from '../support/rules';
import { storedSlots } from '../writes/stored-documents';
import { checkArgument } from './arguments';
import { requireWritable } from './backfill-limits';
import { numberBatch } from './batches';
import { duplicateKey, lookalikeKey } from './duplicates';
import { aggregateRows, allRows } from './rows';
import { scopeGroupsOf, type ScopeGroup } from './scope-groups';
import { seedFirst } from './seed';
import { orderBy } from './sorted-pages';
import { filterFrom, WHERE_RULES, type Filter, type Where } from './where';

/** The options of `repair`. */
export interface RepairOptions extends Where {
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
  ...WHERE_RULES,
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
  const isFiltered = filter.scope.some((value) => value !== undefined);
  if (!whole.date) await requirePeriods(whole, filter, options);
  if (!dryRun)
    await seedFirst(whole, { signal, filter: isFiltered ? { scope: filter.scope } : undefined });

  const result = { renumbered: 0, skipped: 0 };
  for await (const scopes of scopeGroupsOf(whole, filter)) {
    const earlier = result.renumbered + result.skipped;
    for await (const rows of inBatches(
      aggregateRows<Untyped>(scopes.sequence, laterCopies(scopes, options), { signal }),
    )) {
      const total = earlier + Number(rows[0].total);
      if (result.renumbered + result.skipped === 0) onProgress?.({ ...result, total });
      const open = rows.filter(({ canKeep }) => canKeep);
      const renumbered = dryRun ? open.length : await renumber(scopes, open, keepOldIn);
      result.renumbered += renumbered;
      result.skipped += rows.length - renumbered;
      onProgress?.({ ...result, total });
    }
  }
  return result;
}

async function requireRepairable(sequence: Sequence, keepOldIn: string): Promise<void> {
  checkArgument(sequence, 'keepOldIn', keepOldIn, aPath);
  const used = ['_id', ...[...sequence.outputs, ...sequence.inputs].map(({ path }) => path)];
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
async function requirePeriods(
  whole: Sequence,
  filter: Filter,
  options: RepairOptions,
): Promise<void> {
  if (!whole.periodPath) return;
  for await (const scopes of scopeGroupsOf(whole, filter, { onInvalid: () => undefined })) {
    if (!scopes.sequence.definition.reset) continue;
    const undated = [
      ...laterCopies(scopes, options),
      { $match: { isUndated: true } },
      { $limit: 1 },
    ];
    const [row] = await allRows<Row>(scopes.sequence, undated, options.signal);
    if (!row) continue;
    throw sequenceError(
      'UNSUPPORTED',
      whole.name,
      `with "reset", a stored document's period must come from its date, and the one with _id ${show(row._id)} has no "${whole.periodPath.path}". Set "dateField", or fill that path.`,
    );
  }
}

/** The rows that have the value of an earlier one, in order. */
function laterCopies(
  scopes: ScopeGroup,
  { keepOldIn, lookalikes, sort = '_id' }: RepairOptions,
): Data[] {
  const rank = (name: string, partitionBy: Data): Data => ({
    $setWindowFields: {
      partitionBy,
      sortBy: { order: 1 },
      output: { [name]: { $documentNumber: {} } },
    },
  });
  // The old value must not overwrite anything, there or on the way there.
  const segments = keepOldIn.split('.');
  const isFree = segments.map((_, index) => ({
    $in: [
      { $type: `$${segments.slice(0, index + 1).join('.')}` },
      ['missing', 'null', ...(index < segments.length - 1 ? ['object'] : [])],
    ],
  }));
  return [
    ...scopes.stages(true, { order: orderBy(sort), canKeep: { $and: isFree } }),
    { $match: { $expr: { $not: [IS_UNNUMBERED] } } },
    rank('copy', duplicateKey(scopes.sequence)),
    ...(lookalikes ? [rank('alike', lookalikeKey())] : []),
    {
      $match: {
        shared: { $ne: true },
        $expr: { $or: [{ $gt: ['$copy', 1] }, { $and: [IS_READABLE, { $gt: ['$alike', 1] }] }] },
      },
    },
    { $project: { value: 1, scope: 1, period: 1, isUndated: 1, order: 1, canKeep: 1 } },
    { $setWindowFields: { sortBy: { order: 1 }, output: { total: { $count: {} } } } },
  ];
}

function renumber(
  { sequence, counted }: ScopeGroup,
  rows: readonly Untyped[],
  keepOldIn: string,
): Promise<number> {
  const byId = new Map(rows.map((row) => [scopeJson(row._id), row]));
  const rowOf = (data: Data): Untyped => byId.get(scopeJson(data._id))!;
  const isUnchanged = (data: Data): boolean =>
    scopeJson(valueAt(data, sequence.leaf)) === scopeJson(rowOf(data).value);
  return numberBatch(
    counted,
    rows,
    (documents) => storedSlots(counted, documents.filter(isUnchanged)),
    {
      isWhole: false,
      filter: { [keepOldIn]: null },
      keepOldIn,
      dateOf: (data) => dateFor(sequence, data, rowOf(data).period),
      lackingScopeOf: (data) => rowOf(data).scope,
    },
  );
}

/** The document's own date if it lies in the period; else the date that its value shows, or the period's first day. */
function dateFor(sequence: Sequence, data: Data, period: string | undefined): Date | undefined {
  const { definition, date, leaf } = sequence;
  const own = date && valueAt(data, date.segments);
  if (!period || (own && periodAt(sequence, own) === period)) return undefined;
  const first = firstDayOf(period, definition.yearStart);
  const scope = scopeFrom(sequence, ({ segments }) => valueAt(data, segments));
  const {
    YYYY: year = first.year,
    MM: month = first.month,
    DD: day = first.day,
  } = readValue(definition, valueAt(data, leaf), scope)?.dates ?? {};
  const shown = momentOn({ year, month, day }, definition.timeZone);
  return !Number.isNaN(shown.getTime()) && periodAt(sequence, shown) === period
    ? shown
    : momentOn(first, definition.timeZone);
}
