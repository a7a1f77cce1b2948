/**
 * Compiles a `format` template, writes values with it, and reads them back exactly.
 *
 * `'INV-{YYYY}-{seq:5}'` compiles to three parts before the number (text, a date token, text) and
 * none after it. `render` turns the number 42 and a day in 2026 into 'INV-2026-00042'. With
 * `reset: 'year'`, `parse` turns that back into the number 42 and the period '2026'.
 *
 * The date tokens are listed in `period.ts`. `loose-format.ts` reads values that are not exact.
 */
import { getOrCreate, RecentMap } from '../support/maps';
import type { Day } from './calendar';
import {
  CALENDAR_YEAR,
  DATE_TOKENS,
  fullYear,
  isDateToken,
  PERIOD_PARTS,
  periodFromTokens,
  periodRule,
  tokenText,
  type DateToken,
  type Reset,
} from './period';
import { INT64, within } from './steps';

/**
 * One piece of a template, other than `{seq}`: fixed text, a date token, the value of the scope
 * path at `index`, or the wildcard `{*}`.
 */
export type Part =
  | { readonly kind: 'text'; readonly text: string }
  | { readonly kind: 'date'; readonly token: DateToken }
  | { readonly kind: 'scope'; readonly index: number }
  | { readonly kind: 'any' };

/** What a template needs to know from the sequence's other options. */
export interface TemplateRules {
  readonly yearStart: string;
  /** Whether the sequence can go below zero. If not, a dash before the number is no minus sign. */
  readonly isSigned: boolean;
  /** Whether the template is from `alsoRead`. It is never written then, so it may hold `{*}`. */
  readonly isReadOnly?: boolean;
}

/** A compiled `format`, with the parts before and after its one `{seq}`. */
export interface Template extends TemplateRules {
  /** The format as it was given. */
  readonly text: string;
  readonly before: readonly Part[];
  readonly after: readonly Part[];
  /** The least number of digits that the number is written with. */
  readonly padding: number;
  readonly dateTokens: readonly DateToken[];
}

/** What was read from a stored value. */
export interface Reading {
  readonly number: bigint;
  /** The period is null if the value doesn't show it. */
  readonly period: string | null;
  /** The text of each date token. */
  readonly dates?: Readonly<Partial<Record<DateToken, string>>>;
  /**
   * The digits of the date that are not part of the period, such as the month under
   * `reset: 'year'`. Two values with one number are different values if these differ.
   */
  readonly otherDates?: string;
  /** Whether the value was read loosely, because it doesn't have the exact format. */
  readonly isLoose?: boolean;
  /**
   * Whether `{*}` matched some text. The search for duplicates then compares the whole value,
   * because 'SI-0031-1' is not a second 'SI-0031'.
   */
  readonly isPartial?: boolean;
  /**
   * The text that the value shows for each scope path, in the order of `scope`. Only `parseLoosely`
   * gives it. A scan uses it to find the scope of a document that lacks a scope path.
   */
  readonly shown?: readonly (string | undefined)[];
}

type ShownDates = Pick<Reading, 'period' | 'dates' | 'otherDates'>;

const DATE_PATTERNS = Object.fromEntries(
  Object.entries(DATE_TOKENS).map(([token, { pattern }]) => [token, new RegExp(`^${pattern}$`)]),
);

/**
 * This caches the results of `datesIn`, because a scan meets the same few dates again and again.
 */
const datesSeen = new WeakMap<Template, RecentMap<string, ShownDates>>();

const MAX_PADDING = 64;

/**
 * Each `{*}` multiplies the ways in which a pattern can try to match a value, so few are allowed.
 */
const MAX_WILDCARDS = 2;

/** A token is a name in braces. Braces that hold no letter or digit are ordinary text. */
const TOKEN = /\{([^{}]*[\p{L}\p{N}][^{}]*)\}/u;
const TOKEN_OR_WILDCARD = /\{(\*|[^{}]*[\p{L}\p{N}][^{}]*)\}/u;

