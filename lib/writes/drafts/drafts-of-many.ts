/**
 * Handles drafts for `updateMany`, upserts and `bulkWrite`, whose matches are not read one by one.
 * `drafts-to-number.ts` explains the approach.
 *
 * The drafts are found before the writes, and read again afterwards. A "late" draft is one that
 * appears in between. The writes skip those where they can, and `late-drafts.ts` finds them where
 * they can't.
 */
import type { Sequence } from '../../model/sequence';
import type { Data } from '../../support/data';
import { documentFromFilter, namesOneId } from '../../syntax/filters';
import { restartInTransactionIfGapless } from '../../transactions/required';
import { scopeJson } from '../../values/scope';
import type { DriverCall, WriteResult } from '../common/call';
import { findMatching, insertedIdsIn } from '../update-steps/candidates';
import { missingIf, type QueryWrite } from '../update-steps/query-write';
import { draftSequencesOf, findDrafts, ifAnyUnnumbered, oldSequencesOf } from './document-drafts';
import type { DraftGroup } from './drafts-to-number';
import { watchForLateDrafts } from './late-drafts';
import { hasSubdocumentDrafts, ifHasDraftSubdocument } from './subdocument-drafts';

/**
 * Whether the writes may insert.
 *
 * - `after a miss`: there is one write, an upsert that has matched nothing so far.
 * - `alone`: there is one write, an upsert that may match.
 * - `among others`: one operation may insert a draft, and another may issue it.
 */
export type Inserts = 'none' | 'after a miss' | 'alone' | 'among others';

/** The filters of one call may list this many `_id`s in all, which is about 4 MB. */
const MOST_LISTED_IDS = 200_000;

/** The drafts that some writes will meet. */
export class DraftsOfMany {
  private constructor(
    private readonly documents: readonly UnnumberedMatches[],
    private readonly subdocuments: DraftGroup,
  ) {}

  /**
   * Call this before the writes. With `gapless`, it restarts the call in a transaction if they may
   * issue a draft.
   */
  static async find(
    call: DriverCall,
    writes: readonly QueryWrite[],
    inserts: Inserts,
  ): Promise<DraftsOfMany> {
    const overwriting = writes.filter((write) => oldSequencesOf(write).length > 0);
    const oldSequences = [...new Set(overwriting.flatMap(oldSequencesOf))];
    const documents = [
      new UnnumberedMatches(call, draftSequencesOf(call.model), writes),
      new UnnumberedMatches(call, oldSequences, overwriting),
    ].filter(({ sequences }) => sequences.length > 0 && writes.length > 0);
    for (const matches of documents) await matches.find(inserts);
    return new DraftsOfMany(documents, await findSubdocumentDrafts(call, writes));
  }

  /**
   * Makes the write pass over the drafts that were not found, as if it had come a moment before
   * them.
   */
  withoutLateDrafts(write: QueryWrite): QueryWrite {
    const conditions = this.documents.flatMap((matches) => matches.ifLate(write));
    return missingIf(write, conditions);
  }

  /** Takes what the server answered, and gives the documents that may be due now. */
  async groupsAfter(result: WriteResult | null): Promise<DraftGroup[]> {
    const groups: DraftGroup[] = [];
    for (const matches of this.documents)
      groups.push({ sequences: matches.sequences, ids: await matches.idsAfter(result) });
    return [...groups, this.subdocuments];
  }
}

/** The top-level documents that some writes match, and that lack a number of these sequences. */
class UnnumberedMatches {
  /** The `_id`s that were found, by their JSON and in `_id` order. */
  #ids = new Map<string, unknown>();
  /** Whether the writes get a condition that makes them skip late drafts. */
  #skipsLate = false;
  /** If they don't, this finds the late drafts after the writes. */
  #findLate?: () => Promise<unknown[]>;

  constructor(
    private readonly call: DriverCall,
    readonly sequences: readonly Sequence[],
    private readonly writes: readonly QueryWrite[],
  ) {}

  /**
   * Reads the `_id`s before the writes, and chooses how to deal with late drafts. The writes skip
   * them, unless one may insert or the lists of `_id`s would be too long. In those cases the late
   * drafts are searched for after the writes.
   */
  async find(inserts: Inserts): Promise<void> {
    const { call, sequences, writes } = this;
    // A draft that one operation inserts and another issues can't be found beforehand.
    if (inserts === 'among others') {
      for (const sequence of sequences) restartInTransactionIfGapless(sequence, call);
    }
    const ids = inserts === 'after a miss' ? [] : await findDrafts(call, sequences, writes);
    this.#ids = byJson(ids);
    // A transaction's writes see what its look-up saw.
    if (call.session?.inTransaction()) return;
    const listedIds = ids.length * writes.filter(({ filter }) => !namesOneId(filter)).length;
    this.#skipsLate = inserts === 'none' && listedIds <= MOST_LISTED_IDS;
    if (!this.#skipsLate)
      this.#findLate = await watchForLateDrafts(call, writes, ifAnyUnnumbered(sequences));
  }

  /**
   * Gives the condition that a match of this write is a late draft, or an empty list if the write
   * needs none. If drafts 1 and 2 were found, it is "has no number, and its `_id` is not 1 or 2".
   */
  ifLate(write: QueryWrite): Data[] {
    const { sequences } = this;
    const mayIssue = sequences.some(
      (sequence) => sequence.definition.when || oldSequencesOf(write).includes(sequence),
    );
    if (!this.#skipsLate || !mayIssue) return [];
    if (!namesOneId(write.filter))
      return [{ ...ifAnyUnnumbered(sequences), _id: { $nin: [...this.#ids.values()] } }];
    const isFound = this.#ids.has(scopeJson(documentFromFilter(write.filter)._id));
    return isFound ? [] : [ifAnyUnnumbered(sequences)];
  }

  /** Gives the `_id`s to read again: those that were found, those inserted, and the late drafts. */
  async idsAfter(result: WriteResult | null): Promise<unknown[]> {
    const late = result?.modifiedCount === 0 ? [] : ((await this.#findLate?.()) ?? []);
    return [...byJson([...this.#ids.values(), ...insertedIdsIn(result), ...late]).values()];
  }
}

function byJson(ids: readonly unknown[]): Map<string, unknown> {
  return new Map(ids.map((id) => [scopeJson(id), id]));
}

/** Finds the matches that have a draft subdocument which the writes may issue. */
async function findSubdocumentDrafts(
  call: DriverCall,
  all: readonly QueryWrite[],
): Promise<DraftGroup> {
  const writes = all.filter(({ needs }) => needs?.mayIssueSubdocumentsOf.length);
  const sequences = [
    ...new Set(writes.flatMap(({ needs }) => needs?.mayIssueSubdocumentsOf ?? [])),
  ];
  const mayHaveDrafts = { $or: sequences.map(ifHasDraftSubdocument) };
  const ids: unknown[] = [];
  for await (const stored of findMatching(call, writes, mayHaveDrafts, { sort: { _id: 1 } }))
    if (hasSubdocumentDrafts(call, sequences, writes, stored)) ids.push(stored._id);
  return { sequences, ids };
}
