/**
 * Finds options that are each valid, but can't be used together. Each function returns the first
 * problem that it finds, as the text for an error message: what is wrong, and then what to do.
 */
import type { Template } from '../values/format';
import { CALENDAR_YEAR, DATE_TOKENS, periodRule } from '../values/period';
import type { AutoIncrementOptions } from './options';

/**
 * A way in which options can contradict each other. `problem` is reported if `applies` is truthy.
 */
type Contradiction = [applies: unknown, problem: string];

function firstProblem(contradictions: readonly Contradiction[]): string | undefined {
  const found = contradictions.find(([applies]) => applies);
  return found?.[1];
}

/** Returns the problem if `field` is missing, or an option needs or excludes another. */
export function contradictionIn(options: AutoIncrementOptions): string | undefined {
  const { field, cycle, gapless, cache = 1, format, reset, numberField, periodField } = options;
  const pathsInUse = [field, '_id', options.scope, options.dateField].flat();
  const isFunction = typeof format === 'function';
  return firstProblem([
    [
      field === undefined,
      `"field" is missing. Name the path to number, as in schema.plugin(autoIncrement, { field: 'id' }).`,
    ],
    [
      cycle && options.end === undefined,
      '"cycle" needs "end". Set the last value before it starts again.',
    ],
    [
      cycle && options.index,
      '"cycle" repeats values, which a unique "index" forbids. Remove "index".',
    ],
    [
      cycle && options.autoSeed,
      '"cycle" repeats values, so it is never seeded. Remove "autoSeed".',
    ],
    [cycle && field === '_id', '"cycle" repeats values, and _id is unique. Use another "field".'],
    [gapless && cycle, '"gapless" excludes "cycle". Remove one of them.'],
    [
      gapless && cache > 1,
      '"gapless" excludes "cache", whose unused values are gaps. Remove one of them.',
    ],
    [
      options.when && field === '_id',
      '"when" leaves documents unnumbered, and each needs an _id. Use another "field".',
    ],
    [
      [options.scope].flat().includes(field),
      '"scope" holds the numbered field itself. Remove it from "scope".',
    ],
    [
      reset && !format && !periodField,
      '"reset" needs a "format" that shows the period, such as \'{YYYY}-{seq}\', or a "periodField".',
    ],
    [
      isFunction && !numberField,
      'a "format" function needs "numberField", since its values can\'t be read back. Add numberField: \'seq\'.',
    ],
    [
      isFunction && reset && !periodField,
      'a "format" function with "reset" needs "periodField". Add periodField: \'period\'.',
    ],
    [
      options.settings && !numberField,
      '"settings" needs "numberField", so that the count goes on when a format changes. Add numberField: \'seq\'.',
    ],
    [
      options.settings && reset && !periodField,
      '"settings" with "reset" needs "periodField". Add periodField: \'period\' to the plugin\'s options.',
    ],
    [
      options.settings && cache > 1,
      '"settings" excludes "cache", since other processes would keep their blocks when a scope\'s settings change. Remove "cache".',
    ],
    [
      options.settings && options.autoSeed === false && !cycle,
      '"settings" needs "autoSeed", since a counter is seeded when its settings change. Remove "autoSeed".',
    ],
    [
      periodField && !reset && !options.settings,
      '"periodField" needs "reset". Add reset: \'year\', or remove "periodField".',
    ],
    [
      numberField && (pathsInUse.includes(numberField) || numberField === periodField),
      `"numberField" names "${numberField}", which is already in use. Give it a path of its own.`,
    ],
    [
      periodField && pathsInUse.includes(periodField),
      `"periodField" names "${periodField}", which is already in use. Give it a path of its own.`,
    ],
  ]);
}

/**
 * Returns the problem if the values of two periods could not be told apart. Each period counts from
 * `start` again, so either the format or `periodField` must say which period a value is from. For
 * example, `reset: 'month'` with '{YYYY}-{seq}' would write '2026-1' in every month.
 *
 * Stored values that an `alsoRead` template reads need a period too. If the template shows none,
 * `dateField` or `periodField` must give it.
 */
export function problemWithPeriods(
  options: AutoIncrementOptions,
  template: Template | undefined,
  alsoRead: readonly Template[],
): string | undefined {
  const { reset, periodField, dateField, field, yearStart = CALENDAR_YEAR } = options;
  if (!reset) return undefined;
  const tokens = template?.dateTokens ?? [];
  const yearKinds = tokens
    .filter((token) => DATE_TOKENS[token].part === 'year')
    .map((token) => DATE_TOKENS[token].kind);
  const showsYear = yearKinds.length > 0;
  const resetsEachFiscalYear = reset === 'year' && yearStart !== CALENDAR_YEAR;
  const lacksFiscalYear = resetsEachFiscalYear && yearKinds.every((kind) => kind === 'calendar');
  const showsPeriod = periodRule(tokens, reset, yearStart) !== undefined;
  const missingMonthOrDay = tokens.includes('MM') ? '{DD}' : '{MM}';
  const missing = showsYear ? missingMonthOrDay : '{YYYY} or {YY}';
  const alsoReadWithoutPeriod = alsoRead.find(
    ({ dateTokens }) => !periodRule(dateTokens, reset, yearStart),
  );
  return firstProblem([
    // With `yearStart: '04-01'`, March and April 2027 are in different periods, but {YYYY} shows
    // 2027 in both. This is refused even with `periodField`, unless {MM} shows the month too.
    [
      lacksFiscalYear && showsYear && !tokens.includes('MM'),
      '"format" shows the calendar year, but each period begins on "yearStart", so two periods would write the same text. Use {FY} or {FY_END} in its place.',
    ],
    [
      lacksFiscalYear && !periodField,
      '"reset" begins each year on "yearStart", so "format" must show the fiscal year. Add {FY} or {FY_END} to it, or set "periodField".',
    ],
    [
      !showsPeriod && !periodField,
      `"reset" is '${reset}', but "format" can't tell one ${reset} from another, so values would repeat. Add ${missing} to it, or set "periodField".`,
    ],
    [
      !showsPeriod && field === '_id',
      'values would repeat between periods, and _id is unique. Show the period in "format", or use another "field".',
    ],
    [
      alsoReadWithoutPeriod && !dateField && !periodField,
      `"alsoRead" has '${alsoReadWithoutPeriod?.text}', which shows no period. Set "dateField", so that a stored value takes the period of its document.`,
    ],
  ]);
}
