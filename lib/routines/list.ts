/**
 * `list()` streams a sequence's stored counters. This file also names counters for the other
 * reports.
 */
import type { CounterValue } from '../counter/counter';
import { lastOf } from '../counter/store';
import type { WriteContext } from '../model/context';
import { periodAt } from '../model/dates';
import { collationOf, type Sequence } from '../model/sequence';
import { counterFor } from '../numbering/target';
import { countingSequenceFor } from '../settings/variants';
import { mapConcurrently } from '../support/batches';
import { looseJson } from '../syntax/filters';
import { scopeJson, type CounterId } from '../values/scope';
import { furthest } from '../values/steps';
import { namedScope, reportedNumber } from '../values/values';
import type { Filter } from './arguments';
import { nameIn } from './filtered-scan';
import { storedCountersIn } from './stored-counters';

/** Names one counter in a report. */
export interface CounterName {
  /** The value of each scope path. It is empty for a sequence without `scope`. */
  scope: Record<string, unknown>;
  /** The period, such as `'2026'`, `'2026-03'` or `'2026-03-31'`. It is null without `reset`. */
  period: string | null;
}

/**
 * One stored counter, as `list` gives it.
 *
 * @example
 * for await (const { scope, period, last } of invoices.list()) {
 *   console.log(scope, period, last);
 * }
 */
export interface CounterInfo extends CounterName {
  /**
   * The last number that was issued or reserved. It is a bigint if the field is one, and beyond
   * 2^53.
   */
  last: number | bigint;
  /** The first number that it issued, or will issue. Counters from before 2.0 have none. */
  first?: number | bigint;
}

/** Names a counter for a report, with its scope keyed by path. */
export function nameOf({ definition }: Sequence, { scope, period }: CounterId): CounterName {
  return { scope: namedScope(definition, scope), period };
}

/** Yields the stored counters that the filter selects, in the order of their keys. */
export async function* list(sequence: Sequence, filter: Filter): AsyncGenerator<CounterInfo> {
  const spell = collationOf(sequence) ? looseJson : scopeJson;
  const wanted = Object.entries(namedScope(sequence.definition, filter.scope));
  const context = { session: filter.session };
  for await (const stored of storedCountersIn(sequence, filter, { _id: 1 })) {
    const name = nameIn(sequence, stored);
    const isOtherScope = wanted.some(
      ([path, value]) => value !== undefined && spell(value) !== spell(name.scope[path]),
    );
    if (isOtherScope) continue;
    if (filter.period !== undefined && name.period !== filter.period) continue;
    if (filter.date) {
      // The scope's settings decide which period the date falls in.
      const scope = sequence.definition.scope.map((path) => name.scope[path]);
      const counting = await countingSequenceFor(sequence, scope, context);
      if (name.period !== periodAt(counting, filter.date)) continue;
    }
    const { definition } = sequence;
    const info: CounterInfo = {
      ...name,
      last: reportedNumber(definition, lastOf(sequence, stored)),
    };
    if (stored.first !== undefined) info.first = reportedNumber(definition, stored.first);
    yield info;
  }
}

/**
 * Finds the counter for each item. Items that turn out to have one counter are merged, and the
 * furthest `last` wins. An item may bring a `sequence` that already has its scope's settings.
 */
export async function resolveCounterValues(
  sequence: Sequence,
  lasts: readonly { id: CounterId; last: bigint; first?: bigint; sequence?: Sequence }[],
  context: WriteContext,
): Promise<CounterValue[]> {
  const counters = await mapConcurrently(lasts, 16, (item) =>
    counterFor(item.sequence ?? sequence, item.id, context),
  );
  const values = new Map<string, CounterValue>();
  counters.forEach((counter, index) => {
    const item = lasts[index];
    const earlier = values.get(counter.key);
    const last = furthest(sequence.definition.steps, item.last, earlier?.last);
    values.set(counter.key, { counter, last, first: earlier?.first ?? item.first });
  });
  return [...values.values()];
}
