/** `settings`: each scope has its own format and periods. */
import type { Feature } from '../../core/numberer';
import { claim, markRaised } from './marks';
import { sequenceFor } from './variants';

export const settings: Feature = (inner) => ({
  ...inner,
  target: async (sequence, scope, pick, context) =>
    inner.target(await sequenceFor(sequence, scope, context), scope, pick, context),
  claim,
  raised: markRaised,
});
