/**
 * A document remembers each value that numbering has put into it or accepted, as an "assignment".
 * So a second save can tell the plugin's own number from one that the caller has set.
 */
import { dataOf } from '../seams/documents';
import { recordOf, type Assignment } from './record';
import { emptySlot, valueIn, type Slot } from './slot';

/** Gives the slot's latest assignment, if the slot still holds that value. */
export function lastAssignmentOf(slot: Slot): Assignment | undefined {
  const assignment = slot.document && recordOf(slot.document).assignments?.[slot.sequence.path];
  return assignment && assignment.value === valueIn(slot) ? assignment : undefined;
}

/**
 * Gives the slot's latest assignment as `lastAssignmentOf` does, unless the document has been given
 * another `_id` since. That makes it a copy, which must not use the number of the original. This
 * applies only to a number that was drawn for the top-level document, and not to a kept value or a
 * subdocument's number.
 */
export function assignmentOf(slot: Slot): Assignment | undefined {
  const assignment = lastAssignmentOf(slot);
  if (assignment?.rootId === undefined) return assignment;
  const isKept = assignment.number === undefined;
  const isSubdocument = slot.position.length > 0;
  if (isKept || isSubdocument) return assignment;
  const { _id } = dataOf(slot.root.data);
  const hasSameId = assignment.rootId === _id || String(assignment.rootId) === String(_id);
  return hasSameId ? assignment : undefined;
}

/** Forgets the slot's assignment, and empties the slot unless its value is the caller's own. */
export function clearNumber(slot: Slot): void {
  const assignment = lastAssignmentOf(slot);
  if (!assignment) return;
  recordOf(slot.document!).assignments![slot.sequence.path] = undefined;
  if (assignment.number !== undefined) emptySlot(slot);
}
