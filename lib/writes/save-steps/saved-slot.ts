/** What the steps of `compareWithStored` know about one slot. */
import type { WriteContext } from '../../model/context';
import { type Slot } from '../../numbering/slot';
import type { ModifiedPaths } from './modified-paths';
import type { StoredCopy } from './stored-copy';

/** One slot of a save, beside what is stored. */
export interface SavedSlot {
  /** The slot in the caller's document. */
  readonly slot: Slot;
  /** The same place as it is stored. It is missing for a subdocument that is not stored. */
  readonly storedSlot?: Slot;
  /** The whole top-level document as it is stored. */
  readonly stored: StoredCopy;
  readonly modifiedPaths: ModifiedPaths;
  readonly context: WriteContext;
}
