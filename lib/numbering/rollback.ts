/**
 * Takes a gapless number out of a document whose transaction has aborted, or may have.
 *
 * An abort puts the counter back, but the document in memory still has its number. If it were saved
 * again as it is, it would share that number with the next document. So each gapless number
 * remembers its attempt, and is dropped if that attempt didn't commit.
 */
import { runCommand } from '../counter/command';
import { sequenceError } from '../errors';
import type { WriteContext } from '../model/context';
import { collectionOf } from '../model/sequence';
import { dataOf, schemaOf } from '../seams/documents';
import type { AnyDocument } from '../seams/types';
import { hiddenField } from '../support/maps';
import { Attempt } from '../transactions/attempt';
import { isSameValue } from '../values/scope';
import { assignmentOf, clearNumber, lastAssignmentOf } from './assignments';
import { type Assignment } from './record';
import { valueIn, type Slot } from './slot';
import { slotsOf } from './walk';

/**
 * For each number drawn in a caller's transaction, the function that makes its document unsaved
 * again.
 */
const undoSaves = hiddenField<Assignment, () => void>();

/**
 * Notes which attempt drew the number. A number that is used again stays with its first attempt.
 */
export function tieToAttempt(assignment: Assignment, current: Attempt | undefined): void {
  assignment.transaction ??= current;
  const attempt = attemptOf(assignment);
  const { slot } = assignment;
  if (!attempt || !slot.document || !slot.root.document) return;
  if (attempt.ownTransaction) attempt.ownTransaction.onAbort(() => clearIfRolledBack(slot, {}));
  else undoSaves.set(assignment, snapshot(slot.document, slot.root.document));
}

/** Before anything is decided, empties the slots whose numbers a transaction has taken back. */
export async function clearRolledBackNumbers(
  slots: readonly Slot[],
  context: WriteContext,
): Promise<void> {
  for (const slot of slots) {
    if (!slot.sequence.definition.gapless) continue;
    // The first call of `Attempt.in` remembers which attempt the write began in. It comes before the
    // `await`, during which the session may abort and begin another.
    Attempt.in(context);
    if (hasUnknownCommit(slot)) await settleUnknownCommit(slot);
    clearIfRolledBack(slot, context);
  }
}

function attemptOf(assignment: Assignment | undefined): Attempt | undefined {
  return assignment?.transaction as Attempt | undefined;
}

/**
 * Empties the slot if its number was drawn in an attempt that didn't commit, and says whether it
 * did.
 *
 * The outcome `open` means that an attempt is still running or was aborted. So the number stays if
 * the attempt is the one that `session` is in now, and any other open attempt counts as aborted.
 */
export function clearIfRolledBack(slot: Slot, { session }: WriteContext): boolean {
  const assignment = lastAssignmentOf(slot);
  const attempt = attemptOf(assignment);
  if (attempt?.outcome !== 'open' || attempt === Attempt.of(session)) return false;
  undoSaves.get(assignment!)?.();
  clearNumber(slot);
  return true;
}

/**
 * Gives a function that puts the document back to how it was before the save.
 *
 * Mongoose does that after an abort only if `save` got the session of a `connection.transaction()`.
 * Otherwise it believes the document stored, and would write the new number without the changes
 * that it was drawn for.
 */
function snapshot(document: AnyDocument, owner: AnyDocument): () => void {
  const wasNew = document.isNew;
  const ownerWasNew = owner.isNew;
  const modified = ownerWasNew ? [] : owner.directModifiedPaths();
  const versionKey = String(schemaOf(owner).get('versionKey'));
  const version = ownerWasNew ? undefined : dataOf(owner)[versionKey];
  return () => {
    document.isNew = wasNew;
    owner.isNew = ownerWasNew;
    const stillModified = new Set(owner.directModifiedPaths());
    for (const path of modified) if (!stillModified.has(path)) owner.markModified(path);
    if (version !== undefined) dataOf(owner)[versionKey] = version;
  };
}

/**
 * Whether the slot was numbered in a transaction whose commit ended in an error that doesn't say
 * what happened.
 */
function hasUnknownCommit(slot: Slot): boolean {
  const outcome = attemptOf(assignmentOf(slot))?.outcome;
  return outcome === 'unknown' || outcome === 'unconfirmed';
}

/** Finds out from the stored document whether that transaction did commit. */
async function settleUnknownCommit(slot: Slot): Promise<void> {
  const attempt = attemptOf(assignmentOf(slot))!;
  const { root, sequence } = slot;
  const data = await runCommand(sequence, undefined, (command) =>
    collectionOf(sequence).findOne({ _id: { $eq: dataOf(root.data)._id } }, command.readOptions()),
  );
  const holdsValue = (stored: Slot): boolean =>
    stored.sequence.path === sequence.path && isSameValue(valueIn(stored), valueIn(slot));
  const isStored = data !== null && slotsOf({ model: root.model, data }).some(holdsValue);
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
