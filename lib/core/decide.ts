import { sequenceError } from '../errors';
import { isBlank } from '../sequence/values';
import { show } from '../support/rules';
import { assignmentOf } from './assignments';
import { emptySlot, valueIn, type Slot } from './slot';

/**
 * `generate`: give the slot a number. `keep`: move the counter past the slot's value.
 * `clear`: drop the caller's value. `skip`: do nothing.
 */
export type Action = 'generate' | 'keep' | 'clear' | 'skip';

export function decide(slot: Slot): Action {
  if (slot.action) return slot.action;
  const { definition, name, path, numberer } = slot.sequence;
  const value = valueIn(slot);
  if (slot.state === 'stored') return isBlank(value) ? 'skip' : 'keep';
  if (isBlank(value)) return numberer.isDue(slot) ? 'generate' : 'skip';
  const earlier = assignmentOf(slot);
  if (earlier) return earlier.number === undefined ? 'keep' : 'generate';
  if (definition.explicit === 'keep') return 'keep';
  if (definition.explicit === 'overwrite') return numberer.isDue(slot) ? 'generate' : 'clear';
  throw sequenceError(
    'EXPLICIT_VALUE',
    name,
    `a document brings its own "${path}", ${show(value)}. Leave it out, or set "explicit" to 'keep' or 'overwrite'.`,
  );
}

/** Whether the slot has no value, and should have one. */
export function lacksNumber(slot: Slot): boolean {
  return isBlank(valueIn(slot)) && slot.sequence.numberer.isDue(slot);
}

/** A value that is dropped goes at once, so that the `when` of a later sequence doesn't see it. */
export function decideAndClear(slot: Slot): Action {
  const action = decide(slot);
  if (action === 'clear') emptySlot(slot);
  return action;
}
