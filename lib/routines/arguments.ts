import type { ClientSession } from 'mongoose';
import { types } from 'node:util';
import { sequenceError } from '../errors';
import { castScopeValue } from '../model/read-paths';
import type { ReadPath, Sequence } from '../model/sequence';
import { isDocument } from '../seams/documents';
import { castAsInQuery } from '../seams/schemas';
import { isPlainObject } from '../support/data';
import {
  anObject,
  aSession,
  problemWith,
  problemWithOptions,
  show,
  type Rule,
} from '../support/rules';
import { asPeriod } from '../values/period';

/** Which of a sequence's counters a call means. */
export interface Where {
  /**
   * A value for each path of the `scope` option, keyed as it is written there. Null is a scope. A
   * call that filters, such as `audit`, may name only some of the paths.
   */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- with unknown, a type that is an interface wouldn't fit
  scope?: Record<string, any>;
  /** A time in the period, and the date for date tokens. Default: now; in a call that filters, all periods. */
  date?: Date;
  /**
   * The transaction that a gapless sequence draws in. Default: the ambient one, if any. `list`,
   * `audit` and `gaps` read in a session only if it is given here, and `repair` takes none.
   */
  session?: ClientSession | null;
}

/** `Where`, for the calls that also take a period by its name. */
export interface PeriodWhere extends Where {
  /** The period as `list` gives it, in place of `date`. */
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

/** Some of a sequence's counters. */
export interface Filter {
  /** A value for each scope path. Undefined stands for any. */
  readonly scope: readonly unknown[];
  readonly date?: Date;
  readonly period?: string | null;
  /** The caller's session, which the reports read in. */
  readonly session?: ClientSession;
}

/** `isWhole`: every scope path needs a value. */
export function filterFrom(
  sequence: Sequence,
  where: PeriodWhere,
  rules: Readonly<Record<string, Rule>>,
  isWhole = false,
): Filter {
  checkArguments(sequence, where, rules);
  const { date, period } = where;
  if (date && period !== undefined) {
    const problem = '"period" and "date" both name a period. Give one of them.';
    throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
  }
  const given = where.scope ?? {};
  const paths = sequence.definition.scope;
  const missing = paths.find((path) => given[path] === undefined && (isWhole || path in given));
  const extra = Object.keys(given).find((path) => !paths.includes(path));
  if (missing || extra) {
    const cause = missing
      ? `"scope" lacks "${missing}"`
      : `"${extra}" is not one of its scope paths`;
    const fix =
      paths.length === 0
        ? 'Leave "scope" out'
        : `Pass { scope: { ${paths.map((path) => `'${path}': …`).join(', ')} } }`;
    throw sequenceError('INVALID_ARGUMENT', sequence.name, `${cause}. ${fix}.`);
  }
  const scope = sequence.scope.map((readPath) =>
    given[readPath.name] === undefined
      ? undefined
      : castScopeValue(readPath, cast(sequence, readPath, given[readPath.name])),
  );
  return { scope, date, period, session: where.session ?? undefined };
}

function cast({ name }: Sequence, { type, name: path }: ReadPath, given: unknown): unknown {
  if (!type || given === null || type.instance === 'Mixed' || type.instance === 'Embedded')
    return given;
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

export function checkArgument(sequence: Sequence, name: string, value: unknown, rule: Rule): void {
  const problem = problemWith(name, value, rule);
  if (problem) throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
}
