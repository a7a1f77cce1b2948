import { requireTransactionIfGapless } from '../counter/gapless';
import { dataOf } from '../seams/documents';
import { actionFor } from './actions';
import { allocate, type DrawOptions } from './allocate';
import { apply } from './apply';
import { assignmentOf, clearIfAborted, type Assignments } from './assignments';
import { setValue, type NumberedField } from './fields';
import { inDependencyOrder } from './order';
import { planField, type FieldPlan } from './plan';

/** Plans, allocates and applies. Every write and every routine numbers its fields here. */
export async function numberFields(
  fields: readonly NumberedField[],
  options: DrawOptions,
): Promise<Assignments> {
  const { session } = options;
  // Refusals come before the first increment, so that they use nothing up.
  const actions = fields.map((field) => {
    clearIfAborted(field, session);
    const action = actionFor(field);
    if (action === 'generate' && !assignmentOf(field))
      requireTransactionIfGapless(field.sequence, session);
    return action;
  });
  const assignments: Assignments = new Map();
  const now = new Date();
  for (const sequences of inDependencyOrder(fields)) {
    const plans: FieldPlan[] = [];
    fields.forEach((field, index) => {
      const action = sequences.has(field.sequence) ? actions[index] : 'skip';
      if (action === 'clear') setValue(field, undefined);
      else if (action !== 'skip') plans.push(planField(withRootId(field), action, now));
    });
    for (const { count, field } of plans)
      if (count > 0) requireTransactionIfGapless(field.sequence, session);
    const numbers = await allocate(plans, options);
    for (const plan of plans) assignments.set(plan.field, apply(plan, numbers.get(plan), session));
  }
  return assignments;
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
