/**
 * The plugin's options as an application writes them, their defaults, and the `Definition` that
 * `resolve-options.ts` makes of them.
 */
import type { ClientSession, Document } from 'mongoose';
import type { Template } from '../values/format';
import type { Range, Steps } from '../values/steps';

/** A value as it is stored in a sequence's field. */
export type SequenceValue = number | string | bigint;

/**
 * What to do when a write gives the numbered field a value of its own.
 *
 * - `'reject'` fails the write.
 * - `'overwrite'` ignores the given value.
 * - `'keep'` stores it, and the counter continues after it.
 */
export type Explicit = 'reject' | 'overwrite' | 'keep';

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- without type arguments, the types are not known
type Any = any;

/** A path ends at a value of one of these types. */
type Leaf = Date | Uint8Array | { _bsontype: string } | readonly unknown[] | CallableFunction;

/**
 * The dotted paths of a document type. Below the third level, which keeps the compiler fast, and in
 * an untyped part, any text passes. `Depth` counts the levels by its length.
 */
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

/**
 * A path for `scope` or `dateField`. Mongoose adds some paths that an interface may not declare.
 */
type ReadPath<Doc> = PathIn<Doc> | '_id' | '__t' | 'createdAt' | 'updatedAt' | `$parent.${string}`;

/** The argument of a `format` function. */
export interface FormatInput<Scope = Any, Doc = Any> {
  /** The plain number that the counter gave, such as 42. */
  number: number;
  /** The value of each scope path, such as `{ tenant: 'acme' }`. */
  scope: Scope;
  /** The value of the document's `dateField`, or the current time if there is none. */
  date: Date;
  /** The period, such as `'2026'`, `'2026-03'` or `'2026-03-31'`. It is null without `reset`. */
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
   * schema.plugin(autoIncrement, {
   *   field: 'number',
   *   numberField: 'seq',
   *   format: ({ number, doc }: FormatInput) => `${doc.project}-${number}`,
   * });
   */
  readonly doc: Doc;
}

/** What an `alsoRead` function has read from a stored value. */
export interface AlsoReadResult {
  /** The plain number that the value holds, such as 42. */
  number: number | bigint;
  /**
   * The period that the value shows, such as `'2026'`, `'2026-03'` or `'2026-03-31'`. If you leave
   * it out, the document's `periodField` or `dateField` gives the period.
   */
  period?: string | null;
}

/**
 * Reads stored text that no template can describe. It returns null for text that it doesn't
 * recognise, and must not be async.
 *
 * @example
 * const readHex: AlsoReadFunction = (text) =>
 *   /^0x[0-9a-f]+$/.test(text) ? { number: Number(text) } : null;
 */
export type AlsoReadFunction = (text: string) => AlsoReadResult | null;

/**
 * The options of one scope, as a `settings` function returns them. An option that is left out, null
 * or `''` comes from the plugin's options.
 */
export interface SequenceSettings {
  /** This scope's template, such as `'A-{seq:4}'`. It may have at most 200 characters. */
  format?: string | null;
  /** How often this scope starts again. `'never'` turns off a `reset` in the plugin's options. */
  reset?: 'year' | 'month' | 'day' | 'never' | '' | null;
  /** The IANA zone in which this scope's days begin, such as `'Asia/Kolkata'`. */
  timeZone?: string | null;
  /** The month and day on which the fiscal year begins, such as `'04-01'`. */
  yearStart?: string | null;
  /**
   * The first number of each new counter, and so of each period. A string of digits works too. A
   * counter that already exists keeps counting.
   */
  start?: number | bigint | string | null;
}

/**
 * The options of `schema.plugin(autoIncrement, options)`. Only `field` is required.
 *
 * Write `satisfies AutoIncrementOptions<YourDocument>` after them. TypeScript then checks the paths
 * in `scope` and `dateField`, and knows the parameters of `when`, `settings` and `format`.
 *
 * @example
 * schema.plugin(autoIncrement, {
 *   field: 'number',
 *   scope: 'tenant',
 *   when: (doc) => doc.status === 'issued',
 * } satisfies AutoIncrementOptions<{ tenant: string; status: string }>);
 */
