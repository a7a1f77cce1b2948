/**
 * Writes and reads a counter's `_id`, which we call its key. It is `name`, `name|{scope}` or
 * `name|{scope}|period`, such as `invoices.number|{"tenant":"north"}|2026`.
 *
 * Keys are stored data, so their format must not change. See docs/counter-format.md.
 */
import type { Data } from '../support/data';
import { objectJson, scopeValueFromJson, type CounterId } from '../values/scope';

/**
 * Gives a sequence's name as its keys spell it. `|` separates the parts of a key, so it is escaped.
 */
export function nameKey(name: string): string {
  return /[%|]/.test(name) ? name.replace(/[%|]/g, encodeURIComponent) : name;
}

/** Gives the `_id` of a counter. `paths` are the sequence's scope paths. */
export function counterKey(
  name: string,
  paths: readonly string[],
  { scope, period }: CounterId,
): string {
  if (paths.length === 0 && period === null) return nameKey(name);
  // The paths are sorted, so that a sequence keeps its counters if `scope` is reordered.
  const entries = paths
    .map((path, index) => [path, scope[index]] as const)
    .sort(([a], [b]) => (a < b ? -1 : 1));
  const periodPart = period === null ? '' : `|${period}`;
  return `${nameKey(name)}|${objectJson(entries)}${periodPart}`;
}

/** Reads the scope and the period from a key. `revive` turns Extended JSON into a BSON value. */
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

/**
 * Gives the branches of an `$or` that selects a key and all the keys that add parts to it. Those
 * are the counters of a sequence, or of one scope.
 */
export function keysUnder(prefix: string): Data[] {
  // '}' is the character after '|', so the range holds every key that goes on with '|'.
  return [{ _id: prefix }, { _id: { $gt: `${prefix}|`, $lt: `${prefix}}` } }];
}

/** Gives a filter for all the counters of the sequence with this name. */
export function countersNamed(name: string): Data {
  return { $or: keysUnder(nameKey(name)) };
}
