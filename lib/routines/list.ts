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
import { storedCountersIn } from './stored-counters';
import { nameIn } from './survey';

/** Names one counter in a report. */
export interface CounterName {
  /** The value of each scope path. Empty for an unscoped sequence. */
  scope: Record<string, unknown>;
  /** `'2026'`, `'2026-03'` or `'2026-03-31'`; null without `reset`. */
  period: string | null;
}

/** One stored counter. */
export interface CounterInfo extends CounterName {
  /** The last number issued or reserved: a bigint for that type, and beyond 2^53. */
  last: number | bigint;
  /** The first number that it issued, or will issue. Counters from before 2.0 have none. */
  first?: number | bigint;
}

export function nameOf({ definition }: Sequence, { scope, period }: CounterId): CounterName {
  return { scope: namedScope(definition, scope), period };
}

export async function* list(sequence: Sequence, filter?: Filter): AsyncGenerator<CounterInfo> {
  const spell = collationOf(sequence) ? looseJson : scopeJson;
  const wanted = Object.entries(namedScope(sequence.definition, filter?.scope ?? []));
  const context = { session: filter?.session };
  const everyScope = { scope: sequence.scope.map(() => undefined) };
  for await (const stored of storedCountersIn(sequence, filter ?? everyScope, { _id: 1 })) {
    const name = nameIn(sequence, stored);
    if (wanted.some(([path, one]) => one !== undefined && spell(one) !== spell(name.scope[path])))
      continue;
    if (filter?.period !== undefined && name.period !== filter.period) continue;
    const scope = sequence.definition.scope.map((path) => name.scope[path]);
    if (
      filter?.date &&
      name.period !== periodAt(await countingSequenceFor(sequence, scope, context), filter.date)
    )
      continue;
    const reported = (number: bigint): number | bigint =>
      reportedNumber(sequence.definition, number);
    const last = reported(lastOf(sequence, stored));
    yield { ...name, last, ...(stored.first !== undefined && { first: reported(stored.first) }) };
  }
}

/** The counter of each id, once, with the furthest of the values that are given for it. An item's `sequence` has its scope's settings. */
export async function counterValues(
  sequence: Sequence,
  lasts: readonly { id: CounterId; last: bigint; first?: bigint; sequence?: Sequence }[],
  context: WriteContext,
): Promise<CounterValue[]> {
  const counters = await mapConcurrently(lasts, 16, (one) =>
    counterFor(one.sequence ?? sequence, one.id, context),
  );
  const values = new Map<string, CounterValue>();
  counters.forEach((counter, index) => {
    const last = furthest(
      sequence.definition.steps,
      lasts[index].last,
      values.get(counter.key)?.last,
    );
    values.set(counter.key, {
      counter,
      last,
      first: values.get(counter.key)?.first ?? lasts[index].first,
    });
  });
  return [...values.values()];
}
