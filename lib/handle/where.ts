import { types } from 'node:util';
import type { ClientSession } from 'mongoose';
import { Attempt } from '../counter/attempt';
import type { Counter } from '../counter/counter';
import { counterOf } from '../counter/counter-of';
import { attemptFor } from '../counter/gapless';
import { sharedCounter } from '../counter/spellings';
import { sequenceError } from '../errors';
import { checkArguments } from '../maintenance/arguments';
import type { Input } from '../schema/inputs';
import { scopeFrom, counterIdFor, type DatedCounterId } from '../schema/counter-ids';
import type { Sequence } from '../schema/sequences';
import { isDocument } from '../seams/documents';
import { castAsInQuery } from '../seams/schemas';
import { sessionFor } from '../seams/sessions';
import { isPlainObject } from '../support/data';
import { anObject, aSession, show, type Rule } from '../support/rules';

/** Which of a sequence's counters a call means. */
export interface Where {
  /** A value for every path of the `scope` option, keyed as it is written there. Null is a scope. */
  scope?: Record<string, unknown>;
  /** The date for date tokens and `reset`. Default: now. */
  date?: Date;
  /** The transaction that a gapless sequence draws in. Default: the ambient one, if any. */
  session?: ClientSession | null;
}

export const WHERE_RULES: Readonly<Record<keyof Where, Rule>> = {
  scope: anObject,
  date: {
    expected: 'a valid Date',
    accepts: (date) => types.isDate(date) && !Number.isNaN(date.getTime()),
  },
  session: aSession,
};

/** The counter that a `where` picks. */
export interface Target {
  readonly sequence: Sequence;
  readonly id: DatedCounterId;
  readonly counter: Counter;
  /** The caller's session, explicit or ambient. */
  readonly session?: ClientSession;
  /** The transaction that the counter is used in. */
  readonly attempt?: Attempt;
}

/** `draws`: the call goes on to write the counter. */
export async function resolveWhere(
  sequence: Sequence,
  where: Where = {},
  draws = false,
  rules = WHERE_RULES,
): Promise<Target> {
  checkArguments(sequence, where, rules);
  const given = where.scope ?? {};
  const paths = sequence.definition.scope;
  const missing = paths.find((path) => given[path] === undefined);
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
  const scope = scopeFrom(sequence, (input) => cast(sequence, input, given[input.name]));
  const session = sessionFor(sequence.model, where);
  const attempt = attemptFor(sequence, Attempt.of(session));
  const id = counterIdFor(sequence, scope, where.date);
  return {
    sequence,
    id,
    counter: await sharedCounter(sequence, counterOf(sequence, id), draws),
    session,
    attempt,
  };
}

function cast({ name }: Sequence, { type, name: path }: Input, given: unknown): unknown {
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
