/**
 * Builds the filters that select the documents of some scopes or counters.
 *
 * A filter may select too much, because each row is judged again on the client. It must never
 * select too little, and the plugin's unique index must be able to serve it. Otherwise each new
 * counter would scan the whole collection.
 *
 * That index is partial: it holds only numbers and text that is not empty. MongoDB uses it only if
 * each branch of an `$or` repeats one of those conditions, which this file calls a bound. So the
 * tenant 'north' is selected by:
 *
 * { $or: [
 *   { tenant: { $in: ['north'] }, number: { $gte: -Infinity } },
 *   { tenant: { $in: ['north'] }, number: { $gt: '' } },
 * ] }
 */
import { types } from 'node:util';
import { collationOf, isInMap, type ReadPath, type Sequence } from '../model/sequence';
import { indexesPeriod, numberedBounds } from '../model/unique-index';
import { groupBy } from '../support/batches';
import type { Data } from '../support/data';
import { pad } from '../values/calendar';
import { rangesOfPeriod } from '../values/period-ranges';
import { scopeText, type CounterId } from '../values/scope';
import { repeatsBetweenPeriods, scopeTexts } from '../values/values';
import { isShown, acceptsLackingPath } from './lacking-scope';
import type { Scope } from './scopes';

/** Some documents of one model. */
export interface Selection {
  readonly match?: Data;
  /**
   * Whether to read only the document with the furthest number. `match` must then select only
   * numbers.
   */
  readonly furthestOnly?: boolean;
  /** More fields for the `$project` stage, besides the sequence's own paths. */
  readonly projection?: Data;
}

/** A counter whose stored values are to be read. Its sequence has the scope's settings. */
export interface WantedCounter {
  readonly sequence: Sequence;
  readonly id: CounterId;
}

/**
 * Puts a scope of `scanned` into the order of the scope paths of `source`, which is its sharer.
 */
export function scopeIn(source: Sequence, scanned: Sequence, scope: Scope): Scope {
  return source.scope.map(({ name }) => scope[scanned.definition.scope.indexOf(name)]);
}

/**
 * Builds a filter for at least the documents that count for these scopes. `withLacking` includes
 * documents that lack a scope path and may still count for one of the scopes.
 */
export function inScopes(source: Sequence, scopes: readonly Scope[], withLacking = true): Data {
  const filter: Data = {};
  source.scope.forEach((readPath, index) => {
    if (isInMap(readPath)) return;
    const wanted = scopes.map((scope) => scope[index]);
    const values = wanted.flatMap((value) => spellingsOf(source, readPath, value));
    if (withLacking && acceptsLackingPath(source, index, wanted)) values.push(null);
    // Undefined stands for any value, so the path gets no condition.
    if (wanted.includes(undefined)) return;
    // `$in` would run a regex as a pattern, and it can't find an array element that lacks a path.
    const defeatsIn = (value: unknown): boolean =>
      types.isRegExp(value) || (value === null && !readPath.inRoot);
    if (values.some(defeatsIn)) return;
    filter[readPath.path] = { $in: values };
  });
  return filter;
}

/**
 * Lists the ways in which a scope value may be stored. Imports and lean inserts can store an
 * ObjectId as hex, or a number as text, and the schema reads both as one scope.
 */
export function spellingsOf(
  { connection }: Sequence,
  { type }: ReadPath,
  value: unknown,
): unknown[] {
  const instance = type?.instance ?? '';
  if (value !== null && ['ObjectId', 'Number', 'Int32', 'BigInt'].includes(instance)) {
    return [value, scopeText(value) ?? value];
  }
  if (instance !== 'String' || typeof value !== 'string') return [value];
  if (/^[0-9a-f]{24}$/.test(value)) return [value, new connection.base.Types.ObjectId(value)];
  return String(Number(value)) === value ? [value, Number(value)] : [value];
}

/**
 * Returns the ranges of text that can hold this counter's values, such as all text that begins with
 * '2026-'. It returns undefined if ranges can't narrow the search.
 */
export function rangesOf({
  sequence: source,
  id: { scope, period },
}: WantedCounter): ReturnType<typeof rangesOfPeriod> {
  // Under a collation, text sorts in another order.
  if (!period || collationOf(source)) return undefined;
  // If the index has the period, it finds the values in other formats, so they need no ranges.
  const definition = indexesPeriod(source)
    ? { ...source.definition, alsoRead: [] }
    : source.definition;
  return rangesOfPeriod(definition, scopeTexts(scope), period);
}

/** Selects at least the documents with the highest numbers of these counters. */
export function selectionsFor(counters: readonly WantedCounter[]): Selection[] {
  if (counters.length === 0) return [];
  const [{ sequence: source, id }] = counters;
  if (isInMap(source)) {
    const scopes = counters.map((counter) => counter.id.scope);
    return [{ match: inScopes(source, scopes) }];
  }
  const top = counters.length === 1 ? furthestNumberFilter(source, id) : undefined;
  if (!top) return [{ match: { $or: branchesFor(counters) } }];
  // The highest plain number is read from the end of the index. A second selection covers what that
  // misses: the other bounds, and the documents that lack a scope path.
  const inScope = inScopes(source, [id.scope]);
  const [topBound, ...otherBounds] = boundsOf(counters[0]);
  const lacking = source.scope.filter(
    (_, index) => id.scope[index] !== null && acceptsLackingPath(source, index, [id.scope[index]]),
  );
  const numbersOfLacking = lacking.map(({ path }) => ({
    ...inScope,
    ...topBound,
    [path]: { $in: [null] },
  }));
  return [
    {
      match: {
        $or: [...numbersOfLacking, ...otherBounds.map((bound) => ({ ...inScope, ...bound }))],
      },
    },
    { match: top, furthestOnly: true },
  ];
}

