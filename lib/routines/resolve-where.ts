import type { WriteContext } from '../core/context';
import type { PickId, Target } from '../core/target';
import { findTarget } from '../core/target';
import type { CounterTransaction } from '../counter/command';
import { sequenceError } from '../errors';
import { idAt } from '../features/formats';
import { transactionOf } from '../features/gapless/attempt';
import { periodAt } from '../schema/dates';
import type { Sequence } from '../schema/sequence';
import { sessionFor } from '../seams/sessions';
import { momentOn } from '../sequence/calendar';
import { firstDayOf, isPeriodOf } from '../sequence/period';
import { show } from '../support/rules';
import { filterFrom, WHERE_RULES, type PeriodWhere } from './where';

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
