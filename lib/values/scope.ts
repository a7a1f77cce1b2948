/**
 * Gives the values of scope paths one spelling, as JSON and as text.
 *
 * MongoDB holds 5, `Long(5)` and `Decimal128('5.0')` equal, and so does a unique index. If each had
 * a counter of its own, they would give the same numbers inside one scope. So every scope value is
 * first made canonical, which turns all three into 5, and counters are told apart by its JSON.
 */
import { types } from 'node:util';
import { bsonTypeOf, isPlainObject, serializable } from '../support/data';
import type { Day } from './calendar';
import { INT64, SAFE_INTEGERS, within } from './steps';

/**
 * This names one counter of a sequence, by the values of the scope paths in order, and the period.
 */
export interface CounterId {
  readonly scope: readonly unknown[];
  readonly period: string | null;
}

/** The counter that a new value comes from, and the date that the value may show. */
export interface DatedCounterId extends CounterId {
  readonly date?: Date;
  readonly day?: Day;
}

/**
 * Returns the one spelling for values that MongoDB holds equal: `Long(5)` and `Decimal128('5.0')`
 * both give 5. A decimal is converted only if it is a whole number that fits an int64.
 */
export function canonicalScopeValue(given: unknown): unknown {
  // BSON can't hold half a surrogate pair: it is stored as U+FFFD.
  if (typeof given === 'string') return given.toWellFormed();
  if (typeof given === 'number') return canonicalNumber(given);
  if (typeof given === 'bigint') return within(SAFE_INTEGERS, given) ? Number(given) : given;
  const value = serializable(given) ?? null;
  switch (bsonTypeOf(value)) {
    case 'Int32':
    case 'Double':
      return canonicalNumber(Number(value));
    case 'Long':
    case 'Decimal128': {
      const whole = wholeDecimal(String(value));
      return whole !== undefined && within(INT64, whole) ? canonicalScopeValue(whole) : value;
    }
    default:
      return value;
  }
}

/** Reads a decimal's text if it is a whole number. '1000', '1000.0' and '1E+3' all give 1000. */
function wholeDecimal(text: string): bigint | undefined {
  const match = /^(-?\d+)(?:\.(\d*))?(?:E([+-]\d+))?$/.exec(text);
  if (!match) return undefined;
  const [, whole, fraction = '', exponent = 0] = match;
  // The value is `digits` times ten to the power of `shift`.
  const digits = BigInt(whole + fraction);
  const shift = BigInt(exponent) - BigInt(fraction.length);
  if (shift >= 0n) return digits * 10n ** shift;
  const divisor = 10n ** -shift;
  return digits % divisor === 0n ? digits / divisor : undefined;
}

function canonicalNumber(value: number): number | bigint {
  // Adding 0 turns -0 into 0.
  if (Number.isSafeInteger(value)) return value + 0;
  return Number.isInteger(value) && within(INT64, BigInt(value)) ? BigInt(value) : value;
}

/**
 * Writes a value as JSON, with Extended JSON's spellings for BSON types. Stored counters are keyed
 * by this text, so it must never change.
 *
 * Equal values give the same text, except for some decimals that `canonicalScopeValue` leaves as
 * they are. For example, `Decimal128('0.5')` and 0.5 give different text.
 */
export function scopeJson(given: unknown): string {
  const value = canonicalScopeValue(given);
  if (typeof value === 'bigint') return `{"$numberLong":"${value}"}`;
  if (typeof value === 'number' && !Number.isFinite(value)) return `{"$numberDouble":"${value}"}`;
  if (typeof value === 'symbol') return String(value);
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  if (bsonTypeOf(value) === 'ObjectId') return `{"$oid":"${String(value)}"}`;
  if (bsonTypeOf(value) === 'Decimal128') {
    const withoutTrailingZeros = String(value).replace(/(\.\d*[1-9])0+(?=E|$)|\.0+(?=E)/, '$1');
    return `{"$numberDecimal":"${withoutTrailingZeros}"}`;
  }
  if (types.isDate(value)) return `{"$date":${JSON.stringify(value)}}`;
  if (Array.isArray(value)) return `[${value.map(scopeJson).join(',')}]`;
  if (types.isUint8Array(value)) {
    return `{"$binary":{"base64":"${Buffer.from(value).toString('base64')}","subType":"00"}}`;
  }
  if (bsonTypeOf(value)) return JSON.stringify((value as ExtendedJsonValue).toExtendedJSON({}));
  if (types.isRegExp(value)) return JSON.stringify({ $regex: value.source, $options: value.flags });
  // The wrapper keeps an object such as { $oid: '…' } apart from the value that it spells.
  return `{"$object":${objectJson(Object.entries(value))}}`;
}

/** Writes entries as a JSON object, in their order, with each value spelled by `scopeJson`. */
export function objectJson(entries: readonly (readonly [string, unknown])[]): string {
  const members = entries.map(([key, value]) => `${JSON.stringify(key)}:${scopeJson(value)}`);
  return `{${members.join(',')}}`;
}

/** Reverses `scopeJson`, after `JSON.parse`. `revive` reads one Extended JSON value. */
export function scopeValueFromJson(json: unknown, revive: (json: object) => unknown): unknown {
  if (Array.isArray(json)) return json.map((item) => scopeValueFromJson(item, revive));
  if (!isPlainObject(json)) return json;
  if (!isPlainObject(json.$object)) return canonicalScopeValue(revive(json));
  return Object.fromEntries(
    Object.entries(json.$object).map(([key, item]) => [key, scopeValueFromJson(item, revive)]),
  );
}

interface ExtendedJsonValue {
  toExtendedJSON(options: object): unknown;
}

/**
 * Returns the text that a template shows for a canonical scope value. It is undefined for a value
 * that has no text, such as an object or an array.
 */
export function scopeText(value: unknown): string | undefined {
  if (value === null) return '';
  if (typeof value !== 'object') return String(value);
  if (types.isDate(value)) return value.toJSON();
  const type = bsonTypeOf(value);
  if (type === 'ObjectId' || type === 'Decimal128') return String(value);
  const binary = value as { sub_type?: number; toUUID(): object };
  return binary.sub_type === UUID_SUBTYPE ? String(binary.toUUID()) : undefined;
}

/** BSON stores a UUID as binary data of this subtype. */
export const UUID_SUBTYPE = 4;

/** Whether MongoDB holds the two equal, as far as `scopeJson` can tell. No collation applies. */
export function isSameValue(one: unknown, other: unknown): boolean {
  return one === other || scopeJson(one) === scopeJson(other);
}
