import { counterOf, sourceOf } from '../counter/counter-of';
import { sharedCounters } from '../counter/spellings';
import { readCounters } from '../counter/store';
import type { Sequence } from '../schema/sequences';
import type { CounterId } from '../sequence/scope';
import { isPast, origin, type Steps } from '../sequence/steps';
import { reportedNumber } from '../sequence/values';
import { toBigInt } from '../stored/expressions';
import { counterIdFrom } from '../stored/reading';
import { inBatches } from '../support/collections';
import { auditPipeline, type CounterFindings } from './audit-pipeline';
import { aggregateRows, SAMPLE_SIZE } from './rows';

/** Names one counter in a report. */
export interface CounterName {
  /** The value of each scope path. Empty for an unscoped sequence. */
  scope: Record<string, unknown>;
  /** `'2026'`, `'2026-03'` or `'2026-03-31'`; null without `reset`. */
  period: string | null;
}

/** What `audit` found. */
export interface AuditResult {
  /** Documents; for a subdocument's sequence, subdocuments. */
  total: number;
  /** Those without a value. */
  unnumbered: number;
  /** Those whose value can't be read as a number of this sequence. */
  unreadable: number;
  /** Values that are held more than once in a scope. */
  duplicates: number;
  /** Values that are missing between a counter's lowest and highest. */
  gaps: number;
  /** Counters that would issue a stored value. `seed()` mends them. */
  behind: number;
  /** Up to ten examples of each finding. */
  samples: {
    /** `_id`s. */
    unnumbered: unknown[];
    /** `_id`s. */
    unreadable: unknown[];
    /** A value, and the `_id`s of some documents that hold it. */
    duplicates: (CounterName & { value: unknown; ids: unknown[] })[];
    /** A counter, and how many of its values are missing. */
    gaps: (CounterName & { missing: number })[];
    /** A counter, its last value (null if it is absent) and the highest stored. */
    behind: (CounterName & { last: number | bigint | null; highest: number | bigint })[];
  };
}

export async function audit(sequence: Sequence): Promise<AuditResult> {
  const samples = { unnumbered: [], unreadable: [], duplicates: [], gaps: [], behind: [] };
  const result: AuditResult = {
    total: 0,
    unnumbered: 0,
    unreadable: 0,
    duplicates: 0,
    gaps: 0,
    behind: 0,
    samples,
  };
  for await (const batch of inBatches(
    aggregateRows<CounterFindings>(sequence, auditPipeline(sequence)),
  )) {
    const ids = batch.map(({ _id }) => counterIdFrom(sequence, _id));
    const keys = (
      await sharedCounters(
        sequence,
        ids.map((id) => counterOf(sequence, id)),
      )
    ).map(({ key }) => key);
    // Read after the documents, so that live saves don't make a counter look behind.
    const lasts = await readCounters(sourceOf(sequence), keys);
    batch.forEach((findings, index) =>
      add(result, sequence, ids[index], findings, lasts.get(keys[index])?.last),
    );
  }
  return result;
}

function add(
  result: AuditResult,
  { definition }: Sequence,
  id: CounterId,
  found: CounterFindings,
  last: bigint | undefined,
): void {
  const { samples } = result;
  const counter = {
    scope: Object.fromEntries(definition.scope.map((path, index) => [path, id.scope[index]])),
    period: id.period,
  };
  for (const count of ['total', 'unnumbered', 'unreadable', 'duplicates'] as const)
    result[count] += Number(found[count]);
  sample(samples.unnumbered, found.unnumberedIds.flat());
  sample(samples.unreadable, found.unreadableIds.flat());
  sample(
    samples.duplicates,
    found.duplicated.map((duplicate) => ({ ...counter, ...duplicate })),
  );
  if (found.min === null) return;

  const { steps, autoSeed } = definition;
  const [min, max] = [toBigInt(found.min), toBigInt(found.max)];
  const missing = Number(stepsBetween(steps, min, max) - toBigInt(found.onSteps));
  result.gaps += missing;
  if (missing > 0) sample(samples.gaps, [{ ...counter, missing }]);

  const highest = steps.step > 0n ? max : min;
  const isSafe =
    steps.cycle ||
    (last === undefined && autoSeed) ||
    isPast(steps, (last ?? origin(steps)) + steps.step, highest);
  if (isSafe) return;
  result.behind++;
  const lastReported = last === undefined ? null : reportedNumber(definition, last);
  sample(samples.behind, [
    { ...counter, last: lastReported, highest: reportedNumber(definition, highest) },
  ]);
}

function sample<T>(samples: T[], found: readonly T[]): void {
  samples.push(...found.slice(0, SAMPLE_SIZE - samples.length));
}

/** How many values of the form `start + k * step` lie from `min` to `max`. */
function stepsBetween({ start, step }: Steps, min: bigint, max: bigint): bigint {
  const stride = step < 0n ? -step : step;
  const first = min + ((((start - min) % stride) + stride) % stride);
  return first > max ? 0n : (max - first) / stride + 1n;
}
