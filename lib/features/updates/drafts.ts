/** With `updates: true`, a stored draft that an update query makes due is numbered straight after the update. */
import { sequenceError } from '../../errors';
import {
  modelForData,
  sequencesOf,
  sequencesOfFamily,
  type Sequence,
} from '../../schema/sequences';
import { unnumberedFilter } from '../../schema/unique-index';
import type { AnyModel, Untyped } from '../../seams/types';
import { scopeJson } from '../../sequence/scope';
import { isBlank, NOT_BLANK } from '../../sequence/values';
import { inBatches } from '../../support/batches';
import type { Data } from '../../support/data';
import { valueAt } from '../../support/paths';
import type { Call } from '../../writes/call';
import {
  fillStored,
  isDueStored,
  numberStored,
  readByIds,
  storedSlots,
  type StoredSlot,
} from '../../writes/stored-documents';
import type { Write } from '../../writes/upserts/write';
import type { KnownTargets } from '../../writes/writer';
import { batchOptionsFor, findIds, insertedIdsIn, onePerPath } from './candidates';
import { setsValue, withoutValue, writesPath } from './own-values';

export function draftSequencesOf(model: AnyModel): Sequence[] {
  return sequencesOfFamily(model).filter(issuesDrafts);
}

function issuesDrafts({ definition, containers }: Sequence): boolean {
  return definition.updates && definition.when !== undefined && containers.length === 0;
}

/** The unnumbered documents that some writes may change. */
export class Drafts {
  readonly #sequences: Sequence[];
  readonly #unnumbered: Data;
  /** The paths whose drafts were given a value of the caller's, which is kept. */
  readonly #keeping = new Set<string>();
  #ids: unknown[] = [];
  /** Numbered documents that the writes empty and move, so that they need a new number. */
  #moved: unknown[] = [];
  #match?: Data;
  /** A draft may be created or changed after the look-up. This finds those that the writes have met all the same. */
  #findLate?: () => Promise<unknown[]>;
  /** Or else the writes leave such drafts alone. */
  #skipsDrafts = false;

