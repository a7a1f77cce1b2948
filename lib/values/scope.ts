import { types } from 'node:util';
import { bsonTypeOf, isPlainObject, serializable } from '../support/data';
import type { Day } from './calendar';
import { INT64, SAFE_INTEGERS, within } from './steps';

/** One counter of a sequence: the scope's values, in the order of its paths, and the period. */
export interface CounterId {
  readonly scope: readonly unknown[];
  readonly period: string | null;
}

/** The counter that a new value comes from, and the date that the value may show. */
export interface DatedCounterId extends CounterId {
  readonly date?: Date;
  readonly day?: Day;
}

/** One spelling for values that MongoDB holds equal, so that they count on one counter. */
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

/** '1000', '1000.0' and '1E+3' are one number. */
function wholeDecimal(text: string): bigint | undefined {
  const [, whole, fraction = '', exponent = 0] =
    /^(-?\d+)(?:\.(\d*))?(?:E([+-]\d+))?$/.exec(text) ?? [];
  if (whole === undefined) return undefined;
  const [digits, shift] = [BigInt(whole + fraction), BigInt(exponent) - BigInt(fraction.length)];
  if (shift >= 0n) return digits * 10n ** shift;
  return digits % 10n ** -shift === 0n ? digits / 10n ** -shift : undefined;
}

function canonicalNumber(value: number): number | bigint {
  if (Number.isSafeInteger(value)) return value + 0; // -0 becomes 0
  return Number.isInteger(value) && within(INT64, BigInt(value)) ? BigInt(value) : value;
}

/** A value as JSON, in Extended JSON's spellings. Equal values give equal text, and no others do. */
export function scopeJson(given: unknown): string {
  const value = canonicalScopeValue(given);
  if (typeof value === 'bigint') return `{"$numberLong":"${value}"}`;
  if (typeof value === 'number' && !Number.isFinite(value)) return `{"$numberDouble":"${value}"}`;
  if (typeof value === 'symbol') return String(value);
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  if (bsonTypeOf(value) === 'ObjectId') return `{"$oid":"${String(value)}"}`;
  if (bsonTypeOf(value) === 'Decimal128') {
    return `{"$numberDecimal":"${String(value).replace(/(\.\d*[1-9])0+(?=E|$)|\.0+(?=E)/, '$1')}"}`;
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

export function objectJson(entries: readonly (readonly [string, unknown])[]): string {
  return `{${entries.map(([key, value]) => `${JSON.stringify(key)}:${scopeJson(value)}`).join(',')}}`;
}

/** The reverse of `scopeJson`, after `JSON.parse`. `revive` reads one Extended JSON value. */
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

/** How a canonical scope value reads in a template, or undefined if it has no text. */
export function scopeText(value: unknown): string | undefined {
  if (value === null) return '';
  if (typeof value !== 'object') return String(value);
  if (types.isDate(value)) return value.toJSON();
  const type = bsonTypeOf(value);
  if (type === 'ObjectId' || type === 'Decimal128') return String(value);
  const binary = value as { sub_type?: number; toUUID(): object };
  return binary.sub_type === UUID_SUBTYPE ? String(binary.toUUID()) : undefined;
}

export const UUID_SUBTYPE = 4;

/** Whether MongoDB holds the two equal. */
export function isSameValue(one: unknown, other: unknown): boolean {
  return one === other || scopeJson(one) === scopeJson(other);
}
