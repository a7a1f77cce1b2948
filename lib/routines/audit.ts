/**
 * `audit()` reports what is wrong with a collection's numbers, and writes nothing.
 *
 * One scan feeds every finding. The collection is read again only to confirm suspected duplicates,
 * and to ask `when` about documents without a number.
 */
import { periodOfStored } from '../model/dates';
import { constantDefaultOf, scopeFrom } from '../model/read-paths';
import type { Sequence } from '../model/sequence';
import { valueOfReadPath, type Slot } from '../numbering/slot';
import { scopeKeysOf, type Row } from '../scan/rows';
import { getOrCreate } from '../support/maps';
import { isPast, origin } from '../values/steps';
import { isBlank, namedScope, reportedNumber } from '../values/values';
import type { Filter } from './arguments';
import { countDue } from './due';
import { Duplicates } from './duplicates';
import { addSample, SAMPLE_SIZE, FilteredScan } from './filtered-scan';
import { indexesOf, type IndexState } from './index-state';
import { nameOf, type CounterName } from './list';
import { expectsDocuments, NumbersByCounter, type CounterNumbers } from './numbers-by-counter';
import { Shapes, type Shape } from './shapes';
import { requireKnownPeriod } from './stored-counters';

/**
 * What `audit` found. For a sequence in subdocuments, the counts are of subdocuments.
 *
 * @example
 * const { duplicates, samples } = await invoices.audit();
 * if (duplicates > 0) console.log(samples.duplicates);
 */
