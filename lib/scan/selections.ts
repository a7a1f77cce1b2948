/** Which documents to read for some scopes or counters, in a form that the default index serves. */
import { types } from 'node:util';
import { collationOf, isInMap, type ReadPath, type Sequence } from '../model/sequence';
import { indexesPeriod, numberedBounds } from '../model/unique-index';
import { groupBy } from '../support/batches';
import type { Data } from '../support/data';
import { pad } from '../values/calendar';
import { rangesOfPeriod } from '../values/period-ranges';
import { scopeText, type CounterId } from '../values/scope';
import { repeatsBetweenPeriods, scopeTexts } from '../values/values';
import { isShown, takesLacking } from './lacking-scope';
import type { Scope } from './scopes';

/** Some documents of one model. */
export interface Selection {
  readonly match?: Data;
  /** Read only the one that is furthest along. For a field that `match` limits to numbers. */
  readonly furthestOnly?: boolean;
  /** Joins the `$project` of the sequence's own paths. */
  readonly projection?: Data;
}

/** A counter whose stored values are to be read. Its sequence has the scope's settings. */
export interface WantedCounter {
  readonly sequence: Sequence;
  readonly id: CounterId;
}

/** A scope of `series`, in the order of the paths of a model that shares it. */
export function scopeIn(source: Sequence, series: Sequence, scope: Scope): Scope {
  return source.scope.map(({ name }) => scope[series.definition.scope.indexOf(name)]);
}

/** Selects at least the documents that count for these scopes. */
export function inScopes(source: Sequence, scopes: readonly Scope[], withLacking = true): Data {
  const filter: Data = {};
  source.scope.forEach((readPath, index) => {
    if (isInMap(readPath)) return;
    const wanted = scopes.map((scope) => scope[index]);
    const values = wanted.flatMap((value) => spellingsOf(source, readPath, value));
    if (withLacking && takesLacking(source, index, wanted)) values.push(null);
    // `$in` would run a regex, and can't find the array element that lacks a path.
    if (
      wanted.includes(undefined) ||
      values.some((value) => types.isRegExp(value) || (value === null && !readPath.inRoot))
    )
      return;
    filter[readPath.path] = { $in: values };
  });
  return filter;
}

/** Imports and lean inserts store an ObjectId as hex, or a number as text. The schema reads them as one scope. */
export function spellingsOf(
  { connection }: Sequence,
  { type }: ReadPath,
  value: unknown,
): unknown[] {
  const instance = type?.instance ?? '';
  if (value !== null && ['ObjectId', 'Number', 'Int32', 'BigInt'].includes(instance))
    return [value, scopeText(value) ?? value];
  if (instance !== 'String' || typeof value !== 'string') return [value];
  if (/^[0-9a-f]{24}$/.test(value)) return [value, new connection.base.Types.ObjectId(value)];
  return String(Number(value)) === value ? [value, Number(value)] : [value];
}

/** The ranges of text that can hold values of this counter, if they leave any out. */
export function rangesOf({
  sequence: source,
  id: { scope, period },
}: WantedCounter): ReturnType<typeof rangesOfPeriod> {
  // Under a collation, text sorts in another order.
  if (!period || collationOf(source)) return undefined;
  // With the period in the index, that finds the values in other formats.
  const definition = indexesPeriod(source)
    ? { ...source.definition, alsoRead: [] }
    : source.definition;
  return rangesOfPeriod(definition, scopeTexts(scope), period);
}

/** Selects at least the documents with the highest numbers of these counters. */
export function selectionsFor(counters: readonly WantedCounter[]): Selection[] {
  if (counters.length === 0) return [];
  const [{ sequence: source, id }] = counters;
  if (isInMap(source))
    return [
      {
        match: inScopes(
          source,
          counters.map((one) => one.id.scope),
        ),
      },
    ];
  const top = counters.length === 1 ? furthestNumber(source, id) : undefined;
  if (!top) return [{ match: { $or: branchesFor(counters) } }];
  // The scope's numbers are read from the end of the index. That leaves the other bounds, and the documents that lack a path.
  const inScope = inScopes(source, [id.scope]);
  const [topBound, ...otherBounds] = boundsOf(counters[0]);
  const lacking = source.scope.filter(
    (_, index) => id.scope[index] !== null && takesLacking(source, index, [id.scope[index]]),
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

/** Scopes share a branch wherever they have the same bound, whatever their formats. */
function branchesFor(counters: readonly WantedCounter[]): Data[] {
  const alike = [...groupBy(counters, ({ sequence }) => sequence).values()].flatMap((group) => [
    ...groupBy(group, (one) => JSON.stringify([one.id.period, rangesOf(one)])).values(),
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

/** MongoDB uses a partial index only if the query repeats its filter, so each branch does. For plain numbers, the first is that of this period's numbers. */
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
  if (inRanges) return [...inRanges, ...((indexesPeriod(source) && byPeriod) || [all[0]])];
  // Other settings may have put a value that shows this period under another.
  return byPeriod && (!definition.settings || repeatsBetweenPeriods(definition)) ? byPeriod : all;
}

/** A document of this period has it, or is old and has none, or has a longer or shorter one from other settings. */
function periodConditions(period: string): Data[] {
  const wider = [4, 7]
    .filter((length) => length < period.length)
    .map((length) => period.slice(0, length));
  // A fiscal year reaches into the next. '.' is the character after '-'.
  if (period.length > 4) wider.push(pad(Number(period.slice(0, 4)) - 1, 4));
  const ends = period.length === 4 ? [period, pad(Number(period) + 1, 4)] : [period];
  return [
    { $eq: period },
    { $in: [null, '', ...wider] },
    numberedBounds().number,
    ...ends.map((one) => ({ $gt: `${one}-`, $lt: `${one}.` })),
  ];
}

/** For a plain number, the filter whose furthest match is enough to read. */
function furthestNumber(source: Sequence, id: CounterId): Data | undefined {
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
