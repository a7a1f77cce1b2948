import type { ClientSession, Document } from 'mongoose';
import type { Template } from '../values/format';
import type { Range, Steps } from '../values/steps';

/** A value as it is stored in a sequence's field. */
export type SequenceValue = number | string | bigint;

/** `'reject'` fails the write, `'overwrite'` ignores the value, and `'keep'` stores it. */
export type Explicit = 'reject' | 'overwrite' | 'keep';

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- without type arguments, the types are not known
type Any = any;

type Leaf = Date | Uint8Array | { _bsontype: string } | readonly unknown[] | CallableFunction;

/** A document's dotted paths. Below the third level, and in an untyped part, any text passes. */
type PathIn<T, Depth extends unknown[] = []> = unknown extends T
  ? string
  : Depth['length'] extends 3
    ? string
    : T extends Leaf
      ? never
      : T extends object
        ? {
            [Key in keyof T & string]:
              | Key
              | (Key extends keyof Document ? never : `${Key}.${PathIn<T[Key], [...Depth, Key]>}`);
          }[keyof T & string]
        : never;

/** A path to count by. Mongoose adds some that an interface may not declare. */
type ReadPath<Doc> = PathIn<Doc> | '_id' | '__t' | 'createdAt' | 'updatedAt' | `$parent.${string}`;

/** What a `format` function is given. */
export interface FormatInput<Scope = Any, Doc = Any> {
  /** The number that was drawn. */
  number: number;
  /** The value of each scope path. */
  scope: Scope;
  /** The document's `dateField`. If that is missing, the current time. */
  date: Date;
  /** `'2026'`, `'2026-03'` or `'2026-03-31'`; null without `reset`. */
  period: string | null;
  /** The calendar year of `date`, in the sequence's or the scope's `timeZone`. */
  year: number;
  /** The month of `date` in that zone, from 1 to 12. */
  month: number;
  /** The day of the month in that zone, from 1 to 31. */
  day: number;
  /**
   * The document or subdocument as it will be stored. It is plain data, with references as ids, and
   * without virtuals or methods. In lean inserts and upserts it may lack `_id`, and a lean insert
   * has no defaults.
   *
   * @example
   * format: ({ number, doc }) => `${doc.kind}-${number}`
   */
  readonly doc: Doc;
}

/** What an `alsoRead` function has read from a stored value. */
export interface AlsoReadResult {
  /** The plain number. */
  number: number | bigint;
  /** `'2026'`, `'2026-03'` or `'2026-03-31'`. Without it, `periodField` or `dateField` gives the period. */
  period?: string | null;
}

/**
 * Reads stored text that no template describes. It returns null for text that is not its own.
 *
 * @example
 * const readHex: AlsoReadFunction = (text) =>
 *   /^0x[0-9a-f]+$/.test(text) ? { number: Number(text) } : null;
 */
export type AlsoReadFunction = (text: string) => AlsoReadResult | null;

/** One scope's own options. What is left out, null or `''` comes from the plugin's options. */
export interface SequenceSettings {
  /** A template of at most 200 characters. */
  format?: string | null;
  /** `'never'` turns off a `reset` that the plugin's options have. */
  reset?: 'year' | 'month' | 'day' | 'never' | '' | null;
  /** An IANA zone, such as `'Asia/Kolkata'`. */
  timeZone?: string | null;
  /** The month and day on which the fiscal year begins, such as `'04-01'`. */
  yearStart?: string | null;
  /** The first number of each new counter, so of each period. It may be digits as text. Existing counters keep counting. */
  start?: number | bigint | string | null;
}

/**
 * The options of `schema.plugin(autoIncrement, options)`. To check `scope` and `dateField`, and
 * to type the parameters of `when`,
 * `settings` and `format`, write `satisfies AutoIncrementOptions<Invoice>` after them.
 */
