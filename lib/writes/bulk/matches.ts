import { sequenceError, type SequenceError } from '../../errors';
import { sequencesOfFamily } from '../../schema/sequences';
import { scopeJson } from '../../sequence/scope';
import { getOrCreate } from '../../support/collections';
import type { Data } from '../../support/data';
import type { Call } from '../call';
import { baseOf, looseJson, pathsOf, plainEqualitiesOf, UNKNOWN } from '../upserts/filters';
import { predictWrite } from '../upserts/insert-plan';
import { needsMatch, refuseIfManyLoseNumbers } from '../upserts/match-plan';
import { lookUp } from '../upserts/prediction';
import type { Write } from '../upserts/write';
import { disturbs, type Entry } from './entries';
import { findMatches } from './look-up';

/** For each write whose numbers depend on its match: that document, or null. `entries` are in the server's order. */
export async function readMatches(
  call: Call,
  entries: readonly Entry[],
): Promise<Map<Write, Data | null>> {
  const needing = entries.flatMap(({ write, edit }) =>
    write && !edit && needsMatch(call.model, write) ? write : [],
  );
  for (const write of needing) if (write.many) await refuseIfManyLoseNumbers(call, write);
  const found = await findMatches(
    call,
    needing.filter(({ many }) => !many),
  );
  const matches = new Map(needing.map((write) => [write, found.get(write)?.[0] ?? null]));
  await requireUndisturbed(call, entries, matches);
  return matches;
}

/** A match that was read beforehand is right only if no earlier operation takes it away. */
async function requireUndisturbed(
  call: Call,
  entries: readonly Entry[],
  matches: Map<Write, Data | null>,
): Promise<void> {
  const readersByPaths = new Map<string, Map<string, number>>();
  entries.forEach(({ write }, index) => {
    const match = write && matches.get(write);
    if (!match) return;
    const paths = JSON.stringify([...new Set(pathsOf(write.filter))].sort());
    getOrCreate(readersByPaths, paths, () => new Map()).set(scopeJson(match._id), index);
  });
  const ids = [...matches.values()].flatMap((match) => (match ? [match._id] : []));
  for (const [json, lastReaders] of readersByPaths) {
    const paths = JSON.parse(json);
    const last = [...lastReaders.values()].reduce((a, b) => Math.max(a, b));
    const disturbers = new Map<Write, number>();
    entries
      .slice(0, last)
      .forEach(
        (entry, index) =>
          disturbs(entry, paths) && disturbers.set((entry.write ?? entry.deletes)!, index),
      );
    const reached = await findMatches(
      call,
      [...disturbers.keys()].filter((write) => !matches.get(write)),
      ids,
    );
    for (const [write, index] of disturbers) {
      const documents = reached.get(write) ?? [matches.get(write)];
      if (documents.some((data) => (lastReaders.get(scopeJson(data?._id)) ?? -1) > index))
        throw dependsOnEarlier(call);
    }
  }
}

/** Those writes without a stored match for which an earlier operation may make one. */
export function thoseGainingMatch(
  entries: readonly Entry[],
  matches: Map<Write, Data | null>,
): Set<Write> {
  const unmatched = [...matches.keys()].filter((write) => !matches.get(write));
  const paths = [...new Set(unmatched.flatMap(({ filter }) => pathsOf(filter)))];
  const gaining = new Set<Write>();
  // For each path, the values that the batch has written there so far. ANY stands for all.
  const ANY = '';
  let written: Map<string, Set<string>> | undefined;
  for (const entry of unmatched.length > 0 ? entries : []) {
    const { write, inserted } = entry;
    const mayHold = ([path, value]: [string, unknown]): boolean =>
      [ANY, looseJson(value)].some((json) => written?.get(path)?.has(json));
    if (
      written &&
      write &&
      matches.get(write) === null &&
      [...(plainEqualitiesOf(write.filter) ?? [])].every(mayHold)
    )
      gaining.add(write);

    const isEdit = write && disturbs(entry, paths);
    const after =
      inserted?.data ??
      (write && (write.upsert || isEdit) ? predictWrite(write, baseOf(write.filter)) : undefined);
    if (!after) continue;
    written ??= new Map();
    for (const path of paths) {
      const value = lookUp(after, path.split('.'));
      const keepsStored = value === undefined && isEdit && (!write.replacement || path === '_id');
      const isOpen =
        keepsStored ||
        value === UNKNOWN ||
        Array.isArray(value) ||
        (value === undefined && path.includes('.'));
      getOrCreate(written, path, () => new Set()).add(isOpen ? ANY : looseJson(value));
    }
  }
  return gaining;
}

export function dependsOnEarlier({ model }: Call): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    sequencesOfFamily(model).find(({ path }) => path.includes('.'))?.name ?? model.modelName,
    'an operation of this bulkWrite must keep the numbers of the document that it matches, and an earlier ' +
      'operation may change which document that is. Send those operations in separate calls.',
  );
}
