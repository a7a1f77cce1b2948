/**
 * Finds the highest stored number of each counter. Seeding, automatic or not, is built on this.
 *
 * A counter that is new must start after the values that the collection already holds. Those may be
 * in other formats, so there are two answers. With the format 'INV-{seq}' and the values 'INV-7'
 * and 'inv/9', the highest exact number is 7, and the highest by any reading is 9. Seeding uses 9,
 * because a gap does less harm than a duplicate. `restart` uses 7.
 *
 * "Highest" means furthest along, so it is the lowest number for a sequence that counts down.
 */
import { sequenceError } from '../errors';
import { collationOf, declaredOf, hasSettings, type Sequence } from '../model/sequence';
import { adaptedTo } from '../model/series';
import { groupBy, inBatches, toBatches } from '../support/batches';
import { getOrCreate } from '../support/maps';
import { show } from '../support/rules';
import { scopeJson } from '../values/scope';
import { furthest, isPast, lastCovering } from '../values/steps';
import { wholeNumberIn } from '../values/values';
import { warnOnce } from '../warnings';
import type { CursorOptions } from './cursor';
import { ShownScopes } from './lacking-scope';
import { isUnreadable, type Row } from './rows';
import { scan } from './scan';
import { Scopes, type KnownCounter } from './scopes';
import { rangesOf, scopeIn, selectionsFor, type Selection, type WantedCounter } from './selections';

/** What the stored values say about one counter. */
export interface Summary {
  /** The highest number among values that have the exact format and are stored in this scope. */
  exact?: bigint;
  /** The highest number by any reading, exact or loose. */
  highest?: bigint;
  /** The stored value that gave `highest`, if only a loose reading gave that number. */
  doubtful?: unknown;
  /** The highest number that is stored as text. It is set only if the field's type is a guess. */
  inText?: bigint;
}

/** Collects a `Summary` for each counter from the rows of a scan. */
export class Summaries extends Map<KnownCounter, Summary> {
  of(counter: KnownCounter): Summary {
    return getOrCreate(this, counter, () => ({}));
  }

  /**
   * A row can count for several counters. Its value and its `numberField` may name different
   * periods. And a document that lacks a scope path counts both for that path's default and for
   * the scope in which it is stored.
   */
  add(row: Row): void {
    const { number, fieldNumber, storedScope, source, stored } = row;
    if (number === undefined) return;
    const isInBothScopes = row.scope !== storedScope && !row.isInferred;
    const scopes = isInBothScopes ? [row.scope, storedScope] : [row.scope];
    for (const scope of scopes) {
      const isStoredScope = scope === storedScope;
      const isExact = isStoredScope && !row.isLoose;
      const byValue = this.of(scope.counterIn(row.period));
      addNumber(byValue, row, number, isExact, isExact ? undefined : stored.value);
      if (fieldNumber === undefined) continue;

      // The values of a format function can't be parsed, so `numberField` is their exact number.
      const isFieldExact = isStoredScope && Boolean(source.definition.formatter);
      const byField = this.of(scope.counterIn(row.fieldPeriod));
      addNumber(byField, row, fieldNumber, isFieldExact, isStoredScope ? undefined : stored.value);
    }
  }
}

/**
 * Raises a summary to one of a row's numbers. `doubtful` is the row's value, if it may not be of
 * this counter. With the format 'INV-{seq}', 'inv/9' raises `highest` to 9 and is kept for a warning.
 * If 'INV-9' follows, 9 is certain, and there is nothing to warn about.
 */
function addNumber(
  summary: Summary,
  { source, stored }: Row,
  number: bigint,
  isExact: boolean,
  doubtful: unknown,
): void {
  const { steps, isTypeGuessed } = source.definition;
  if (isExact) summary.exact = furthest(steps, number, summary.exact);
  if (isTypeGuessed && typeof stored.value === 'string') {
    summary.inText = furthest(steps, number, summary.inText);
  }
  const { highest } = summary;
  const removesDoubt = number === highest && !doubtful;
  if (highest === undefined || isPast(steps, number, highest) || removesDoubt) {
    summary.highest = number;
    summary.doubtful = doubtful;
  }
}

/** Each different set of ranges adds branches to one `$or`. */
const RANGE_SETS_IN_A_QUERY = 250;

/** About how many branches of the `$or` repeat one scope. It is used to estimate a query's size. */
const BRANCHES = 16;

/**
 * Summarizes the stored values of these counters, which are all of one sequence. It reads only
 * their scopes and periods.
 */
export async function summarize(
  counters: readonly WantedCounter[],
  limits: CursorOptions,
  onRow?: (row: Row) => void,
): Promise<Summary[]> {
  const found = new Map<WantedCounter, Summary>();
  for (const group of withOneVariantEach(counters)) {
    const sequence = declaredOf(group[0].sequence);
    const variants = new Map(
      group.map((counter) => [scopeJson(counter.id.scope), counter.sequence]),
    );
    const scopes = new Scopes(sequence, [], async (scope) =>
      hasSettings(sequence) ? variants.get(scopeJson(scope)) : sequence,
    );
    const wanted = await scopes.resolve(group.map(({ id }) => id.scope));
    const assumed = new ShownScopes(new Set(wanted));
    const summaries = new Summaries();
    for await (const batch of batchesForQueries(group)) {
      const select = (source: Sequence): Selection[] =>
        selectionsFor(batch.flatMap((counter) => asStoredBy(source, counter) ?? []));
      // Ranges of text are in binary order, whatever collation the collection has.
      const collation =
        collationOf(sequence) ?? (batch.some(rangesOf) ? { locale: 'simple' } : undefined);
      const cursor = { ...limits, collation };
      for await (const rows of scan(scopes, { select, assumed, cursor, highestOnly: true })) {
        for (const row of rows) {
          summaries.add(row);
          onRow?.(row);
        }
      }
    }
    group.forEach((counter, index) => {
      found.set(counter, summaries.of(wanted[index].counterIn(counter.id.period)));
    });
  }
  return counters.map((counter) => found.get(counter)!);
}

