/**
 * Defines the date tokens, and works out periods: '2026', '2026-03' or '2026-03-31'.
 *
 * If a format shows the period, `periodRule` and `periodFromTokens` work it out from the text of
 * the date tokens. That goes for new and stored values alike, so that a value and its counter
 * agree. Otherwise `periodOfDay` works it out from a day.
 *
 * Fiscal years are what makes this hard. A year's period is named for the calendar year in which it
 * begins. With `yearStart: '04-01'`, 15 February 2027 is in the period '2026'. On that day `{FY}`
 * shows 2026, while `{FY_END}` and `{YYYY}` show 2027. So `{FY}` gives the period as it is,
 * `{FY_END}` gives it after subtracting one, and `{YYYY}` gives it only together with the month.
 */
import { pad, type Day } from './calendar';

export type Reset = 'year' | 'month' | 'day';

/** This is the `yearStart` of a sequence that has no fiscal year. */
export const CALENDAR_YEAR = '01-01';

/** Two digits from here on are read as 19YY, and below it as 20YY, as in POSIX. */
const CENTURY_PIVOT = '69';

const year = (width: number, kind: 'calendar' | 'fiscal' | 'fiscal end') =>
  ({ width, pattern: `[0-9]{${width}}`, part: 'year', kind }) as const;

/**
 * Each date token has a width, a pattern for its text, and the part of the day that it shows. Its
 * `kind` says whether it follows the calendar, or shows the year in which the fiscal year begins or
 * ends.
 */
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

/** The length of a period's text tells its kind. */
const PERIOD_LENGTHS = { year: 4, month: 7, day: 10, never: 0 };

const PERIOD_PATTERNS: Readonly<Record<Reset, RegExp>> = {
  year: /^[0-9]{4}$/,
  month: new RegExp(`^[0-9]{4}-${DATE_TOKENS.MM.pattern}$`),
  day: new RegExp(`^[0-9]{4}-${DATE_TOKENS.MM.pattern}-${DATE_TOKENS.DD.pattern}$`),
};

/**
 * Returns the value if it is a period of this `reset`. Without `reset`, any kind of period passes.
 */
export function asPeriod(value: unknown, reset?: Reset): string | undefined {
  if (typeof value !== 'string') return undefined;
  const patterns = reset ? [PERIOD_PATTERNS[reset]] : Object.values(PERIOD_PATTERNS);
  return patterns.some((pattern) => pattern.test(value)) ? value : undefined;
}

/** Returns a year with four digits: '26' gives '2026', and '2026' stays as it is. */
export function fullYear(text: string): string {
  if (text.length !== 2) return text;
  const century = text < CENTURY_PIVOT ? '20' : '19';
  return century + text;
}

/** Returns what a date token shows on a day. */
export function tokenText(token: DateToken, day: Day, yearStart: string): string {
  const { part, kind, width } = DATE_TOKENS[token];
  if (kind === 'calendar') return day[part].slice(-width);
  const isBeforeYearStart = `${day.month}-${day.day}` < yearStart;
  const firstYear = Number(day.year) - (isBeforeYearStart ? 1 : 0);
  const showsNextYear = kind === 'fiscal end' && yearStart !== CALENDAR_YEAR;
  return pad(showsNextYear ? firstYear + 1 : firstYear, 4).slice(-width);
}

/** Returns the period of a day. A fiscal year is named for the calendar year in which it begins. */
export function periodOfDay(day: Day, reset: Reset, yearStart: string): string {
  return reset === 'year'
    ? tokenText('FY', day, yearStart)
    : PERIOD_PARTS[reset].map((part) => day[part]).join('-');
}

/** Returns the day on which a period begins: 1 March for '2026-03', and `yearStart` for '2026'. */
export function firstDayOf(period: string, yearStart: string): Day {
  const date = period.length === PERIOD_LENGTHS.year ? `${period}-${yearStart}` : period;
  const [year, month, day = '01'] = date.split('-');
  return { year, month, day };
}

/**
 * Returns the text that a token shows throughout a period, or undefined if the text changes in it.
 */
export function tokenTextIn(
  period: string,
  token: DateToken,
  reset: Reset,
  yearStart: string,
): string | undefined {
  const { part, kind } = DATE_TOKENS[token];
  if (!PERIOD_PARTS[reset].includes(part)) return undefined;
  // The calendar year changes inside a fiscal year, and a fiscal year may begin inside a month.
  const changesInside =
    kind === 'calendar'
      ? reset === 'year' && yearStart !== CALENDAR_YEAR
      : reset === 'month' && !yearStart.endsWith('-01');
  if (changesInside) return undefined;
  return tokenText(token, firstDayOf(period, yearStart), yearStart);
}