/**
 * Compiles a `format`. If it is wrong, `fail` is called with the rest of a sentence that begins
 * with the option's name.
 */
export function compileTemplate(
  format: string,
  scope: readonly string[],
  fail: (problem: string) => never,
  rules: TemplateRules = { yearStart: CALENDAR_YEAR, isSigned: true },
): Template {
  // Each {seq} begins a new side, so a valid format has two.
  const sides: Part[][] = [[]];
  let padding = 0;
  // Splitting gives text and token names in turn, and begins with text.
  const pieces = format.split(rules.isReadOnly ? TOKEN_OR_WILDCARD : TOKEN);
  for (const [index, piece] of pieces.entries()) {
    const side = sides[sides.length - 1];
    const isText = index % 2 === 0;
    if (isText) {
      if (piece) side.push({ kind: 'text', text: piece });
      continue;
    }
    const seq = /^seq(?::(\d+))?$/.exec(piece);
    if (seq) {
      padding = Number(seq[1] ?? 0);
      sides.push([]);
    } else {
      side.push(partForToken(piece, scope, fail));
    }
  }

  if (sides.length !== 2) fail("must hold {seq} exactly once, as in 'INV-{seq:5}'.");
  if (padding > MAX_PADDING) fail(`pads to ${padding} digits. Use at most {seq:${MAX_PADDING}}.`);
  const parts = sides.flat();
  if (parts.filter(({ kind }) => kind === 'any').length > MAX_WILDCARDS) {
    fail(`holds {*} too often. Use it at most ${MAX_WILDCARDS} times.`);
  }
  const dateTokens = parts.flatMap((part) => (part.kind === 'date' ? [part.token] : []));
  return { ...rules, text: format, before: sides[0], after: sides[1], padding, dateTokens };
}

function partForToken(
  name: string,
  scope: readonly string[],
  fail: (problem: string) => never,
): Part {
  if (name === '*') return { kind: 'any' };
  // If a scope path is named like a fiscal token, such as `FY`, the name means the scope path.
  // The calendar tokens, such as `YYYY`, always mean the date.
  const isFiscalScopePath = name.startsWith('FY') && scope.includes(name);
  if (isDateToken(name) && !isFiscalScopePath) return { kind: 'date', token: name };
  if (scope.includes(name)) return { kind: 'scope', index: scope.indexOf(name) };
  const dateTokens = Object.keys(DATE_TOKENS).map((token) => `{${token}}`);
  return fail(
    `has the unknown token {${name}}. Use {seq}, {seq:5}, ${dateTokens.join(', ')} or a path that is in "scope".`,
  );
}

/** Tells a template from a function among the entries of `alsoRead`. */
export function isTemplate(entry: Template | CallableFunction): entry is Template {
  return typeof entry !== 'function';
}

/** Lists all parts in order. The number stands before the part at `template.before.length`. */
export function partsOf({ before, after }: Template): Part[] {
  return [...before, ...after];
}

/** Returns the period that a value's date tokens show, or null if they don't show one. */
export function periodShown(
  template: Template,
  reset: Reset | undefined,
  textOf: (token: DateToken) => string,
): string | null {
  const rule = reset && periodRule(template.dateTokens, reset, template.yearStart);
  return rule ? periodFromTokens(rule, textOf) : null;
}

/**
 * Writes a value. `scope` has the text of each scope path. A date token takes its text from `dates`
 * if it is there, and otherwise from `day`, which must then be given.
 */
export function render(
  template: Template,
  number: bigint,
  scope: readonly string[],
  day?: Day,
  dates?: Reading['dates'],
): string {
  const textOf = (part: Part): string =>
    part.kind === 'date'
      ? (dates?.[part.token] ?? tokenText(part.token, day!, template.yearStart))
      : fixedText(part, scope);
  const digits = String(number < 0n ? -number : number).padStart(template.padding, '0');
  const sign = number < 0n ? '-' : '';
  return template.before.map(textOf).join('') + sign + digits + template.after.map(textOf).join('');
}

