/** What a document remembers of its numbers. */
import { dataOf } from '../seams/documents';
import { recordOf, type Assignment } from './record';
import { emptySlot, valueIn, type Slot } from './slot';

/** What the slot was assigned last, while it still holds that value. */
export function lastAssignmentOf(slot: Slot): Assignment | undefined {
  const assignment = slot.document && recordOf(slot.document).assignments?.[slot.sequence.path];
  return assignment && assignment.value === valueIn(slot) ? assignment : undefined;
}

/** The same, unless the document has been given another `_id`, which makes it a copy. */
export function assignmentOf(slot: Slot): Assignment | undefined {
  const assignment = lastAssignmentOf(slot);
  if (
    assignment?.rootId === undefined ||
    assignment.number === undefined ||
    slot.position.length > 0
  )
    return assignment;
  const { _id } = dataOf(slot.root.data);
  return assignment.rootId === _id || String(assignment.rootId) === String(_id)
    ? assignment
    : undefined;
}

/** Empties a slot whose number is not its own any more. */
export function clearNumber(slot: Slot): void {
  const assignment = lastAssignmentOf(slot);
  if (!assignment) return;
  recordOf(slot.document!).assignments![slot.sequence.path] = undefined;
  if (assignment.number !== undefined) emptySlot(slot);
}
