import { type ReadPath, type WrittenPath } from '../../model/sequence';
import { assignmentOf } from '../../numbering/assignments';
import { requireUnread } from '../../numbering/record';
import { valueOfReadPath, valueIn, type Slot } from '../../numbering/slot';
import { putValueAt, valueAt } from '../../support/paths';
import { isSameValue } from '../../values/scope';
import { wholeNumberIn } from '../../values/values';
import { applyRule, isStoredValue } from '../common/apply-rule';
import type { SavedSlot } from './saved-slot';
import { asDraft } from './stored-without-number';

export async function compareWithNumber(saved: SavedSlot, storedSlot: Slot): Promise<Slot | undefined> {
  const { slot, modifiedPaths, context } = saved;
  const earlier = assignmentOf(slot);
  const isDrawn = earlier?.number !== undefined;
  const isFailedRenumbering =
    isDrawn &&
    earlier.slot.state === 'unnumbered' &&
    modifiedPaths.writes(slot) &&
    isSameValue(earlier.slot.replaces, valueIn(storedSlot));
  if (isFailedRenumbering) return { ...asDraft(saved), replaces: valueIn(storedSlot) };
  // This copy drew a number in a save that failed, and someone else has numbered the document since.
  const isOvertaken = isDrawn && !isSameValue(valueIn(slot), valueIn(storedSlot));
  const result = await applyRule(
    {
      slot,
      storedSlot,
      isUnset: unsetsOnPurpose(saved),
      writes: ({ leaf }) => !isOvertaken && modifiedPaths.writes(slot, leaf),
      gives: (readPath) =>
        modifiedPaths.givesReadPath(slot, readPath) && !isFilledDefault(slot, storedSlot, readPath),
      restore: (writtenPath, value) => restore(saved, writtenPath, value),
      asDraft: () => asDraft(saved),
    },
    context,
  );
  if (result.outcome === 'goes') return undefined;
  return result.outcome === 'stays' ? result.inOtherScope : result.slot;
}

/** DTO classes assign `undefined` by accident, so it counts only if the call itself passes `'keep'`. */
function unsetsOnPurpose({ slot, modifiedPaths, context }: SavedSlot): boolean {
  return (
    context.explicit === 'keep' &&
    valueIn(slot) === undefined &&
    !slot.document?.isNew &&
    modifiedPaths.sets(slot, slot.sequence.leaf) &&
    !modifiedPaths.rewritesAround(slot)
  );
}

/** Mongoose gives a path that is not stored its default, and saves that. The caller has not asked for it. */
function isFilledDefault(slot: Slot, storedSlot: Slot, readPath: ReadPath): boolean {
  const holder = readPath.inRoot ? slot.root.document : slot.document;
  const isDefault = holder?.$isDefault(readPath.segments.join('.')) ?? false;
  return isDefault && valueOfReadPath(storedSlot, readPath) === undefined;
}

/** The copy may be stale, or lack the path. What is stored stands. */
function restore({ slot, modifiedPaths }: SavedSlot, writtenPath: WrittenPath, stored: unknown): void {
  const { container, position, root } = slot;
  const { leaf, type } = writtenPath;
  const isWritten = modifiedPaths.writes(slot, leaf);
  const own = valueAt(container, leaf);
  if (isWritten ? own === stored : isStoredValue(writtenPath, own, stored)) return;
  if (!isStoredValue(writtenPath, own, stored)) requireUnread(slot);
  const value = type.instance === 'BigInt' ? (wholeNumberIn(stored) ?? stored) : stored;
  putValueAt(container, leaf, value);
  if (isWritten) root.onAssign?.([...position, ...leaf], value, container);
}
