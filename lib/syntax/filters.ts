/**
 * Reads and extends query filters, without asking the server.
 *
 * The hard part is the document that an upsert starts from. The server builds it from the filter's
 * equality conditions, so `{ tenant: 'a', total: { $gt: 5 } }` starts from `{ tenant: 'a' }`. The
 * plugin must know that document beforehand, to choose the counter. But the server simplifies a
 * filter first, and each version does so differently. Where the versions may disagree, the value is
 * `UNKNOWN`, so that the plugin refuses the write and doesn't guess.
 */
import { types } from 'node:util';
import { copyTree, isPlainObject, serializable, type Data } from '../support/data';
import { setValueAt } from '../support/paths';
import { scopeJson } from '../values/scope';

/** This stands in place of a value that only the server knows. */
export const UNKNOWN = Symbol('unknown');

/** The operators that take a list of filters. */
export const LOGICAL_OPERATORS = ['$and', '$or', '$nor'];

type Equality = [path: string, value: unknown];

/** Whether the value is an object such as `{ $gt: 5 }`, as opposed to data. */
export function isOperatorObject(value: unknown): value is Data {
  return isPlainObject(value) && Object.keys(value).some((key) => key.startsWith('$'));
}

/** Writes a value as JSON without case and accents, which a collation may ignore. */
export function looseJson(value: unknown): string {
  return scopeJson(value).normalize('NFKD').replace(/\p{M}/gu, '').toUpperCase();
}

/** Returns the document that an upsert starts from, which has the filter's equality conditions. */
export function documentFromFilter(filter: Data): Data {
  const document = {};
  // The server may simplify a filter that can't match, and lose its equalities on the way.
  const isDoubtful = hasEmptyList(filter);
  for (const [path, value] of equalitiesOf(filter)) {
    setValueAt(document, path.split('.'), isDoubtful ? UNKNOWN : copyTree(value));
  }
  return document;
}

/** Lists the paths that the filter fixes to one value, each with that value or `UNKNOWN`. */
function equalitiesOf(filter: Data): Equality[] {
  return Object.entries(filter).flatMap(([key, condition]): Equality[] => {
    if (!key.startsWith('$')) return valuesOf(condition).map((value) => [key, value]);
    if (!Array.isArray(condition)) return [];
    if (key === '$and') return condition.flatMap(equalitiesOf);
    return key === '$or' ? equalitiesOfOr(condition) : [];
  });
}

/**
 * An `$or` with several branches fixes no value, unless the server reduces it to one branch. It may
 * do so if a branch can't match, or if all branches look alike.
 */
function equalitiesOfOr(filters: Data[]): Equality[] {
  const branches = filters.map(equalitiesOf);
  if (branches.length === 1) return branches[0];
  const mayBeReduced = hasEmptyList(filters) || new Set(branches.map(branchText)).size === 1;
  return mayBeReduced ? branches.flat().map(([path]) => [path, UNKNOWN]) : [];
}

/**
 * Returns a text for comparing the branches of an `$or`. It ignores the order of their equalities,
 * and case and accents, because the server may treat branches that differ only so as duplicates.
 */
function branchText(branch: Equality[]): string {
  // `UNKNOWN` is a symbol, which `sort` can't turn into text.
  const sortable = branch.map(([path, value]) => [path, value === UNKNOWN ? true : value]);
  return looseJson(sortable.sort());
}

/** Lists the values that the condition on one path requires it to equal. */
function valuesOf(condition: unknown): unknown[] {
  if (!isOperatorObject(condition)) return types.isRegExp(condition) ? [] : [condition];
  const { $in, $all } = condition;
  const values = '$eq' in condition ? [condition.$eq] : [];
  if (Array.isArray($all)) {
    values.push(...$all.filter((item) => !isOperatorObject(item)).flatMap(valuesOf));
  }
  if (Array.isArray($in)) values.push(...valuesOfIn($in));
  return values;
}

/** An `$in` is an equality if all its items are equal. For 'a' and 'A', the collation decides. */
function valuesOfIn(items: unknown[]): unknown[] {
  if (items.length === 0) return [];
  const [first] = items;
  const mayBeEqual = items.every((item) => looseJson(item) === looseJson(first));
  if (!mayBeEqual) return [];
  const areEqual = new Set(items.map(scopeJson)).size === 1;
  return areEqual ? valuesOf(first) : [UNKNOWN];
}

/** Whether a filter has an empty `$in` or `$all`, which matches nothing, outside any negation. */
function hasEmptyList(node: unknown): boolean {
  if (Array.isArray(node)) return node.some(hasEmptyList);
  if (!isPlainObject(node)) return false;
  return Object.entries(node).some(([key, value]) => {
    if (key === '$in' || key === '$all') return Array.isArray(value) && value.length === 0;
    if (key === '$nor' || key === '$not') return false;
    return hasEmptyList(value);
  });
}

