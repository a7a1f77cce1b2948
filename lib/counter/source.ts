import type { Sequence } from '../schema/sequences';
import { nativeCollection } from '../seams/collections';
import type { AnyModel } from '../seams/types';
import type { Definition } from '../sequence/options';
import { lastCovering } from '../sequence/steps';
import { highestStored } from '../stored/highest';
import type { CounterSource } from './counter';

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
    async initialLasts(counters, maxTimeMS) {
      const ids = counters.map(({ id }) => id);
      const sequence = seededFrom();
      const seeds = sequence?.definition.autoSeed && ids.length > 0;
      const highest = seeds ? await highestStored(sequence, ids, { maxTimeMS }) : [];
      return ids.map((_, index) =>
        sequence ? lastCovering(sequence.definition.steps, highest[index]) : 0n,
      );
    },
  };
}
