/**
 * Finds the counter for a scope and a period, after applying the scope's `settings` and the
 * collation. Writes, the handle and the routines all come here, so that they can't disagree.
 */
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

/** Gives the counter of a scope, under that scope's `settings`. */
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

/** Gives the counter without asking `settings`, as is needed for a scope that may be gone. */
export async function targetIn(
  sequence: Sequence,
  pick: PickId,
  { isReadOnly }: WriteContext,
): Promise<Target> {
  const id = pick(sequence);
  const counter = counterOf(sequence.withLongerPeriods ?? sequence, countedIn(sequence, id));
  const hasSpellings = id.scope.some((value) => typeof value === 'string') && collationOf(sequence);
  return {
    sequence,
    id,
    counter: hasSpellings ? await withFirstSpelling(counter, isReadOnly) : counter,
  };
}

/**
 * Gives the id under which a period is really counted. With the format `'A-{seq}'` and a yearly
 * reset, 2026 and 2027 would write the same text, so they share a counter.
 */
function countedIn({ withLongerPeriods, definition }: Sequence, id: CounterId): CounterId {
  if (!withLongerPeriods || id.period === null || !isPeriodOf(definition.reset, id.period))
    return id;
  const { reset, yearStart } = withLongerPeriods.definition;
  const first = firstDayOf(id.period, definition.yearStart);
  return { scope: id.scope, period: reset ? periodOfDay(first, reset, yearStart) : null };
}

/** Gives the counter for a period that is already known, such as that of a stored value. */
export async function counterFor(
  sequence: Sequence,
  id: CounterId,
  context: WriteContext,
): Promise<Counter> {
  return (await findTarget(sequence, id.scope, () => id, context)).counter;
}
