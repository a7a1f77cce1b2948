/** Date tokens, and how days and tokens give a period: '2026', '2026-03' or '2026-03-31'. */
import { pad, type Day } from './calendar';

export type Reset = 'year' | 'month' | 'day';

export const CALENDAR_YEAR = '01-01';

/** Two digits from here on are read as 19YY, and below it as 20YY, as in POSIX. */
const CENTURY_PIVOT = '69';

const year = (width: number, kind: 'calendar' | 'fiscal' | 'fiscal end') =>
  ({ width, pattern: `[0-9]{${width}}`, part: 'year', kind }) as const;

/** Each date token's width, and the text that it can stand for. */
export const DATE_TOKENS = {
  YYYY: year(4, 'calendar'),
  YY: year(2, 'calendar'),
  FY: year(4, 'fiscal'),
  'FY:2': year(2, 'fiscal'),
  FY_END: year(4, 'fiscal end'),
  'FY_END:2': year(2, 'fiscal end'),
  MM: { width: 2, pattern: '(?:0[1-9]|1[0-2])', part: 'month', kind: 'calendar' },
  DD: { width: 2, pattern: '(?:0[1-9]|[12][0-9]|3[01])', part: 'day', kind: 'calendar' },
} as const;

export type DateToken = keyof typeof DATE_TOKENS;

export function isDateToken(name: string): name is DateToken {
  return Object.hasOwn(DATE_TOKENS, name);
}

/** The parts of a day that tell one period from another. */
export const PERIOD_PARTS: Readonly<Record<Reset, readonly (keyof Day)[]>> = {
  year: ['year'],
  month: ['year', 'month'],
  day: ['year', 'month', 'day'],
};

const PERIOD_PATTERNS: Readonly<Record<Reset, RegExp>> = {
  year: /^[0-9]{4}$/,
  month: new RegExp(`^[0-9]{4}-${DATE_TOKENS.MM.pattern}$`),
  day: new RegExp(`^[0-9]{4}-${DATE_TOKENS.MM.pattern}-${DATE_TOKENS.DD.pattern}$`),
};

/** The value, if it is a period of this kind, or without `reset` of any. */
export function asPeriod(value: unknown, reset?: Reset): string | undefined {
  if (typeof value !== 'string') return undefined;
  const patterns = reset ? [PERIOD_PATTERNS[reset]] : Object.values(PERIOD_PATTERNS);
  return patterns.some((pattern) => pattern.test(value)) ? value : undefined;
}

export function fullYear(text: string): string {
  return text.length === 2 ? (text < CENTURY_PIVOT ? '20' : '19') + text : text;
}

export function tokenText(token: DateToken, day: Day, yearStart: string): string {
  const { part, kind, width } = DATE_TOKENS[token];
  if (kind === 'calendar') return day[part].slice(-width);
  const begins = Number(day.year) - (`${day.month}-${day.day}` < yearStart ? 1 : 0);
  return pad(begins + (kind === 'fiscal end' && yearStart !== CALENDAR_YEAR ? 1 : 0), 4).slice(
    -width,
  );
}

/** A year is named for the calendar year in which it begins. */
export function periodOfDay(day: Day, reset: Reset, yearStart: string): string {
  return reset === 'year'
    ? tokenText('FY', day, yearStart)
    : PERIOD_PARTS[reset].map((part) => day[part]).join('-');
}

export function firstDayOf(period: string, yearStart: string): Day {
  const [year, month, day = '01'] = (period.length === 4 ? `${period}-${yearStart}` : period).split(
    '-',
  );
  return { year, month, day };
}

/** The text of a token that is the same on every day of the period. */
export function tokenTextIn(
  period: string,
  token: DateToken,
  reset: Reset,
  yearStart: string,
): string | undefined {
  const { part, kind } = DATE_TOKENS[token];
  const turnsInside =
    kind === 'calendar'
      ? reset === 'year' && yearStart !== CALENDAR_YEAR
      : reset === 'month' && !yearStart.endsWith('-01');
  return PERIOD_PARTS[reset].includes(part) && !turnsInside
    ? tokenText(token, firstDayOf(period, yearStart), yearStart)
    : undefined;
}

/** How a format's tokens give the period. */
export interface PeriodRule {
  readonly yearToken: DateToken;
  /** Added to that token's year. */
  readonly offset: number;
  /** Added too, if the text of `tokens` sorts before `start`. */
  readonly early?: {
    readonly tokens: readonly DateToken[];
    readonly start: string;
    readonly offset: number;
  };
  /** The tokens for the month and the day. */
  readonly rest: readonly DateToken[];
}

/** Undefined if these tokens can't tell one period from another. */
export function periodRule(
  tokens: readonly DateToken[],
  reset: Reset,
  yearStart: string,
): PeriodRule | undefined {
  const rest = (['MM', 'DD'] as const).slice(0, PERIOD_PARTS[reset].length - 1);
  const isFiscal = yearStart !== CALENDAR_YEAR;
  const fits = (token: DateToken): boolean =>
    !isFiscal || (DATE_TOKENS[token].kind === 'calendar') === (reset !== 'year');
  const years = Object.keys(DATE_TOKENS)
    .filter(isDateToken)
    .filter((token) => DATE_TOKENS[token].part === 'year' && tokens.includes(token));
  const yearToken = years.find(fits) ?? years.at(0);
  if (!yearToken || !rest.every((token) => tokens.includes(token))) return undefined;
  const offset = isFiscal && DATE_TOKENS[yearToken].kind === 'fiscal end' ? -1 : 0;
  if (fits(yearToken)) return { yearToken, offset, rest };
  // A calendar year gives a fiscal one, or the reverse, only with the month or the day beside it.
  const needed = (['MM', 'DD'] as const).slice(0, yearStart.endsWith('-01') ? 1 : 2);
  const start = yearStart.replace('-', '').slice(0, 2 * needed.length);
  if (!needed.every((token) => tokens.includes(token))) return undefined;
  return {
    yearToken,
    offset,
    early: { tokens: needed, start, offset: reset === 'year' ? -1 : 1 },
    rest,
  };
}

/** Years that two digits can't tell apart are one period, or they would repeat each other's values. */
export function periodFromTokens(
  { yearToken, offset, early, rest }: PeriodRule,
  textOf: (token: DateToken) => string,
): string {
  const shown = fullYear(textOf(yearToken));
  const shift =
    offset + (early && early.tokens.map(textOf).join('') < early.start ? early.offset : 0);
  return [
    shift === 0 ? shown : pad(Math.abs(Number(shown) + shift) % 10_000, 4),
    ...rest.map(textOf),
  ].join('-');
}

const PERIOD_LENGTHS = { year: 4, month: 7, day: 10, never: 0 };

/** Whether a period is of the kind that this `reset` gives. */
export function isPeriodOf(reset: Reset | undefined, period: string | null): boolean {
  return (period?.length ?? 0) === PERIOD_LENGTHS[reset ?? 'never'];
}

/** A period of each kind, for messages. */
export const PERIOD_EXAMPLES: Readonly<Record<Reset, string>> = {
  year: '2026',
  month: '2026-03',
  day: '2026-03-31',
};

/** The period of this `reset` that a shorter one lies in. Null if it doesn't lie in just one. */
export function periodContaining(period: string, reset: Reset, yearStart: string): string | null {
  if (period.length < PERIOD_LENGTHS[reset]) return null;
  const yearTurnsInside = period.slice(5) === yearStart.slice(0, 2) && !yearStart.endsWith('-01');
  if (reset === 'year' && yearTurnsInside) return null;
  return periodOfDay(firstDayOf(period, yearStart), reset, yearStart);
}
