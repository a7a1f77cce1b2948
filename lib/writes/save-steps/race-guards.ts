import { castScopeValue, constantDefaultOf } from '../../model/read-paths';
import { renumberFor } from '../../numbering/call-options';
import { valueOfReadPath, valueIn, type Slot } from '../../numbering/slot';
import type { Data } from '../../support/data';
import { isBlank } from '../../values/values';
import { sequenceFilling } from '../common/series-change';
import { ifNumberChanged, ifNumbered, isPosition } from '../common/stored-slots';
import type { ModifiedPaths } from './modified-paths';
import type { SavedSlot } from './saved-slot';

/** Whatever the save writes into the field, it must not replace a number that came after the read. */
export function guardNumber({ slot, storedSlot }: SavedSlot): void {
  if (storedSlot && !storedSlot.position.some(isPosition))
    slot.root.missIf?.push(...ifNumberChanged(storedSlot));
}

/** After the read, someone may number the document, or move it. The scope that this save writes must still be the number's. */
export function guardScope({ slot, modifiedPaths, context }: SavedSlot, storedSlot: Slot): void {
  const { sequence, position, root } = slot;
  if (position.length > 0 || renumberFor(sequence, context) !== undefined) return;
  const isNumbered = !isBlank(valueIn(storedSlot));
  for (const readPath of sequence.scope.filter((one) => modifiedPaths.writesReadPath(slot, one))) {
    if (sequenceFilling(sequence, readPath)) continue;
    const expected = valueOfReadPath(isNumbered ? storedSlot : slot, readPath);
    const value = isNumbered ? expected : castScopeValue(readPath, expected);
    root.missIf?.push({ $or: ifNumbered(sequence.path), [readPath.path]: { $ne: value ?? null } });
  }
}

/** A scope's default is stored with a new subdocument, and must not replace a value that someone has set meanwhile. */
export function ifDefaultWasReplaced(slot: Slot, modifiedPaths: ModifiedPaths): Data[] {
  return slot.sequence.scope.flatMap((readPath): Data[] => {
    const isLacking =
      readPath.inRoot &&
      !modifiedPaths.writesReadPath(slot, readPath) &&
      valueOfReadPath(slot, readPath) === undefined;
    const constant = isLacking ? constantDefaultOf(readPath) : undefined;
    return constant === undefined ? [] : [{ [readPath.path]: { $exists: true, $ne: constant } }];
  });
}
