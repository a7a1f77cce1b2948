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

/** `Where`, for the calls that give a value. */
export interface DocumentWhere extends Where {
  /**
   * The document or subdocument for a `format` function that reads `doc`. It is only shown: `scope`
   * and `date` still choose the counter.
   *
   * @example
   * await letters.peek({ doc: { kind: 'SK' } });
   */
  doc?: object;
}

/** The options of `format`. */
export interface FormatOptions extends DocumentWhere {
  /** Settings to use in place of those that the `settings` option gives, such as a form's before they are saved. */
  settings?: SequenceSettings | null;
}

/** The options of `remove`. */
export interface RemoveOptions extends Where {
  /** The period as `list` gives it, in place of `date`. With it, `settings` is not called. */
  period?: string | null;
}

/** One sequence of one model. `Value` is the field's type. */
export interface SequenceHandle<Value = SequenceValue> {
  /** Takes the next value, as it would be stored in the field. */
  next(where?: DocumentWhere): Promise<Value>;
  /** Takes `count` consecutive values with one increment; at most 1,000,000. */
  reserve(count: number, where?: DocumentWhere): Promise<Value[]>;
  /** What `next` would give. Writes nothing. */
  peek(where?: PeriodWhere & DocumentWhere): Promise<Value>;
  /** The value that this number has. Reads no documents, and uses no number. */
  format(number: number | bigint, options?: FormatOptions): Promise<Value>;
  /** Reads what a user typed into a search box, or gives null. Bare digits are a number in `where`'s period. */
  parse(text: string, where?: Where): Promise<ParsedValue<Value> | null>;
  /** Makes the number `at` the next. Refuses, without `force`, to go back over stored values. */
  restart(options?: RestartOptions): Promise<void>;
  /** The sequence's stored counters. */
  list(where?: PeriodWhere): AsyncIterable<CounterInfo>;
  /** Deletes one counter, as for a tenant that is gone. Says whether it existed. */
  remove(options?: RemoveOptions): Promise<boolean>;
  /**
   * Runs `work` in a transaction, behind this process's other callers for that counter, so that
   * they don't abort each other. Inside another transaction it joins that one.
   */
  transaction<Result>(
    work: (session: ClientSession) => Promise<Result>,
    where?: Where,
    options?: mongo.TransactionOptions,
  ): Promise<Result>;
  /** Raises each counter to the highest value stored. Safe to repeat, and beside live writes. */
  seed(options?: SeedOptions): Promise<SeedResult>;
  /** Numbers the documents that have no value, in `_id` order or by `sort`. Safe to stop and to run again. */
  backfill(options?: BackfillOptions): Promise<BackfillResult>;
  /** Seeds, and gives at most `parts` ranges of `_id`s of about equal size, for parallel backfills. */
  split(parts: number): Promise<IdRange[]>;
  /** Counts missing, unreadable and duplicate values, gaps, and counters that are behind. Writes nothing. */
  audit(where?: PeriodWhere): Promise<AuditResult>;
  /** Every run of missing numbers, up to the counter. Writes nothing. */
  gaps(options?: GapsOptions): AsyncIterable<Gap>;
  /** Gives duplicates new numbers, and keeps their old values. Safe to stop and to run again. */
  repair(options: RepairOptions): Promise<RepairResult>;
  /** Raises each counter to the greater of an old counter and the stored values. */
  importCounters(options: ImportOptions | ImportEntriesOptions): Promise<ImportResult>;
}