/**
 * Builds the branches of the `$or`. To keep the query small, scopes share a branch wherever they
 * have the same bound, whatever their formats.
 */
function branchesFor(counters: readonly WantedCounter[]): Data[] {
  const bySequence = groupBy(counters, ({ sequence }) => sequence);
  const periodKey = (counter: WantedCounter): string =>
    JSON.stringify([counter.id.period, rangesOf(counter)]);
  const alike = [...bySequence.values()].flatMap((group) => [
    ...groupBy(group, periodKey).values(),
  ]);
  const parts = alike.flatMap((group) => {
    const [{ sequence }] = group;
    const shown = sequence.scope.map((_, index) => isShown(sequence, index));
    return boundsOf(group[0]).map((bound) => ({ group, bound, shown }));
  });
  const byBound = groupBy(parts, ({ bound, shown }) => JSON.stringify([bound, shown]));
  return [...byBound.values()].map((same) => {
    const scopes = same.flatMap(({ group }) => group.map(({ id }) => id.scope));
    return { ...inScopes(same[0].group[0].sequence, scopes), ...same[0].bound };
  });
}

/**
 * Lists the bounds that together cover a counter's values. Each repeats a condition of the partial
 * index, and becomes one branch of the `$or`. For the format '{YYYY}-{seq}' and the period '2026',
 * they cover the text that begins with '2026-', and every value that is stored as a number. Where
 * the text can't narrow the search, `periodField` does. Failing that, they cover all values.
 *
 * For plain numbers, the first bound selects this period's numbers, and `selectionsFor` relies on
 * that.
 */
function boundsOf(counter: WantedCounter): Data[] {
  const { sequence: source, id } = counter;
  const { path, periodPath, definition, containers } = source;
  const { number, text } = numberedBounds();
  const all = [{ [path]: number }, { [path]: text }];
  const byPeriod =
    id.period && periodPath && containers.length === 0
      ? periodConditions(id.period).flatMap((condition) =>
          all.map((bound) => ({ [periodPath.path]: condition, ...bound })),
        )
      : undefined;
  const inRanges = rangesOf(counter)?.map(({ from, to }) => ({
    [path]: { ...text, ...(from && { $gte: from }), ...(to && { $lt: to }) },
  }));
  if (inRanges) {
    // Ranges hold only text in a known format, so the other values need bounds of their own.
    const others = indexesPeriod(source) && byPeriod ? byPeriod : [{ [path]: number }];
    return [...inRanges, ...others];
  }
  if (!byPeriod) return all;
  // Other settings may have stored a value that shows this period under another `periodField`.
  const isPeriodFieldReliable = !definition.settings || repeatsBetweenPeriods(definition);
  return isPeriodFieldReliable ? byPeriod : all;
}

/**
 * Lists what `periodField` may hold in a document of this period. It may hold the period itself, or
 * nothing if the document is old. Other settings may have left a longer or a shorter period.
 */
function periodConditions(period: string): Data[] {
  // These are the lengths of a year, '2026', and of a month, '2026-03'.
  const wider = [4, 7]
    .filter((length) => length < period.length)
    .map((length) => period.slice(0, length));
  // A fiscal year reaches into the next calendar year. So the month '2026-03' may lie in the year
  // '2025', and the year '2026' may include months and days that begin with '2027-'.
  if (period.length > 4) wider.push(pad(Number(period.slice(0, 4)) - 1, 4));
  const prefixesOfShorter = period.length === 4 ? [period, pad(Number(period) + 1, 4)] : [period];
  return [
    { $eq: period },
    { $in: [null, '', ...wider] },
    // A number in `periodField` is not read as a period, so its document may be of any period.
    numberedBounds().number,
    // '.' is the character after '-', so this selects all that begins with the prefix and a '-'.
    ...prefixesOfShorter.map((prefix) => ({ $gt: `${prefix}-`, $lt: `${prefix}.` })),
  ];
}

/**
 * For a sequence of plain numbers, builds a filter of which only the furthest match needs to be
 * read. It returns undefined for any other sequence.
 */
function furthestNumberFilter(source: Sequence, id: CounterId): Data | undefined {
  const { template, formatter, reset } = source.definition;
  if (template || formatter || source.numberPath || source.containers.length > 0) return undefined;
  const inScope = inScopes(source, [id.scope], false);
  if (Object.keys(inScope).length < source.scope.length) return undefined;
  return {
    ...inScope,
    ...(reset && { [source.periodPath!.path]: { $eq: id.period } }),
    [source.path]: numberedBounds().number,
  };
}
