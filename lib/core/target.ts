/** The one way to a counter, for writes, the handle and the routines alike. */
import { counterOf, type Counter } from '../counter/counter';
import type { Sequence } from '../schema/sequences';
import { firstDayOf, isPeriodOf, periodOfDay } from '../sequence/period';
import type { CounterId, DatedCounterId } from '../sequence/scope';
import type { Maybe } from '../support/maybe';
import type { Context } from './numberer';

/** A counter, and how its numbers are shown. */
export interface Target {
  /** The sequence as it is for this scope. Its definition has the format. */
  readonly sequence: Sequence;
  /** The scope as it was given, and the date that a value shows. */
  readonly id: DatedCounterId;
  readonly counter: Counter;
}

/** Chooses the period, once it is known how the sequence counts in this scope. */
export type PickId = (sequence: Sequence) => DatedCounterId;

/** Features wrap this, to change the sequence for a scope or to pick another scope's counter. */
export function ownTarget(sequence: Sequence, _scope: readonly unknown[], pick: PickId): Target {
  const id = pick(sequence);
  return { sequence, id, counter: counterOf(sequence.series ?? sequence, countedIn(sequence, id)) };
}

/** With `'A-{seq}'` and a yearly reset, 2026 and 2027 would write the same text. So they share a counter. */
function countedIn({ series, definition }: Sequence, id: CounterId): CounterId {
  if (!series || id.period === null || !isPeriodOf(definition.reset, id.period)) return id;
  const { reset, yearStart } = series.definition;
  const first = firstDayOf(id.period, definition.yearStart);
  return { scope: id.scope, period: reset ? periodOfDay(first, reset, yearStart) : null };
}

/** For a new value of this date. */
export function targetAt(
  sequence: Sequence,
  scope: readonly unknown[],
  date: unknown,
  context: Context,
): Maybe<Target> {
  const { numberer } = sequence;
  return numberer.target(sequence, scope, (own) => numberer.idAt(own, scope, date), context);
}

/** For a period that is known, as that of a stored value is. */
export async function counterFor(
  sequence: Sequence,
  id: CounterId,
  context: Context,
): Promise<Counter> {
  return (await sequence.numberer.target(sequence, id.scope, () => id, context)).counter;
}

/** For counters whose period is given, of scopes that may be gone: `settings` is not asked. */
export function withoutSettings(sequence: Sequence): Sequence {
  return { ...sequence, declared: sequence };
}