  private constructor(private readonly call: Call) {
    this.#sequences = draftSequencesOf(call.model);
    this.#unnumbered = {
      $or: this.#sequences.map(({ path, filter }) => ({ $and: [unnumberedFilter(path), filter] })),
    };
  }

  /** Reads them before the writes, which may take them out of their filters. */
  static async find(
    call: Call,
    writes: readonly Write[],
    { match, mayInsert }: KnownTargets,
  ): Promise<Drafts> {
    const drafts = new Drafts(call);
    const sequences = drafts.#sequences;
    if (sequences.length === 0) return drafts;
    const moving = writes.filter((write) =>
      sequences.some((sequence) => emptiesAndMoves(write, sequence)),
    );
    if (match) {
      drafts.#match = match;
      if (drafts.#sequencesOfDrafts().length > 0) drafts.#ids = [match._id];
      else if (moving.length > 0) drafts.#moved = [match._id];
    } else {
      drafts.#ids = await findIds(call, writes, drafts.#unnumbered);
      drafts.#moved = await findIds(call, moving, { $nor: [drafts.#unnumbered] });
    }
    const isGapless = sequences.some(({ definition }) => definition.gapless);
    const mayDraw =
      drafts.#ids.length + drafts.#moved.length > 0 ||
      mayInsert ||
      (!match && writes.some(({ upsert }) => upsert));
    if (mayDraw)
      for (const sequence of sequences) sequence.numberer.requireOwnTransaction?.(sequence, call);
    // A transaction's writes see what its look-up saw.
    if (match || call.session?.inTransaction()) return drafts;
    if (isGapless) drafts.#skipsDrafts = true;
    else drafts.#findLate = await watch(call, writes, drafts.#unnumbered);
    return drafts;
  }

  /** Applies `explicit` to a write that would give the drafts a value. */
  adjust(given: Write): Write {
    let write = given;
    if (this.#skipsDrafts)
      return {
        ...write,
        filter: { ...write.filter, $nor: [write.filter.$nor ?? [], this.#unnumbered].flat() },
      };
    for (const sequence of this.#ids.length > 0 ? this.#sequencesOfDrafts() : []) {
      const { definition, name, path } = sequence;
      if (!setsValue(write, sequence)) continue;
      if (definition.explicit === 'reject') {
        throw sequenceError(
          'EXPLICIT_VALUE',
          name,
          `an update gives a draft its own "${path}". Leave it out, or set "explicit" to 'keep' or 'overwrite'.`,
        );
      }
      if (definition.explicit === 'keep') this.#keeping.add(path);
      else write = withoutValue(write, sequence);
    }
    return write;
  }

  /** Numbers those that are due by now. Gives the sequences whose values may have changed. */
  async finish(result: Untyped | null): Promise<Sequence[]> {
    const { call } = this;
    const late = result?.modifiedCount === 0 ? [] : ((await this.#findLate?.()) ?? []);
    const all = [...this.#ids, ...this.#moved, ...insertedIdsIn(result), ...late];
    const unique = [...new Map(all.map((id) => [scopeJson(id), id])).values()];
    const changed: Sequence[] = [];
    for (const sequence of onePerPath(this.#sequences)) {
      const slotsIn = (documents: readonly Data[]): StoredSlot[] =>
        storedSlots(sequence, documents, call.model).filter(({ slot }) =>
          issuesDrafts(slot.sequence),
        );
      const select = (documents: readonly Data[]): StoredSlot[] => {
        const due = slotsIn(documents).filter(isDueStored);
        // If another call numbers one first, the caller's copy is out of date all the same.
        if (due.length > 0) changed.push(sequence);
        return due;
      };
      for await (const ids of inBatches(unique)) {
        if (this.#keeping.has(sequence.path)) {
          const numbered = batchOptionsFor(call, { [sequence.path]: NOT_BLANK });
          if (await fillStored(slotsIn(await readByIds(sequence, ids, numbered)), numbered, true))
            changed.push(sequence);
        }
        const options = batchOptionsFor(call, unnumberedFilter(sequence.path));
        await numberStored(sequence, await readByIds(sequence, ids, options), select, options);
      }
    }
    return changed;
  }

  #sequencesOfDrafts(): Sequence[] {
    const match = this.#match;
    if (!match) return onePerPath(this.#sequences);
    return sequencesOf(modelForData(this.call.model, match)).filter(
      (sequence) => issuesDrafts(sequence) && isBlank(valueAt(match, sequence.leaf)),
    );
  }
}

function emptiesAndMoves(write: Write, sequence: Sequence): boolean {
  return (
    writesPath(write, sequence.leaf) &&
    !setsValue(write, sequence) &&
    sequence.inputs.some(({ segments }) => writesPath(write, segments))
  );
}

/** Gives a function that finds the unnumbered documents which have come to look as these writes leave theirs. */
async function watch(
  call: Call,
  writes: readonly Write[],
  unnumbered: Data,
): Promise<() => Promise<unknown[]>> {
  const results = writes.map((write) => ({ ...write, filter: filterAfter(write) }));
  const before = new Set((await findIds(call, results, unnumbered)).map(scopeJson));
  return async () =>
    (await findIds(call, results, unnumbered)).filter((id) => !before.has(scopeJson(id)));
}

/** Matches at least the documents that the write has changed. */
function filterAfter(write: Write): Data {
  const kept = Object.entries(write.filter).filter(
    ([path]) => path === '_id' || (!path.startsWith('$') && !writesPath(write, path.split('.'))),
  );
  const set = Object.entries(Object(write.replacement?.body ?? Object(write.update).$set)).filter(
    ([path, value]) =>
      !path.includes('$') && ['string', 'number', 'boolean'].includes(typeof value),
  );
  return Object.fromEntries([...set, ...kept]);
}
