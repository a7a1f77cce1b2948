import type { ClientSession } from 'mongoose';
import { Attempt } from '../counter/attempt';
import type { Counter } from '../counter/counter';
import { counterOf } from '../counter/counter-of';
import { attemptFor } from '../counter/gapless';
import { sharedCounter } from '../counter/spellings';
import { filterFrom, WHERE_RULES, type Where } from '../routines/where';
import { counterIdFor } from '../schema/counter-ids';
import type { Sequence } from '../schema/sequences';
import { sequenceFor } from '../schema/settings';
import { sessionFor } from '../seams/sessions';
import type { DatedCounterId } from '../sequence/scope';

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
  declared: Sequence,
  where: Where = {},
  draws = false,
  rules = WHERE_RULES,
): Promise<Target> {
  const { scope, date } = filterFrom(declared, where, rules, true);
  const session = sessionFor(declared.model, where);
  const attempt = attemptFor(declared, Attempt.of(session));
  const sequence = await sequenceFor(declared, scope, session);
  const id = counterIdFor(sequence, scope, date);
  return {
    sequence,
    id,
    counter: await sharedCounter(sequence, counterOf(sequence, id), draws),
    session,
    attempt,
  };
}
