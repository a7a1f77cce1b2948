import type { Day } from './calendar';
import { int64From, parse, render, type Reading } from './format';
import type { Definition, SequenceValue } from './options';
import { canonicalScopeValue, scopeText } from './scope';
import { SAFE_INTEGERS, within } from './steps';

/** What people and spreadsheets leave around a value: spaces, line ends, NBSP and a BOM. */
export const WHITESPACE = ' \t\r\n\u00a0\ufeff';

/** A whole number as text: '42', '0042', '+42' and '42.0'. The group holds sign and digits. */
export const WHOLE_NUMBER_PATTERN = '^([+-]?[0-9]+)(?:\\.0*)?$';

const wholeNumber = new RegExp(WHOLE_NUMBER_PATTERN);

/** The field holds no value. 0 is one. */
export function isBlank(value: unknown): value is null | undefined | '' {
  return value === undefined || value === null || value === '';
}

/** A number as it is stored in the field. */
export function toValue(
  { template, type }: Definition,
  number: bigint,
  { scope, day }: { scope: readonly unknown[]; day?: Day },
): SequenceValue {
  if (template) return render(template, number, scopeTexts(scope), day);
  if (type === 'bigint') return number;
  return type === 'string' ? String(number) : Number(number);
}

/** Reads one value as `stored/reading.ts` does on the server. Undefined if it is unreadable. */
export function readValue(
  { template, reset }: Definition,
  value: unknown,
  scope: readonly unknown[],
): Reading | undefined {
  if (template) {
    if (typeof value !== 'string') return undefined;
    const texts = scopeTexts(scope);
    return parse(template, reset, value, texts) ?? parse(template, reset, trim(value), texts);
  }
  const number = wholeNumberIn(value);
  return number === undefined ? undefined : { number, period: null };
}

export function wholeNumberIn(value: unknown): bigint | undefined {
  const canonical = canonicalScopeValue(value);
  const isText = typeof canonical === 'string';
  if (!isText && typeof canonical !== 'number' && typeof canonical !== 'bigint') return undefined;
  const match = wholeNumber.exec(isText ? trim(canonical) : String(canonical));
  return match ? int64From(match[1]) : undefined;
}

/** A counter's number in a report: a bigint where the type asks for one, or only one is exact. */
export function reportedNumber({ type }: Definition, number: bigint): number | bigint {
  return type !== 'bigint' && within(SAFE_INTEGERS, number) ? Number(number) : number;
}

export function scopeTexts(scope: readonly unknown[]): string[] {
  return scope.map((value) => scopeText(value) ?? '');
}

function trim(text: string): string {
  let [from, to] = [0, text.length];
  while (from < to && WHITESPACE.includes(text[from])) from++;
  while (from < to && WHITESPACE.includes(text[to - 1])) to--;
  return text.slice(from, to);
}
