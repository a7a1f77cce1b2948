import { Allocator } from '../counter/allocator';
import { counterOf, sourceOf } from '../counter/counter-of';
import { sharedCounters } from '../counter/spellings';
import { READABLE, readCounters } from '../counter/store';
import { sequenceError } from '../errors';
import type { Sequence } from '../schema/sequences';
import { furthest, isPast, lastCovering } from '../sequence/steps';
import { reportedNumber } from '../sequence/values';
import { countOf, toBigInt } from '../stored/expressions';
import {
  furthestOf,
  IS_UNNUMBERED,
  IS_UNREADABLE,
  counterIdFrom,
  counterGroup,
  readingStages,
  seriesStages,
} from '../stored/reading';
import { inBatches } from '../support/collections';
import { aBoolean, aSignal } from '../support/rules';
import { checkArguments } from './arguments';
import { aggregateRows, allRows, SAMPLE_SIZE } from './rows';

/** The options of `seed`. */
export interface SeedOptions {
  /** Report what would be raised, and write nothing. */
  dryRun?: boolean;
  /** Stops the run, which then rejects with the signal's reason. It is safe to run again. */
  signal?: AbortSignal;
}

/** What `seed` found and did. */
export interface SeedResult {
  /** Counters that stored values belong to. */
  counters: number;
  /** Those of them that were moved or created. */
  raised: number;
  /** The highest number of any counter, or null if none is stored. */
  highest: number | bigint | null;
  /** Values that could not be read as numbers of this sequence. */
  skipped: number;
  /** The `_id`s of some documents with such values. */
  skippedSamples: unknown[];
}

interface Group {
  readonly _id: unknown;
  readonly highest: unknown;
  readonly skipped: number;
  readonly unnumbered?: number;
}

export async function seed(sequence: Sequence, options: SeedOptions = {}): Promise<SeedResult> {
  checkArguments(sequence, options, { dryRun: aBoolean, signal: aSignal });
  if (sequence.definition.steps.cycle) {
    throw sequenceError(
      'UNSUPPORTED',
      sequence.name,
      'values of a "cycle" repeat, so the highest says nothing. Use restart({ at }).',
    );
  }
  const result = await raiseToStored(sequence, options, false);
  if (result.skipped === 0) return { ...result, skippedSamples: [] };
  const pipeline = [
    ...readingStages(sequence),
    { $match: { $expr: IS_UNREADABLE } },
    { $limit: SAMPLE_SIZE },
    { $project: { _id: 1 } },
  ];
  const samples = await allRows<{ _id: unknown }>(sequence, pipeline, options.signal);
  return { ...result, skippedSamples: samples.map(({ _id }) => _id) };
}

/**
 * Seeds, and also creates the counters that unnumbered documents will draw from. Otherwise each
 * batch of a backfill would search the collection for the values of its new scopes.
 */
export async function seedForBackfill(sequence: Sequence, signal?: AbortSignal): Promise<void> {
  if (!sequence.definition.steps.cycle) await raiseToStored(sequence, { signal }, true);
}

export async function raiseToStored(
  sequence: Sequence,
  { dryRun, signal }: SeedOptions,
  withUnnumbered: boolean,
): Promise<Omit<SeedResult, 'skippedSamples'>> {
  const { definition } = sequence;
  const { steps } = definition;
  const pipeline = [
    ...seriesStages(sequence, { datesUnnumbered: withUnnumbered }),
    {
      $group: {
        _id: counterGroup(sequence),
        highest: furthestOf(sequence, '$number'),
        skipped: countOf(IS_UNREADABLE),
        ...(withUnnumbered && { unnumbered: countOf(IS_UNNUMBERED) }),
      },
    },
  ];
  let [counters, raised, skipped] = [0, 0, 0];
  let highest: bigint | undefined;
  // Each batch waits for the next, so that the last write can also mend the counters without values.
  let wanted = new Map<string, bigint>();
  const raise = async (isLast: boolean): Promise<void> => {
    counters += wanted.size;
    raised += await (dryRun
      ? countBehind(sequence, wanted)
      : Allocator.of(sequence).raise(sourceOf(sequence), wanted, isLast));
    wanted = new Map();
  };
  for await (const groups of inBatches(aggregateRows<Group>(sequence, pipeline, signal))) {
    await raise(false);
    const shared = await sharedCounters(
      sequence,
      groups.map(({ _id }) => counterOf(sequence, counterIdFrom(sequence, _id))),
    );
    for (const [index, group] of groups.entries()) {
      skipped += Number(group.skipped);
      const stored = group.highest === null ? undefined : toBigInt(group.highest);
      if (stored === undefined && !Number(group.unnumbered)) continue;
      if (stored !== undefined) highest = furthest(steps, stored, highest);
      const { key } = shared[index];
      wanted.set(key, furthest(steps, lastCovering(steps, stored), wanted.get(key)));
    }
  }
  await raise(true);
  return {
    counters,
    raised,
    highest: highest === undefined ? null : reportedNumber(definition, highest),
    skipped,
  };
}

async function countBehind(
  sequence: Sequence,
  wanted: ReadonlyMap<string, bigint>,
): Promise<number> {
  const lasts = await readCounters(sourceOf(sequence), [...wanted.keys()], undefined, READABLE);
  const isBehind = ([key, floor]: [string, bigint]): boolean =>
    !lasts.has(key) || isPast(sequence.definition.steps, floor, lasts.get(key)!.last);
  return [...wanted].filter(isBehind).length;
}
