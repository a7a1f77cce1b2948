import type { Reset } from './calendar';
import type { Template } from './format';
import type { Range, Steps } from './steps';

/** A value as it is stored in a sequence's field. */
export type SequenceValue = number | string | bigint;

/** The options of `schema.plugin(autoIncrement, options)`. */
export interface AutoIncrementOptions {
  /** The path to fill: `'number'`, `'_id'`, `'meta.no'` or `'comments.no'`. Default: `'id'`. */
  field?: string;
  /** How values are stored. Default: the declared path's type; else string with a `format`; else number. */
  type?: 'number' | 'string' | 'bigint';
  /** The first value. Default: 1. */
  start?: number | bigint;
  /** The distance between values; negative to count down. Default: 1. */
  step?: number | bigint;
  /** The last value allowed; past it, `EXHAUSTED`. Default: the end of the type's exact range. */
  end?: number | bigint;
  /** Return to `start` after `end`. Values then repeat. Default: false. */
  cycle?: boolean;
  /** Count on its own for each value of these paths. In a subdocument, `$parent.x` reads its owner. */
  scope?: string | readonly string[];
  /** A template such as `'INV-{YYYY}-{seq:5}'`. Also `{YY}`, `{MM}`, `{DD}` and any `{path}` in `scope`. */
  format?: string;
  /** Give each period a counter of its own. `format` must show the period. */
  reset?: 'year' | 'month' | 'day';
  /** The Date path that date tokens and `reset` read. Default, and where it is empty: the clock. */
  dateField?: string;
  /** The IANA zone in which days begin. Default: `'UTC'`. */
  timeZone?: string;
  /** The sequence's identity; schemas with one name share a series. Default: `<collection>.<field>`. */
  name?: string;
  /** Where counters are stored, in the model's database. Default: `'nextval_counters'`. */
  counterCollection?: string;
  /**
   * What to do when a new document brings its own value. Input from outside wants `'overwrite'` or
   * `'reject'`. Default: `'keep'`, or `'reject'` with `gapless` or `cache`.
   */
  explicit?: 'keep' | 'overwrite' | 'reject';
  /** Number a document, new or stored, at the first save where this holds. Default: when it is new. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- a plugin can't know the document's type
  when?: (doc: any) => boolean;
  /** Reserve this many values at a time in each process, giving up order and unused values. Default: 1. */
  cache?: number;
  /** Draw inside the caller's transaction, so that an abort gives the number back. Default: false. */
  gapless?: boolean;
  /** Start a new counter past the highest value already stored. Default: true. */
  autoSeed?: boolean;
  /** Declare a unique index on the scope paths and the field. Default: true. */
  index?: boolean;
  /** The bound on one counter operation, automatic seeding included. Default: 10000. */
  timeoutMS?: number;
}

/** Options after validation, with their defaults. */
export interface Definition {
  readonly field: string;
  readonly type: 'number' | 'string' | 'bigint';
  /** The numbers that the field holds exactly. */
  readonly range: Range;
  readonly steps: Steps;
  /** Whether `end` was given, so that running out is an everyday event. */
  readonly mayRunOut: boolean;
  readonly scope: readonly string[];
  readonly template?: Template;
  readonly reset?: Reset;
  readonly dateField?: string;
  readonly timeZone: string;
  readonly name?: string;
  readonly counterCollection: string;
  readonly explicit: 'keep' | 'overwrite' | 'reject';
  /** Whether `explicit` was written out, and is not only the default. */
  readonly isExplicitGiven: boolean;
  readonly when?: (doc: unknown) => boolean;
  readonly cache: number;
  readonly gapless: boolean;
  readonly autoSeed: boolean;
  readonly index: boolean;
  readonly timeoutMS: number;
}

/** In a subdocument's scope or date path, the prefix that reads the owning document. */
export const PARENT = '$parent.';

export const DEFAULT_COUNTER_COLLECTION = 'nextval_counters';
export const DEFAULT_TIMEOUT_MS = 10_000;

/** The most values that one call may reserve. */
export const MAX_RESERVE = 1_000_000;
