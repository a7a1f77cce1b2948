/**
 * Guesses which inserts of a group have a duplicate key.
 *
 * A transaction ends at the first insert that the server refuses, so finding many duplicates by
 * trying would fail a whole group for each. After the first, one read tells which others the same
 * index is likely to refuse. The guess only changes their order and grouping. Each insert is still
 * sent, and the server decides.
 */
import { runCommand } from '../../counter/command';
import type { Collection } from '../../seams/types';
import type { Data } from '../../support/data';
import { errorFieldsOf } from '../../support/driver';
import { valueAt } from '../../support/paths';
import { scopeJson } from '../../values/scope';
import type { Insert } from './insert-queue';

/**
 * Gives the inserts that the index named in `error` is likely to refuse too. Their key is either
 * stored already, or is that of an earlier insert in the list.
 */
export async function likelyDuplicates<T extends Insert>(
  collection: Collection,
  inserts: readonly T[],
  error: unknown,
): Promise<Set<T>> {
  const paths = Object.keys(errorFieldsOf(error).keyPattern ?? {});
  const likely = new Set<T>();
  if (inserts.length === 0 || paths.length === 0) return likely;
  const { sequence, slots } = inserts[0];
  const isNumbered = (path: string): boolean =>
    slots.some((slot) =>
      slot.sequence.writtenPaths.some((writtenPath) => writtenPath.path === path),
    );
  // The inserts have no numbers yet, so a key with a number in it can't be looked up.
  if (paths.some(isNumbered)) return likely;

  const valuesIn = (data: Data): unknown[] =>
    paths.map((path) => valueAt(data, path.split('.')) ?? null);
  // A document without the key is usually one that a sparse or partial index leaves out.
  const withKey = inserts.filter(({ data }) => valuesIn(data).some((value) => value !== null));
  const filterFor = ({ data }: Insert): Data =>
    Object.fromEntries(valuesIn(data).map((value, index) => [paths[index], { $eq: value }]));
  const projection = Object.fromEntries(paths.map((path) => [path, 1]));
  try {
    const stored = await runCommand(sequence, undefined, async (command) => {
      const limit = 2 * withKey.length;
      const options = { ...command.readOptions(), projection, limit, batchSize: limit };
      const cursor = await collection.find({ $or: withKey.map(filterFor) }, options);
      return cursor.toArray();
    });
    // `scopeJson` gives one text for all the values that MongoDB holds equal.
    const taken = new Set(stored.map((data) => scopeJson(valuesIn(data))));
    for (const insert of withKey) {
      const key = scopeJson(valuesIn(insert.data));
      if (taken.has(key)) likely.add(insert);
      taken.add(key);
    }
  } catch {
    // This is only a guess. Without it, halving the group finds the duplicates, though more slowly.
  }
  return likely;
}
