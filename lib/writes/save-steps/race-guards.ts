/**
 * A save reads the stored document and then writes it, and someone else may write in between. These
 * conditions go into the save's filter, so that it then matches nothing and fails.
 */
import { castScopeValue, constantDefaultOf } from '../../model/read-paths';
import { renumberFor } from '../../numbering/call-options';
import { pathOf, valueOfReadPath, valueIn, type Slot } from '../../numbering/slot';
import type { Data } from '../../support/data';
import { isBlank } from '../../values/values';
import { sequenceFilling } from '../common/series-change';
import { ifNumberChanged, ifNumbered, isPosition } from '../common/stored-slots';
import type { ModifiedPaths } from './modified-paths';
import type { SavedSlot } from './saved-slot';

/**
 * Makes the save miss if the number has changed since the read. Whatever the save writes into the
 * field would otherwise replace that number.
 *
 * An array element that has its number already gets no condition, since there may be thousands.
 * Only `renumber` or `'keep'` can change that number, and of two such writes the last one wins.
 */
export function guardNumber({ slot, storedSlot }: SavedSlot): void {
  if (!storedSlot) return;
  const isInArray = storedSlot.position.some(isPosition);
  if (!isInArray) slot.root.missIf?.push(...ifNumberChanged(storedSlot));
  else if (isBlank(valueIn(storedSlot))) slot.root.mustStayEmpty?.push(pathOf(storedSlot));
}

/**
 * Keeps a save that writes a scope path from taking a number into another scope unnoticed. It
 * applies only to a top-level document, and only if `renumber` is not given.
 *
 * Suppose that the save sets `org: 'south'` on a draft, and after the read someone numbers that
 * draft in 'north'. The save must then miss. So it misses if the document has a number by then, and
 * its scope is not the expected one. For a draft, that is the scope which the save writes. For a
 * numbered document, it is the scope that was read.
 */
export function guardScope({ slot, modifiedPaths, context }: SavedSlot, storedSlot: Slot): void {
  const { sequence, position, root } = slot;
  if (position.length > 0 || renumberFor(sequence, context) !== undefined) return;
  const isNumbered = !isBlank(valueIn(storedSlot));
  for (const readPath of sequence.scope) {
    if (!modifiedPaths.writesReadPath(slot, readPath)) continue;
    if (sequenceFilling(sequence, readPath)) continue;
    const expected = valueOfReadPath(isNumbered ? storedSlot : slot, readPath);
    const value = isNumbered ? expected : castScopeValue(readPath, expected);
    root.missIf?.push({ $or: ifNumbered(sequence.path), [readPath.path]: { $ne: value ?? null } });
  }
}

/**
 * Gives the conditions under which someone has set a scope path that the document lacked. The
 * path's default is stored with a new subdocument, and must not replace that value.
 */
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
