/**
 * Decides what the save of a stored document does to one slot.
 *
 * The caller's copy can't decide that, because it may be stale or partial. Suppose that two
 * requests load the same draft, and both set `status: 'sent'`. The first save stores the number 42.
 * The second copy still looks like a draft, and would replace 42 with 43. So the stored document
 * chooses the case:
 *
 *     it has a number    stored-with-number.ts       the second save leaves 42 as it is
 *     it has none        stored-without-number.ts    the first save asks `when`, and draws
 *
 * The document may change again between the read and the write. `race-guards.ts` covers that.
 */
import type { WriteContext } from '../../model/context';
import type { ReadPath } from '../../model/sequence';
import { valueOfReadPath, valueIn, type Slot } from '../../numbering/slot';
import { valueAt } from '../../support/paths';
import { isBlank } from '../../values/values';
import { sequenceFilling } from '../common/series-change';
import type { ModifiedPaths } from './modified-paths';
import { guardNumber, guardScope } from './race-guards';
import type { StoredCopy } from './stored-copy';
import { compareWithNumber } from './stored-with-number';
import { compareWithoutNumber, isUntouchedDraft } from './stored-without-number';

/**
 * Gives the slot with the `state` that follows from the stored document, such as 'unnumbered' for a
 * stored draft, or undefined if it needs nothing from a counter. It may also put stored values back
 * into the caller's copy, and add conditions to the save's filter.
 */
export async function compareWithStored(
  loaded: Slot,
  stored: StoredCopy,
  modifiedPaths: ModifiedPaths,
  context: WriteContext,
): Promise<Slot | undefined> {
  const storedSlot = stored.storedSlotOf(loaded, modifiedPaths);
  if (isUntouchedDraft({ slot: loaded, storedSlot, stored, modifiedPaths, context }))
    return undefined;
  // A scope path or date has the caller's value if the save writes it, or else the stored one.
  const readValueOf = (readPath: ReadPath): unknown => {
    const source = readPath.inRoot ? stored.data : storedSlot?.container;
    if (!source || modifiedPaths.writesReadPath(loaded, readPath)) {
      return valueOfReadPath(loaded, readPath);
    }
    // An earlier sequence may fill the path in this very write.
    const isFilledByPlugin = sequenceFilling(loaded.sequence, readPath) !== undefined;
    const filled = isFilledByPlugin ? valueOfReadPath(loaded, readPath) : undefined;
    return filled ?? valueAt(source, readPath.segments);
  };
  // This runs for each subdocument of a long document, so it avoids object spread.
  const slot: Slot = Object.assign({}, loaded, { readValueOf });
  const saved = { slot, storedSlot, stored, modifiedPaths, context };
  slot.root.stored = stored.data;
  if (storedSlot) guardScope(saved, storedSlot);
  if (!storedSlot || isBlank(valueIn(storedSlot))) return compareWithoutNumber(saved);
  if (modifiedPaths.writes(slot)) guardNumber(saved);
  return compareWithNumber(saved, storedSlot);
}
