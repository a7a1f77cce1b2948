/**
 * Turns a condition on a subdocument into a condition on its document, where an update names the
 * subdocument by a position. With the filter `{ 'lines._id': 7 }` and the condition `{ no: 3 }`:
 *
 *     lines.0     { 'lines.0.no': 3 }
 *     lines.$[]   { lines: { $elemMatch: { no: 3 } } }
 *     lines.$     { lines: { $elemMatch: { _id: 7, no: 3 } } }
 *
 * Where it can't be told which elements a position means, the condition covers all of them.
 */
import { isPlainObject, type Data } from '../support/data';
import type { Segments } from '../support/paths';
import { LOGICAL_OPERATORS } from './filters';

/** The parts of an update query that tell the server which elements `$` and `$[name]` stand for. */
export interface ElementSelection {
  readonly filter: Data;
  readonly arrayFilters?: readonly Data[];
}

/**
 * Returns a filter for documents in which a subdocument at `position` meets a condition.
 * `conditionFor` builds that condition. It is given the text to put before each of the
 * subdocument's paths, such as `'lines.0.'`.
 */
export function conditionAt(
  position: Segments,
  selection: ElementSelection,
  conditionFor: (prefix: string) => Data,
): Data {
  const depth = position.findIndex((segment) => segment.startsWith('$'));
  if (depth === -1) return conditionFor(position.map((segment) => `${segment}.`).join(''));
  const array = position.slice(0, depth).join('.');
  const inner = conditionAt(position.slice(depth + 1), selection, conditionFor);
  // In `grid.$[].$[]`, the inner array has no path, so its condition is a bare `$elemMatch`.
  const isArrayOfArrays = '$elemMatch' in inner;
  const match = isArrayOfArrays
    ? inner
    : { $and: [selectedBy(position[depth], array, selection), inner] };
  return array === '' ? { $elemMatch: match } : { [array]: { $elemMatch: match } };
}

/** Returns the condition on the elements that `$`, `$[]` or `$[name]` selects. `{}` means all. */
function selectedBy(operator: string, array: string, selection: ElementSelection): Data {
  if (operator === '$') {
    const conditions = elementConditionsIn(selection.filter, array);
    return conditions.length > 0 ? { $or: conditions } : {};
  }
  const name = operator.slice('$['.length, -1);
  const conditions = (selection.arrayFilters ?? []).map((filter) => withoutName(filter, name));
  return conditions.find((condition) => condition !== undefined) ?? {};
}

/**
 * Lists the filter's conditions on the array's elements. For `lines`, `{ 'lines._id': 7 }` gives
 * `[{ _id: 7 }]`. Different elements may meet different conditions, so `$` is only known to meet
 * one of them. A condition that names no paths, such as `{ lines: { $size: 2 } }`, gives `{}`,
 * which stands for every element.
 */
function elementConditionsIn(filter: Data, array: string): Data[] {
  return Object.entries(filter).flatMap(([key, condition]): Data[] => {
    if (key === '$and' && Array.isArray(condition)) {
      return condition.flatMap((part) => elementConditionsIn(part, array));
    }
    if (key.startsWith(`${array}.`)) return [{ [key.slice(array.length + 1)]: condition }];
    if (key !== array) return [];
    const match = isPlainObject(condition) ? condition.$elemMatch : undefined;
    const isOnPaths = isPlainObject(match) && !Object.keys(match).some(isValueOperator);
    return [isOnPaths ? match : {}];
  });
}

/**
 * Turns an array filter into a condition on the element. For the name 'line',
 * `{ 'line.text': 'a' }` gives `{ text: 'a' }`. The result is undefined if the filter is about
 * anything but paths under that name.
 */
function withoutName(filter: Data, name: string): Data | undefined {
  const result: Data = {};
  for (const [key, condition] of Object.entries(filter)) {
    if (key.startsWith(`${name}.`)) {
      result[key.slice(name.length + 1)] = condition;
      continue;
    }
    if (!LOGICAL_OPERATORS.includes(key) || !Array.isArray(condition)) return undefined;
    const parts = condition.map((part) => withoutName(part, name));
    if (parts.includes(undefined)) return undefined;
    result[key] = parts;
  }
  return result;
}

/**
 * Whether the key is an operator such as `$gt`, which tests an element itself and not its paths.
 */
function isValueOperator(key: string): boolean {
  return key.startsWith('$') && !LOGICAL_OPERATORS.includes(key);
}