/** Returns a filter's values by path, or undefined if it has anything but plain equalities. */
export function plainEqualitiesOf(filter: Data): Map<string, unknown> | undefined {
  const equalities = new Map<string, unknown>();
  for (const [path, condition] of Object.entries(filter)) {
    const isEq = isOperatorObject(condition) && Object.keys(condition).join() === '$eq';
    const value = serializable(isEq ? condition.$eq : condition);
    // The paths are used in aggregations, which don't read 'tags.0' as a position in an array.
    const isPlainPath = !path.startsWith('$') && !/\.\d+(\.|$)/.test(path);
    if (!isPlainPath || isOperatorObject(value) || types.isRegExp(value)) return undefined;
    equalities.set(path, value ?? null);
  }
  return equalities;
}

/**
 * Lists the paths that a filter reads. Operators such as `$expr` and `$text` are listed by name.
 */
export function pathsInFilter(filter: Data): string[] {
  return Object.entries(filter).flatMap(([key, condition]) =>
    LOGICAL_OPERATORS.includes(key) && Array.isArray(condition)
      ? condition.flatMap(pathsInFilter)
      : key,
  );
}

/**
 * Whether the filter can be combined with others, so that one command asks about many writes.
 * Callers join filters with `$or`, or put them into an aggregation. The server restricts `$text`,
 * `$where`, `$near` and `$nearSphere` in those places.
 */
export function isCombinable({ filter }: { filter: Data }): boolean {
  const isTextOrCode = pathsInFilter(filter).some((path) => path === '$text' || path === '$where');
  return !isTextOrCode && !sortsByDistance(filter);
}

function sortsByDistance(filter: Data): boolean {
  return Object.entries(filter).some(([key, condition]) => {
    if (key === '$and' && Array.isArray(condition)) return condition.some(sortsByDistance);
    return isPlainObject(condition) && ('$near' in condition || '$nearSphere' in condition);
  });
}

/** Whether the filter can match only the document with one given `_id`. */
export function namesOneId(filter: Data): boolean {
  const { _id } = documentFromFilter(filter);
  return _id !== undefined && _id !== UNKNOWN;
}

/**
 * Narrows a filter to the document with this `_id`, which the caller has found with that filter.
 * The other conditions stay, so the write misses if the document has stopped meeting them. A filter
 * that already names one `_id` is returned as it is.
 */
export function pinnedTo(filter: Data, _id: unknown): Data {
  if (namesOneId(filter)) return filter;
  return '_id' in filter
    ? { $and: [filter, { _id: { $eq: _id } }] }
    : { ...filter, _id: { $eq: _id } };
}

/** Narrows a filter to the documents that meet none of the conditions. */
export function excluding(filter: Data, conditions: readonly Data[]): Data {
  if (conditions.length === 0) return filter;
  return { ...filter, $nor: [filter.$nor ?? [], conditions].flat() };
}

/** Narrows a filter to the documents that also meet the condition. */
export function requiring(filter: Data, condition: Data): Data {
  return { ...filter, $and: [filter.$and ?? [], condition].flat() };
}

/**
 * Makes a filter match nothing. The original stays in it, so the server still reports its errors.
 */
export function matchingNothing(filter: Data): Data {
  return requiring(filter, { _id: { $in: [] } });
}

/**
 * Adapts the filter of an upserting replacement that the plugin sends as a pipeline. It sends one
 * that way because a pipeline can keep the stored number while it replaces the rest.
 *
 * When a replacement upserts, the server takes only `_id` from its filter. For a pipeline it takes
 * every equality, and fails if two of them overlap, as in `{ a: { b: 1 }, 'a.b': 1 }`. Such a
 * filter is moved into an `$or`, from which the server takes no equalities. Its `_id` is repeated
 * outside the `$or`, so that an inserted document still gets it.
 */
export function forReplacementPipeline(filter: Data): Data {
  const equalities = equalitiesOf(filter);
  const prefixes = equalities.map(([path]) => `${path}.`);
  const hasOverlap = prefixes.some((prefix, index) =>
    prefixes.some((other, otherIndex) => otherIndex !== index && other.startsWith(prefix)),
  );
  if (!hasOverlap) return filter;

  const ids = equalities.filter(([path]) => path === '_id').map(([, value]) => value);
  // Two equalities on _id fail a replacement too, and an unknown one can't be repeated outside.
  if (ids.length > 1 || ids[0] === UNKNOWN) return filter;
  // No _id is a regex, so the second branch matches nothing. It keeps the `$or` from being reduced.
  const $or = [filter, { _id: { $type: 'regex' } }];
  return ids.length === 1 ? { _id: { $eq: ids[0] }, $or } : { $or };
}
