/**
 * Converts between a counter's numbers and the values that documents store. `toValue` turns the
 * number 42 into a value such as 'INV-00042', and `readValue` turns it back.
 */
import type { Definition, SequenceValue } from '../options/options';
import type { Data } from '../support/data';
import { int64From, isTemplate, parse, render, type Reading, type Template } from './format';
import { parseLoosely } from './loose-format';
import { periodRule } from './period';
import { canonicalScopeValue, scopeText, type DatedCounterId } from './scope';
import { SAFE_INTEGERS, within } from './steps';
import { callAlsoRead, callFormat } from './user-functions';

/** People and spreadsheets leave these around a value: spaces, line ends, NBSP and a BOM. */
export const WHITESPACE = ' \t\r\n\u00a0\ufeff';

/** This matches '42', '0042', '+42' and '42.0'. Its group holds the sign and the digits. */
const WHOLE_NUMBER = /^([+-]?[0-9]+)(?:\.0*)?$/;

/** Whether a field holds no value. The number 0 is a value. */
export function isBlank(value: unknown): value is null | undefined | '' {
  return value === undefined || value === null || value === '';
}

/** These are `isBlank` and its opposite, as conditions for a query. */
export const BLANK = { $in: [null, ''] } as const;
export const NOT_BLANK = { $nin: BLANK.$in } as const;

/**
 * Returns the value that the field stores for a number. If a `format` function reads `doc` and
 * there is no `getDocument`, this throws `MissingDocument`.
 */
export function toValue(
  definition: Definition,
  number: bigint,
  { scope, day, date, period }: DatedCounterId,
  getDocument?: () => Data,
): SequenceValue {
  const { template, formatter, type } = definition;
  if (template) return render(template, number, scopeTexts(scope), day);
  if (!formatter) {
    if (type === 'bigint') return number;
    return type === 'string' ? String(number) : Number(number);
  }
  // A sequence with a `format` function always works out `date` and `day` for a new value.
  const parts = {
    number: Number(number),
    scope: namedScope(definition, scope),
    date: date!,
    period,
    year: Number(day!.year),
    month: Number(day!.month),
    day: Number(day!.day),
  };
  return callFormat(definition, parts, getDocument);
}

/** Lists the templates that stored values are read with: `format`, and then those of `alsoRead`. */
export function readableTemplates({ template, alsoRead }: Definition): Template[] {
  const others = alsoRead.filter(isTemplate);
  return template ? [template, ...others] : others;
}

/**
 * Reads a stored value, or returns undefined if it is unreadable. Writes and scans both use this
 * function, so they never disagree about a value. It tries the sequence's own format, and then each
 * entry of `alsoRead`. `scope` and `lacking` are as for `parseLoosely`.
 */
export function readValue(
  definition: Definition,
  value: unknown,
  scope: readonly string[],
  lacking?: readonly (string | undefined)[],
): Reading | undefined {
  const { template, formatter, reset } = definition;
  const tidy = typeof value === 'string' ? trim(value) : wholeNumberIn(value);
  if (tidy === undefined) return undefined;

  let reading: Reading | undefined;
  if (template) {
    if (typeof value === 'string') {
      // The untrimmed value comes first, because the format itself may begin or end with a space.
      reading = parse(template, reset, value, scope) ?? parse(template, reset, String(tidy), scope);
    }
    reading ??= parseLoosely(template, reset, tidy, scope, lacking);
  } else if (!formatter) {
    const number = wholeNumberIn(value);
    if (number !== undefined) reading = { number, period: null };
  }
  if (reading) return reading;

  for (const entry of definition.alsoRead) {
    if (isTemplate(entry)) reading = parseLoosely(entry, reset, tidy, scope, lacking);
    else if (tidy !== '') reading = callAlsoRead(definition, entry, String(tidy));
    if (reading) return reading;
  }
  return undefined;
}

/**
 * Checks what `alsoRead` read from a value against the document's `numberField` and `periodField`,
 * if the sequence has a `format` function. If the numbers differ, the result is undefined, and the
 * caller uses `numberField`. If they agree, `periodField` gives the period where it has one.
 *
 * The companion paths are trusted more, because the function may scramble the digits or show
 * another calendar's year. If it writes the number 42 as 'INV-9317', the old format `'INV-{seq}'`
 * would read 9317, which was never drawn.
 */
export function checkedAgainstFields(
  { formatter }: Definition,
  reading: Reading | undefined,
  inNumberField: bigint | undefined,
  inPeriodField: string | undefined,
): Reading | undefined {
  if (!formatter || !reading || inNumberField === undefined) return reading;
  if (reading.number !== inNumberField) return undefined;
  return { ...reading, period: inPeriodField ?? reading.period, isLoose: false };
}

/** Whether a value that `readValue` can't read has the format, but shows another scope. */
export function showsOtherScope({ template, scope }: Definition, value: unknown): boolean {
  if (!template || typeof value !== 'string') return false;
  const anyText = scope.map(() => '.*?');
  return parseLoosely(template, undefined, value, scope, anyText) !== undefined;
}

/** Whether two periods can hold the same value, so that only `periodField` tells them apart. */
export function repeatsBetweenPeriods({ reset, template }: Definition): boolean {
  return (
    reset !== undefined && !(template && periodRule(template.dateTokens, reset, template.yearStart))
  );
}

/** Returns the whole number that a numeric value or a text holds, if it fits an int64. */
export function wholeNumberIn(value: unknown): bigint | undefined {
  if (Number.isSafeInteger(value)) return BigInt(value as number);
  const canonical = canonicalScopeValue(value);
  const isText = typeof canonical === 'string';
  if (!isText && typeof canonical !== 'number' && typeof canonical !== 'bigint') return undefined;
  const match = WHOLE_NUMBER.exec(isText ? trim(canonical) : String(canonical));
  return match ? int64From(match[1]) : undefined;
}

/**
 * Converts a number for a report. It stays a bigint if the sequence's type is 'bigint', or if a
 * Number can't hold it exactly.
 */
export function reportedNumber({ type }: Definition, number: bigint): number | bigint {
  return type !== 'bigint' && within(SAFE_INTEGERS, number) ? Number(number) : number;
}

/** Returns a scope as users see it: an object with a key for each scope path. */
export function namedScope(
  definition: Definition,
  scope: readonly unknown[],
): Record<string, unknown> {
  return Object.fromEntries(definition.scope.map((path, index) => [path, scope[index]]));
}

/** Returns the text that a template shows for each value of a scope. */
export function scopeTexts(scope: readonly unknown[]): string[] {
  return scope.map((value) => scopeText(value) ?? '');
}

/**
 * Removes `WHITESPACE` from both ends. A scan gives the same characters to the server's `$trim`, so
 * the two agree. `String.prototype.trim` would remove more.
 */
export function trim(text: string): string {
  let from = 0;
  let to = text.length;
  while (from < to && WHITESPACE.includes(text[from])) from++;
  while (from < to && WHITESPACE.includes(text[to - 1])) to--;
  return text.slice(from, to);
}
