/** Finds the one counter that a call such as `next` or `restart` is about. */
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

/**
 * Returns the counter that `where` picks, with the caller's session, whether that is passed or
 * ambient.
 */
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
  const target = await findTarget(declared, scope, pick, context);
  return { ...target, context, transaction };
}

/**
 * Returns a time in the named period: now if possible, and otherwise a time on its first day. It
 * throws if the sequence has no such period.
 */
function momentIn(own: Sequence, period: string | null): Date {
  // If the format can't tell the scope's periods apart, its counters go by the longer periods of
  // `withLongerPeriods`. The caller may name a period of either length.
  const sequence = isPeriodOf(own.definition.reset, period) ? own : (own.withLongerPeriods ?? own);
  const { yearStart, timeZone } = sequence.definition;
  const now = new Date();
  const current = periodAt(sequence, now);
  if (period === current) return now;
  const first = period === null ? now : momentOn(firstDayOf(period, yearStart), timeZone);
  if (!Number.isNaN(first.getTime()) && periodAt(sequence, first) === period) return first;
  const problem = `"period" is ${show(period)}, which this counter's "reset" doesn't give. Use one such as ${show(current)}.`;
  throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
}
