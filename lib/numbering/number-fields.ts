import type { ClientSession } from 'mongoose';
import { Attempt } from '../counter/attempt';
import { requireTransactionIfGapless } from '../counter/gapless';
import { hasSpellings, sharedCounter } from '../counter/spellings';
import { dataOf } from '../seams/documents';
import { mapConcurrently } from '../support/collections';
import { actionFor } from './actions';
import { allocate } from './allocate';
import { apply } from './apply';
import { assignmentOf, clearIfAborted, type Assignments } from './assignments';
import { setValue, type NumberedField } from './fields';
import { inDependencyOrder } from './order';
import { planField, type FieldPlan } from './plan';
import { hasUnknownCommit, settleUnknownCommits } from './unknown-commits';

export interface NumberingOptions {
  readonly session?: ClientSession;
  /** For routines: see `Allocator.drawInSeries`. */
  readonly inSeries?: boolean;
}

/** Plans, allocates and applies. Every write and every routine numbers its fields here. */
export async function numberFields(
  fields: readonly NumberedField[],
  { session, inSeries }: NumberingOptions,
): Promise<Assignments> {
  // Taken before any wait, during which the session may abort and begin again.
  const attempt = Attempt.of(session);
  if (fields.some(hasUnknownCommit)) await settleUnknownCommits(fields);
  // Refusals come before the first increment, so that they use nothing up.
  const actions = fields.map((field) => {
    clearIfAborted(field, session);
    const action = actionFor(field);
    if (action === 'generate' && !assignmentOf(field))
      requireTransactionIfGapless(field.sequence, attempt);
    return action;
  });
  const assignments: Assignments = new Map();
  const now = new Date();
  for (const sequences of inDependencyOrder(fields)) {
    let plans: FieldPlan[] = [];
    fields.forEach((field, index) => {
      const action = sequences.has(field.sequence) ? actions[index] : 'skip';
      if (action === 'clear') setValue(field, undefined);
      else if (action !== 'skip') plans.push(planField(withRootId(field), action, now));
    });
    for (const { count, field } of plans)
      if (count > 0) requireTransactionIfGapless(field.sequence, attempt);
    if ([...sequences].some(hasSpellings))
      plans = await mapConcurrently(plans, 16, withSharedCounter);
    const drawnAt = performance.now();
    const numbers = await allocate(plans, attempt, inSeries);
    for (const plan of plans)
      assignments.set(plan.field, apply(plan, numbers.get(plan), drawnAt, attempt));
  }
  return assignments;
}

async function withSharedCounter(plan: FieldPlan): Promise<FieldPlan> {
  return { ...plan, counter: await sharedCounter(plan.field.sequence, plan.counter, true) };
}

/** Plain data gets its `_id` from the driver, which is too late for a scope. */
function withRootId(field: NumberedField): NumberedField {
  const { root, sequence } = field;
  if (root.document || !sequence.scope.some(({ path }) => path === '_id')) return field;
  const data = dataOf(root.data);
  if (data._id !== undefined && data._id !== null) return field;
  data._id = new sequence.model.base.Types.ObjectId();
  root.onAssign?.(['_id'], data._id, data);
  return field;
}
