/** `gapless`: numbers are drawn inside a transaction, so that an abort gives them back. */
import { assignmentOf } from '../../core/assignments';
import type { Context, Feature } from '../../core/numberer';
import { peekCounters } from '../../counter/advance';
import type { CounterRequest } from '../../counter/counter';
import type { WriterFeature } from '../../writes/writer';
import { Attempt } from './attempt';
import { deferSave } from './deferred-save';
import { withTransactionIfNeeded } from './own-writes';
import { requireTransaction, TransactionNeeded } from './required';
import { dropsVoid, hasUnknownCommit, settleUnknownCommit, tieToAttempt } from './rollback';

export const gapless: Feature = (inner, { definition }) => ({
  ...inner,
  // A retry of the plugin's transaction draws again, so no pre hook may see the number.
  waits: (slot, context) =>
    inner.waits?.(slot, context) ||
    (definition.gapless === 'auto' && !context.session?.inTransaction()),
  prepare(slot, context) {
    Attempt.in(context);
    if (hasUnknownCommit(slot))
      return settleUnknownCommit(slot).then(() => void dropsVoid(slot, context));
    dropsVoid(slot, context);
  },
  dropsVoid,
  admit(slot, context) {
    if (!assignmentOf(slot)) requireTransaction(slot.sequence, Attempt.in(context) !== undefined);
  },
  requireOwnTransaction(sequence, { session }) {
    if (!session?.inTransaction()) throw new TransactionNeeded(sequence);
  },
  transactionIn: Attempt.in,
  async draw(request, context) {
    const attempt = Attempt.in(context);
    if (request.count > 0) requireTransaction(request.counter.sequence, attempt !== undefined);
    return attempt ? drawInTransaction(request, context) : inner.draw(request, context);
  },
  peek: (counters, context) => peekCounters(counters, Attempt.in(context)),
  assigned(assignment, context) {
    inner.assigned?.(assignment, context);
    tieToAttempt(assignment, Attempt.in(context));
  },
});

export const ownTransactions: WriterFeature = (inner) => ({
  ...inner,
  send: withTransactionIfNeeded,
  defer: deferSave,
});

export function drawInTransaction(request: CounterRequest, context: Context): Promise<bigint> {
  const attempt = Attempt.in(context)!;
  attempt.own?.needs(request.counter);
  return attempt.queue.add(request);
}
