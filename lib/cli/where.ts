/** The flags `--where`, `--date` and `--period`, which limit a command to some of the counters. */
import { Option } from 'commander';
import { constantDefaultOf } from '../model/read-paths';
import type { ReadPath, Sequence } from '../model/sequence';
import {
  aPeriod,
  filterFrom,
  PERIOD_RULES,
  type Filter,
  type PeriodWhere,
} from '../routines/arguments';
import { FilteredScan } from '../routines/filtered-scan';
import { list } from '../routines/list';
import { isPlainObject, type Data } from '../support/data';
import { isSameValue } from '../values/scope';
import { wholeNumberIn } from '../values/values';
import { InexactNumber } from './exact-json';
import { fromJson, objectFlag } from './extended-json';
import { asUsage, UsageError } from './failure';
import { checked, dateFlag, type CommonFlags } from './flags';

/** The flags that pick some of a sequence's counters. */
export interface WhereFlags extends CommonFlags {
  where?: string;
  date?: Date;
  period?: string;
}

export function whereFlags(): Option[] {
  return [whereFlag(), dateFlag('all periods'), periodFlag()];
}

export function periodFlag(): Option {
  return new Option('--period <period>', 'or the period as list prints it, such as 2026')
    .argParser(checked({ ...aPeriod, expected: 'a period such as 2026, 2026-03 or 2026-03-31' }))
    .conflicts('date');
}

export function whereFlag(): Option {
  return new Option('--where <json>', 'only these values of scope paths').argParser(objectFlag);
}

/** Turns the flags into the `where` argument that the routines take. */
export function whereFrom(sequence: Sequence, { where, date, period }: WhereFlags): PeriodWhere {
  const scope = scopeIn(sequence, where) ?? {};
  const paths = sequence.definition.scope;
  const unknown = Object.keys(scope).find((path) => !paths.includes(path));
  if (unknown) {
    throw new UsageError(
      `--where names "${unknown}". Use only the sequence's scope paths: [${paths.join(', ')}].`,
    );
  }
  return { scope, date, period };
}

/** The scope that the JSON of `--where` gives. */
export function scopeIn(sequence: Sequence, where: string | undefined): Data | undefined {
  const scope = fromJson(sequence, where) as Data | undefined;
  asUsage(() => requireExactScope(sequence, scope));
  return scope;
}

/**
 * Refuses an integer that is too large for its Number path. Casting would round it, and the result
 * would name another counter.
 */
export function requireExactScope(sequence: Sequence, scope: unknown): void {
  if (!isPlainObject(scope)) return;
  for (const { name, type } of sequence.scope) {
    if (type?.instance !== 'Number' && type?.instance !== 'Double') continue;
    const given = wholeNumberIn(scope[name]);
    if (given === undefined || BigInt(Number(given)) === given) continue;
    throw new InexactNumber(
      `"${name}" is a ${type.instance} in the schema, so it can't hold ${given} exactly. Check the value, or make the path a BigInt.`,
    );
  }
}

/** Turns the flags into a filter with cast scope values. */
export function filterOf(sequence: Sequence, flags: WhereFlags): Filter {
  return filterFrom(sequence, whereFrom(sequence, flags), PERIOD_RULES);
}

/**
 * Throws if `--where` and `--period` match no document and no counter. A mistyped tenant would
 * otherwise look like one without faults.
 */
export async function requireMatch(sequence: Sequence, flags: WhereFlags): Promise<void> {
  const given = ['where', 'period'].filter((name) => flags[name] !== undefined);
  if (given.length === 0) return;
  // `--date` is left out, so a date in a period that has no numbers yet is not an error.
  const filter = { ...filterOf(sequence, flags), date: undefined };
  const filteredScan = new FilteredScan(sequence, filter);
  for await (const rows of filteredScan.rows()) {
    for (const row of rows) {
      if (filteredScan.selectsRow(row)) return;
    }
  }
  // A scope whose settings are invalid does exist, although it gives no rows.
  if (filteredScan.invalid.length > 0) return;
  const firstCounter = await list(sequence, filter).next();
  if (!firstCounter.done) return;
  const named = given.map((name) => `--${name} ${flags[name]}`).join(' with ');
  throw new Error(
    `${named} matches no counter and no document. Check its spelling and types: list prints the counters.`,
  );
}

/**
 * Returns a filter for the documents with this scope value. A document that lacks the path belongs
 * to the scope of the path's default. So if the default is 'north', the filter for 'north' also
 * matches a missing path, and the filter for null matches only a stored null. If there is no
 * default, or a function computes it, the filter for null matches a missing path too.
 */
export function documentsInScope(readPath: ReadPath, value: unknown): Data {
  const { path } = readPath;
  const hasValue = { [path]: { $eq: value } };
  const defaultValue = constantDefaultOf(readPath);
  if (defaultValue === undefined) return hasValue;
  if (value === null) return { [path]: { $eq: null, $exists: true } };
  if (!isSameValue(value, defaultValue)) return hasValue;
  return { $or: [hasValue, { [path]: { $exists: false } }] };
}
