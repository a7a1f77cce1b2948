/** A counter's `_id`, format version 1: `name`, `name|{scope}` or `name|{scope}|period`. */
import type { Data } from '../support/data';
import { objectJson, scopeValueFromJson, type CounterId } from '../values/scope';

export function nameKey(name: string): string {
  return /[%|]/.test(name) ? name.replace(/[%|]/g, encodeURIComponent) : name;
}

export function counterKey(
  name: string,
  paths: readonly string[],
  { scope, period }: CounterId,
): string {
  if (paths.length === 0 && period === null) return nameKey(name);
  // Sorted, so that reordering `scope` keeps its counters.
  const entries = paths
    .map((path, index) => [path, scope[index]] as const)
    .sort(([a], [b]) => (a < b ? -1 : 1));
  return `${nameKey(name)}|${objectJson(entries)}${period === null ? '' : `|${period}`}`;
}

export function parseKey(
  key: string,
  revive: (json: object) => unknown,
): { scope: Data; period: string | null } {
  const [, json = '{}', period = null] = /\|(\{.*\})(?:\|([\d-]+))?$/s.exec(key) ?? [];
  const entries = Object.entries(JSON.parse(json) as Data);
  return {
    scope: Object.fromEntries(
      entries.map(([path, value]) => [path, scopeValueFromJson(value, revive)]),
    ),
    period,
  };
}

/** Selects a key and the keys that extend it: a sequence's counters, or a scope's. */
export function keysUnder(prefix: string): Data[] {
  // '}' is the character after '|'.
  return [{ _id: prefix }, { _id: { $gt: `${prefix}|`, $lt: `${prefix}}` } }];
}

/** A filter for all the counters of the sequence with this name. */
export function countersNamed(name: string): Data {
  return { $or: keysUnder(nameKey(name)) };
}
