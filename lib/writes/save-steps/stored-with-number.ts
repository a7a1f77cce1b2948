/**
 * The save of a document or subdocument that is stored with a number. This describes the save to
 * `applyRule`, which decides what becomes of that number.
 */
import { type ReadPath, type WrittenPath } from '../../model/sequence';
import { assignmentOf } from '../../numbering/assignments';
import { requireUnread } from '../../numbering/record';
import { valueOfReadPath, valueIn, type Slot } from '../../numbering/slot';
import { putValueAt, valueAt } from '../../support/paths';
import { isSameValue } from '../../values/scope';
import { wholeNumberIn } from '../../values/values';
import { applyRule, isStoredValue } from '../common/apply-rule';
import { cannotRenumberBesideOperator } from './array-operators';
import type { SavedSlot } from './saved-slot';
import { asDraft } from './stored-without-number';

/** Gives the slot if it still needs a counter, and otherwise undefined. */
export async function compareWithNumber(
  saved: SavedSlot,
  storedSlot: Slot,
): Promise<Slot | undefined> {
  const { slot, modifiedPaths, context } = saved;
  const origin = originOfValue(saved, storedSlot);
  if (origin === 'failed renumbering') return { ...asDraft(saved), replaces: valueIn(storedSlot) };
  const result = await applyRule(
    {
      slot,
      storedSlot,
      isUnset: unsetsOnPurpose(saved),
      writes: ({ leaf }) => origin !== 'lost race' && modifiedPaths.writes(slot, leaf),
      gives: (readPath) =>
        modifiedPaths.givesReadPath(slot, readPath) && !isFilledDefault(slot, storedSlot, readPath),
      restore: (writtenPath, value) => restore(saved, writtenPath, value),
      asDraft: () => asDraft(saved),
    },
    context,
  );
  switch (result.outcome) {
    case 'goes':
      return undefined;
    case 'stays':
      return result.inOtherScope;
    case 'new number':
      if (modifiedPaths.usesOperatorAround(slot)) throw cannotRenumberBesideOperator(slot.sequence);
      return result.slot;
    case 'changes':
      return result.slot;
  }
}

/** Where the value in the caller's copy comes from. A save that failed leaves its number there. */
type Origin =
  /** An earlier save drew it to replace the stored number, and failed. This save tries again. */
  | 'failed renumbering'
  /** An earlier save drew it and failed, and someone else has numbered the document since. */
  | 'lost race'
  /** It was loaded, stored by an earlier save, or set by the caller. */
  | 'ordinary';

function originOfValue({ slot, modifiedPaths }: SavedSlot, storedSlot: Slot): Origin {
  const earlier = assignmentOf(slot);
  if (earlier?.number === undefined) return 'ordinary';
  const storedValue = valueIn(storedSlot);
  const wasToReplaceStored =
    earlier.slot.state === 'unnumbered' &&
    modifiedPaths.writes(slot) &&
    isSameValue(earlier.slot.replaces, storedValue);
  if (wasToReplaceStored) return 'failed renumbering';
  return isSameValue(valueIn(slot), storedValue) ? 'ordinary' : 'lost race';
}

/**
 * Whether the caller means to remove the number. DTO classes assign `undefined` by accident, so an
 * unset counts only if the call itself passes `explicit: 'keep'`.
 */
function unsetsOnPurpose({ slot, modifiedPaths, context }: SavedSlot): boolean {
  return (
    context.explicit === 'keep' &&
    valueIn(slot) === undefined &&
    !slot.document?.isNew &&
    modifiedPaths.sets(slot, slot.sequence.leaf) &&
    !modifiedPaths.rewritesAround(slot)
  );
}

/**
 * Whether the path only has its default. Mongoose fills in a path that is not stored, and saves it,
 * though the caller has not asked for that.
 */
function isFilledDefault(slot: Slot, storedSlot: Slot, readPath: ReadPath): boolean {
  const holder = readPath.inRoot ? slot.root.document : slot.document;
  const isDefault = holder?.$isDefault(readPath.segments.join('.')) ?? false;
  return isDefault && valueOfReadPath(storedSlot, readPath) === undefined;
}

/**
 * Makes the save leave this path as it is stored, by putting the stored value into the caller's
 * copy, which may be stale or lack the path.
 *
 * If the save doesn't write the path, the copy may keep another form of the value, such as 42 for a
 * stored '42'. If the save writes it, the update must have exactly the stored form. This throws if
 * the copy has a different value and a pre-save hook has already read the field.
 */
function restore(
  { slot, modifiedPaths }: SavedSlot,
  writtenPath: WrittenPath,
  stored: unknown,
): void {
  const { container, position, root } = slot;
  const { leaf, type } = writtenPath;
  const isWritten = modifiedPaths.writes(slot, leaf);
  const inCopy = valueAt(container, leaf);
  if (isWritten ? inCopy === stored : isStoredValue(writtenPath, inCopy, stored)) return;
  if (!isStoredValue(writtenPath, inCopy, stored)) requireUnread(slot);
  const value = type.instance === 'BigInt' ? (wholeNumberIn(stored) ?? stored) : stored;
  putValueAt(container, leaf, value);
  if (isWritten) root.onAssign?.([...position, ...leaf], value, container);
}