/**
 * Splits the counters so that no group has one scope under two different settings, because a scan
 * reads each scope in only one way. There is one group, unless a scope's settings have just
 * changed. A variant is the sequence with one scope's settings applied.
 */
function withOneVariantEach(counters: readonly WantedCounter[]): Iterable<WantedCounter[]> {
  const seen = new Map<string, Sequence[]>();
  return groupBy(counters, ({ sequence, id }) => {
    const variants = getOrCreate(seen, scopeJson(id.scope), () => []);
    if (!variants.includes(sequence)) variants.push(sequence);
    return variants.indexOf(sequence);
  }).values();
}

/** Splits the counters into batches that are small enough for one query each. */
async function* batchesForQueries(
  counters: readonly WantedCounter[],
): AsyncGenerator<WantedCounter[]> {
  const alike = groupBy(counters, (counter) => JSON.stringify(rangesOf(counter)));
  for await (const groups of inBatches(alike.values(), undefined, RANGE_SETS_IN_A_QUERY)) {
    // Each branch of the query repeats the scopes.
    yield* toBatches(groups.flat(), ({ id }) => BRANCHES * scopeJson(id.scope).length);
  }
}

/**
 * Describes the counter in the terms of `source`, which is the sequence itself or that of another
 * model which shares its series. The other model may have its own format and order of scope paths.
 */
function asStoredBy(source: Sequence, counter: WantedCounter): WantedCounter | undefined {
  const { sequence, id } = counter;
  if (source === declaredOf(sequence)) return counter;
  const adapted = adaptedTo(sequence, source);
  const scope = scopeIn(source, sequence, id.scope);
  return adapted && { sequence: adapted, id: { scope, period: id.period } };
}

/**
 * Finds the highest stored number of each counter by any reading, for automatic seeding. It warns
 * if that number comes from a doubtful value.
 */
export async function highestStored(
  counters: readonly WantedCounter[],
): Promise<(bigint | undefined)[]> {
  if (counters.length === 0) return [];
  const [{ sequence }] = counters;
  // The scan has no time limit, not even the client's own. A scan that timed out would begin again,
  // and never get further.
  const limits = sequence.connection.getClient()?.options?.timeoutMS ? { timeoutMS: 0 } : {};
  const summaries = await summarize(counters, limits, warnIfUnreadable);
  return summaries.map((summary) => {
    refuseIfStoredAsText(sequence, summary);
    if (summary.doubtful === undefined) return summary.highest;
    const problem = `a new counter starts after ${show(summary.doubtful)}, which doesn't have the exact format or lacks its scope. If that value is not of this series, call restart({ at }).`;
    warnOnce('NEXTVAL_LOOSE_VALUE', sequence, problem);
    return summary.highest;
  });
}

/**
 * Refuses to go on with numbers where the highest value is text and the field's type is only a
 * guess. The collection would hold both types, and a query would find only one of them.
 */
export function refuseIfStoredAsText({ name, definition }: Sequence, summary: Summary): void {
  const { inText, exact } = summary;
  if (!definition.isTypeGuessed || inText === undefined || inText !== exact) return;
  throw sequenceError(
    'INVALID_OPTION',
    name,
    `the highest stored value, '${inText}', is text, and nothing names the field's type. Set type: 'string' to go on with text. With type: 'number', queries will not find the old values.`,
  );
}

/** Warns about a value that can't be read, but only if it looks as if it holds a number. */
export function warnIfUnreadable(row: Row): void {
  const { value } = row.stored;
  if (!isUnreadable(row)) return;
  const looksLikeNumber =
    typeof value === 'string' ? /[0-9]/.test(value) : wholeNumberIn(value) !== undefined;
  if (!looksLikeNumber) return;
  warnOnce(
    'NEXTVAL_UNREADABLE_VALUE',
    row.source,
    `stored values such as ${show(value)} can't be read and were skipped, so their numbers may be issued again. Add their format to "alsoRead" and run seed(). audit() lists them.`,
  );
}

/**
 * Returns the last number that each of these counters must hold at least, so that it issues no
 * value that is already stored. The counters are all of one sequence.
 */
export async function lastsCoveringStored(counters: readonly WantedCounter[]): Promise<bigint[]> {
  const { definition, seededFrom } = counters[0].sequence;
  // `Counter.increment` has no documents of its own. It is seeded from a model that has a sequence
  // of the same name.
  if (seededFrom) {
    return lastsCoveringStored(counters.map(({ id }) => ({ id, sequence: seededFrom })));
  }
  const highest = definition.autoSeed ? await highestStored(counters) : [];
  return counters.map(({ sequence }, index) =>
    lastCovering(sequence.definition.steps, highest[index]),
  );
}
