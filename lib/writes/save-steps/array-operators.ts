/**
 * After `lines.push(line)` or `lines.pull(id)`, Mongoose saves the array with `$push` or `$pull`.
 * Such an update has no place for a new number in another line, because the server refuses an update
 * that names both `lines` and `lines.0.no`.
 *
 * If a stored line is due for its first number, the plugin marks it as modified, and Mongoose then
 * writes the whole array. Two cases are refused instead:
 *
 * - The save would renumber a stored line.
 * - `bulkSave` learns only from the stored document that a line is due. By then, Mongoose has
 *   built the update.
 */
import { sequenceError, type SequenceError } from '../../errors';
import type { WriteContext } from '../../model/context';
import type { Sequence } from '../../model/sequence';
import { decide } from '../../numbering/decide';
import { pathOf, type Slot, type TopDocument } from '../../numbering/slot';
import type { Data } from '../../support/data';
import type { Segments } from '../../support/paths';
import { keyAround } from '../../syntax/update-values';
import type { ModifiedPaths } from './modified-paths';

const REMOVING_OPERATORS = ['$pull', '$pullAll', '$pop'];
const ARRAY_OPERATORS = ['$push', '$addToSet', ...REMOVING_OPERATORS];

/**
 * Whether a draft's field must be marked as modified before Mongoose builds the update. Without the
 * mark, an unchanged document gets no update at all, and a `$push` or `$pull` has no place for the
 * number.
 */
export function mustMarkModified(slot: Slot, modifiedPaths: ModifiedPaths): boolean {
  if (!modifiedPaths.isAnyModified(slot.root.document!)) return true;
  return !slot.document?.isNew && modifiedPaths.usesOperatorAround(slot);
}

/**
 * Throws if a stored subdocument needs a number for which the update that `bulkSave` has built has
 * no place. Call it before numbers are drawn, so that none is used up.
 */
export function refuseNumbersBesideOperators(
  context: WriteContext,
  slots: readonly Slot[],
  updates: ReadonlyMap<TopDocument, Data>,
): void {
  for (const slot of slots) {
    const update = updates.get(slot.root);
    if (!update || slot.state !== 'unnumbered') continue;
    const hasNoPlace = hasOperatorAround(update, pathOf(slot));
    if (hasNoPlace && decide(slot, context) === 'generate') throw needsSave(slot.sequence);
  }
}

function needsSave({ name, path }: Sequence): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    name,
    `this bulkSave adds to an array or removes from it, and can't also give a stored subdocument of that array its "${path}". Nothing was written. Load the document again, and call save().`,
  );
}

/** Writing the whole array instead would undo what others have done to it since it was loaded. */
export function cannotRenumberBesideOperator({ name, path }: Sequence): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    name,
    `this save adds to an array or removes from it, and can't also give the array's other subdocuments a new "${path}". Nothing was written. Load the document again, and save it in two steps: first the array, then the change that renumbers.`,
  );
}

/** Whether the update adds to an array around this path, or removes from it. */
export function hasOperatorAround(update: Data, path: Segments): boolean {
  return ARRAY_OPERATORS.some((operator) => keyAround(update, operator, path));
}

/** Whether the update only removes items from an array around this path, and writes none. */
export function onlyRemovesAround(update: Data, path: Segments): boolean {
  return REMOVING_OPERATORS.some((operator) => keyAround(update, operator, path));
}
