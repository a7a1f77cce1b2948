/** The public type of the object that `sequenceOf()` returns. create-handle.ts implements it. */
import type { ClientSession, mongo } from 'mongoose';
import type { SequenceSettings, SequenceValue } from '../options/options';
import type { PeriodWhere, Where } from '../routines/arguments';
import type { AuditResult } from '../routines/audit';
import type { BackfillOptions, BackfillResult } from '../routines/backfill';
import type { Gap, GapsOptions } from '../routines/gaps';
import type { IdRange } from '../routines/id-ranges';
import type { ImportResult } from '../routines/import-counters';
import type { ImportEntriesOptions, ImportOptions } from '../routines/import-sources';
import type { CounterInfo } from '../routines/list';
import type { RepairOptions, RepairResult } from '../routines/repair';
import type { RestartOptions } from '../routines/restart';
import type { SeedOptions, SeedResult } from '../routines/seed';
import type { ParsedValue } from './parse';

/** Chooses a counter, for the methods that return a formatted value. */
export interface DocumentWhere extends Where {
  /**
   * The document or subdocument to pass to a `format` function that reads `doc`. Only that function
   * sees it: `scope` and `date` still choose the counter.
   *
   * @example
   * await invoices.peek({ doc: { status: 'paid' } });
   */
  doc?: object;
}

/** The options of `format`. */
export interface FormatOptions extends DocumentWhere {
  /**
   * Settings to use instead of those that the `settings` option returns. Use this to preview what a
   * user has typed into a form, before it is saved.
   *
   * @example
   * await invoices.format(1, { scope: { tenant: 'north' }, settings: { format: 'N-{seq:4}' } });
   */
  settings?: SequenceSettings | null;
}

/** The options of `remove`. */
export interface RemoveOptions extends Where {
  /**
   * The counter's period as `list` gives it, such as '2026'. Give this or `date`, not both. With
   * `period`, the `settings` function is not called.
   */
  period?: string | null;
}

/**
 * The methods of one sequence of one model. Get it from `sequenceOf()`. `Value` is the field's
 * type.
 *
 * A sequence has one counter for each scope and period. Where a method works on one counter, choose
 * it with `scope` and `date`. The date defaults to now.
 */
export interface SequenceHandle<Value = SequenceValue> {
  /**
   * Takes the next number, and returns it as it would be stored in the field. The number is used
   * up, even if you never store it.
   *
   * @example
   * const number = await invoices.next({ scope: { tenant: 'north' } });
   */
  next(where?: DocumentWhere): Promise<Value>;

  /**
   * Takes `count` consecutive numbers with one increment of the counter. `count` is at most
   * 1,000,000.
   *
   * @example
   * const numbers = await invoices.reserve(100, { scope: { tenant: 'north' } });
   */
  reserve(count: number, where?: DocumentWhere): Promise<Value[]>;

  /**
   * Returns what `next` would return now, and writes nothing. Another caller may still take that
   * number first, so use it only for display.
   *
   * @example
   * const upcoming = await invoices.peek({ scope: { tenant: 'north' } });
   */
  peek(where?: PeriodWhere & DocumentWhere): Promise<Value>;

  /**
   * Returns the value that a document with this number would have. It reads no documents, and uses
   * no number.
   *
   * @example
   * await invoices.format(42, { date: new Date('2026-03-31') }); // 'INV-2026-00042'
   */
  format(number: number | bigint, options?: FormatOptions): Promise<Value>;

  /**
   * Reads text that a user typed, as into a search box. Returns null if it is not a value of this
   * sequence. Digits alone are read as a number in the period that `where` chooses.
   *
   * @example
   * const parsed = await invoices.parse('inv-2026-42');
   * if (parsed) await Invoice.findOne({ number: parsed.value });
   */
  parse(text: string, where?: Where): Promise<ParsedValue<Value> | null>;

  /**
   * Sets one counter so that its next number is `at`. It refuses to go back over numbers that are
   * stored, unless you pass `force: true`.
   *
   * @example
   * await invoices.restart({ at: 5000, scope: { tenant: 'north' } });
   */
  restart(options?: RestartOptions): Promise<void>;

  /**
   * Lists the sequence's stored counters.
   *
   * @example
   * for await (const { scope, period, last } of invoices.list()) console.log(scope, period, last);
   */
  list(where?: PeriodWhere): AsyncIterable<CounterInfo>;

  /**
   * Deletes one counter, for example that of a tenant who has left. Returns whether it existed.
   *
   * @example
   * await invoices.remove({ scope: { tenant: 'north' }, period: '2026' });
   */
  remove(options?: RemoveOptions): Promise<boolean>;

  /**
   * Runs `work` in a transaction, and returns its result. Callers in this process that name the
   * same counter take turns, so that their transactions don't abort each other. If it is called
   * inside another transaction, it joins that one.
   *
   * @example
   * await invoices.transaction((session) => invoice.save({ session }), {
   *   scope: { tenant: 'north' },
   * });
   */
  transaction<Result>(
    work: (session: ClientSession) => Promise<Result>,
    where?: Where,
    options?: mongo.TransactionOptions,
  ): Promise<Result>;

  /**
   * Raises each counter to the highest number that its documents hold. Run it after other code has
   * stored numbers. It is safe to repeat, and to run while the application writes.
   *
   * @example
   * const { raised } = await invoices.seed();
   */
  seed(options?: SeedOptions): Promise<SeedResult>;

  /**
   * Numbers the stored documents that have no value, in the order of `_id` or of `sort`. It is safe
   * to stop it and to run it again.
   *
   * @example
   * const { numbered } = await invoices.backfill({ sort: 'issuedAt' });
   */
  backfill(options?: BackfillOptions): Promise<BackfillResult>;

  /**
   * Prepares for several backfills that run in parallel. It seeds the counters, and returns at most
   * `parts` ranges of `_id` values, of about equal size.
   *
   * @example
   * const ranges = await invoices.split(4);
   * await Promise.all(ranges.map(({ from, to }) => invoices.backfill({ from, to })));
   */
  split(parts: number): Promise<IdRange[]>;

  /**
   * Checks the stored documents and counters, and writes nothing. It counts the values that are
   * missing, unreadable or duplicated, the gaps, and the counters that are behind their documents.
   *
   * @example
   * const { duplicates, gaps } = await invoices.audit();
   */
  audit(where?: PeriodWhere): Promise<AuditResult>;

  /**
   * Lists each run of numbers that no document has, up to the counter's last. It writes nothing.
   *
   * @example
   * for await (const { from, to } of invoices.gaps()) console.log(`${from} to ${to}`);
   */
  gaps(options?: GapsOptions): AsyncIterable<Gap>;

  /**
   * Gives new numbers to documents that repeat another's value, and stores each old value in the
   * path `keepOldIn`. It is safe to stop it and to run it again.
   *
   * @example
   * const { renumbered } = await invoices.repair({ keepOldIn: 'oldNumber' });
   */
  repair(options: RepairOptions): Promise<RepairResult>;

  /**
   * Takes over the counters of another tool, or those in a list. Each counter is raised to the old
   * counter's number, or to the highest stored number if that is greater.
   *
   * @example
   * await invoices.importCounters({ from: 'mongoose-sequence', id: 'invoice_seq' });
   * await invoices.importCounters({ from: [{ scope: { tenant: 'north' }, last: 41 }] });
   */
  importCounters(options: ImportOptions | ImportEntriesOptions): Promise<ImportResult>;
}
