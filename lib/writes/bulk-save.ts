/** Prepares documents for `bulkSave`, which is then numbered as the `bulkWrite` that it becomes. */
import { isDue } from '../numbering/decide';
import { clearIfRolledBack } from '../numbering/rollback';
import { rootOf, valueIn } from '../numbering/slot';
import { slotsOf } from '../numbering/walk';
import { isProjected, modelOf } from '../seams/documents';
import { sessionFor } from '../seams/sessions';
import type { AnyDocument } from '../seams/types';
import type { Data } from '../support/data';
import { isBlank } from '../values/values';
import { mustMarkModified } from './save-steps/array-operators';
import { ModifiedPaths } from './save-steps/modified-paths';

/**
 * Marks a stored document as modified if it needs a number, and says whether it changed anything.
 * Mongoose builds no operation for a document that it believes unchanged, so a draft that is due
 * would stay without a number.
 */
export function prepareForBulkSave(document: AnyDocument, options?: Data): boolean {
  const context = { session: sessionFor(modelOf(document), options) };
  const slots = slotsOf(rootOf(document));
  const modifiedPaths = new ModifiedPaths();
  let isChanged = false;
  for (const slot of slots) {
    const { definition, leaf } = slot.sequence;
    if (clearIfRolledBack(slot, context)) isChanged = true;
    if (!definition.when || !isBlank(valueIn(slot)) || !mustMarkModified(slot, modifiedPaths))
      continue;
    if (isProjected(document) && !document.isSelected(slot.sequence.path)) continue;
    if (!isDue(slot)) continue;
    slot.document?.markModified(leaf.join('.'));
    isChanged = true;
  }
  return isChanged;
}