export interface AuditResult {
  /** How many documents were examined. */
  total: number;
  /** How many documents have no value, drafts included. */
  unnumbered: number;
  /** How many documents have no value and are not drafts. `backfill()` numbers them. */
  due: number;
  /** How many documents have a value that can't be read as a number of this sequence. */
  unreadable: number;
  /** How many numbered documents lack a scope path that has no default. */
  unscoped: number;
  /** How many values are stored more than once in a scope. `repair()` renumbers the copies. */
  duplicates: number;
  /** How many numbers are written in more than one way, such as `INV/1` and `INV-1`. */
  lookalikes: number;
  /**
   * How many numbers are missing between a counter's lowest and highest stored number. With
   * `gapless`, it counts from the first number that the counter issued to the last.
   */
  gaps: number;
  /** How many counters would issue a value that is already stored. `seed()` mends them. */
  behind: number;
  /**
   * How many scopes have `settings` that are not valid. The other counts leave their documents out.
   */
  invalidSettings: number;
  /** Whether the collection has the sequence's unique index, and none from earlier options. */
  index: IndexState;
  /** The ten commonest patterns among unreadable values. */
  shapes: Shape[];
  /** Up to ten examples of each finding. */
  samples: {
    /** The `_id`s of documents without a value. */
    unnumbered: unknown[];
    /** The `_id`s of documents whose value can't be read. */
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

/** Audits the documents and counters that the filter selects. */
export async function audit(sequence: Sequence, filter: Filter): Promise<AuditResult> {
  const { definition } = sequence;
  await requireKnownPeriod(sequence, filter);
  const indexes = await indexesOf(sequence);
  const result = emptyResult(indexes.state);
  const filteredScan = new FilteredScan(sequence, filter);
  const numbersByCounter = new NumbersByCounter(filteredScan);
  const duplicates = new Duplicates(filteredScan);
  const shapes = new Shapes();
  const keysWithoutDefault = scopeKeysOf(sequence).filter(
    (_, index) => constantDefaultOf(sequence.scope[index]) === undefined,
  );

  if (definition.gapless) await numbersByCounter.noteCounters();
  for await (const rows of filteredScan.rows()) {
    for (const row of rows) {
      numbersByCounter.add(row);
      if (!filteredScan.selectsRow(row)) continue;
      duplicates.add(row);
      // A sharer's document can fill a gap or be a duplicate, but the totals are of this model alone.
      if (row.isShared) continue;
      countRow(result, row, shapes);
      const { stored } = row;
      if (isBlank(stored.value)) continue;
      if (keysWithoutDefault.some((key) => !(key in stored))) result.unscoped++;
    }
  }

  // A gapless counter has gaps even if all of its documents are gone.
  const counters = await numbersByCounter.finish(
    (stored) => Boolean(definition.gapless) && expectsDocuments(sequence, stored),
  );
  for (const counter of counters) {
    countGaps(result, sequence, numbersByCounter, counter);
    countIfBehind(result, sequence, counter);
  }
  await countCopies(result, sequence, duplicates);

  result.due = result.unnumbered;
  if (result.unnumbered > 0 && definition.when) {
    const match = filteredScan.matchIn(sequence);
    const options = { session: filter.session };
    result.due = await countDue(sequence, match, options, (slot) => isSelected(filteredScan, slot));
  }
  result.shapes = shapes.commonest();
  result.invalidSettings = filteredScan.invalid.length;
  result.samples.invalidSettings = filteredScan.invalid
    .slice(0, SAMPLE_SIZE)
    .map(({ scope, error }) => ({ scope: namedScope(definition, scope), message: error.message }));
  return result;
}

function emptyResult(index: IndexState): AuditResult {
  return {
    total: 0,
    unnumbered: 0,
    due: 0,
    unreadable: 0,
    unscoped: 0,
    duplicates: 0,
    lookalikes: 0,
    gaps: 0,
    behind: 0,
    invalidSettings: 0,
    index,
    shapes: [],
    samples: {
      unnumbered: [],
      unreadable: [],
      duplicates: [],
      lookalikes: [],
      gaps: [],
      behind: [],
      invalidSettings: [],
    },
  };
}

function countRow(result: AuditResult, { stored, number }: Row, shapes: Shapes): void {
  result.total++;
  if (number !== undefined) return;
  const finding = isBlank(stored.value) ? 'unnumbered' : 'unreadable';
  result[finding]++;
  addSample(result.samples[finding], stored._id);
  if (finding === 'unreadable') shapes.add(stored.value);
}

function countGaps(
  result: AuditResult,
  sequence: Sequence,
  numbersByCounter: NumbersByCounter,
  counter: CounterNumbers,
): void {
  const { steps, gapless } = sequence.definition;
  const [start, end] = gapless
    ? [numbersByCounter.startOf(counter), numbersByCounter.endOf(counter)]
    : numbersByCounter.rangeOf(counter);
  let missing = 0;
  for (const [from, to] of numbersByCounter.missingRuns(counter, start, end)) {
    missing += Number((to - from) / steps.step) + 1;
  }
  result.gaps += missing;
  if (missing > 0) addSample(result.samples.gaps, { ...nameOf(sequence, counter.id), missing });
}

function countIfBehind(
  result: AuditResult,
  sequence: Sequence,
  { id, exact, last }: CounterNumbers,
): void {
  const { definition } = sequence;
  const { steps, autoSeed } = definition;
  if (exact === undefined || steps.cycle) return;
  // A counter that doesn't exist yet will be seeded when it is first used.
  if (last === undefined && autoSeed) return;
  const next = (last ?? origin(steps)) + steps.step;
  if (isPast(steps, next, exact)) return;
  result.behind++;
  addSample(result.samples.behind, {
    ...nameOf(sequence, id),
    last: last === undefined ? null : reportedNumber(definition, last),
    highest: reportedNumber(definition, exact),
  });
}

/** One value, and the `_id`s of some documents that hold it. */
interface Copies {
  readonly value: unknown;
  readonly ids: unknown[];
}

/**
 * Counts duplicates and lookalikes. A duplicate is counted once, when a second document has its
 * value. A lookalike is counted once, when a second value has its number. So 'INV-1', 'INV-1' and
 * 'INV/1' are one duplicate and one lookalike.
 *
 * A sample holds the same array of `_id`s as `byValue`, so copies that are found later appear in
 * the sample too.
 */
async function countCopies(
  result: AuditResult,
  sequence: Sequence,
  duplicates: Duplicates,
): Promise<void> {
  const byValue = new Map<string, Copies>();
  const byNumber = new Map<string, Copies[]>();
  const alike: [CounterName, Copies[]][] = [];
  for await (const { row, valueKey, numberKey } of duplicates.suspects()) {
    const name = nameOf(sequence, row.scope.counterIn(numberKey ? row.issuedIn : null));
    const copies = getOrCreate(byValue, valueKey, () => ({ value: row.stored.value, ids: [] }));
    addSample(copies.ids, row.stored._id);
    if (copies.ids.length === 2) {
      result.duplicates++;
      addSample(result.samples.duplicates, { ...name, ...copies });
    }
    const isNewValue = copies.ids.length === 1;
    if (!isNewValue || !numberKey) continue;
    const valuesOfNumber = getOrCreate(byNumber, numberKey, () => []);
    addSample(valuesOfNumber, copies);
    if (valuesOfNumber.length !== 2) continue;
    result.lookalikes++;
    addSample(alike, [name, valuesOfNumber]);
  }
  result.samples.lookalikes = alike.map(([name, valuesOfNumber]) => ({
    ...name,
    values: valuesOfNumber.map(({ value }) => value),
    ids: valuesOfNumber.flatMap(({ ids }) => ids).slice(0, SAMPLE_SIZE),
  }));
}

/** Whether the slot would get its number from a counter that the filter selects. */
function isSelected(filteredScan: FilteredScan, slot: Slot): boolean {
  const scope = filteredScan.scopes.find(
    scopeFrom(filteredScan.sequence, (readPath) => valueOfReadPath(slot, readPath)),
  );
  const counted = scope?.canonical.sequence;
  if (!counted) return false;
  const date = counted.date && valueOfReadPath(slot, counted.date);
  return filteredScan.selects(scope, periodOfStored(counted, date));
}
