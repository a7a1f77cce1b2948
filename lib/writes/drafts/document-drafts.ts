/**
 * Finds the top-level drafts that some update queries may issue, and numbers them once the updates
 * are stored. An "old" document, which has no number though its sequence has no `when`, is treated
 * alike if the update gives it a value under `explicit: 'overwrite'`.
 */
import type { Sequence } from '../../model/sequence';
import { sequencesOfFamily } from '../../model/sequences';
import { unnumberedFilter } from '../../model/unique-index';
import type { DocumentToFill } from '../../numbering/store-numbers';
import {
  isDueStored,
  numberStored,
  readByIds,
  documentsToFill,
} from '../../numbering/stored-documents';
import type { AnyModel } from '../../seams/types';
import { groupBy, inBatches } from '../../support/batches';
import type { Data } from '../../support/data';
import { documentFromFilter, namesOneId } from '../../syntax/filters';
import { restartInTransactionIfGapless } from '../../transactions/required';
import { scopeJson } from '../../values/scope';
import type { DriverCall } from '../common/call';
import { batchOptionsFor, findMatching, onePerPath } from '../update-steps/candidates';
import type { QueryWrite } from '../update-steps/query-write';
import { afterWrite, PossibleValues, type Expected } from './expected-changes';
import { draftsIn, isAmong, pathsKeepingDrafts, refuseUnusableDateOrScope } from './judge-draft';

/** The sequences whose top-level drafts an update query may issue. */
export function draftSequencesOf(model: AnyModel): Sequence[] {
  return sequencesOfFamily(model).filter(
    ({ definition, containers }) =>
      definition.updates && definition.when && containers.length === 0,
  );
}

/**
 * The sequences without `when` for which the caller gave a value under `explicit: 'overwrite'`.
 * That value was taken out of the write, so a match without a number gets a generated one.
 */
export function oldSequencesOf({ needs }: QueryWrite): Sequence[] {
  return needs?.droppedValuesOf.filter(({ definition }) => !definition.when) ?? [];
}

/** The sequences of the unnumbered top-level documents that this write may give a number. */
export function documentSequencesOf(model: AnyModel, write: QueryWrite): Sequence[] {
  return [...draftSequencesOf(model), ...oldSequencesOf(write)];
}

/** The condition that a document is one of this sequence's, and has no number. */
export function ifUnnumbered({ path, filter }: Sequence): Data {
  return { ...unnumberedFilter(path), ...filter };
}

export function ifAnyUnnumbered(sequences: readonly Sequence[]): Data {
  return { $or: sequences.map(ifUnnumbered) };
}

/**
 * The `_id`s of the unnumbered documents that the writes match, in `_id` order. They are read before
 * the writes, which may take them out of their filters. If one may be issued and the sequence is
 * gapless, this restarts the call in a transaction.
 */
export async function findDrafts(
  call: DriverCall,
  sequences: readonly Sequence[],
  writes: readonly QueryWrite[],
): Promise<unknown[]> {
  const forecast = new Forecast(writes);
  const gapless = sequences.find(({ definition }) => definition.gapless);
  const mayNeedTransaction = gapless !== undefined && !call.session?.inTransaction();
  const ids: unknown[] = [];
  const matches = findMatching(call, writes, ifAnyUnnumbered(sequences), { sort: { _id: 1 } });
  for await (const stored of matches) {
    const expected = forecast.for(stored);
    const drafts = draftsIn(call.model, sequences, expected);
    refuseUnusableDateOrScope(drafts, expected, (sequence) => forecast.datesFor(stored, sequence));
    if (mayNeedTransaction && !pathsKeepingDrafts(drafts, expected))
      restartInTransactionIfGapless(gapless, call);
    ids.push(stored._id);
  }
  return ids;
}

/**
 * Tells what some writes will do to each document. A write that names another `_id` does nothing to
 * it.
 */
class Forecast {
  readonly #writesById: Map<string | undefined, QueryWrite[]>;
  /** These writes name no `_id`, and so may match any document. */
  readonly #writesWithoutId: readonly QueryWrite[];
  readonly #valuesForAnyDocument: PossibleValues;

  constructor(writes: readonly QueryWrite[]) {
    this.#writesById = groupBy(writes, ({ filter }) =>
      namesOneId(filter) ? scopeJson(documentFromFilter(filter)._id) : undefined,
    );
    this.#writesWithoutId = this.#writesById.get(undefined) ?? [];
    this.#valuesForAnyDocument = new PossibleValues(this.#writesWithoutId);
  }

  /**
   * Predicts the document if just one write can match it. Otherwise it tells which paths may
   * change.
   */
  for(stored: Data): Expected {
    const ownWrites = this.#writesById.get(scopeJson(stored._id)) ?? [];
    if (ownWrites.length + this.#writesWithoutId.length === 1) {
      return afterWrite(ownWrites[0] ?? this.#writesWithoutId[0], stored);
    }
    const unknownPaths = this.#valuesFor(stored).flatMap((values) =>
      values.pathsThatMayChange(stored),
    );
    return { data: stored, unknownPaths };
  }

  /** The dates that the writes may give the document. */
  datesFor(stored: Data, { date }: Sequence): unknown[] {
    if (!date) return [];
    return this.#valuesFor(stored).flatMap((values) => values.constantsAt(date.segments));
  }

  #valuesFor({ _id }: Data): PossibleValues[] {
    const ownWrites = this.#writesById.get(scopeJson(_id)) ?? [];
    return [this.#valuesForAnyDocument, new PossibleValues(ownWrites)];
  }
}

/**
 * Numbers those of these documents that are due by now. Gives the sequences whose values may have
 * changed.
 */
export async function numberDueDocuments(
  call: DriverCall,
  sequences: readonly Sequence[],
  ids: readonly unknown[],
): Promise<Sequence[]> {
  const changed = new Set<Sequence>();
  for (const sequence of onePerPath(sequences)) {
    const selectDue = async (documents: readonly Data[]): Promise<DocumentToFill[]> => {
      const due = documentsToFill(sequence, documents, call.model)
        .filter(({ slot }) => isAmong(slot.sequence, sequences))
        .filter(isDueStored);
      for (const { slot } of due) restartInTransactionIfGapless(slot.sequence, call);
      // This counts as a change even if another call numbers the draft first, because the
      // document that the update returned lacks the number either way.
      if (due.length > 0) changed.add(sequence);
      return due;
    };
    for await (const batch of inBatches(ids)) {
      const options = batchOptionsFor(call, unnumberedFilter(sequence.path));
      await numberStored(sequence, await readByIds(sequence, batch, options), selectDue, options);
    }
  }
  return [...changed];
}