export interface AutoIncrementOptions<Doc = Any, Scope = Doc> {
  /** The path to fill: `'number'`, `'_id'`, `'meta.no'` or `'comments.no'`. */
  field: string;
  /** How values are stored. Default: the declared path's type; else string with a `format` or `settings`; else number. */
  type?: 'number' | 'string' | 'bigint';
  /** The first value. Default: 1. */
  start?: number | bigint;
  /** The distance between values; negative to count down. Default: 1. */
  step?: number | bigint;
  /** The last value allowed. After it, writes fail with `EXHAUSTED`. Default: the end of the type's exact range. */
  end?: number | bigint;
  /** Return to `start` after `end`. Values then repeat. Default: false. */
  cycle?: boolean;
  /** Count separately for each value of these paths. In a subdocument, `$parent.x` reads the top-level document. */
  scope?: ReadPath<Doc | Scope> | readonly ReadPath<Doc | Scope>[];
  /** A template such as `'INV-{YYYY}-{seq:5}'`, or a function that gives the value. A function needs `numberField`. */
  format?: string | ((input: FormatInput<Scope, Doc>) => string);
  /** Other formats that stored values have: templates such as `'C{seq}'`, or functions. They are read, and never written. */
  alsoRead?: string | AlsoReadFunction | readonly (string | AlsoReadFunction)[];
  /** Give each period a counter of its own. Either `format` shows the period, or `periodField` holds it. */
  reset?: 'year' | 'month' | 'day';
  /** The month and day on which the fiscal year begins, such as `'04-01'`. Default: `'01-01'`. */
  yearStart?: string;
  /** The Date path that date tokens and `reset` read. If the date is missing, the current time is used. */
  dateField?: ReadPath<Doc>;
  /** The IANA zone in which days begin. Default: `'UTC'`. */
  timeZone?: string;
  /** A second path, which gets the plain number, for sorting and searching. */
  numberField?: string;
  /** A path that gets the period: `'2026'`, `'2026-03'` or `'2026-03-31'`. */
  periodField?: string;
  /** Gives one scope's own format, periods and start. It is called once for each scope in a write. Needs `numberField`. */
  settings?: (
    scope: Scope,
    context: { session?: ClientSession },
  ) => SequenceSettings | null | undefined | PromiseLike<SequenceSettings | null | undefined>;
  /** The sequence's identity. Schemas with the same name share a series. Default: `<collection>.<field>`. */
  name?: string;
  /** Where counters are stored, in the model's database. Default: `'nextval_counters'`. */
  counterCollection?: string;
  /** What to do when a write gives the field a value. A call may override it. Default: `'reject'`. */
  explicit?: Explicit;
  /** Number a document, new or stored, at the first save where this is true. Default: when it is new. */
  when?: (doc: Doc) => unknown;
  /** Update queries number too: drafts that they make due, and subdocuments that they add. Default: true. */
  updates?: boolean;
  /** Reserve this many values at a time in each process. Values may then be out of order or unused. Default: 1. */
  cache?: number;
  /** Draw inside a transaction, so that an abort gives the number back. `'auto'` opens one if the caller has none. Default: false. */
  gapless?: boolean | 'auto';
  /** Start a new counter past the highest value already stored. Default: true. */
  autoSeed?: boolean;
  /** Declare a unique index on the scope paths and the field. Default: true. */
  index?: boolean;
  /** How long a write waits for its counter, or for `settings`. Default: 10000. */
  timeoutMS?: number;
}

/** The defaults that depend on no other option. */
export const DEFAULTS = {
  yearStart: '01-01',
  counterCollection: 'nextval_counters',
  explicit: 'reject',
  updates: true,
  cache: 1,
  gapless: false,
  timeoutMS: 10_000,
} satisfies Partial<AutoIncrementOptions>;

type Defaulted = keyof typeof DEFAULTS | 'field' | 'type' | 'timeZone' | 'autoSeed' | 'index';
type Optional =
  'numberField' | 'periodField' | 'settings' | 'reset' | 'dateField' | 'name' | 'when';

/** Options after validation, with their defaults. */
export interface Definition extends Readonly<
  Required<Pick<AutoIncrementOptions, Defaulted>> & Pick<AutoIncrementOptions, Optional>
> {
  /** As they were given. */
  readonly options: AutoIncrementOptions;
  /** The numbers that the field holds exactly. */
  readonly range: Range;
  readonly steps: Steps;
  /** Whether `end` was given, so that running out is an everyday event. */
  readonly mayRunOut: boolean;
  readonly scope: readonly string[];
  readonly template?: Template;
  readonly formatter?: (input: FormatInput) => unknown;
  /** In the order in which they are tried. */
  readonly alsoRead: readonly (Template | AlsoReadFunction)[];
  readonly numberType: Definition['type'];
  /** Whether neither the schema nor `type` named the type. */
  readonly isTypeGuessed: boolean;
}

/** In a subdocument's scope or date path, the prefix that reads the owning document. */
export const PARENT = '$parent.';

/** The most values that one call may reserve. */
export const MAX_RESERVE = 1_000_000;
