import type { ClientSession } from 'mongoose';
import { Attempt } from '../counter/attempt';
import { requireTransactionIfGapless } from '../counter/gapless';
import { hasSpellings, sharedCounter } from '../counter/spellings';
import { hasSettings, type SettingsOfWrite } from '../schema/settings';
import { dataOf } from '../seams/documents';
import { mapConcurrently } from '../support/batches';
import { actionFor } from './actions';
import { allocate } from './allocate';
import { apply } from './apply';
import { assignmentOf, clearIfAborted, type Assignments } from './assignments';
import { emptyField, type NumberedField } from './fields';
import { inDependencyOrder } from './order';
import { planField, type FieldPlan } from './plan';
import { resolveSettings } from './resolve-settings';
import { hasUnknownCommit, settleUnknownCommits } from './unknown-commits';

export interface NumberingOptions {
  readonly session?: ClientSession;
  /** For a write that numbers more than once. */
  readonly settings?: SettingsOfWrite;
  /** For routines: see `Allocator.drawInSeries`. */
  readonly inSeries?: boolean;
}

/** Resolves, plans, allocates and applies. Every write and every routine numbers its fields here. */
export async function numberFields(
  fields: readonly NumberedField[],
  options: NumberingOptions,
): Promise<Assignments> {
  const { session, inSeries } = options;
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
  attempt?.own?.onAbort(() => fields.forEach((field) => clearIfAborted(field, undefined)));

  const assignments: Assignments = new Map();
  for (const sequences of inDependencyOrder(fields)) {
    const open: NumberedField[] = [];
    const steps: ('generate' | 'keep')[] = [];
    fields.forEach((field, index) => {
      const action = sequences.has(field.sequence) ? actions[index] : 'skip';
      if (action === 'clear') emptyField(field);
      else if (action !== 'skip' && steps.push(action)) open.push(withRootId(field));
    });
    const needsReads = [...sequences].some(
      (sequence) => hasSettings(sequence) || hasSpellings(sequence),
    );
    const now = new Date();
    const plans = needsReads
      ? await resolveAndPlan(open, steps, options)
      : open.map((field, index) => planField(field, steps[index], now));
    for (const { count, field } of plans)
      if (count > 0) requireTransactionIfGapless(field.sequence, attempt);
    const drawnAt = performance.now();
    const numbers = await allocate(plans, attempt, inSeries);
    for (const plan of plans)
      assignments.set(plan.field, apply(plan, numbers.get(plan), drawnAt, attempt));
  }
  return assignments;
}

/** Plans with what only a read can tell: a scope's settings, and its first spelling. */
export async function resolveAndPlan(
  fields: readonly NumberedField[],
  actions: readonly ('generate' | 'keep')[],
  { session, settings }: NumberingOptions,
): Promise<FieldPlan[]> {
  const now = new Date();
  const plans = (await resolveSettings(fields, session, settings)).map((field, index) =>
    planField(field, actions[index], now),
  );
  return mapConcurrently(plans, 16, async (plan) => ({
    ...plan,
    counter: await sharedCounter(plan.field.sequence, plan.counter, true),
  }));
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
