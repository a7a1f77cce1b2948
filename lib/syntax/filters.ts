/** What can be told from a filter without the server. */
import { types } from 'node:util';
import { copyTree, isPlainObject, serializable, type Data } from '../support/data';
import { setValueAt } from '../support/paths';
import { scopeJson } from '../values/scope';

/** Stands for a value that only the server knows. */
export const UNKNOWN = Symbol('unknown');

type Equality = [path: string, value: unknown];

export function isOperatorObject(value: unknown): value is Data {
  return isPlainObject(value) && Object.keys(value).some((key) => key.startsWith('$'));
}

/** The same for values that a collation may hold equal. */
export function looseJson(value: unknown): string {
  return scopeJson(value).normalize('NFKD').replace(/\p{M}/gu, '').toUpperCase();
}

/** The document that an upsert starts from: the filter's equality conditions. */
export function documentFromFilter(filter: Data): Data {
  const base = {};
  const isDoubtful = hasEmptyList(filter);
  for (const [path, value] of equalitiesOf(filter))
    setValueAt(base, path.split('.'), isDoubtful ? UNKNOWN : copyTree(value));
  return base;
}

/** The server simplifies a filter before it takes equalities from it, and each version differently. */
function equalitiesOf(filter: Data): Equality[] {
  return Object.entries(filter).flatMap(([key, condition]): Equality[] => {
    if (!key.startsWith('$')) return valuesOf(condition).map((value) => [key, value]);
    if (!Array.isArray(condition) || (key !== '$and' && key !== '$or')) return [];
    const branches = condition.map(equalitiesOf);
    if (key === '$and' || branches.length === 1) return branches.flat();
    const spell = (branch: Equality[]): string =>
      looseJson(branch.map(([path, value]) => [path, value === UNKNOWN || value]).sort());
    const mayCollapse = hasEmptyList(condition) || new Set(branches.map(spell)).size === 1;
    return mayCollapse ? branches.flat().map(([path]) => [path, UNKNOWN]) : [];
  });
}

function valuesOf(condition: unknown): unknown[] {
  if (!isOperatorObject(condition)) return types.isRegExp(condition) ? [] : [condition];
  const { $in, $all } = condition;
  const values = '$eq' in condition ? [condition.$eq] : [];
  if (Array.isArray($all))
    values.push(...$all.filter((item) => !isOperatorObject(item)).flatMap(valuesOf));
  if (
    Array.isArray($in) &&
    $in.length > 0 &&
    $in.every((item) => looseJson(item) === looseJson($in[0]))
  ) {
    values.push(...(new Set($in.map(scopeJson)).size === 1 ? valuesOf($in[0]) : [UNKNOWN]));
  }
  return values;
}

function hasEmptyList(node: unknown): boolean {
  if (Array.isArray(node)) return node.some(hasEmptyList);
  if (!isPlainObject(node)) return false;
  return Object.entries(node).some(([key, value]) =>
    key === '$in' || key === '$all'
      ? Array.isArray(value) && value.length === 0
      : key !== '$nor' && key !== '$not' && hasEmptyList(value),
  );
}

/** For a filter of plain equalities and nothing else: its values, by path. */
export function plainEqualitiesOf(filter: Data): Map<string, unknown> | undefined {
  const equalities = new Map<string, unknown>();
  for (const [path, condition] of Object.entries(filter)) {
    const isEq = isOperatorObject(condition) && Object.keys(condition).join() === '$eq';
    const value = serializable(isEq ? condition.$eq : condition);
    // An aggregation doesn't read 'tags.0' as a position.
    if (/^\$|\.\d+(\.|$)/.test(path) || isOperatorObject(value) || types.isRegExp(value))
      return undefined;
    equalities.set(path, value ?? null);
  }
  return equalities;
}

/** The paths that a filter reads. `$expr`, `$text` and the like are given as they are. */
export function pathsOf(filter: Data): string[] {
  return Object.entries(filter).flatMap(([key, condition]) =>
    ['$and', '$or', '$nor'].includes(key) && Array.isArray(condition)
      ? condition.flatMap(pathsOf)
      : key,
  );
}

/** Whether the filter can stand inside an `$or` of an aggregation. */
export function isCombinable({ filter }: { filter: Data }): boolean {
  const isTextOrCode = pathsOf(filter).some((path) => path === '$text' || path === '$where');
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

/** Matches the same document, and no other. */
export function pinnedTo(filter: Data, _id: unknown): Data {
  if (namesOneId(filter)) return filter;
  return '_id' in filter
    ? { $and: [filter, { _id: { $eq: _id } }] }
    : { ...filter, _id: { $eq: _id } };
}

/** Matches the same documents, but none that meets one of the conditions. */
export function excluding(filter: Data, conditions: readonly Data[]): Data {
  if (conditions.length === 0) return filter;
  return { ...filter, $nor: [filter.$nor ?? [], conditions].flat() };
}

/** Matches those of the same documents that also meet the condition. */
export function requiring(filter: Data, condition: Data): Data {
  return { ...filter, $and: [filter.$and ?? [], condition].flat() };
}

/** Matches nothing, but is still checked by the server. */
export function matchingNothing(filter: Data): Data {
  return requiring(filter, { _id: { $in: [] } });
}

/**
 * A replacement takes only `_id` from its filter. Sent as a pipeline it would take every equality,
 * and fail where two name one path. The server takes none from inside an `$or`.
 */
export function forReplacementPipeline(filter: Data): Data {
  const equalities = equalitiesOf(filter);
  const paths = equalities.map(([path]) => `${path}.`);
  if (
    !paths.some((path, index) => paths.some((other, at) => at !== index && other.startsWith(path)))
  )
    return filter;
  const [id, again] = equalities.filter(([path]) => path === '_id');
  // Two equalities on _id fail a replacement too.
  if (again || id?.[1] === UNKNOWN) return filter;
  return { ...(id && { _id: { $eq: id[1] } }), $or: [filter, { _id: { $type: 'regex' } }] };
}
