/** `when`: a document stays without a number until the application says that it is due. */
import { sequenceError } from '../errors';
import { sequencesOf } from '../model/sequences';
import { deleteValueAt, setValueAt, valueAt } from '../support/paths';
import { isBlank } from '../values/values';
import { readsOf } from './record';
import type { Slot } from './slot';

/** Whether a slot without a value gets one now. With `when`, the application says so. */
export function isDue(slot: Slot): boolean {
  const { sequence, asStored, document, container } = slot;
  if (!sequence.definition.when) return true;
  if (asStored && sequence.stage > 0) showEarlierNumbers(slot);
  const ask = (): unknown =>
    sequence.definition.when!.call(undefined, asStored ?? document ?? container);
  const reads = readsOf(document);
  const answer = reads ? reads.exempt(ask) : ask();
  if (typeof (answer as Partial<PromiseLike<unknown>> | null)?.then !== 'function')
    return Boolean(answer);
  throw sequenceError(
    'INVALID_OPTION',
    sequence.name,
    '"when" returned a promise. Make it return true or false at once.',
  );
}

/** Earlier sequences may have drawn, or dropped a value that was brought, since the stored document was read. */
function showEarlierNumbers({ sequence, asStored, container, document, root }: Slot): void {
  const earlier = sequencesOf(root.model).filter(
    ({ stage, containers }) =>
      stage < sequence.stage && String(containers) === String(sequence.containers),
  );
  for (const { leaf } of earlier.flatMap(({ outputs }) => outputs)) {
    const value = valueAt(container, leaf);
    if (!isBlank(value)) setValueAt(asStored as object, leaf, value);
    else if (document?.isModified(leaf.join('.'))) deleteValueAt(asStored as object, leaf);
  }
}
