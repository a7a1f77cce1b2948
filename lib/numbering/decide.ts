import { Attempt } from '../gapless/attempt';
import { requireTransaction } from '../gapless/required';
import type { WriteContext } from '../model/context';
import { isBlank } from '../values/values';
import { assignmentOf } from './assignments';
import { isDue } from './drafts';
import { bringsOwnValue, explicitFor } from './explicit';
import { requireUnread } from './record';
import type { Action } from './slot';
import { emptySlot, valueIn, type Slot } from './slot';

export function decide(slot: Slot, context: WriteContext): Action {
  if (slot.action) return slot.action;
  const { sequence, root } = slot;
  const value = valueIn(slot);
  if (slot.state === 'stored') return isBlank(value) ? 'skip' : 'keep';
  if (isBlank(value)) return isDue(slot) ? 'generate' : 'skip';
  if (assignmentOf(slot)?.number !== undefined) return 'generate';
  const explicit = explicitFor(sequence, root.context ?? context);
  if (explicit === 'keep') return 'keep';
  if (explicit === 'overwrite') return isDue(slot) ? 'generate' : 'clear';
  throw bringsOwnValue(sequence, value);
}

/** Whether the slot has no value, and should have one. */
export function lacksNumber(slot: Slot): boolean {
  return isBlank(valueIn(slot)) && isDue(slot);
}

/** A value that is dropped goes at once, so that the `when` of a later sequence doesn't see it. */
export function decideAndClear(slot: Slot, context: WriteContext): Action {
  const action = decide(slot, context);
  if (action === 'generate' && !assignmentOf(slot)) requireUnread(slot);
  if (action === 'clear') emptySlot(slot);
  return action;
}

/** Refuses a gapless number that has no transaction, before any number is drawn. */
export function requireDrawable(slot: Slot, context: WriteContext): void {
  if (slot.sequence.definition.gapless && !assignmentOf(slot))
    requireTransaction(slot.sequence, Attempt.in(context) !== undefined);
}
