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

/** How many values are stored in each of these scopes, with exactly that period in `periodField`. */
export async function countStored(
  sequence: Sequence,
  ids: readonly CounterId[],
  limits: CursorOptions,
): Promise<number[]> {
  const { path, periodPath } = sequence;
  const [scopes, keys] = [new Scopes(sequence), scopeKeysOf(sequence)];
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
  for await (const groups of batchesFrom<{ _id: Data; count: unknown }>(
    sequence,
    pipeline,
    limits,
  )) {
    const found = await scopes.resolve(groups.map(({ _id }) => keys.map((key) => _id[key])));
    groups.forEach(({ _id, count }, index) => {
      const counter = found[index].counterIn(asPeriod(_id.periodField) ?? null);
      counts.set(counter, (counts.get(counter) ?? 0) + Number(count));
    });
  }
  return ids.map(({ period }, index) => counts.get(wanted[index].counterIn(period)) ?? 0);
}
