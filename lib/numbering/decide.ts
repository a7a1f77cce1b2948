/**
 * The first step of numbering: decides whether a slot gets a number, keeps its value, or stays
 * empty.
 */
import { sequenceError } from '../errors';
import type { WriteContext } from '../model/context';
import type { WrittenPath, Sequence } from '../model/sequence';
import { sequencesOf } from '../model/sequences';
import { deleteValueAt, setValueAt, valueAt } from '../support/paths';
import { Attempt } from '../transactions/attempt';
import { requireTransaction } from '../transactions/required';
import { callWhen } from '../values/user-functions';
import { isBlank } from '../values/values';
import { assignmentOf } from './assignments';
import { explicitFor } from './call-options';
import { readsOf, requireUnread, warnIfCopiedEarly } from './record';
import { bringsOwnValue } from './refusals';
import { emptySlot, setValue, valueIn, type Action, type Slot } from './slot';

/**
 * Gives the action for a slot. It throws if the caller has set a value and `explicit` rejects that.
 */
export function decide(slot: Slot, context: WriteContext): Action {
  if (slot.action) return slot.action;
  const { sequence, root } = slot;
  const value = valueIn(slot);
  if (slot.state === 'numbered') return isBlank(value) ? 'skip' : 'keep';
  if (isBlank(value)) return isDue(slot) ? 'generate' : 'skip';
  // An earlier save drew this value. `requestFor` uses it again if its counter is still the same.
  if (assignmentOf(slot)?.number !== undefined) return 'generate';
  const explicit = explicitFor(sequence, root.context ?? context);
  if (explicit === 'keep') return 'keep';
  if (explicit === 'overwrite') return isDue(slot) ? 'generate' : 'clear';
  throw bringsOwnValue(sequence);
}

/** Whether the slot has no value, and should have one. */
export function lacksNumber(slot: Slot): boolean {
  return isBlank(valueIn(slot)) && isDue(slot);
}

/**
 * Decides, and removes at once a value that must not be stored, so that the `when` of a later
 * sequence doesn't see it.
 */
export function decideAndClear(slot: Slot, context: WriteContext): Action {
  if (slot.state === 'new') refuseArrayAround(slot.sequence, slot.container);
  const action = decide(slot, context);
  if (action === 'generate' && !assignmentOf(slot)) {
    requireUnread(slot);
    warnIfCopiedEarly(slot);
  }
  if (action === 'clear') emptySlot(slot);
  if (action === 'skip' && slot.state === 'new') dropCompanions(slot, context);
  return action;
}

/**
 * A new draft has no number, so it has no `numberField` or `periodField` either, whatever its body
 * says.
 */
function dropCompanions(slot: Slot, context: WriteContext): void {
  const { sequence, root, container } = slot;
  if (explicitFor(sequence, root.context ?? context) === 'keep') return;
  for (const writtenPath of sequence.writtenPaths.slice(1)) {
    const isGiven = !isBlank(valueAt(container, writtenPath.leaf));
    if (isGiven && !isFilledByOther(slot, writtenPath)) setValue(slot, undefined, writtenPath.leaf);
  }
}

/**
 * Whether another sequence shares this `periodField` and has a number. That sequence then decides
 * what is in it.
 */
export function isFilledByOther({ root, container }: Slot, { path }: WrittenPath): boolean {
  return sequencesOf(root.model).some(
    (other) => other.periodPath?.path === path && !isBlank(valueAt(container, other.leaf)),
  );
}

/**
 * Refuses an array where an object around the field belongs. With `field: 'meta.no'`, an array in
 * `meta` has no place for the number, and its items could have numbers that the caller chose.
 */
export function refuseArrayAround(sequence: Sequence, container: object): void {
  for (const { path, leaf } of sequence.writtenPaths) {
    for (let depth = 1; depth < leaf.length; depth++) {
      if (!Array.isArray(valueAt(container, leaf.slice(0, depth)))) continue;
      throw sequenceError(
        'UNSUPPORTED',
        sequence.name,
        `this write puts an array into "${leaf[depth - 1]}", which has no place for "${path}". Nothing was written. Give it an object.`,
      );
    }
  }
}

/** Refuses a gapless number that has no transaction, before any number is drawn. */
export function requireDrawable(slot: Slot, context: WriteContext): void {
  if (slot.sequence.definition.gapless && !assignmentOf(slot))
    requireTransaction(slot.sequence, Attempt.in(context) !== undefined);
}

/** Whether a slot without a value gets one now. With `when`, the application says so. */
export function isDue(slot: Slot): boolean {
  const { sequence, asStored, document, container } = slot;
  if (!sequence.definition.when) return true;
  if (asStored && sequence.stage > 0) showEarlierNumbers(slot);
  const ask = (): unknown => callWhen(sequence.definition, asStored ?? document ?? container);
  const reads = readsOf(document);
  return Boolean(reads ? reads.exempt(ask) : ask());
}

/**
 * Updates `asStored`, the document that `when` is called with. Since it was made, the sequences of
 * earlier stages may have drawn their numbers or dropped a value of the caller's, and `when` must
 * see that.
 */
function showEarlierNumbers({ sequence, asStored, container, document, root }: Slot): void {
  const earlier = sequencesOf(root.model).filter(
    ({ stage, containers }) =>
      stage < sequence.stage && String(containers) === String(sequence.containers),
  );
  for (const { leaf } of earlier.flatMap(({ writtenPaths }) => writtenPaths)) {
    const value = valueAt(container, leaf);
    if (!isBlank(value)) setValueAt(asStored as object, leaf, value);
    else if (document?.isModified(leaf.join('.'))) deleteValueAt(asStored as object, leaf);
  }
}
