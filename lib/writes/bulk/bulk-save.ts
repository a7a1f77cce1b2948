import { isDue } from '../../numbering/actions';
import { clearIfAborted } from '../../numbering/assignments';
import { collectFields } from '../../numbering/collect';
import { rootOf, valueIn } from '../../numbering/fields';
import { modelOf } from '../../seams/documents';
import { sessionFor } from '../../seams/sessions';
import type { AnyDocument } from '../../seams/types';
import { isBlank } from '../../sequence/values';
import type { Data } from '../../support/data';

/**
 * `bulkSave` is numbered as the `bulkWrite` that it becomes, but builds no operation for a stored
 * document that it believes unchanged. This corrects that belief, and says whether it had to.
 */
export function prepareForBulkSave(document: AnyDocument, options?: Data): boolean {
  let isChanged = false;
  const session = sessionFor(modelOf(document), options);
  for (const field of collectFields(rootOf(document))) {
    if (clearIfAborted(field, session)) isChanged = true;
    const { definition, leaf } = field.sequence;
    if (document.isModified() || !definition.when || !isBlank(valueIn(field)) || !isDue(field))
      continue;
    field.document?.markModified(leaf.join('.'));
    isChanged = true;
  }
  return isChanged;
}
