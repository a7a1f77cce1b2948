/** The arguments that pick counters (`scope`, `date`, `period` and `session`), and their checks. */
import type { ClientSession } from 'mongoose';
import { types } from 'node:util';
import { sequenceError } from '../errors';
import { castScopeValue } from '../model/read-paths';
import type { ReadPath, Sequence } from '../model/sequence';
import { isDocument } from '../seams/documents';
import { castAsInQuery } from '../seams/schemas';
import { isPlainObject, type Data } from '../support/data';
import {
  anObject,
  aSession,
  problemWith,
  problemWithOptions,
  show,
  type Rule,
} from '../support/rules';
import { asPeriod } from '../values/period';

/**
 * Says which of a sequence's counters a call is about.
 *
 * @example
 * await invoices.next({ scope: { tenant: 'north' }, date: new Date('2026-03-31') });
 */
export interface Where {
  /**
   * A value for each path of the `scope` option, keyed as it is written there. Null is a scope. A
   * call that filters, such as `audit`, may name only some of the paths.
   */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- with unknown, a type that is an interface wouldn't fit
  scope?: Record<string, any>;
  /**
   * A time in the period. The format's date tokens show it too. Default: now, or all periods in a
   * call that filters.
   */
  date?: Date;
  /**
   * The transaction that a gapless sequence draws in. Default: the ambient one, if any. `list`,
   * `audit` and `gaps` read in a session only if it is given here, and `repair` takes none.
   */
  session?: ClientSession | null;
}

/**
 * A `Where` for the calls that also take a period by its name.
 *
 * @example
 * await invoices.audit({ scope: { tenant: 'north' }, period: '2026' });
 */
export interface PeriodWhere extends Where {
  /** The period as `list` gives it, such as `'2026'` or `'2026-03'`. Use it in place of `date`. */
  period?: string | null;
}

export const WHERE_RULES: Readonly<Record<keyof Where, Rule>> = {
  scope: anObject,
  date: {
    expected: 'a valid Date',
    accepts: (date) => types.isDate(date) && !Number.isNaN(date.getTime()),
  },
  session: aSession,
};

export const aPeriod: Rule = {
  expected: "a period such as '2026', '2026-03' or '2026-03-31', or null",
  accepts: (period) => period === null || asPeriod(period) !== undefined,
};

export const PERIOD_RULES = { ...WHERE_RULES, period: aPeriod };

/** A checked `PeriodWhere`, which selects some of a sequence's counters. */
export interface Filter {
  /** A value for each scope path. Undefined stands for any. */
  readonly scope: readonly unknown[];
  readonly date?: Date;
  readonly period?: string | null;
  /** The caller's session, which the reports read in. */
  readonly session?: ClientSession;
}

/**
 * Checks a caller's options against `rules`, and casts the scope as a query would. With
 * `needsWholeScope`, every scope path must have a value.
 */
export function filterFrom(
  sequence: Sequence,
  where: PeriodWhere,
  rules: Readonly<Record<string, Rule>>,
  needsWholeScope = false,
): Filter {
  checkArguments(sequence, where, rules);
  const { date, period } = where;
  if (date && period !== undefined) {
    const problem = '"period" and "date" both name a period. Give one of them.';
    throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
  }
  const given = where.scope ?? {};
  checkScopePaths(sequence, given, needsWholeScope);
  const scope = sequence.scope.map((readPath) =>
    given[readPath.name] === undefined
      ? undefined
      : castScopeValue(readPath, cast(sequence, readPath, given[readPath.name])),
  );
  return { scope, date, period, session: where.session ?? undefined };
}

/**
 * Refuses a scope with an unknown path, or without a path that it needs. A path that is given as
 * undefined is always refused, because `{ tenant: undefined }` would select every tenant.
 */
function checkScopePaths(sequence: Sequence, given: Data, needsWholeScope: boolean): void {
  const paths = sequence.definition.scope;
  const missing = paths.find(
    (path) => given[path] === undefined && (needsWholeScope || path in given),
  );
  const extra = Object.keys(given).find((path) => !paths.includes(path));
  if (!missing && !extra) return;
  const cause = missing ? `"scope" lacks "${missing}"` : `"${extra}" is not one of its scope paths`;
  const fix =
    paths.length === 0
      ? 'Leave "scope" out'
      : `Pass { scope: { ${paths.map((path) => `'${path}': …`).join(', ')} } }`;
  throw sequenceError('INVALID_ARGUMENT', sequence.name, `${cause}. ${fix}.`);
}

/** Casts one scope value by its schema type. A populated document stands for its `_id`. */
function cast({ name }: Sequence, { type, name: path }: ReadPath, given: unknown): unknown {
  if (!type || given === null || type.instance === 'Mixed' || type.instance === 'Embedded') {
    return given;
  }
  const isPopulated = isDocument(given) || (isPlainObject(given) && '_id' in given);
  try {
    return castAsInQuery(type, isPopulated ? given._id : given);
  } catch (error) {
    throw sequenceError(
      'INVALID_ARGUMENT',
      name,
      `"scope" has ${show(given)} for "${path}". Use a valid ${type.instance}.`,
      error,
    );
  }
}

/** Refuses unknown keys and wrong values with `INVALID_ARGUMENT`. */
export function checkArguments(
  { name }: Sequence,
  options: unknown,
  rules: Readonly<Record<string, Rule>>,
): void {
  const problem = problemWithOptions(options, rules);
  if (problem) throw sequenceError('INVALID_ARGUMENT', name, problem);
}

/** Refuses a wrong value of one argument with `INVALID_ARGUMENT`. */
export function checkArgument(sequence: Sequence, name: string, value: unknown, rule: Rule): void {
  const problem = problemWith(name, value, rule);
  if (problem) throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
}
