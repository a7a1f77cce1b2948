/** Which documents to read for some scopes or counters, in a form that the default index serves. */
import { types } from 'node:util';
import { constantDefaultOf } from '../schema/inputs';
import { collationOf, type Sequence } from '../schema/sequences';
import { indexesPeriod, numberedBounds } from '../schema/unique-index';
import { pad } from '../sequence/calendar';
import { rangesOfPeriod } from '../sequence/period-ranges';
import { scopeJson, type CounterId } from '../sequence/scope';
import { repeatsBetweenPeriods, scopeTexts } from '../sequence/values';
import { groupBy } from '../support/batches';
import type { Data } from '../support/data';
import { isShown } from './lacking-scope';
import type { Selection } from './reading';
import { spellingsOf } from './scope-spellings';

/** A value for each scope path. Undefined stands for any. */
type Scope = readonly unknown[];

/** A scope of `series`, in the order of the paths of a model that shares it. */
export function scopeIn(source: Sequence, series: Sequence, scope: Scope): Scope {
  return source.scope.map(({ name }) => scope[series.definition.scope.indexOf(name)]);
}

/** Selects at least the documents that count for these scopes. */
export function inScopes(source: Sequence, scopes: readonly Scope[], withLacking = true): Data {
  const filter: Data = {};
  source.scope.forEach((input, index) => {
    const wanted = scopes.map((scope) => scope[index]);
    const values = wanted.flatMap((value) => spellingsOf(source, input, value));
    if (withLacking && takesLacking(source, index, wanted)) values.push(null);
    // `$in` would run a regex, and can't find the array element that lacks a path.
    if (
      wanted.includes(undefined) ||
      values.some((value) => types.isRegExp(value) || (value === null && !input.inRoot))
    )
      return;
    filter[input.path] = { $in: values };
  });
  return filter;
}

function takesLacking(source: Sequence, index: number, wanted: readonly unknown[]): boolean {
  const constant = constantDefaultOf(source.scope[index]);
  return (
    isShown(source, index) ||
    (constant !== undefined && wanted.some((value) => scopeJson(value) === scopeJson(constant)))
  );
}

/** The ranges of text that can hold values of this counter, if they leave any out. */
export function rangesOf(
  source: Sequence,
  { scope, period }: CounterId,
): ReturnType<typeof rangesOfPeriod> {
  // Under a collation, text sorts in another order.
  if (!period || collationOf(source)) return undefined;
  // With the period in the index, that finds the values in other formats.
  const definition = indexesPeriod(source)
    ? { ...source.definition, alsoRead: [] }
    : source.definition;
  return rangesOfPeriod(definition, scopeTexts(scope), period);
}

/** Selects at least the documents with the highest numbers of these counters. */
export function selectionsFor(
  source: Sequence,
  ids: readonly CounterId[],
  mayUnite: boolean,
): Selection[] {
  const assumed = ids.length === 1 ? ids[0].scope : undefined;
  const alike = groupBy(ids, (id) => JSON.stringify([id.period, rangesOf(source, id)]));
  const branches = [...alike.values()].flatMap((group) => {
    const inScope = inScopes(
      source,
      group.map(({ scope }) => scope),
    );
    return boundsOf(source, group[0]).map((bound) => ({ ...inScope, ...bound }));
  });
  const top = mayUnite && ids.length === 1 ? furthestNumber(source, ids[0]) : undefined;
  if (!top) return [{ match: { $or: branches }, assumed }];
  // The numbers are read from the end of the index, so what is left is text, and documents that lack a path.
  const rest = branches.filter((branch) => scopeJson(branch) !== scopeJson(top));
  const lacking = source.scope
    .map(({ path }) => path)
    .filter((path) => rest.some((branch) => scopeJson(branch[path]) !== scopeJson(top[path])));
  const narrowed = rest.flatMap((branch) =>
    lacking.length > 0 &&
    scopeJson({ ...branch, ...inScopes(source, [ids[0].scope], false) }) === scopeJson(top)
      ? lacking.map((path) => ({ ...branch, [path]: { $in: [null] } }))
      : branch,
  );
  return [
    { match: { $or: narrowed }, assumed },
    { match: top, furthestOnly: true },
  ];
}

/** Each repeats a bound of the partial index. */
function boundsOf(source: Sequence, id: CounterId): Data[] {
  const { path, periodPath, definition, containers } = source;
  const { number, text } = numberedBounds();
  const all = [{ [path]: number }, { [path]: text }];
  const byPeriod =
    id.period && periodPath && containers.length === 0
      ? periodConditions(id.period).flatMap((condition) =>
          all.map((bound) => ({ [periodPath.path]: condition, ...bound })),
        )
      : undefined;
  const inRanges = rangesOf(source, id)?.map(({ from, to }) => ({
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
