import { sequenceError } from '../errors';
import { collectionOf } from '../schema/sequences';
import { dataOf } from '../seams/documents';
import { freshRead } from '../stored/fresh-read';
import { assignmentOf } from './assignments';
import type { NumberedField } from './fields';
import { StoredCopy } from './stored-copy';

/** Whether the field was numbered in a transaction whose commit ended in an error that doesn't say what happened. */
export function hasUnknownCommit(field: NumberedField): boolean {
  const outcome = assignmentOf(field)?.attempt?.outcome;
  return outcome === 'unknown' || outcome === 'unconfirmed';
}

/** Finds out from the stored documents whether such transactions did commit. */
export async function settleUnknownCommits(fields: readonly NumberedField[]): Promise<void> {
  for (const field of fields) {
    const attempt = assignmentOf(field)?.attempt;
    if (!attempt || !hasUnknownCommit(field)) continue;
    const { root, sequence } = field;
    const data = await collectionOf(sequence).findOne(
      { _id: { $eq: dataOf(root.data)._id } },
      freshRead(),
    );
    const isStored = data !== null && new StoredCopy(root, data).holds(field);
    // After an abort, the same _id goes to another document.
    if (isStored && sequence.path === '_id' && attempt.outcome === 'unknown') {
      throw sequenceError(
        'UNSUPPORTED',
        sequence.name,
        "the commit of this document's transaction has an unknown result, and the stored document with its _id may be another. Load that document and check it.",
      );
    }
    attempt.outcome = isStored ? 'committed' : 'open';
  }
}
