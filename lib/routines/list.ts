import type { Context } from '../core/numberer';
import { countersFor } from '../core/target';
import { runCommand } from '../counter/command';
import type { CounterValue } from '../counter/counter';
import { keysUnder, nameKey, parseKey } from '../counter/key';
import { findCounters, lastOf, readCounters, type StoredCounter } from '../counter/store';
import { lastsOfSeries } from '../features/settings/overlaps';
import { sequenceFor } from '../features/settings/variants';
import { periodAt } from '../schema/dates';
import type { Sequence } from '../schema/sequences';
import { isPeriodOf } from '../sequence/period';
import type { CounterId } from '../sequence/scope';
import { furthest } from '../sequence/steps';
import { namedScope, reportedNumber } from '../sequence/values';
import { ScopeGroup } from './scope-groups';
import type { Filter } from './where';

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
}

export function nameOf({ definition }: Sequence, { scope, period }: CounterId): CounterName {
  return { scope: namedScope(definition, scope), period };
}

export function idOf({ definition }: Sequence, { scope, period }: CounterName): CounterId {
  return { scope: definition.scope.map((path) => scope[path]), period };
}

/** The last number of each of these series, or undefined where it has no counter. */
export async function lastsOfIds(
  { counted }: ScopeGroup,
  ids: readonly CounterId[],
): Promise<(bigint | undefined)[]> {
  if (ids.length === 0) return [];
  const counters = await countersFor(counted, ids, { isReadOnly: true });
  return runCommand(counted, undefined, async (command) => {
    if (counted.series) return lastsOfSeries(counters, command);
    const stored = await readCounters(counters, command);
    return counters.map(({ key }) => stored.get(key)).map((one) => one && lastOf(counted, one));
  });
}

/** The stored counters of a sequence, in key order. */
export async function* storedCounters(
  sequence: Sequence,
): AsyncGenerator<CounterName & { stored: StoredCounter }> {
  const { EJSON } = sequence.connection.base.mongo.BSON;
  const filter = { $or: keysUnder(nameKey(sequence.name)) };
  for await (const stored of findCounters(sequence, filter, { sort: { _id: 1 } }))
    yield {
      ...parseKey(stored.key, (json) => EJSON.deserialize(json, { relaxed: false })),
      stored,
    };
}

export async function* list(sequence: Sequence, filter?: Filter): AsyncGenerator<CounterInfo> {
  const inScope = filter && new ScopeGroup(sequence, [filter.scope]);
  const context = {};
  for await (const { stored, ...name } of storedCounters(sequence)) {
    const id = idOf(sequence, name);
    if (inScope && !inScope.has(id)) continue;
    if (
      filter?.date &&
      id.period !== periodAt(await sequenceFor(sequence, id.scope, context), filter.date)
    )
      continue;
    yield { ...name, last: reportedNumber(sequence.definition, lastOf(sequence, stored)) };
  }
}

/** Whether the counter belongs to the sequence as it is declared now, and not to an earlier `scope` or `reset`. */
export function isCurrent({ definition }: Sequence, { scope, period }: CounterName): boolean {
  return (
    String(Object.keys(scope).sort()) === String(definition.scope.toSorted()) &&
    isPeriodOf(definition.reset, period)
  );
}

/** The counter of each id, once, with the furthest of the values that are given for it. */
export async function counterValues(
  sequence: Sequence,
  lasts: readonly { id: CounterId; last: bigint }[],
  context: Context,
): Promise<CounterValue[]> {
  const counters = await countersFor(
    sequence,
    lasts.map(({ id }) => id),
    context,
  );
  const values = new Map<string, CounterValue>();
  counters.forEach((counter, index) => {
    const last = furthest(
      sequence.definition.steps,
      lasts[index].last,
      values.get(counter.key)?.last,
    );
    values.set(counter.key, { counter, last });
  });
  return [...values.values()];
}
