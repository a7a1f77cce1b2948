/**
 * Only the stored result of an update says whether `when` is true. So an update that may issue a
 * draft is sent first, and the draft is then read again and numbered. With `gapless`, one
 * transaction holds both steps.
 *
 * That is slow, and most updates issue nothing. They get a condition instead, which makes them miss
 * any draft that they could issue:
 *
 *     the match is numbered                    "has a number"
 *     it is a draft that will stay one         "has a number, or the same values where `when` looked"
 *     many matches, whose drafts were found    "has a number, or is one of those drafts"
 */
import { types } from 'node:util';
import { addToMessage } from '../../errors';
import type { Sequence } from '../../model/sequence';
import type { AnyModel } from '../../seams/types';
import type { Data } from '../../support/data';
import { errorFieldsOf, freshRead } from '../../support/driver';
import { show } from '../../support/rules';
import type { DriverCall } from '../common/call';
import { withTransactionIfNeeded } from '../common/own-transaction';
import type { QueryWrite } from '../update-steps/query-write';
import { documentSequencesOf, ifUnnumbered, numberDueDocuments } from './document-drafts';
import { ifHasDraftSubdocument, numberDueSubdocuments } from './subdocument-drafts';

/**
 * Gives conditions for the documents in which this write may issue a draft. Such a document meets
 * at least one of them. The list is empty if the write can never issue one.
 */
export function ifMayIssue(model: AnyModel, write: QueryWrite): Data[] {
  return [
    ...documentSequencesOf(model, write).map(ifUnnumbered),
    ...(write.needs?.mayIssueSubdocumentsOf ?? []).map(ifHasDraftSubdocument),
  ];
}

/** Some documents, and the sequences for which they or their subdocuments may be due. */
export interface DraftGroup {
  readonly sequences: readonly Sequence[];
  readonly ids: readonly unknown[];
}

/**
 * Numbers the drafts that a stored write has issued. Gives the sequences whose values may have
 * changed.
 */
export async function numberIssuedDrafts(
  call: DriverCall,
  groups: readonly DraftGroup[],
): Promise<Sequence[]> {
  const changed: Sequence[] = [];
  // A write that was not expected to issue a gapless draft has no transaction yet.
  const numberAll = async (own: DriverCall): Promise<void> => {
    for (const { sequences, ids } of groups) {
      const topLevel = sequences.filter(({ containers }) => containers.length === 0);
      const nested = sequences.filter(({ containers }) => containers.length > 0);
      changed.push(...(await numberDueDocuments(own, topLevel, ids)));
      if (nested.length > 0) changed.push(...(await numberDueSubdocuments(own, nested, ids)));
    }
  };
  try {
    await withTransactionIfNeeded(call, numberAll);
  } catch (error) {
    // In a transaction, the error takes the update back too.
    throw call.session?.inTransaction() ? error : sayingWhatIsStored(error);
  }
  return changed;
}

const STORED_WITHOUT_NUMBER =
  'The update itself is stored, but what it made due may have no number. Run sequenceOf(Model).backfill(), or save() that document.';

/**
 * Adds to the error that the update is stored. The application's `when` may throw anything, even
 * the same error each time, so what can't take the note is wrapped in a new error.
 */
function sayingWhatIsStored(thrown: unknown): Error {
  const error =
    types.isNativeError(thrown) && !Object.isFrozen(thrown)
      ? thrown
      : new Error(errorFieldsOf(thrown).message ?? show(thrown), { cause: thrown });
  addToMessage(error, STORED_WITHOUT_NUMBER);
  return error;
}

/**
 * Puts the new values into a document that the update returned, as far as its projection takes
 * them.
 */
export async function refreshReturned(
  { collection, options, session }: DriverCall,
  returned: Data,
  changed: readonly Sequence[],
  _id: unknown,
): Promise<void> {
  if (changed.length === 0) return;
  const projection = Object.fromEntries(
    Object.entries(options.projection ?? {}).filter(([path]) => !path.endsWith('.$')),
  );
  const current = await collection.findOne(
    { _id: { $eq: _id } },
    { ...freshRead(session), projection },
  );
  if (!current) return;
  for (const { path } of changed.flatMap(({ writtenPaths }) => writtenPaths)) {
    const [top] = path.split('.');
    if (top in current) returned[top] = current[top];
    else delete returned[top];
  }
}
