/** A stored draft that an update query makes due is numbered straight after the update. */
import { type Sequence } from '../../model/sequence';
import { modelForData, sequencesOf, sequencesOfFamily } from '../../model/sequences';
import { unnumberedFilter } from '../../model/unique-index';
import {
  isDueStored,
  numberStored,
  readByIds,
  storedSlots,
} from '../../numbering/stored-documents';
import { type StoredSlot } from '../../numbering/write-outputs';
import type { AnyModel } from '../../seams/types';
import { inBatches } from '../../support/batches';
import type { Data } from '../../support/data';
import { valueAt } from '../../support/paths';
import { pathsNamedBy } from '../../syntax/editable-update';
import { excluding } from '../../syntax/filters';
import { survives } from '../../syntax/on-insert';
import { requireOwnTransaction } from '../../transactions/required';
import { scopeJson } from '../../values/scope';
import { isBlank } from '../../values/values';
import type { DriverCall, WriteResult } from '../common/call';
import { batchOptionsFor, findIds, insertedIdsIn, onePerPath } from '../update-steps/candidates';
import type { QueryWrite } from '../update-steps/query-write';

/** What is known of the documents that some updates will change. */
export interface KnownTargets {
  /** The one document, where it has been read. */
  readonly match?: Data;
  /** The same call may insert one first. */
  readonly mayInsert?: boolean;
}

export function draftSequencesOf(model: AnyModel): Sequence[] {
  return sequencesOfFamily(model).filter(
    ({ definition, containers }) =>
      definition.updates && definition.when && containers.length === 0,
  );
}

/** The unnumbered documents that some writes may change. */
export class Drafts {
  readonly #unnumbered: Data;
  #ids: unknown[] = [];
  /** A draft may be created or changed after the look-up. This finds those that the writes have met all the same. */
  #findLate?: () => Promise<unknown[]>;
  /** Or else the writes leave such drafts alone. */
  #skipsDrafts = false;

  private constructor(
    private readonly call: DriverCall,
    private readonly sequences: readonly Sequence[],
  ) {
    this.#unnumbered = {
      $or: sequences.map(({ path, filter }) => ({ $and: [unnumberedFilter(path), filter] })),
    };
  }

  /** Reads them before the writes, which may take them out of their filters. */
  static async find(
    call: DriverCall,
    sequences: readonly Sequence[],
    writes: readonly QueryWrite[],
    { match, mayInsert }: KnownTargets,
  ): Promise<Drafts> {
    const drafts = new Drafts(call, sequences);
    if (sequences.length === 0) return drafts;
    if (!match) drafts.#ids = await findIds(call, writes, drafts.#unnumbered);
    else if (
      sequencesOf(modelForData(call.model, match)).some(
        (own) => drafts.#covers(own) && isBlank(valueAt(match, own.leaf)),
      )
    )
      drafts.#ids = [match._id];
    const mayDraw =
      drafts.#ids.length > 0 || mayInsert || (!match && writes.some(({ upsert }) => upsert));
    if (mayDraw) for (const sequence of sequences) requireOwnTransaction(sequence, call);
    // A transaction's writes see what its look-up saw.
    if (match || call.session?.inTransaction()) return drafts;
    if (sequences.some(({ definition }) => definition.gapless)) drafts.#skipsDrafts = true;
    else drafts.#findLate = await watch(call, writes, drafts.#unnumbered);
    return drafts;
  }

  adjust(write: QueryWrite): QueryWrite {
    const isOwn = this.sequences.some(
      (one) => one.definition.when || write.needs?.overwritten.includes(one),
    );
    return this.#skipsDrafts && isOwn
      ? { ...write, filter: excluding(write.filter, [this.#unnumbered]) }
      : write;
  }

  /** Numbers those that are due by now. Gives the sequences whose values may have changed. */
  async finish(result: WriteResult | null): Promise<Sequence[]> {
    const { call } = this;
    const late = result?.modifiedCount === 0 ? [] : ((await this.#findLate?.()) ?? []);
    const all = [...this.#ids, ...insertedIdsIn(result), ...late];
    const unique = [...new Map(all.map((id) => [scopeJson(id), id])).values()];
    const changed: Sequence[] = [];
    for (const sequence of onePerPath(this.sequences)) {
      const select = async (documents: readonly Data[]): Promise<StoredSlot[]> => {
        const due = storedSlots(sequence, documents, call.model)
          .filter(({ slot }) => this.#covers(slot.sequence))
          .filter(isDueStored);
        // If another call numbers one first, the caller's copy is out of date all the same.
        if (due.length > 0) changed.push(sequence);
        return due;
      };
      for await (const ids of inBatches(unique)) {
        const options = batchOptionsFor(call, unnumberedFilter(sequence.path));
        await numberStored(sequence, await readByIds(sequence, ids, options), select, options);
      }
    }
    return changed;
  }

  /** A discriminator has its base's definition, unless it has a sequence of its own. */
  #covers({ definition }: Sequence): boolean {
    return this.sequences.some((one) => one.definition === definition);
  }
}

/** Gives a function that finds the unnumbered documents which have come to look as these writes leave theirs. */
async function watch(
  call: DriverCall,
  writes: readonly QueryWrite[],
  unnumbered: Data,
): Promise<() => Promise<unknown[]>> {
  const results = writes.map((write) => ({ ...write, filter: filterAfter(write) }));
  const before = new Set((await findIds(call, results, unnumbered)).map(scopeJson));
  return async () =>
    (await findIds(call, results, unnumbered)).filter((id) => !before.has(scopeJson(id)));
}

/** Matches at least the documents that the write has changed. */
function filterAfter(write: QueryWrite): Data {
  const kept = Object.entries(write.filter).filter(
    ([path]) => path === '_id' || (!path.startsWith('$') && !writesPath(write, path)),
  );
  const set = Object.entries(
    write.replacement?.body ?? valueAt(write.update, ['$set']) ?? {},
  ).filter(
    ([path, value]) =>
      !path.includes('$') && ['string', 'number', 'boolean'].includes(typeof value),
  );
  return Object.fromEntries([...set, ...kept]);
}

function writesPath({ update = {}, replacement }: QueryWrite, path: string): boolean {
  if (replacement) return !replacement.carried.includes(path);
  if (Array.isArray(update)) return !survives({}, update, path.split('.'));
  return pathsNamedBy(update).some(
    (key) => `${path}.`.startsWith(`${key}.`) || key.startsWith(`${path}.`),
  );
}
