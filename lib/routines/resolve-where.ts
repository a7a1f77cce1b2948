import type { CounterTransaction } from '../counter/command';
import { sequenceError } from '../errors';
import type { WriteContext } from '../model/context';
import { periodAt } from '../model/dates';
import type { Sequence } from '../model/sequence';
import { idAt } from '../numbering/counter-id';
import { findTarget, type PickId, type Target } from '../numbering/target';
import { sessionFor } from '../seams/sessions';
import { show } from '../support/rules';
import { transactionOf } from '../transactions/attempt';
import { momentOn } from '../values/calendar';
import { firstDayOf, isPeriodOf } from '../values/period';
import { filterFrom, WHERE_RULES, type PeriodWhere } from './arguments';

/** The counter that a `where` picks, and the caller's session, explicit or ambient. */
export async function resolveWhere(
  declared: Sequence,
  where: PeriodWhere = {},
  isReadOnly = true,
  rules = WHERE_RULES,
): Promise<Target & { context: WriteContext; transaction?: CounterTransaction }> {
  const { scope, date, period } = filterFrom(declared, where, rules, true);
  const context = { session: sessionFor(declared.model, where), isReadOnly };
  const transaction = transactionOf(declared, context);
  const pick: PickId = (own) =>
    idAt(own, scope, period === undefined ? date : momentIn(own, period));
  return { ...(await findTarget(declared, scope, pick, context)), context, transaction };
}

/** Now, if that is in the period, and else a time on its first day. */
function momentIn(own: Sequence, period: string | null): Date {
  const sequence = isPeriodOf(own.definition.reset, period) ? own : (own.series ?? own);
  const { yearStart, timeZone } = sequence.definition;
  const now = new Date();
  const current = periodAt(sequence, now);
  if (period === current) return now;
  const first = period === null ? now : momentOn(firstDayOf(period, yearStart), timeZone);
  if (!Number.isNaN(first.getTime()) && periodAt(sequence, first) === period) return first;
  const problem = `"period" is ${show(period)}, which this counter's "reset" doesn't give. Use one such as ${show(current)}.`;
  throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
}
