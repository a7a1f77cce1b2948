/** `settings`: each scope has its own format and periods. */
import type { Feature } from '../../core/numberer';
import { counterOf } from '../../counter/counter';
import { claim, markRaised } from './marks';
import { seriesIdOf } from './overlaps';
import { sequenceFor } from './variants';

export const settings: Feature = (inner) => ({
  ...inner,
  async target(sequence, scope, pick, context) {
    const target = await inner.target(
      await sequenceFor(sequence, scope, context),
      scope,
      pick,
      context,
    );
    const { counter } = target;
    if (!counter.sequence.series) return target;
    // The counters of one series take each other's mark away, so they wait in one line.
    const queueKey = counterOf(counter.sequence, seriesIdOf(counter.sequence, counter.id)).queueKey;
    return { ...target, counter: { ...counter, queueKey } };
  },
  startsOf: (sequence, ids) =>
    inner.startsOf(
      sequence.series ?? sequence,
      ids.map((id) => seriesIdOf(sequence, id)),
    ),
  claim,
  raised: markRaised,
});