export interface AutoIncrementOptions<Doc = Any, Scope = Doc> {
  /**
   * The path that gets the value, such as `'number'`, `'_id'` or `'meta.no'`. A path such as
   * `'comments.no'` numbers subdocuments. The plugin adds the path if the schema doesn't declare
   * it.
   *
   * @example
   * schema.plugin(autoIncrement, { field: 'number' });
   */
  field: string;
  /**
   * How values are stored. Default: the type that the schema declares for the path. For an
   * undeclared path, it is `'string'` with `format` or `settings`, and otherwise `'number'`.
   */
  type?: 'number' | 'string' | 'bigint';
  /**
   * The first number of each new counter. A counter that already exists keeps counting. Default: 1.
   *
   * @example
   * // The numbers are 1000, 1010, 1020 and so on.
   * schema.plugin(autoIncrement, { field: 'number', start: 1000, step: 10 });
   */
  start?: number | bigint;
  /** What is added to get the next number. A negative step counts down. Default: 1. */
  step?: number | bigint;
  /**
   * The last number allowed. After it, writes fail with `EXHAUSTED`, unless `cycle` is set.
   * Default: the last number that the field's type holds exactly.
   */
  end?: number | bigint;
  /**
   * Go back to `start` after `end`. Values then repeat, so the plugin declares no unique index and
   * doesn't seed the counter. Default: false.
   *
   * @example
   * schema.plugin(autoIncrement, { field: 'number', end: 99, cycle: true });
   */
  cycle?: boolean;
  /**
   * Count separately for each value of this path, or for each combination of these paths. In a
   * subdocument, `'$parent.tenant'` reads `tenant` from the top-level document.
   *
   * @example
   * // Each project of each tenant counts from 1.
   * schema.plugin(autoIncrement, { field: 'number', scope: ['tenant', 'project'] });
   */
  scope?: ReadPath<Doc | Scope> | readonly ReadPath<Doc | Scope>[];
  /**
   * Turns the number into text. It is a template, or a function that returns the text. A function
   * needs `numberField`, because the plugin can't read the number back from its text.
   *
   * A template holds the number once, as `{seq}`, or as `{seq:5}` to pad it with zeros. It may also
   * show a scope path, such as `{tenant}`, and the date: `{YYYY}`, `{YY}`, `{MM}` and `{DD}`.
   * `{FY}` and `{FY_END}` are the years in which the fiscal year begins and ends, and `{FY:2}` and
   * `{FY_END:2}` are their last two digits.
   *
   * @example
   * // The first value in 2026 is 'INV-2026-00001'.
   * schema.plugin(autoIncrement, { field: 'number', format: 'INV-{YYYY}-{seq:5}' });
   */
  format?: string | ((input: FormatInput<Scope, Doc>) => string);
  /**
   * Other formats that stored values have, as templates or functions. The plugin reads them, so
   * that a new counter starts after those values too. It never writes them. In these templates,
   * `{*}` matches any text.
   *
   * @example
   * // If 'C41' is the highest stored value, the next one is 'INV-42'.
   * schema.plugin(autoIncrement, { field: 'number', format: 'INV-{seq}', alsoRead: ['C{seq}'] });
   */
  alsoRead?: string | AlsoReadFunction | readonly (string | AlsoReadFunction)[];
  /**
   * Start again from `start` each year, month or day. So that values don't repeat, `format` must
   * show the period, or `periodField` must store it. Default: never.
   *
   * @example
   * schema.plugin(autoIncrement, {
   *   field: 'number',
   *   format: '{YYYY}-{seq}',
   *   reset: 'year',
   *   dateField: 'issuedAt',
   * });
   */
  reset?: 'year' | 'month' | 'day';
  /**
   * The month and day on which the fiscal year begins. Default: `'01-01'`.
   *
   * @example
   * // The first value from 1 April 2026 on is '2026-27/1'.
   * schema.plugin(autoIncrement, {
   *   field: 'number',
   *   format: '{FY}-{FY_END:2}/{seq}',
   *   reset: 'year',
   *   yearStart: '04-01',
   * });
   */
  yearStart?: string;
  /**
   * The Date path that date tokens and `reset` read. Without this option, or if a document has no
   * date there, they use the current time.
   */
  dateField?: ReadPath<Doc>;
  /** The IANA zone in which days begin, such as `'Europe/Berlin'`. Default: `'UTC'`. */
  timeZone?: string;
  /**
   * A second path, which gets the plain number. Use it to sort and search formatted values.
   *
   * @example
   * // A document gets { number: 'INV-42', seq: 42 }.
   * schema.plugin(autoIncrement, { field: 'number', format: 'INV-{seq}', numberField: 'seq' });
   */
  numberField?: string;
  /**
   * A String path that gets the period, such as `'2026'`, `'2026-03'` or `'2026-03-31'`. With it,
   * `reset` works even if the values don't show their period.
   */
  periodField?: string;
  /**
   * Returns one scope's own `format`, `reset`, `timeZone`, `yearStart` and `start`, or a promise of
   * them. It is called once for each scope in a write. If it reads from the database, pass
   * `context.session` to that query. This option needs `numberField`.
   *
   * @example
   * const formats = new Map([['acme', 'ACME-{seq:4}']]);
   * schema.plugin(autoIncrement, {
   *   field: 'number',
   *   numberField: 'seq',
   *   scope: 'tenant',
   *   format: 'INV-{seq}',
   *   settings: ({ tenant }: { tenant: string }) => ({ format: formats.get(tenant) }),
   * });
   */
  settings?: (
    scope: Scope,
    context: { session?: ClientSession },
  ) => SequenceSettings | null | undefined | PromiseLike<SequenceSettings | null | undefined>;
  /**
   * The name under which the counters are stored. Sequences with the same name share their
   * counters, so two models can be numbered in one series. Default: `<collection>.<field>`.
   */
  name?: string;
  /** The collection for the counters, in the model's database. Default: `'nextval_counters'`. */
  counterCollection?: string;
  /**
   * What to do when a write gives the field a value of its own. `'reject'` fails the write,
   * `'overwrite'` ignores the value, and `'keep'` stores it. A single call may override this.
   * Default: `'reject'`.
   */
  explicit?: Explicit;
  /**
   * Leave a document without a number, as a draft, until a write makes this function return true.
   * It must not be async. Default: every new document gets a number.
   *
   * @example
   * schema.plugin(autoIncrement, {
   *   field: 'number',
   *   when: (doc: { status?: string }) => doc.status === 'issued',
   * });
   */
  when?: (doc: Doc) => unknown;
  /**
   * Whether update queries such as `updateOne` give numbers too: to drafts for which they make
   * `when` true, and to subdocuments that they add. Default: true.
   */
  updates?: boolean;
  /**
   * Reserve this many numbers at a time in each process, so that most writes need no command for
   * the counter. Numbers may then be out of order between processes, and those that a process
   * hasn't used when it ends are lost. Default: 1.
   */
  cache?: number;
  /**
   * Take each number inside the transaction that stores the document, so that an abort gives the
   * number back. With `true`, you start the transaction. With `'auto'`, the plugin starts one if
   * you haven't. Transactions need a replica set or a sharded cluster. Default: false.
   *
   * @example
   * schema.plugin(autoIncrement, { field: 'number', gapless: 'auto' });
   */
  gapless?: boolean | 'auto';
  /**
   * Start a new counter after the highest value that is already stored, so that the plugin can be
   * added to a collection that has data. Default: true, unless `cycle` is set.
   */
  autoSeed?: boolean;
  /**
   * Declare a unique index on the scope paths and the field. Default: true, unless `cycle` is set.
   */
  index?: boolean;
  /**
   * How many milliseconds a write waits for its counter, the counter's seeding, a commit or
   * `settings`. Default: 10000.
   */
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

/** A definition always has a value for these options. */
type Defaulted = keyof typeof DEFAULTS | 'field' | 'type' | 'timeZone' | 'autoSeed' | 'index';
/** A definition has these options only if they were given. */
type Optional =
  'numberField' | 'periodField' | 'settings' | 'reset' | 'dateField' | 'name' | 'when';

/** A definition is one sequence's options, checked and with their defaults. It has no model yet. */
export interface Definition extends Readonly<
  Required<Pick<AutoIncrementOptions, Defaulted>> & Pick<AutoIncrementOptions, Optional>
> {
  /** These are the options as the application gave them. */
  readonly options: AutoIncrementOptions;
  /** These are the numbers that the field, and any `numberField`, can hold exactly. */
  readonly range: Range;
  /** This holds `start`, `step`, `end` and `cycle`. */
  readonly steps: Steps;
  /**
   * Whether `end` was given without `cycle`, as for 100 seats. A write that needs several counters
   * draws from such counters first, so that it wastes no other numbers if one has run out.
   */
  readonly mayRunOut: boolean;
  readonly scope: readonly string[];
  /** This is `format`, compiled, if it is a template. */
  readonly template?: Template;
  /** This is `format`, if it is a function. */
  readonly formatter?: (input: FormatInput) => unknown;
  /** The entries are in the order in which they are tried. */
  readonly alsoRead: readonly (Template | AlsoReadFunction)[];
  /** This is how `numberField` is stored. */
  readonly numberType: Definition['type'];
  /**
   * Whether the type is 'number' only because neither the schema nor `type` named one. The guess is
   * refused if the highest stored value is text, such as '41', since the field would hold both types.
   */
  readonly isTypeGuessed: boolean;
}

/** In a subdocument's scope path or `dateField`, this prefix reads the top-level document. */
export const PARENT = '$parent.';

/** The most numbers that may be reserved at a time, through the handle or by `cache`. */
export const MAX_RESERVE = 1_000_000;
