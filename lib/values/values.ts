import type { Definition, SequenceValue } from '../options/options';
import type { Data } from '../support/data';
import { int64From, isTemplate, parse, render, type Reading, type Template } from './format';
import { parseLoosely } from './loose-format';
import { periodRule } from './period';
import { canonicalScopeValue, scopeText, type DatedCounterId } from './scope';
import { SAFE_INTEGERS, within } from './steps';
import { callAlsoRead, callFormat } from './user-functions';

/** What people and spreadsheets leave around a value: spaces, line ends, NBSP and a BOM. */
export const WHITESPACE = ' \t\r\n\u00a0\ufeff';

/** A whole number as text: '42', '0042', '+42' and '42.0'. The group holds sign and digits. */
const WHOLE_NUMBER = /^([+-]?[0-9]+)(?:\.0*)?$/;

/** The field holds no value. 0 is one. */
export function isBlank(value: unknown): value is null | undefined | '' {
  return value === undefined || value === null || value === '';
}

/** `isBlank` as a condition in a query, and its opposite. */
export const BLANK = { $in: [null, ''] } as const;
export const NOT_BLANK = { $nin: BLANK.$in } as const;

/** A number as it is stored in the field. Without `getDocument`, a function that reads `doc` throws `MissingDocument`. */
export function toValue(
  definition: Definition,
  number: bigint,
  { scope, day, date, period }: DatedCounterId,
  getDocument?: () => Data,
): SequenceValue {
  const { template, formatter, type } = definition;
  if (template) return render(template, number, scopeTexts(scope), day);
  if (!formatter)
    return type === 'bigint' ? number : type === 'string' ? String(number) : Number(number);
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

/** The templates that are read loosely. */
export function readableTemplates({ template, alsoRead }: Definition): Template[] {
  const others = alsoRead.filter(isTemplate);
  return template ? [template, ...others] : others;
}

/** The one reader of stored values, for writes and for scans. Undefined if the value is unreadable. */
export function readValue(
  definition: Definition,
  value: unknown,
  scope: readonly string[],
  lacking?: readonly (string | undefined)[],
): Reading | undefined {
  const { template, formatter, reset } = definition;
  const tidy = typeof value === 'string' ? trim(value) : wholeNumberIn(value);
  if (tidy === undefined) return undefined;
  const number = template || formatter ? undefined : wholeNumberIn(value);
  let reading: Reading | undefined = number === undefined ? undefined : { number, period: null };
  if (template && typeof value === 'string') {
    reading = parse(template, reset, value, scope) ?? parse(template, reset, String(tidy), scope);
  }
  if (template) reading ??= parseLoosely(template, reset, tidy, scope, lacking);
  for (const entry of definition.alsoRead) {
    if (isTemplate(entry)) reading ??= parseLoosely(entry, reset, tidy, scope, lacking);
    else if (tidy !== '') reading ??= callAlsoRead(definition, entry, String(tidy));
  }
  return reading;
}

/**
 * Under a format function, `numberField` and `periodField` come before what `alsoRead` makes of the
 * text. The function may scramble the digits or show another calendar's year, and an old format
 * that happens to fit would then read a number that was never issued.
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

/** For a value that `readValue` can't read: whether it has the format, with another scope in it. */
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

export function wholeNumberIn(value: unknown): bigint | undefined {
  if (Number.isSafeInteger(value)) return BigInt(value as number);
  const canonical = canonicalScopeValue(value);
  const isText = typeof canonical === 'string';
  if (!isText && typeof canonical !== 'number' && typeof canonical !== 'bigint') return undefined;
  const match = WHOLE_NUMBER.exec(isText ? trim(canonical) : String(canonical));
  return match ? int64From(match[1]) : undefined;
}

/** A counter's number in a report: a bigint where the type asks for one, or only one is exact. */
export function reportedNumber({ type }: Definition, number: bigint): number | bigint {
  return type !== 'bigint' && within(SAFE_INTEGERS, number) ? Number(number) : number;
}

/** A scope as users see it: keyed by its paths. */
export function namedScope(
  definition: Definition,
  scope: readonly unknown[],
): Record<string, unknown> {
  return Object.fromEntries(definition.scope.map((path, index) => [path, scope[index]]));
}

export function scopeTexts(scope: readonly unknown[]): string[] {
  return scope.map((value) => scopeText(value) ?? '');
}

export function trim(text: string): string {
  let [from, to] = [0, text.length];
  while (from < to && WHITESPACE.includes(text[from])) from++;
  while (from < to && WHITESPACE.includes(text[to - 1])) to--;
  return text.slice(from, to);
}
