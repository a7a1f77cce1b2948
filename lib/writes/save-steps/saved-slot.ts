import type { WriteContext } from '../../model/context';
import { type Slot } from '../../numbering/slot';
import type { ModifiedPaths } from './modified-paths';
import type { StoredCopy } from './stored-copy';

/** One slot of a save, beside what is stored. */
export interface SavedSlot {
  readonly slot: Slot;
  readonly storedSlot?: Slot;
  readonly stored: StoredCopy;
  readonly modifiedPaths: ModifiedPaths;
  readonly context: WriteContext;
}
