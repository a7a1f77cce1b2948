import type { WriteContext } from '../../model/context';
import { valueOfReadPath, valueIn, type Slot } from '../../numbering/slot';
import { valueAt } from '../../support/paths';
import { isBlank } from '../../values/values';
import { sequenceFilling } from '../common/series-change';
import type { ModifiedPaths } from './modified-paths';
import type { StoredCopy } from './stored-copy';
import { guardNumber, guardScope } from './race-guards';
import { compareWithoutNumber } from './stored-without-number';
import { compareWithNumber } from './stored-with-number';

/** The slot in its true state, or undefined if it needs nothing. */
export async function compareWithStored(
  loaded: Slot,
  stored: StoredCopy,
  modifiedPaths: ModifiedPaths,
  context: WriteContext,
): Promise<Slot | undefined> {
  const storedSlot = stored.storedSlotOf(loaded, modifiedPaths);
  const slot: Slot = {
    ...loaded,
    readValueOf(readPath) {
      const source = readPath.inRoot ? stored.data : storedSlot?.container;
      if (!source || modifiedPaths.writesReadPath(loaded, readPath))
        return valueOfReadPath(loaded, readPath);
      // An earlier sequence may fill the path in this very write.
      return (
        (sequenceFilling(loaded.sequence, readPath)
          ? valueOfReadPath(loaded, readPath)
          : undefined) ?? valueAt(source, readPath.segments)
      );
    },
  };
  const saved = { slot, storedSlot, stored, modifiedPaths, context };
  slot.root.stored = stored.data;
  if (storedSlot) guardScope(saved, storedSlot);
  if (!storedSlot || isBlank(valueIn(storedSlot))) return compareWithoutNumber(saved);
  if (modifiedPaths.writes(slot)) guardNumber(saved);
  return compareWithNumber(saved, storedSlot);
}
