/** `sequence/period.ts`, for the server. */
import type { Template } from '../sequence/format';
import type { Definition } from '../sequence/options';
import {
  CENTURY_PIVOT,
  DATE_TOKENS,
  PERIOD_PARTS,
  PERIOD_PATTERNS,
  periodRule,
  type DateToken,
  type PeriodRule,
  type Reset,
} from '../sequence/period';
import type { Data } from '../support/data';
import { cond, convert, isType, withVariables, type Expression } from './expressions';

type TextOf = (token: DateToken) => Expression;

/** What a value's date tokens say: its `period`, and the `dates` that the period doesn't cover. */
export function datesOf(
  { dateTokens, yearStart }: Template,
  reset: Reset | undefined,
  textOf: TextOf,
): Data {
  const rule = reset && periodRule(dateTokens, reset, yearStart);
  const covered = rule ? PERIOD_PARTS[reset] : [];
  const others = (['year', 'month', 'day'] as const)
    .filter((part) => !covered.includes(part))
    .flatMap((part) => dateTokens.find((token) => DATE_TOKENS[token].part === part) ?? []);
  const full = (token: DateToken): Expression =>
    DATE_TOKENS[token].part === 'year' ? fullYear(token, textOf) : textOf(token);
  return {
    period: rule ? periodFromTokens(rule, textOf) : null,
    dates: { $concat: others.map(full) },
  };
}

/** The period of a stored date. If the date is missing, the current time is used. */
export function periodOfDate(
  { reset, timeZone, yearStart }: Definition,
  stored: Expression,
): Expression {
  const date = { $ifNull: [convert(stored, 'date', null), '$$NOW'] };
  const rule = periodRule(['YYYY', 'MM', 'DD'], reset!, yearStart)!;
  // Unlike $dateToString, this doesn't abort on a year past 9999.
  const textOf: TextOf = (token) =>
    lastDigits(`$$parts.${DATE_TOKENS[token].part}`, DATE_TOKENS[token].width);
  return withVariables(
    { parts: { $dateToParts: { date, timezone: timeZone } } },
    periodFromTokens(rule, textOf),
  );
}

/** A stored `periodField`, or null if it is not a period of this kind, or without `reset` of any. */
export function validPeriod(reset: Reset | undefined, stored: Expression): Expression {
  const patterns = reset ? [PERIOD_PATTERNS[reset]] : Object.values(PERIOD_PATTERNS);
  const isValid = {
    $regexMatch: { input: stored, regex: patterns.join('|').replaceAll('$', '\\z') },
  };
  return cond(isType(stored, 'string'), cond(isValid, stored, null), null);
}

function periodFromTokens(
  { yearToken, offset, early, rest }: PeriodRule,
  textOf: TextOf,
): Expression {
  const shown = fullYear(yearToken, textOf);
  const shift = early
    ? cond({ $lt: [{ $concat: early.tokens.map(textOf) }, early.start] }, early.offset, 0)
    : 0;
  const year =
    offset || early ? lastDigits({ $add: [convert(shown, 'int', 0), offset, shift] }, 4) : shown;
  return { $concat: [year, ...rest.flatMap((token) => ['-', textOf(token)])] };
}

function fullYear(token: DateToken, textOf: TextOf): Expression {
  const text = textOf(token);
  return DATE_TOKENS[token].width === 2
    ? { $concat: [cond({ $lt: [text, CENTURY_PIVOT] }, '20', '19'), text] }
    : text;
}

function lastDigits(number: Expression, width: number): Expression {
  const padded = { $add: [10 ** width, { $mod: [{ $abs: number }, 10 ** width] }] };
  return { $substrCP: [{ $toString: { $toInt: padded } }, 1, width] };
}
