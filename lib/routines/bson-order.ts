/** Sorts stored values on the client in the order that MongoDB would give them. */
import { types } from 'node:util';
import { collationOf, type Sequence } from '../model/sequence';
import { bsonTypeOf } from '../support/data';
import { canonicalScopeValue, scopeJson } from '../values/scope';

/**
 * Returns a function that compares two lists of stored values, item by item. Objects and arrays are
 * ordered by their JSON.
 */
export function bsonOrder(
  sequence: Sequence,
): (a: readonly unknown[], b: readonly unknown[]) => number {
  const { locale, numericOrdering: numeric } = collationOf(sequence) ?? {};
  const collator = locale ? new Intl.Collator(locale.split(/[_@]/)[0], { numeric }) : undefined;
  const compare = (left: unknown, right: unknown): number => {
    const [leftType, leftKey] = sortKeyOf(left);
    const [rightType, rightKey] = sortKeyOf(right);
    if (leftType !== rightType) return leftType - rightType;
    if (collator && typeof left === 'string') {
      return collator.compare(String(leftKey), String(rightKey));
    }
    if (leftKey < rightKey) return -1;
    return leftKey > rightKey ? 1 : 0;
  };
  return (a, b) => a.reduce<number>((order, item, index) => order || compare(item, b[index]), 0);
}

/**
 * Returns the rank of the value's type in BSON's order, and a key that orders values of that type.
 */
function sortKeyOf(given: unknown): [number, string | number | bigint] {
  const value = canonicalScopeValue(given);
  const type = bsonTypeOf(value);
  if (value === null) return [0, 0];
  if (typeof value === 'number' || typeof value === 'bigint') return [1, value];
  if (type === 'Decimal128') return [1, Number(String(value))];
  if (typeof value === 'string') return [2, value];
  if (type === 'Binary') return [4, (value as Buffer).toString('hex')];
  if (type === 'ObjectId') return [5, String(value)];
  if (typeof value === 'boolean') return [6, Number(value)];
  return types.isDate(value) ? [7, value.getTime()] : [3, scopeJson(value)];
}
