/** Every write and every routine numbers its slots here: decide, find the counter, draw, write. */
import { isPending, settleAll, type Maybe } from '../support/maybe';
import { assign, type Assignment } from './assignments';
import { decideAndClear, type Action } from './decide';
import { drawAll, drawOne } from './draw';
import type { Context } from './numberer';
import { planSlot, type Plan } from './plan';
import type { Slot } from './slot';

interface Task {
  readonly slot: Slot;
  readonly action: Action;
}

export async function numberSlots(slots: readonly Slot[], context: Context): Promise<Assignment[]> {
  const preparing = prepareSlots(slots, context);
  if (preparing) await preparing;

  // Refusals come before the first increment, so that they use nothing up.
  const stages: Task[][] = [];
  for (const slot of slots) (stages[slot.sequence.stage] ??= []).push(taskFor(slot, context));

  const assignments: Assignment[] = [];
  for (const tasks of stages) {
    if (!tasks) continue;
    const planning = planAll(assignments.length > 0 ? decideAgain(tasks, context) : tasks, context);
    const plans = isPending(planning) ? await planning : planning;
    const drawnAt = performance.now();
    const bases =
      plans.length === 1 ? [await drawOne(plans[0], context)] : await drawAll(plans, context);
    for (let index = 0; index < plans.length; index++)
      assignments.push(assign(plans[index], bases[index], drawnAt, context));
  }
  return assignments;
}

export function prepareSlots(slots: readonly Slot[], context: Context): Promise<void> | undefined {
  for (let index = 0; index < slots.length; index++) {
    const preparing = slots[index].sequence.numberer.prepare?.(slots[index], context);
    if (preparing) return preparing.then(() => prepareSlots(slots.slice(index + 1), context));
  }
  return undefined;
}

function taskFor(slot: Slot, context: Context): Task {
  const action = decideAndClear(slot);
  if (action === 'generate') slot.sequence.numberer.admit?.(slot, context);
  return { slot, action };
}

/** A slot may be due, now that the sequences before it have their numbers. */
function decideAgain(tasks: readonly Task[], context: Context): Task[] {
  return tasks.map((task) =>
    task.action === 'skip' || task.action === 'clear'
      ? taskFor({ ...task.slot, action: undefined }, context)
      : task,
  );
}

function planAll(tasks: readonly Task[], context: Context): Maybe<Plan[]> {
  const now = Date.now();
  const plans: Maybe<Plan>[] = [];
  let needsWait = false;
  try {
    for (const { slot, action } of tasks) {
      if (action === 'clear' || action === 'skip') continue;
      const plan = planSlot(slot, action, context, now);
      needsWait ||= isPending(plan);
      plans.push(plan);
    }
  } catch (error) {
    if (!needsWait) throw error;
    plans.push(Promise.reject(error));
  }
  return needsWait ? settleAll(plans) : (plans as Plan[]);
}
