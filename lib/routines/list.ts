import { counterOf, sourceOf } from '../counter/counter-of';
import { parseKey } from '../counter/key';
import { sharedCounters } from '../counter/spellings';
import { listCounters, readCounters } from '../counter/store';
import { periodAt } from '../schema/counter-ids';
import type { Sequence } from '../schema/sequences';
import { SettingsOfWrite } from '../schema/settings';
import type { CounterId } from '../sequence/scope';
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

/** The last number of each of these counters, or undefined where it doesn't exist. */
export async function lastsOfIds(
  sequence: Sequence,
  ids: readonly CounterId[],
): Promise<(bigint | undefined)[]> {
  const keys = (
    await sharedCounters(
      sequence,
      ids.map((id) => counterOf(sequence, id)),
    )
  ).map(({ key }) => key);
  const stored = await readCounters(sourceOf(sequence), keys);
  return keys.map((key) => stored.get(key)?.last);
}

export async function* list(sequence: Sequence, filter?: Filter): AsyncGenerator<CounterInfo> {
  const { EJSON } = sequence.connection.base.mongo.BSON;
  const inScope = filter && new ScopeGroup(sequence, [filter.scope]);
  const settings = new SettingsOfWrite();
  for await (const { key, last } of listCounters(sourceOf(sequence))) {
    const name = parseKey(key, (json) => EJSON.deserialize(json, { relaxed: false }));
    const id = idOf(sequence, name);
    if (inScope && !inScope.has(id)) continue;
    if (filter?.date && id.period !== periodAt(await settings.get(sequence, id.scope), filter.date))
      continue;
    yield { ...name, last: reportedNumber(sequence.definition, last) };
  }
}

/** Whether the counter belongs to the sequence as it is declared now, and not to an earlier `scope` or `reset`. */
export function isCurrent({ definition }: Sequence, { scope, period }: CounterName): boolean {
  const length = { year: 4, month: 7, day: 10, never: 0 }[definition.reset ?? 'never'];
  return (
    String(Object.keys(scope).sort()) === String(definition.scope.toSorted()) &&
    (period?.length ?? 0) === length
  );
}
