/**
 * Says what each option accepts by itself, and which flag sets it on the command line. The options
 * are described in `options.ts`, and their combinations are checked in `contradictions.ts`.
 */
import {
  aBoolean,
  aFunction,
  aText,
  aWholeNumber,
  between,
  oneOf,
  type Rule,
} from '../support/rules';
import { canonicalZone } from '../values/calendar';
import { MAX_RESERVE, PARENT, type AutoIncrementOptions } from './options';

/**
 * An option's rule, and its flag on the command line. An option that takes a function has no flag.
 */
export interface OptionRule extends Rule {
  readonly flag?: {
    /**
     * `texts` is a flag that may be repeated, and `list` takes values with commas between them.
     * `on` and `off` take no value, and set the option to true and to false.
     */
    readonly takes: 'text' | 'texts' | 'integer' | 'list' | 'on' | 'off';
    readonly help: string;
  };
}

function isPath(value: unknown): boolean {
  // A segment is the text between dots. One that is empty or has a null character can't be stored,
  // one that begins with `$` would be an operator in a query, and the three names reach a prototype.
  const unusable = /^$|^\$|\0|^(__proto__|constructor|prototype)$/;
  return typeof value === 'string' && !value.split('.').some((segment) => unusable.test(segment));
}

/** A scope path or `dateField` may begin with `$parent.`, which no other path may. */
function isReadPath(value: unknown): boolean {
  const isInParent = typeof value === 'string' && value.startsWith(PARENT);
  return isPath(isInParent ? value.slice(PARENT.length) : value);
}

function isDayOfEveryYear(value: unknown): boolean {
  if (!/^\d\d-\d\d$/.test(String(value))) return false;
  // 2001 has no 29 February. A day that doesn't exist comes back as another day, or as null.
  return new Date(`2001-${value}`).toJSON()?.slice(5, 10) === value;
}

export const aPath: Rule = {
  expected: "a path such as 'number' or 'meta.number'",
  accepts: isPath,
};

export const aCollectionName: Rule = {
  expected: "a collection's name, without '$' and not starting with 'system.'",
  accepts: (value) => aText.accepts(value) && !/[$\0]|^system\./.test(value as string),
};

const MAX_ALSO_READ = 30;
const MAX_SHORT_FORMAT_LENGTH = 200;

/** This is the rule for a template in `alsoRead`, or one that `settings` returns. */
export const aShortFormat: Rule = {
  expected: `a template of at most ${MAX_SHORT_FORMAT_LENGTH} characters, such as 'INV-{seq:5}'`,
  accepts: (value) => String(value).length <= MAX_SHORT_FORMAT_LENGTH && aText.accepts(value),
};

/** Validation and the command line's flags both come from this table. */
export const OPTION_TABLE: Readonly<Record<keyof AutoIncrementOptions, OptionRule>> = {
  field: { ...aPath, flag: { takes: 'text', help: 'the numbered path' } },
  type: {
    ...oneOf('number', 'string', 'bigint'),
    flag: { takes: 'text', help: 'how values are stored: number, string or bigint' },
  },
  start: { ...aWholeNumber, flag: { takes: 'integer', help: 'the first value' } },
  step: {
    expected: 'a whole number other than 0',
    accepts: (value) => aWholeNumber.accepts(value) && Number(value) !== 0,
    flag: { takes: 'integer', help: 'the distance between values' },
  },
  end: { ...aWholeNumber, flag: { takes: 'integer', help: 'the last value allowed' } },
  cycle: { ...aBoolean, flag: { takes: 'on', help: 'return to the start after the end' } },
  scope: {
    expected: "a path or a list of different paths, such as 'tenant' or ['tenant', 'branch']",
    accepts: (value) =>
      Array.isArray(value)
        ? value.every(isReadPath) && new Set(value).size === value.length
        : isReadPath(value),
    flag: { takes: 'list', help: 'count on its own for each value of these paths (a,b)' },
  },
  format: {
    expected: "a template such as 'INV-{seq:5}', or a function",
    accepts: (value) => aText.accepts(value) || aFunction.accepts(value),
    flag: { takes: 'text', help: "a template such as 'INV-{YYYY}-{seq:5}'" },
  },
  alsoRead: {
    expected: `a list of at most ${MAX_ALSO_READ} templates or functions, such as ['C{seq}', '{seq}']`,
    accepts: (value) =>
      [value].flat().length <= MAX_ALSO_READ &&
      [value].flat().every((entry) => aFunction.accepts(entry) || aShortFormat.accepts(entry)),
    flag: { takes: 'texts', help: 'another format that stored values have; may repeat' },
  },
  reset: {
    ...oneOf('year', 'month', 'day'),
    flag: { takes: 'text', help: 'a counter for each year, month or day' },
  },
  yearStart: {
    expected: "a month and day that every year has, such as '04-01'",
    accepts: isDayOfEveryYear,
    flag: { takes: 'text', help: 'the month and day on which the fiscal year begins (04-01)' },
  },
  numberField: { ...aPath, flag: { takes: 'text', help: 'the path that holds the plain number' } },
  periodField: { ...aPath, flag: { takes: 'text', help: 'the path that holds the period' } },
  settings: aFunction,
  dateField: {
    expected: "the path of a Date, such as 'issuedAt'",
    accepts: isReadPath,
    flag: { takes: 'text', help: 'the Date path that date tokens read' },
  },
  timeZone: {
    expected: "an IANA zone, such as 'Europe/Berlin' or 'UTC'",
    accepts: (value) => typeof value === 'string' && canonicalZone(value) !== undefined,
    flag: { takes: 'text', help: 'the IANA zone in which days begin' },
  },
  name: {
    ...aText,
    flag: { takes: 'text', help: "the sequence's name, if not <collection>.<field>" },
  },
  counterCollection: {
    ...aCollectionName,
    flag: { takes: 'text', help: 'where counters are stored' },
  },
  explicit: {
    ...oneOf('keep', 'overwrite', 'reject'),
    flag: { takes: 'text', help: 'as in the schema; no command inserts documents' },
  },
  when: aFunction,
  updates: {
    ...aBoolean,
    flag: { takes: 'on', help: 'as in the schema; no command sends update queries' },
  },
  cache: {
    ...between(1, MAX_RESERVE),
    flag: { takes: 'integer', help: 'as in the schema; no command reserves ahead' },
  },
  gapless: {
    expected: "true, false or 'auto'",
    accepts: (value) => aBoolean.accepts(value) || value === 'auto',
    flag: { takes: 'on', help: 'backfill and repair each batch in a transaction' },
  },
  autoSeed: { ...aBoolean, flag: { takes: 'off', help: 'new counters ignore stored values' } },
  index: {
    ...aBoolean,
    flag: { takes: 'off', help: 'as in the schema: declare no unique index' },
  },
  timeoutMS: {
    ...between(1, 2 ** 31 - 1),
    flag: { takes: 'integer', help: 'the bound on one counter operation' },
  },
};
