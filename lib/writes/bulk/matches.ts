import { lacksNumber } from '../../core/decide';
import { valueIn, type Slot } from '../../core/slot';
import { sequenceError, type SequenceError } from '../../errors';
import { sequencesOfFamily } from '../../schema/sequences';
import { scopeJson } from '../../sequence/scope';
import { isBlank } from '../../sequence/values';
import { getOrCreate } from '../../support/batches';
import type { Data } from '../../support/data';
import type { Call } from '../call';
import { baseOf, looseJson, pathsOf, plainEqualitiesOf, UNKNOWN } from '../upserts/filters';
import { predictWrite } from '../upserts/insert-plan';
import { needsMatch, refuseIfManyLoseNumbers } from '../upserts/match-plan';
import { lookUp } from '../upserts/prediction';
import type { Write } from '../upserts/write';
import { slotsOf } from '../writer';
import { mayChange, type Entry } from './entries';
import { findMatches } from './look-up';

/** For each write whose numbers depend on its match: that document, or null. `entries` are in the server's order. */
export async function readMatches(
  call: Call,
  entries: readonly Entry[],
): Promise<Map<Write, Data | null>> {
  const needing = entries.flatMap(({ kind, write }) =>
    kind === 'update' && needsMatch(call.model, write) ? write : [],
  );
  for (const write of needing) if (write.many) await refuseIfManyLoseNumbers(call, write);
  const found = await findMatches(
    call,
    needing.filter(({ many }) => !many),
  );
  const matches = new Map(needing.map((write) => [write, found.get(write)?.[0] ?? null]));
  await requireUnchanged(call, entries, matches);
  return matches;
}

/** A match that was read beforehand is right only if no earlier operation takes it away. */
async function requireUnchanged(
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
    const changers = new Map<Write, number>();
    entries
      .slice(0, last)
      .forEach((entry, index) => mayChange(entry, paths) && changers.set(entry.write!, index));
    const reached = await findMatches(
      call,
      [...changers.keys()].filter((write) => !matches.get(write)),
      ids,
    );
    for (const [write, index] of changers) {
      const documents = reached.get(write) ?? [matches.get(write)];
      if (documents.some((data) => (lastReaders.get(scopeJson(data?._id)) ?? -1) > index))
        throw dependsOnEarlier(call);
    }
  }
}

/** For some paths, the values that operations of the batch may have written there. */
class WrittenValues {
  #values?: Map<string, Set<string>>;

  constructor(private readonly paths: readonly string[]) {}

  /** `keepsStored`: where the document shows nothing, a stored value may remain. */
  add(document: unknown, keepsStored: boolean): void {
    this.#values ??= new Map();
    for (const path of this.paths) {
      const value = lookUp(document, path.split('.'));
      const isOpen =
        value === undefined
          ? keepsStored || /^_id$|\./.test(path)
          : value === UNKNOWN || Array.isArray(value);
      getOrCreate(this.#values, path, () => new Set()).add(isOpen ? ANY : looseJson(value));
    }
  }

  mayMatch({ filter }: Write): boolean {
    const mayHold = ([path, value]: [string, unknown]): boolean =>
      [ANY, looseJson(value)].some((json) => this.#values?.get(path)?.has(json));
    return this.#values !== undefined && [...(plainEqualitiesOf(filter) ?? [])].every(mayHold);
  }
}

const ANY = '';

/** Those writes of `matches` for which an earlier operation may make a match, or an earlier one than was read. */
export function thoseGainingMatch(
  entries: readonly Entry[],
  matches: Map<Write, Data | null>,
): Set<Write> {
  const paths = [...new Set([...matches.keys()].flatMap(({ filter }) => pathsOf(filter)))];
  const [edits, inserts, drafts] = [1, 2, 3].map(() => new WrittenValues(paths));
  const gaining = new Set<Write>();
  for (const entry of matches.size > 0 ? entries : []) {
    const { kind, write } = entry;
    if (kind === 'insert')
      (slotsOf(entry.root).every(isDraft) ? drafts : inserts).add(entry.root.data, false);
    if (!write || kind === 'delete') continue;
    // An update that only keeps its match's number has none to keep in a draft.
    const mayMatchNew = (): boolean =>
      inserts.mayMatch(write) ||
      (Boolean(write.replacement || write.upsert) && drafts.mayMatch(write));
    const match = matches.get(write);
    const isUnique = match && plainEqualitiesOf(write.filter)?.has('_id');
    if (match !== undefined && !isUnique && (edits.mayMatch(write) || (!match && mayMatchNew())))
      gaining.add(write);
    const after = (): unknown => predictWrite(write, baseOf(write.filter));
    if (mayChange(entry, paths)) edits.add(after(), !write.replacement);
    else if (write.upsert && !match) inserts.add(after(), false);
  }
  return gaining;
}

function isDraft(slot: Slot): boolean {
  return !slot.sequence.path.includes('.') || (isBlank(valueIn(slot)) && !lacksNumber(slot));
}

export function dependsOnEarlier({ model }: Call): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    sequencesOfFamily(model).find(({ path }) => path.includes('.'))?.name ?? model.modelName,
    'an operation of this bulkWrite must keep the numbers of the document that it matches, and an earlier ' +
      'operation may change which document that is. Send those operations in separate calls.',
  );
}
