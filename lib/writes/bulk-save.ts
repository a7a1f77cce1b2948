import { isDue } from '../numbering/decide';
import { clearIfRolledBack } from '../numbering/rollback';
import { rootOf, valueIn } from '../numbering/slot';
import { slotsOf } from '../numbering/walk';
import { isProjected, modelOf } from '../seams/documents';
import { sessionFor } from '../seams/sessions';
import type { AnyDocument } from '../seams/types';
import type { Data } from '../support/data';
import { isBlank } from '../values/values';
import { ModifiedPaths } from './save-steps/modified-paths';
import { mustMarkModified } from './save-steps/save-update';

/**
 * `bulkSave` is numbered as the `bulkWrite` that it becomes, but builds no operation for a stored
 * document that it believes unchanged. This corrects that belief, and says whether it had to.
 */
export function prepareForBulkSave(document: AnyDocument, options?: Data): boolean {
  const context = { session: sessionFor(modelOf(document), options) };
  const slots = slotsOf(rootOf(document));
  const modifiedPaths = new ModifiedPaths();
  let isChanged = false;
  for (const slot of slots) {
    const { definition, leaf } = slot.sequence;
    if (clearIfRolledBack(slot, context)) isChanged = true;
    if (!definition.when || !isBlank(valueIn(slot)) || !mustMarkModified(slot, modifiedPaths)) continue;
    if (isProjected(document) && !document.isSelected(slot.sequence.path)) continue;
    if (!isDue(slot)) continue;
    slot.document?.markModified(leaf.join('.'));
    isChanged = true;
  }
  return isChanged;
}
