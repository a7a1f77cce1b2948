/** `scope`: a counter for each value of some paths. */
import { castScopeValue, constantDefaultOf } from '../model/inputs';
import { type Input } from '../model/sequence';
import { setValueAt } from '../support/paths';
import { inputIn, type Slot } from './slot';

/** The value of each scope path, as the schema reads it. */
export function scopeOf(slot: Slot): unknown[] {
  return slot.sequence.scope.map((input) => {
    const value = inputIn(slot, input);
    return castScopeValue(input, value ?? valueIfLacking(slot, input, value));
  });
}

/**
 * Plain data gets its `_id` from the driver, and its defaults when it is loaded, both too late for a
 * scope. A default is stored too, since the index takes a missing path for null.
 */
function valueIfLacking(slot: Slot, input: Input, given: unknown): unknown {
  const { root, sequence, position, container } = slot;
  const needsId = input.path === '_id' && !root.document;
  const value = needsId
    ? new sequence.model.base.Types.ObjectId()
    : given === undefined
      ? constantDefaultOf(input)
      : undefined;
  if (value === undefined || slot.state === 'stored') return value;
  const owner = input.inRoot ? root.data : container;
  setValueAt(owner, input.segments, value);
  root.onAssign?.(input.inRoot ? input.segments : [...position, ...input.segments], value, owner);
  return value;
}
