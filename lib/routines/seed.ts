/**
 * `seed()` raises each counter to the highest number that its documents hold, and never lowers one.
 *
 * Automatic seeding does this for a single counter when it is first used. This does it for all
 * counters in one scan, including those that already exist. `split`, `repair`, a `backfill` without
 * `from` and an import from another tool run the same scan before they write.
 */
import { runCommand } from '../counter/command';
import type { CounterValue } from '../counter/counter';
import { raiseCounters } from '../counter/raise';
import { readCounters } from '../counter/store';
import { sequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { refuseIfStoredAsText, Summaries, warnIfUnreadable } from '../scan/highest';
import { ShownScopes } from '../scan/lacking-scope';
import { isUnreadable } from '../scan/rows';
import type { KnownCounter } from '../scan/scopes';
import { toBatches } from '../support/batches';
import { aBoolean, anObject, aSignal } from '../support/rules';
import { furthest, isPast, lastCovering } from '../values/steps';
import { isBlank, reportedNumber } from '../values/values';
import { filterFrom, type Where } from './arguments';
import { addSample, SAMPLE_SIZE, FilteredScan } from './filtered-scan';
import { resolveCounterValues } from './list';

/**
 * The options of `seed`.
 *
 * @example
 * const { raised } = await invoices.seed({ scope: { tenant: 'north' }, dryRun: true });
 */
export interface SeedOptions {
  /** Seed only the scopes that have these values. It may name only some of the scope paths. */
  scope?: Where['scope'];
  /** Report what would be raised, and write nothing. */
  dryRun?: boolean;
  /** Stops the run, which then rejects with the signal's reason. It is safe to run again. */
  signal?: AbortSignal;
}

/** What `seed` found and did. */
export interface SeedResult {
  /** How many counters the stored values belong to. */
  counters: number;
  /** How many of those counters were raised or created. */
  raised: number;
  /** The highest number of any counter, or null if none is stored. */
  highest: number | bigint | null;
  /** How many values could not be read as numbers of this sequence. */
  skipped: number;
  /** The `_id`s of some documents with such values. */
  skippedSamples: unknown[];
}

/** Seeds the counters of the scopes that the options select, or of all scopes. */
export async function seed(sequence: Sequence, options: SeedOptions = {}): Promise<SeedResult> {
  const filter = filterFrom(sequence, options, {
    scope: anObject,
    dryRun: aBoolean,
    signal: aSignal,
  });
  if (sequence.definition.steps.cycle) {
    throw sequenceError(
      'UNSUPPORTED',
      sequence.name,
      'values of a "cycle" repeat, so the highest says nothing. Use restart({ at }).',
    );
  }
  const filteredScan = new FilteredScan(sequence, filter, options.signal);
  const result = await seedAll(filteredScan, options);
  filteredScan.throwIfInvalid();
  return {
    ...result,
    skippedSamples: result.skipped > 0 ? await sampleUnreadableIds(filteredScan) : [],
  };
}

interface SeedingOptions extends Pick<SeedOptions, 'dryRun'> {
  /**
   * Also creates the counters that unnumbered documents will draw from. Otherwise each batch of a
   * backfill would search the collection for the values of its new scopes.
   */
  readonly isForBackfill?: boolean;
}

/**
 * Seeds at the start of another routine. It doesn't throw for invalid settings, because that
 * routine reports them itself.
 */
export async function seedFirst(
  filteredScan: FilteredScan,
  options: SeedingOptions = {},
): Promise<void> {
  if (!filteredScan.sequence.definition.steps.cycle) await seedAll(filteredScan, options);
}

async function seedAll(
  filteredScan: FilteredScan,
  options: SeedingOptions,
): Promise<Omit<SeedResult, 'skippedSamples'>> {
  const { sequence } = filteredScan;
  const summaries = new Summaries();
  let skipped = 0;
  let hasInferred = false;
  for await (const rows of filteredScan.rows({ highestOnly: true })) {
    for (const row of rows) {
      summaries.add(row);
      hasInferred ||= row.isInferred;
      if (isUnreadable(row)) skipped += Number(row.stored.count ?? 1);
      if (!options.isForBackfill) continue;
      warnIfUnreadable(row);
      // Asking for the summary creates it, and so the counter is created too.
      if (isBlank(row.stored.value)) summaries.of(row.scope.counterIn(row.period));
    }
  }
  if (hasInferred) await addOtherFits(filteredScan, summaries);
  let highest: bigint | undefined;
  for (const [{ owner }, summary] of summaries) {
    refuseIfStoredAsText(owner.sequence ?? sequence, summary);
    if (summary.highest !== undefined) {
      highest = furthest(sequence.definition.steps, summary.highest, highest);
    }
  }
  const counts = await raiseAll(filteredScan, summaries, options);
  return {
    ...counts,
    highest: highest === undefined ? null : reportedNumber(sequence.definition, highest),
    skipped,
  };
}

/**
 * Reads the documents that lack a scope path again, and adds each value to every counter that it
 * fits. The first scan infers only one scope from such a value, but several may fit. With the format
 * '{tenant}{seq}', 'A17' may be 17 of the tenant 'A', or 7 of the tenant 'A1'. Both counters must
 * start past it, or one of them would issue 'A17' again.
 *
 * Only counters that are stored, or that the first scan met, are tried.
 */
async function addOtherFits(filteredScan: FilteredScan, summaries: Summaries): Promise<void> {
  const { sequence } = filteredScan;
  const counters = new Set<KnownCounter>(summaries.keys());
  // A scope that has no documents may be gone, so its `settings` are not asked for.
  for await (const found of filteredScan.counters(() => !sequence.definition.settings)) {
    for (const { id } of found) {
      if (id.owner.sequence) counters.add(id);
    }
  }
  const assumed = new ShownScopes(new Set([...counters].map(({ owner }) => owner)));
  const lacking = sequence.scope.map(({ path }) => ({ [path]: null }));
  const match = sequence.containers.length === 0 ? { $or: lacking } : {};
  for await (const rows of filteredScan.rows({ match, assumed })) {
    for (const row of rows) if (counters.has(row.scope.counterIn(row.period))) summaries.add(row);
  }
}

/**
 * Raises the counters a batch at a time. A damaged counter, whose `last` is no whole number, is
 * mended as it is raised. If every scope was read, the last batch also mends the damaged counters
 * for which no document was found. After a partial scan, their documents may just not have been read.
 */
async function raiseAll(
  filteredScan: FilteredScan,
  summaries: Summaries,
  { dryRun }: SeedingOptions,
): Promise<Pick<SeedResult, 'counters' | 'raised'>> {
  const { sequence, signal } = filteredScan;
  const mendsRest = filteredScan.hasReadAllScopes();
  const wanted = [...summaries.keys()].filter(({ owner }) => owner.sequence);
  const batches = toBatches(wanted, () => 0);
  const result = { counters: 0, raised: 0 };
  // Damaged counters must be mended even if there is nothing to raise, so one batch always runs.
  if (batches.length === 0) batches.push([]);
  for (const [index, batch] of batches.entries()) {
    signal?.throwIfAborted();
    const lasts = batch.map((id) => ({
      sequence: id.owner.sequence,
      id,
      last: lastCovering(
        (id.owner.sequence ?? sequence).definition.steps,
        summaries.of(id).highest,
      ),
    }));
    const values = await resolveCounterValues(sequence, lasts, { isReadOnly: true });
    const isLast = index === batches.length - 1;
    const toMend = mendsRest && isLast ? sequence : undefined;
    result.counters += values.length;
    result.raised += dryRun
      ? await countBehind(sequence, values)
      : await raiseCounters(values, toMend);
  }
  return result;
}

/** Counts the counters that a real run would raise or create. */
async function countBehind(sequence: Sequence, values: readonly CounterValue[]): Promise<number> {
  const counters = values.map(({ counter }) => counter);
  const stored = await runCommand(sequence, undefined, (command) =>
    readCounters(counters, command),
  );
  return values.filter(({ counter, last }) => {
    const own = stored.get(counter.key)?.last;
    return own === undefined || isPast(sequence.definition.steps, last, own);
  }).length;
}

/** Scans again for the `_id`s of some unreadable values. The seeding scan doesn't read `_id`s. */
async function sampleUnreadableIds(filteredScan: FilteredScan): Promise<unknown[]> {
  const ids: unknown[] = [];
  for await (const rows of filteredScan.rows()) {
    for (const row of rows) if (isUnreadable(row)) addSample(ids, row.stored._id);
    if (ids.length === SAMPLE_SIZE) break;
  }
  return ids;
}
