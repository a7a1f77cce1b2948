/** Counts the stored values of some counters on the server, without reading the values. */
import { isInMap, type Sequence } from '../model/sequence';
import { numberedBounds } from '../model/unique-index';
import type { Data } from '../support/data';
import { asPeriod } from '../values/period';
import type { CounterId } from '../values/scope';
import { NOT_BLANK } from '../values/values';
import { batchesFrom, storedStages, type CursorOptions } from './cursor';
import { scopeKeysOf } from './rows';
import { Scopes, type KnownCounter } from './scopes';
import { inScopes } from './selections';

/**
 * Counts the values that are stored for each of these counters. A document counts only if its
 * `periodField` holds exactly the counter's period.
 */
export async function countStored(
  sequence: Sequence,
  ids: readonly CounterId[],
  limits: CursorOptions,
): Promise<number[]> {
  const { path, periodPath } = sequence;
  const scopes = new Scopes(sequence);
  const keys = scopeKeysOf(sequence);
  const scopeValues = ids.map(({ scope }) => scope);
  const wanted = await scopes.resolve(scopeValues);
  const numberedInPeriods = {
    ...(periodPath && { [periodPath.path]: { $in: ids.map(({ period }) => period) } }),
    [path]: numberedBounds()[sequence.definition.type === 'string' ? 'text' : 'number'],
  };
  const match = {
    ...inScopes(sequence, scopeValues, false),
    ...(!isInMap(sequence) && numberedInPeriods),
  };
  const _id = Object.fromEntries([...keys, 'periodField'].map((key) => [key, `$${key}`]));
  const pipeline = [
    ...storedStages(sequence, sequence, { match }),
    { $match: { value: NOT_BLANK } },
    { $group: { _id, count: { $sum: 1 } } },
  ];
  const counts = new Map<KnownCounter, number>();
  const batches = batchesFrom<{ _id: Data; count: unknown }>(sequence, pipeline, limits);
  for await (const groups of batches) {
    // Several groups may be one counter, because a scope can be stored in several spellings.
    const found = await scopes.resolve(groups.map(({ _id }) => keys.map((key) => _id[key])));
    groups.forEach(({ _id, count }, index) => {
      const counter = found[index].counterIn(asPeriod(_id.periodField) ?? null);
      counts.set(counter, (counts.get(counter) ?? 0) + Number(count));
    });
  }
  return ids.map(({ period }, index) => counts.get(wanted[index].counterIn(period)) ?? 0);
}
