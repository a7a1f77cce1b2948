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

export type Part =
  | { readonly kind: 'text'; readonly text: string }
  | { readonly kind: 'date'; readonly token: DateToken }
  | { readonly kind: 'scope'; readonly index: number }
  | { readonly kind: 'any' };

export interface TemplateRules {
  readonly yearStart: string;
  /** Whether the sequence can go below zero. Otherwise a dash before the number is no minus sign. */
  readonly isSigned: boolean;
  /** For `alsoRead`, which may hold `{*}`. */
  readonly isReadOnly?: boolean;
}

/** A `format`: the parts before and after its one `{seq}`. */
export interface Template extends TemplateRules {
  readonly text: string;
  readonly before: readonly Part[];
  readonly after: readonly Part[];
  readonly padding: number;
  readonly dateTokens: readonly DateToken[];
}

/** What a stored value holds. */
export interface Reading {
  readonly number: bigint;
  /** Null if the value doesn't show its period. */
  readonly period: string | null;
  /** The text of each date token. */
  readonly dates?: Readonly<Partial<Record<DateToken, string>>>;
  /** What the value shows of its date, beyond its period. */
  readonly otherDates?: string;
  /** It doesn't have the exact format. */
  readonly isLoose?: boolean;
  /** It needed `{*}`. */
  readonly isPartial?: boolean;
  /** For a loose reading: the text of each scope path in the value. */
  readonly shown?: readonly (string | undefined)[];
}

type ShownDates = Pick<Reading, 'period' | 'dates' | 'otherDates'>;

const DATE_PATTERNS = Object.fromEntries(
  Object.entries(DATE_TOKENS).map(([token, { pattern }]) => [token, new RegExp(`^${pattern}$`)]),
);

/** A scan meets the same few dates in value after value. */
const datesSeen = new WeakMap<Template, RecentMap<string, ShownDates>>();

const MAX_PADDING = 64;

/** Each one multiplies the ways in which a value can be tried. */
const MAX_WILDCARDS = 2;

/** Compiles a `format`. `fail` is given the cause and the fix. */
export function compileTemplate(
  format: string,
  scope: readonly string[],
  fail: (problem: string) => never,
  rules: TemplateRules = { yearStart: CALENDAR_YEAR, isSigned: true },
): Template {
  const sides: Part[][] = [[]];
  let padding = 0;
  // Braces around no letter or digit are text. Odd pieces are what was between braces.
  const token = rules.isReadOnly
    ? /\{(\*|[^{}]*[\p{L}\p{N}][^{}]*)\}/u
    : /\{([^{}]*[\p{L}\p{N}][^{}]*)\}/u;
  format.split(token).forEach((piece, index) => {
    const parts = sides[sides.length - 1];
    const seq = /^seq(?::(\d+))?$/.exec(piece);
    if (index % 2 === 0) {
      if (piece) parts.push({ kind: 'text', text: piece });
    } else if (seq) {
      padding = Number(seq[1] ?? 0);
      sides.push([]);
    } else if (piece === '*') {
      parts.push({ kind: 'any' });
    } else if (isDateToken(piece) && !(piece.startsWith('FY') && scope.includes(piece))) {
      parts.push({ kind: 'date', token: piece });
    } else if (scope.includes(piece)) {
      parts.push({ kind: 'scope', index: scope.indexOf(piece) });
    } else {
      fail(
        `has the unknown token {${piece}}. Use {seq}, {seq:5}, {${Object.keys(DATE_TOKENS).join('}, {')}} or a path that is in "scope".`,
      );
    }
  });
  if (sides.length !== 2) fail("must hold {seq} exactly once, as in 'INV-{seq:5}'.");
  if (padding > MAX_PADDING) fail(`pads to ${padding} digits. Use at most {seq:${MAX_PADDING}}.`);
  const parts = sides.flat();
  if (parts.filter(({ kind }) => kind === 'any').length > MAX_WILDCARDS)
    fail(`holds {*} too often. Use it at most ${MAX_WILDCARDS} times.`);
  const dateTokens = parts.flatMap((part) => (part.kind === 'date' ? [part.token] : []));
  return { ...rules, text: format, before: sides[0], after: sides[1], padding, dateTokens };
}

/** Tells a template from a function among the entries of `alsoRead`. */
export function isTemplate(entry: Template | CallableFunction): entry is Template {
  return typeof entry !== 'function';
}

export function partsOf({ before, after }: Template): Part[] {
  return [...before, ...after];
}

/** The period that a value with these date tokens shows, or null. */
export function periodShown(
  template: Template,
  reset: Reset | undefined,
  textOf: (token: DateToken) => string,
): string | null {
  const rule = reset && periodRule(template.dateTokens, reset, template.yearStart);
  return rule ? periodFromTokens(rule, textOf) : null;
}

/** The date tokens show `dates`, or else `day`. */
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
 * Reads a value of this scope exactly, with any padding. Every part but the number has a known
 * width, so the number is found even between digits, and after it has outgrown its padding.
 */
export function parse(
  template: Template,
  reset: Reset | undefined,
  value: string,
  scope: readonly string[],
): Reading | undefined {
  const widthOf = (part: Part): number =>
    part.kind === 'date' ? DATE_TOKENS[part.token].width : fixedText(part, scope).length;
  const texts: string[] = [];
  let at = 0;
  const comesNext = (part: Part): boolean => {
    const text = value.slice(at, (at += widthOf(part)));
    if (part.kind !== 'date') return text === fixedText(part, scope);
    texts.push(text);
    return DATE_PATTERNS[part.token].test(text);
  };
  const digitsEnd = template.after.reduce((end, part) => end - widthOf(part), value.length);
  if (!template.before.every(comesNext) || digitsEnd <= at) return undefined;
  const digits = value.slice(at, (at = digitsEnd));
  const isNumber = /^-?[0-9]+$/.test(digits) && (template.isSigned || digits[0] !== '-');
  return isNumber && template.after.every(comesNext)
    ? readingOf(template, reset, digits, texts)
    : undefined;
}

/** `texts` has the text of each of the template's date tokens. */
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

function datesIn(
  template: Template,
  reset: Reset | undefined,
  texts: readonly string[],
): ShownDates {
  const { dateTokens } = template;
  const textOf = (token: DateToken): string => texts[dateTokens.indexOf(token)].padStart(2, '0');
  const period = periodShown(template, reset, textOf);
  const otherDates = PERIOD_PARTS.day
    .slice(period ? PERIOD_PARTS[reset!].length : 0)
    .flatMap((part) => {
      const token = dateTokens.find((one) => DATE_TOKENS[one].part === part);
      return !token ? [] : part === 'year' ? fullYear(textOf(token)) : textOf(token);
    })
    .join('');
  const dates = Object.fromEntries(dateTokens.map((token) => [token, textOf(token)]));
  return { period, dates, otherDates };
}

export function fixedText(part: Part, scope: readonly string[]): string {
  return part.kind === 'scope' ? scope[part.index] : part.kind === 'text' ? part.text : '';
}

/** Reads signed digits, if they fit an int64. */
export function int64From(digits: string): bigint | undefined {
  if (digits.length < 19) return BigInt(digits);
  // BigInt takes quadratic time over long input.
  if (digits.replace(/^[+-]?0*/, '').length > 19) return undefined;
  return within(INT64, BigInt(digits)) ? BigInt(digits) : undefined;
}

/** Makes text match only itself. */
export function escapeRegex(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&').replaceAll('\0', '\\x00');
}
