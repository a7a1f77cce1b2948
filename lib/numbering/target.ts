/** The one way to a counter, for writes, the handle and the routines alike. */
import { withFirstSpelling } from '../counter/collation';
import { counterOf, type Counter } from '../counter/counter';
import type { WriteContext } from '../model/context';
import { collationOf, hasSettings, type Sequence } from '../model/sequence';
import { sequenceFor } from '../settings/variants';
import { firstDayOf, isPeriodOf, periodOfDay } from '../values/period';
import type { CounterId, DatedCounterId } from '../values/scope';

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

/** The counter of a scope, under that scope's `settings`. */
export async function findTarget(
  sequence: Sequence,
  scope: readonly unknown[],
  pick: PickId,
  context: WriteContext,
): Promise<Target> {
  return targetIn(
    hasSettings(sequence) ? await sequenceFor(sequence, scope, context) : sequence,
    pick,
    context,
  );
}

/** The same without asking `settings`, as for a scope that may be gone. */
export async function targetIn(
  sequence: Sequence,
  pick: PickId,
  { isReadOnly }: WriteContext,
): Promise<Target> {
  const id = pick(sequence);
  const counter = counterOf(sequence.series ?? sequence, countedIn(sequence, id));
  const hasSpellings = id.scope.some((value) => typeof value === 'string') && collationOf(sequence);
  return {
    sequence,
    id,
    counter: hasSpellings ? await withFirstSpelling(counter, isReadOnly) : counter,
  };
}

/** With `'A-{seq}'` and a yearly reset, 2026 and 2027 would write the same text. So they share a counter. */
function countedIn({ series, definition }: Sequence, id: CounterId): CounterId {
  if (!series || id.period === null || !isPeriodOf(definition.reset, id.period)) return id;
  const { reset, yearStart } = series.definition;
  const first = firstDayOf(id.period, definition.yearStart);
  return { scope: id.scope, period: reset ? periodOfDay(first, reset, yearStart) : null };
}

/** For a period that is known, as that of a stored value is. */
export async function counterFor(
  sequence: Sequence,
  id: CounterId,
  context: WriteContext,
): Promise<Counter> {
  return (await findTarget(sequence, id.scope, () => id, context)).counter;
}