/**
 * Reads a value that has exactly this format and this scope, though its padding may differ. Every
 * part but the number has a known width. So the number is found even between other digits, and
 * after it has outgrown its padding.
 */
export function parse(
  template: Template,
  reset: Reset | undefined,
  value: string,
  scope: readonly string[],
): Reading | undefined {
  const widthOf = (part: Part): number =>
    part.kind === 'date' ? DATE_TOKENS[part.token].width : fixedText(part, scope).length;
  const dateTexts: string[] = [];
  let position = 0;
  /** Moves past one part of the value, and says whether it matched. */
  const consume = (part: Part): boolean => {
    const start = position;
    position += widthOf(part);
    const text = value.slice(start, position);
    if (part.kind !== 'date') return text === fixedText(part, scope);
    dateTexts.push(text);
    return DATE_PATTERNS[part.token].test(text);
  };

  const digitsEnd = template.after.reduce((end, part) => end - widthOf(part), value.length);
  if (!template.before.every(consume) || digitsEnd <= position) return undefined;
  const digits = value.slice(position, digitsEnd);
  position = digitsEnd;
  const isNumber = /^-?[0-9]+$/.test(digits) && (template.isSigned || digits[0] !== '-');
  if (!isNumber || !template.after.every(consume)) return undefined;
  return readingOf(template, reset, digits, dateTexts);
}

/**
 * Makes a reading from the pieces of a value. `texts` has the text of each of the template's date
 * tokens, in order. The result is undefined if the number doesn't fit an int64.
 */
export function readingOf(
  template: Template,
  reset: Reset | undefined,
  digits: string,
  texts: readonly string[],
): Reading | undefined {
  const number = int64From(digits);
  if (number === undefined) return undefined;
  const seen = getOrCreate(datesSeen, template, () => new RecentMap(10_000));
  const { period, dates, otherDates } = getOrCreate(seen, `${reset} ${texts.join()}`, () =>
    datesIn(template, reset, texts),
  );
  return { number, period, dates, otherDates };
}

/** Works out the period, and the rest of the date, from the text of a value's date tokens. */
function datesIn(
  template: Template,
  reset: Reset | undefined,
  texts: readonly string[],
): ShownDates {
  const { dateTokens } = template;
  // A loosely read month or day may lack its leading zero.
  const textOf = (token: DateToken): string => texts[dateTokens.indexOf(token)].padStart(2, '0');
  const period = periodShown(template, reset, textOf);

  const partsInPeriod = period && reset ? PERIOD_PARTS[reset].length : 0;
  let otherDates = '';
  for (const part of PERIOD_PARTS.day.slice(partsInPeriod)) {
    const token = dateTokens.find((candidate) => DATE_TOKENS[candidate].part === part);
    if (token) otherDates += part === 'year' ? fullYear(textOf(token)) : textOf(token);
  }
  const dates = Object.fromEntries(dateTokens.map((token) => [token, textOf(token)]));
  return { period, dates, otherDates };
}

/**
 * Returns the text of a part that is the same in every value of a scope, and '' for other parts.
 */
export function fixedText(part: Part, scope: readonly string[]): string {
  if (part.kind === 'scope') return scope[part.index];
  return part.kind === 'text' ? part.text : '';
}

/** Reads signed digits, if they fit an int64. */
export function int64From(digits: string): bigint | undefined {
  if (digits.length < 19) return BigInt(digits);
  // BigInt takes quadratic time over long input.
  if (digits.replace(/^[+-]?0*/, '').length > 19) return undefined;
  return within(INT64, BigInt(digits)) ? BigInt(digits) : undefined;
}

/** Escapes text, so that in a regular expression it matches only itself. */
export function escapeRegex(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&').replaceAll('\0', '\\x00');
}
