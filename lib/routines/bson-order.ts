import { types } from 'node:util';
import { collationOf, type Sequence } from '../model/sequence';
import { bsonTypeOf } from '../support/data';
import { canonicalScopeValue, scopeJson } from '../values/scope';

/** Compares lists of stored values, item by item, as MongoDB sorts them. Objects and arrays go by their JSON. */
export function bsonOrder(
  sequence: Sequence,
): (a: readonly unknown[], b: readonly unknown[]) => number {
  const { locale, numericOrdering: numeric } = collationOf(sequence) ?? {};
  const collator = locale ? new Intl.Collator(locale.split(/[_@]/)[0], { numeric }) : undefined;
  const compare = (one: unknown, other: unknown): number => {
    const [[type, a], [otherType, b]] = [sortKeyOf(one), sortKeyOf(other)];
    if (type !== otherType) return type - otherType;
    if (collator && typeof one === 'string') return collator.compare(String(a), String(b));
    return a < b ? -1 : a > b ? 1 : 0;
  };
  return (a, b) => a.reduce<number>((order, item, index) => order || compare(item, b[index]), 0);
}

/** The place of the value's type among BSON's, and what orders it within that. */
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
