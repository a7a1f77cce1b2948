/** Puts numbers into documents, and remembers them there. */
import type { CounterTransaction } from '../counter/command';
import type { Counter } from '../counter/counter';
import { dataOf } from '../seams/documents';
import { after } from '../sequence/steps';
import { isBlank, toValue, wholeNumberIn } from '../sequence/values';
import { valueAt } from '../support/paths';
import type { Context } from './numberer';
import type { Plan } from './plan';
import { recordOf } from './record';
import { emptySlot, setValue, valueIn, type Slot } from './slot';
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

/** `base` is the value before the plan's own. */
export function assign(
  plan: Plan,
  base: bigint | undefined,
  drawnAt: number,
  context: Context,
): Assignment {
  const { slot, target, counter, at, reused } = plan;
  const { definition, numberer, path, outputs } = target.sequence;
  const number = plan.count > 0 ? after(definition.steps, base!, 1) : reused?.number;
  const value = plan.isKept ? valueIn(slot) : toValue(definition, number!, target.id);
  if (!plan.isKept) setValue(slot, value);
  if (outputs.length > 1) fillHelpers(plan, plan.isKept ? plan.kept : number);

  const assignment: Assignment = reused
    ? { ...reused, slot, value, target }
    : {
        slot,
        value,
        target,
        counter,
        number,
        at,
        drawnAt,
        mayBeStored: false,
        rootId: undefined,
        transaction: undefined,
      };
  if (slot.document && slot.root.document) {
    assignment.rootId = dataOf(slot.root.document)._id;
    (recordOf(slot.document).assignments ??= {})[path] = assignment;
  }
  numberer.assigned?.(assignment, context);
  return assignment;
}

/** Makes `numberField` and `periodField` agree with the field. */
export function fillHelpers(
  { slot, target, isKept }: Pick<Plan, 'slot' | 'target' | 'isKept'>,
  number: bigint | undefined,
): void {
  const { numberPath, periodPath, definition } = slot.sequence;
  if (number === undefined) return;
  const isOtherNumber =
    numberPath && wholeNumberIn(valueAt(slot.container, numberPath.leaf)) !== number;
  if (numberPath && (!isKept || isOtherNumber))
    setValue(slot, definition.numberType === 'bigint' ? number : Number(number), numberPath.leaf);
  if (!periodPath) return;
  const [period, given] = [target.id.period ?? undefined, valueAt(slot.container, periodPath.leaf)];
  // A value stays in the period that it was issued in, even if the scope would name another by now.
  const stays = slot.state === 'stored' && !slot.isEdited && !isBlank(given) && !isOtherNumber;
  if (!stays && period !== given) setValue(slot, period, periodPath.leaf);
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
