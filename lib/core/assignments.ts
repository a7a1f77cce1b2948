/** What a document remembers of its numbers. */
import type { CounterTransaction } from '../counter/command';
import type { Counter } from '../counter/counter';
import { dataOf } from '../seams/documents';
import { recordOf } from './record';
import { emptySlot, valueIn, type Slot } from './slot';
import type { Target } from './target';

/** What a counter did for one slot, so that a second save tells this from a value of the caller's. */
export interface Assignment {
  readonly slot: Slot;
  readonly value: unknown;
  readonly target: Target;
  readonly counter: Counter;
  /** The number drawn. Undefined where the caller's own value was kept. */
  readonly number?: bigint;
  /** The clock, for a document without a date. */
  readonly at: number;
  /** When the number was asked for, by `performance.now()`. */
  readonly drawnAt: number;
  /** It was sent, and the server is not known to have refused it. */
  mayBeStored: boolean;
  /** The `_id` that the top-level document had. */
  rootId?: unknown;
  /** The transaction whose abort takes the number back. */
  transaction?: CounterTransaction;
}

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
