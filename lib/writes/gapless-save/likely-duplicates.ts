import { runCommand } from '../../counter/command';
import type { Collection } from '../../seams/types';
import type { Data } from '../../support/data';
import { fieldsOf } from '../../support/driver';
import { valueAt } from '../../support/paths';
import { scopeJson } from '../../values/scope';
import type { Insert } from './insert-queue';

/**
 * A transaction ends at its first refusal, so finding many refusals by trying would take a
 * transaction for each. After one duplicate key, one read tells which other inserts the same index
 * is likely to refuse. It only chooses their order: each is still sent, and the server decides.
 */
export async function likelyDuplicates<T extends Insert>(
  collection: Collection,
  inserts: readonly T[],
  error: unknown,
): Promise<Set<T>> {
  const paths = Object.keys(fieldsOf(error).keyPattern ?? {});
  const likely = new Set<T>();
  if (inserts.length === 0 || paths.length === 0) return likely;
  const { sequence, slots } = inserts[0];
  const isNumbered = (path: string): boolean =>
    slots.some((slot) =>
      slot.sequence.writtenPaths.some((writtenPath) => writtenPath.path === path),
    );
  if (paths.some(isNumbered)) return likely;

  const valuesIn = (data: Data): unknown[] =>
    paths.map((path) => valueAt(data, path.split('.')) ?? null);
  // A missing key is usually one that a sparse or partial index leaves out.
  const keyed = inserts.filter(({ data }) => valuesIn(data).some((value) => value !== null));
  const filterFor = ({ data }: Insert): Data =>
    Object.fromEntries(valuesIn(data).map((value, index) => [paths[index], { $eq: value }]));
  const projection = Object.fromEntries(paths.map((path) => [path, 1]));
  try {
    const stored = await runCommand(sequence, undefined, async (command) => {
      const options = {
        ...command.readOptions(),
        projection,
        limit: 2 * keyed.length,
        batchSize: 2 * keyed.length,
      };
      return (await collection.find({ $or: keyed.map(filterFor) }, options)).toArray();
    });
    const taken = new Set(stored.map((data) => scopeJson(valuesIn(data))));
    for (const insert of keyed) {
      const key = scopeJson(valuesIn(insert.data));
      if (taken.has(key)) likely.add(insert);
      taken.add(key);
    }
  } catch {
    // Halving the group finds them too, only more slowly.
  }
  return likely;
}
