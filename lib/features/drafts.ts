/** `when`: a document stays without a number until the application says that it is due. */
import type { Feature } from '../core/numberer';
import type { Slot } from '../core/slot';
import { sequenceError } from '../errors';

export const drafts: Feature = (inner) => ({ ...inner, isDue });

function isDue({ sequence, asStored, document, container }: Slot): boolean {
  const answer = sequence.definition.when!.call(undefined, asStored ?? document ?? container);
  if (typeof Object(answer).then !== 'function') return Boolean(answer);
  throw sequenceError(
    'INVALID_OPTION',
    sequence.name,
    '"when" returned a promise. Make it return true or false at once.',
  );
}
