/** Finds the stored counters that a routine's filter can mean. */
import { counterKey, keysUnder, nameKey } from '../counter/key';
import { periodOfKey } from '../counter/overlaps';
import { findCounters, type StoredCounter } from '../counter/store';
import { sequenceError } from '../errors';
import { collationOf, type Sequence } from '../model/sequence';
import { show } from '../support/rules';
import { isPeriodOf, PERIOD_EXAMPLES } from '../values/period';
import type { Filter } from './arguments';

/**
 * Streams at least the counters of the filter's scopes. If the filter gives every scope path, only
 * that scope's counters are read.
 */
export function storedCountersIn(
  sequence: Sequence,
  { scope, session }: Filter,
  sort?: Record<string, 1>,
): AsyncGenerator<StoredCounter> {
  // Under a collation, one scope may have keys in several spellings.
  const prefix =
    scope.includes(undefined) || collationOf(sequence)
      ? nameKey(sequence.name)
      : counterKey(sequence.name, sequence.definition.scope, { scope, period: null });
  return findCounters(sequence, { $or: keysUnder(prefix) }, { session, sort });
}

/**
 * Refuses a period that no counter can have, such as '2026-05' under a yearly reset. A report on it
 * would look clean, and an import would move no counter that is in use.
 */
export async function requireKnownPeriod(sequence: Sequence, filter: Filter): Promise<void> {
  if (filter.period === undefined) return;
  const { period } = filter;
  const { reset, settings, periodField } = sequence.definition;
  const settingsMayGiveIt = settings !== undefined && periodField !== undefined;
  if (isInCalendar(period) && (settingsMayGiveIt || isPeriodOf(reset, period))) return;
  // An earlier `reset` may have left such a counter.
  for await (const { key } of storedCountersIn(sequence, filter)) {
    if (periodOfKey(key) === period) return;
  }
  const fix = reset ? `Use one such as '${PERIOD_EXAMPLES[reset]}'` : 'Leave it out';
  throw sequenceError(
    'INVALID_ARGUMENT',
    sequence.name,
    `"period" is ${show(period)}, which "reset" doesn't give and no stored counter has. ${fix}.`,
  );
}

/** Whether the period exists in the calendar, which a day such as '2026-02-31' doesn't. */
function isInCalendar(period: string | null): boolean {
  return period === null || new Date(period).toISOString().startsWith(period);
}