/** A period rule says how to compute the period from the text of a format's date tokens. */
export interface PeriodRule {
  /** The period's year is read from this token. */
  readonly yearToken: DateToken;
  /** This is added to that year. It is -1 for a token that shows the end of a fiscal year. */
  readonly offset: number;
  /**
   * This is present if the format shows a calendar year where the period needs a fiscal one, or the
   * reverse. The two differ by one on the days of a calendar year that come before `yearStart`.
   */
  readonly early?: {
    /** These tokens show the month, and the day if that is needed too. */
    readonly tokens: readonly DateToken[];
    /** This is what they show on `yearStart`, such as '04' or '0406'. */
    readonly start: string;
    /**
     * This is added to the year, on top of the rule's own `offset`, if their text sorts before
     * `start`. It is -1 to get a fiscal year, and 1 to get a calendar year.
     */
    readonly offset: number;
  };
  /** These tokens give the period's month and day, as far as it has them. */
  readonly rest: readonly DateToken[];
}

/**
 * Returns the rule that gives a period from a format's date tokens. It is undefined if they don't
 * show the period, as with `{YYYY}` alone under `reset: 'month'`.
 *
 * Take `{YYYY}` and `{MM}`, with `reset: 'year'` and `yearStart: '04-01'`. The rule is to read
 * `{YYYY}`, and subtract one if `{MM}` is before '04'. So 2027 and 02 give the period '2026'.
 */
export function periodRule(
  tokens: readonly DateToken[],
  reset: Reset,
  yearStart: string,
): PeriodRule | undefined {
  const rest = (['MM', 'DD'] as const).slice(0, PERIOD_PARTS[reset].length - 1);
  const isFiscal = yearStart !== CALENDAR_YEAR;
  // A yearly period is named for the fiscal year. Months and days are named for the calendar year.
  const showsYearOfPeriod = (token: DateToken): boolean => {
    if (!isFiscal) return true;
    const isCalendar = DATE_TOKENS[token].kind === 'calendar';
    return reset === 'year' ? !isCalendar : isCalendar;
  };
  const yearTokens = Object.keys(DATE_TOKENS)
    .filter(isDateToken)
    .filter((token) => DATE_TOKENS[token].part === 'year' && tokens.includes(token));
  const yearToken = yearTokens.find(showsYearOfPeriod) ?? yearTokens.at(0);
  if (!yearToken || !rest.every((token) => tokens.includes(token))) return undefined;
  const offset = isFiscal && DATE_TOKENS[yearToken].kind === 'fiscal end' ? -1 : 0;
  if (showsYearOfPeriod(yearToken)) return { yearToken, offset, rest };

  // The format shows the other kind of year. To convert it, the value must also show whether its
  // day is before `yearStart`. The month tells that, unless the year begins inside a month.
  const needed: DateToken[] = yearStart.endsWith('-01') ? ['MM'] : ['MM', 'DD'];
  if (!needed.every((token) => tokens.includes(token))) return undefined;
  const start = yearStart.replace('-', '').slice(0, 2 * needed.length);
  const early = { tokens: needed, start, offset: reset === 'year' ? -1 : 1 };
  return { yearToken, offset, early, rest };
}

/**
 * Computes the period from the text of a value's date tokens.
 *
 * If the year is read from `{YY}`, dates in 1926 and in 2026 both show '26', and both get the
 * period '2026'. They must share a counter, because two counters would write the same values.
 */
export function periodFromTokens(
  { yearToken, offset, early, rest }: PeriodRule,
  textOf: (token: DateToken) => string,
): string {
  const shownYear = fullYear(textOf(yearToken));
  let shift = offset;
  if (early && early.tokens.map(textOf).join('') < early.start) shift += early.offset;
  // A shift can lead outside the years 0 to 9999, and a period must still have four digits.
  const year = shift === 0 ? shownYear : pad(Math.abs(Number(shownYear) + shift) % 10_000, 4);
  return [year, ...rest.map(textOf)].join('-');
}

/** Whether a period is of the kind that this `reset` gives. */
export function isPeriodOf(reset: Reset | undefined, period: string | null): boolean {
  return (period?.length ?? 0) === PERIOD_LENGTHS[reset ?? 'never'];
}

/** Error messages show these examples of each kind of period. */
export const PERIOD_EXAMPLES: Readonly<Record<Reset, string>> = {
  year: '2026',
  month: '2026-03',
  day: '2026-03-31',
};

/**
 * Returns the period of this `reset` that contains a shorter one, such as '2026' for '2026-03'. It
 * is null if the given period may not lie in just one: if it is the longer kind, or is a month
 * inside which the fiscal year begins.
 */
export function periodContaining(period: string, reset: Reset, yearStart: string): string | null {
  if (period.length < PERIOD_LENGTHS[reset]) return null;
  const yearBeginsInside = period.slice(5) === yearStart.slice(0, 2) && !yearStart.endsWith('-01');
  if (reset === 'year' && yearBeginsInside) return null;
  return periodOfDay(firstDayOf(period, yearStart), reset, yearStart);
}
