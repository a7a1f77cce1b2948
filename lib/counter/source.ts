import type { Sequence } from '../schema/sequences';
import { nativeCollection } from '../seams/collections';
import type { AnyModel } from '../seams/types';
import type { Definition } from '../sequence/options';
import { lastCovering } from '../sequence/steps';
import { highestStored } from '../stored/highest';
import type { Counter, CounterSource } from './counter';
import { Scans } from './scans';

/** A source of counters in the `Counter` model's collection. */
export function createSource(
  name: string,
  { db: connection, collection }: Pick<AnyModel, 'db' | 'collection'>,
  {
    steps,
    mayRunOut,
    cache,
    timeoutMS,
  }: Pick<Definition, 'steps' | 'mayRunOut' | 'cache' | 'timeoutMS'>,
  seededFrom: () => Sequence | undefined,
  settings?: string,
): CounterSource {
  const scans = new Scans((counters) => scan(seededFrom(), counters));
  return {
    name,
    connection,
    collection: nativeCollection(connection, collection.collectionName),
    steps,
    mayRunOut,
    cache,
    timeoutMS,
    signature: String([...Object.values(steps), cache, timeoutMS, settings]),
    settings,
    initialLasts: (counters, patienceMS) => scans.lastsOf(counters, patienceMS),
  };
}

async function scan(
  sequence: Sequence | undefined,
  counters: readonly Counter[],
): Promise<bigint[]> {
  if (!sequence) return counters.map(() => 0n);
  const { autoSeed, steps } = sequence.definition;
  // No time limit, not even the client's own: see `Scans`.
  const limits = sequence.connection.getClient()?.options?.timeoutMS ? { timeoutMS: 0 } : {};
  const highest = autoSeed
    ? await highestStored(
        sequence,
        counters.map(({ id }) => id),
        limits,
      )
    : [];
  return counters.map((_, index) => lastCovering(steps, highest[index]));
}
