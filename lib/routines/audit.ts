import type { Sequence } from '../schema/sequences';
import type { CounterId } from '../sequence/scope';
import { furthest, isPast, lastCovering, origin, type Steps } from '../sequence/steps';
import { namedScope, reportedNumber } from '../sequence/values';
import { toBigInt } from '../stored/expressions';
import { summarize } from '../stored/highest';
import { counterIdFrom } from '../stored/reading';
import { inBatches } from '../support/batches';
import { auditPipeline, type CounterFindings } from './audit-pipeline';
import { countDue } from './due';
import { lastsOfIds, nameOf, type CounterName } from './list';
import { aggregateRows, SAMPLE_SIZE } from './rows';
import { scopeGroupsOf, type GroupingOptions } from './scope-groups';
import { withShapesOf, type Shape } from './shapes';
import type { Filter } from './where';

/** What `audit` found. */
export interface AuditResult {
  /** Documents; for a subdocument's sequence, subdocuments. */
  total: number;
  /** Those without a value. */
  unnumbered: number;
  /** Those without a value that are not drafts. `backfill()` numbers them. */
  due: number;
  /** Those whose value can't be read as a number of this sequence. */
  unreadable: number;
  /** Values that are held more than once in a scope. */
  duplicates: number;
  /** Numbers that are written in more than one way, such as `INV/1` and `INV-1`. */
  lookalikes: number;
  /** Values that are missing between a counter's lowest and highest, or with `gapless` up to the counter. */
  gaps: number;
  /** Counters that would issue a stored value. `seed()` mends them. */
  behind: number;
  /** Scopes whose `settings` are not valid. The other counts leave their documents out. */
  invalidSettings: number;
  /** The ten commonest patterns among unreadable values. */
  shapes: Shape[];
  /** Up to ten examples of each finding. */
  samples: {
    /** `_id`s. */
    unnumbered: unknown[];
    /** `_id`s. */
    unreadable: unknown[];
    /** A value, and the `_id`s of some documents that hold it. */
    duplicates: (CounterName & { value: unknown; ids: unknown[] })[];
    /** The values that look alike, and the `_id`s of some documents that hold them. */
    lookalikes: (CounterName & { values: unknown[]; ids: unknown[] })[];
    /** A counter, and how many of its values are missing. */
    gaps: (CounterName & { missing: number })[];
    /** A counter, its last value (null if it is absent) and the highest stored. */
    behind: (CounterName & { last: number | bigint | null; highest: number | bigint })[];
    /** A scope, and what is wrong with its settings. */
    invalidSettings: { scope: CounterName['scope']; message: string }[];
  };
}

export async function audit(whole: Sequence, filter?: Filter): Promise<AuditResult> {
  const samples = {
    unnumbered: [],
    unreadable: [],
    duplicates: [],
    lookalikes: [],
    gaps: [],
    behind: [],
    invalidSettings: [],
  };
  const counts = {
    total: 0,
    unnumbered: 0,
    due: 0,
    unreadable: 0,
    duplicates: 0,
    lookalikes: 0,
    gaps: 0,
    behind: 0,
    invalidSettings: 0,
  };
  const result: AuditResult = { ...counts, shapes: [], samples };
  const onInvalid: GroupingOptions['onInvalid'] = (scope, { message }) => {
    result.invalidSettings++;
    sample(result.samples.invalidSettings, [
      { scope: namedScope(whole.definition, scope), message },
    ]);
  };
  for await (const scopes of scopeGroupsOf(whole, filter, { onInvalid })) {
    const { sequence } = scopes;
    const before = { ...result };
    for await (const batch of inBatches(
      aggregateRows<CounterFindings>(sequence, auditPipeline(scopes)),
    )) {
      const ids = batch.map(({ _id }) => counterIdFrom(sequence, _id));
      // Read after the documents, so that live saves don't make a counter look behind.
      const lasts = await lastsOfIds(scopes, ids);
      const lost = await lostAtEnd(sequence, ids, batch, lasts);
      batch.forEach((findings, index) =>
        add(result, sequence, ids[index], findings, lasts[index], lost[index]),
      );
    }
    const unnumbered = result.unnumbered - before.unnumbered;
    result.due +=
      unnumbered > 0 && sequence.definition.when
        ? await countDue(sequence, scopes.match, {}, scopes)
        : unnumbered;
    if (result.unreadable > before.unreadable)
      result.shapes = await withShapesOf(scopes, result.shapes);
  }
  result.shapes = result.shapes.slice(0, SAMPLE_SIZE);
  // A report that is printed or compared names only what the sequence can have.
  for (const part of whole.definition.settings ? [] : [result, result.samples])
    Object.defineProperty(part, 'invalidSettings', { enumerable: false });
  return result;
}

/** How many numbers each gapless counter has issued past its last document. */
async function lostAtEnd(
  sequence: Sequence,
  ids: readonly CounterId[],
  findings: readonly CounterFindings[],
  lasts: readonly (bigint | undefined)[],
): Promise<bigint[]> {
  const { steps, gapless } = sequence.definition;
  const lostAfter = (highest: bigint, last: bigint | undefined): bigint =>
    last !== undefined && isPast(steps, last, highest)
      ? (last - lastCovering(steps, highest)) / steps.step
      : 0n;
  const ends = findings.map((found) => (steps.step > 0n ? found.max : found.min));
  const open = [...ids.keys()].filter(
    (index) =>
      gapless && ends[index] !== null && lostAfter(toBigInt(ends[index]), lasts[index]) > 0n,
  );
  // A save commits its number with its document, so one that came during the audit is stored by now.
  const now = await summarize(
    sequence,
    open.map((index) => ids[index]),
    {},
  );
  const lost = ids.map(() => 0n);
  open.forEach(
    (index, at) =>
      (lost[index] = lostAfter(
        furthest(steps, toBigInt(ends[index]), now[at].highest),
        lasts[index],
      )),
  );
  return lost;
}

function add(
  result: AuditResult,
  sequence: Sequence,
  id: CounterId,
  found: CounterFindings,
  last: bigint | undefined,
  lostAtEnd: bigint,
): void {
  const { definition } = sequence;
  const { samples } = result;
  const counter = nameOf(sequence, id);
  for (const count of ['total', 'unnumbered', 'unreadable', 'duplicates', 'lookalikes'] as const)
    result[count] += Number(found[count]);
  sample(samples.unnumbered, found.unnumberedIds.flat());
  sample(samples.unreadable, found.unreadableIds.flat());
  sample(
    samples.duplicates,
    found.duplicated.flat().map(({ value, ids, isRead }) => ({
      ...counter,
      ...(!isRead && { period: null }),
      value,
      ids,
    })),
  );
  sample(
    samples.lookalikes,
    found.alike.map((all) => ({
      ...counter,
      values: all.map(({ value }) => value),
      ids: all.flatMap(({ ids }) => ids).slice(0, SAMPLE_SIZE),
    })),
  );
  if (found.min === null) return;

  const { steps, autoSeed } = definition;
  const missing = Number(
    stepsBetween(steps, toBigInt(found.min), toBigInt(found.max)) -
      toBigInt(found.onSteps) +
      lostAtEnd,
  );
  result.gaps += missing;
  if (missing > 0) sample(samples.gaps, [{ ...counter, missing }]);

  if (found.exact === null || steps.cycle || (last === undefined && autoSeed)) return;
  const highest = toBigInt(found.exact);
  if (isPast(steps, (last ?? origin(steps)) + steps.step, highest)) return;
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
