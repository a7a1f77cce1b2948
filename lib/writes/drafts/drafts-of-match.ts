/**
 * Handles drafts for an update of one document that has been read. `drafts-to-number.ts` explains
 * the approach.
 */
import type { Sequence } from '../../model/sequence';
import type { Data } from '../../support/data';
import { valueAt } from '../../support/paths';
import { restartInTransactionIfGapless } from '../../transactions/required';
import { isBlank } from '../../values/values';
import type { DriverCall } from '../common/call';
import { ifChanged } from '../common/if-changed';
import { kindKeyOf } from '../common/ways-around';
import type { QueryWrite } from '../update-steps/query-write';
import { documentSequencesOf, ifAnyUnnumbered, ifUnnumbered } from './document-drafts';
import { afterWrite, asStored } from './expected-changes';
import { draftsIn, pathsKeepingDrafts, refuseUnusableDateOrScope } from './judge-draft';
import { hasSubdocumentDrafts } from './subdocument-drafts';

export interface MatchDrafts {
  /** The write must miss a document that meets one of these. */
  readonly missIf: readonly Data[];
  /**
   * The sequences to look at again after the write. This is empty if the write can issue nothing.
   */
  readonly sequences: readonly Sequence[];
}

/**
 * Tells whether the write may issue a draft in its match, be it the document or a subdocument.
 *
 * Without `trustsForecast`, a draft is read again after the write, even if the write seems to leave
 * it a draft. That is for a write that may itself change a number, and for one that keeps missing
 * because others change what `when` reads.
 */
export function draftsOfMatch(
  call: DriverCall,
  write: QueryWrite,
  match: Data,
  trustsForecast: boolean,
): MatchDrafts {
  const inSubdocuments = write.needs?.mayIssueSubdocumentsOf ?? [];
  const toReadAgain = hasSubdocumentDrafts(call, inSubdocuments, [write], match)
    ? inSubdocuments
    : [];
  const own = draftOfDocument(call, write, match, trustsForecast);
  return { missIf: own.missIf, sequences: [...own.sequences, ...toReadAgain] };
}

/**
 * Judges the top-level document. If it is numbered or will stay a draft, the write gets conditions
 * that make it miss should that change. Otherwise it is read again after the write.
 *
 * Say that `when` reads `status`, and the write sets only `note` on a draft. The write must then
 * miss if the document has no number and another `status` than the one that was read.
 */
function draftOfDocument(
  call: DriverCall,
  write: QueryWrite,
  match: Data,
  trustsForecast: boolean,
): MatchDrafts {
  const { model } = call;
  const sequences = documentSequencesOf(model, write);
  const lacking = sequences.filter(({ leaf }) => isBlank(valueAt(match, leaf)));
  const ifLostNumber = sequences
    .filter((sequence) => !lacking.includes(sequence))
    .map(ifUnnumbered);
  if (lacking.length === 0) return { missIf: ifLostNumber, sequences: [] };

  const expected = afterWrite(write, match);
  const drafts = draftsIn(model, lacking, expected);
  const whenPaths = trustsForecast ? pathsKeepingDrafts(drafts, expected) : undefined;
  if (!whenPaths) {
    refuseUnusableDateOrScope(drafts, expected);
    for (const { sequence } of draftsIn(model, lacking, asStored(match)))
      restartInTransactionIfGapless(sequence, call);
    return { missIf: [], sequences };
  }

  // The discriminator key must stay too, because another discriminator may have another `when`.
  const kindKey = kindKeyOf(model);
  const changed = ifChanged(kindKey ? [...whenPaths, [kindKey]] : whenPaths, match);
  const ifOtherDraft = { $and: [ifAnyUnnumbered(lacking), { $or: changed }] };
  return {
    missIf: changed.length > 0 ? [...ifLostNumber, ifOtherDraft] : ifLostNumber,
    sequences: [],
  };
}
