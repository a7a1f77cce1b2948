/** Every write and every routine numbers its slots here: decide, find the counter, draw, write. */
import { sequenceError } from '../errors';
import type { WriteContext } from '../model/context';
import { problemWithValue } from '../model/value-rules';
import { groupBy, settleAll } from '../support/batches';
import { valueAt } from '../support/paths';
import { assign } from './assign';
import { clearNumber } from './assignments';
import { decideAndClear, requireDrawable } from './decide';
import { drawAll, drawOne, giveBackIfGapless } from './draw';
import { type Assignment } from './record';
import { asksTheSame, requestFor, sameRequestFor, type SlotRequest } from './request';
import { clearRolledBackNumbers } from './rollback';
import { asCaller, type Action, type Slot } from './slot';

interface Task {
  readonly slot: Slot;
  readonly action: Action;
}

/** The requests of one stage, and for each the value before its own. */
interface Draw {
  readonly requests: readonly SlotRequest[];
  readonly lastBeforeEach: readonly (bigint | undefined)[];
}

/** Adds to `assignments` as it goes, so that a caller who passes them can give numbers back after a failure. */
export async function numberSlots(
  slots: readonly Slot[],
  context: WriteContext,
  assignments: Assignment[] = [],
): Promise<Assignment[]> {
  await clearRolledBackNumbers(slots, context);

  // Refusals come before the first increment, so that they use nothing up.
  const stages: Task[][] = [];
  for (const slot of slots) (stages[slot.sequence.stage] ??= []).push(taskFor(slot, context));

  const before = assignments.length;
  const draws: Draw[] = [];
  for (const tasks of stages) {
    if (!tasks) continue;
    const requests = await requestsFor(
      assignments.length > before ? decideAgain(tasks, context) : tasks,
      context,
    );
    const drawnAt = performance.now();
    const lastBeforeEach =
      requests.length === 1
        ? [await drawOne(requests[0], context)]
        : await drawAll(requests, context);
    draws.push({ requests, lastBeforeEach });
    try {
      requests.forEach((request, index) => {
        const assignOne = (): Assignment => assign(request, lastBeforeEach[index], drawnAt, context);
        assignments.push(asCaller(request.slot, assignOne));
      });
    } catch (error) {
      for (const draw of draws.toReversed()) await giveBack(draw, context);
      throw error;
    }
  }
  requireValid(assignments.slice(before));
  return assignments;
}

/** A format function has failed, and the caller may still commit. So the write must use no gapless number. */
async function giveBack({ requests, lastBeforeEach }: Draw, context: WriteContext): Promise<void> {
  const drawn = [...requests.entries()].filter(
    ([, { count, counter }]) => count > 0 && counter.sequence.definition.gapless,
  );
  for (const [, { slot }] of drawn) clearNumber(slot);
  for (const sameCounter of groupBy(drawn, ([, { counter }]) => counter.queueKey).values()) {
    const [[first, { counter }]] = sameCounter;
    await giveBackIfGapless({ counter, count: sameCounter.length }, lastBeforeEach[first]!, context);
  }
}

function requireValid(assignments: readonly Assignment[]): void {
  let refusal: Error | undefined;
  for (const { slot, number } of assignments) {
    for (const writtenPath of number === undefined ? [] : slot.sequence.writtenPaths) {
      const value = valueAt(slot.container, writtenPath.leaf);
      const problem = value !== undefined && problemWithValue(writtenPath, value);
      if (!problem) continue;
      const fix =
        'It was not stored. Remove that rule from the schema, or change "format" or "start" to fit it.';
      refusal ??= sequenceError('INVALID_OPTION', slot.sequence.name, `${problem} ${fix}`);
      clearNumber(slot);
    }
  }
  if (refusal) throw refusal;
}

function taskFor(slot: Slot, context: WriteContext): Task {
  const action = asCaller(slot, () => decideAndClear(slot, context));
  if (action === 'generate') requireDrawable(slot, context);
  return { slot, action };
}

/** A slot may be due, now that the sequences before it have their numbers. */
function decideAgain(tasks: readonly Task[], context: WriteContext): Task[] {
  return tasks.map((task) =>
    task.action === 'skip' || task.action === 'clear'
      ? taskFor({ ...task.slot, action: undefined }, context)
      : task,
  );
}

/** A bulk insert often has thousands of slots in a row for one counter. That counter is looked for once. */
async function requestsFor(tasks: readonly Task[], context: WriteContext): Promise<SlotRequest[]> {
  const now = Date.now();
  const runs: { action: 'generate' | 'keep'; slots: Slot[] }[] = [];
  for (const { slot, action } of tasks) {
    if (action !== 'generate' && action !== 'keep') continue;
    const run = runs.at(-1);
    const joinsRun =
      action === 'generate' && run?.action === action && asksTheSame(run.slots[0], slot);
    if (joinsRun) run.slots.push(slot);
    else runs.push({ action, slots: [slot] });
  }
  const firsts = await settleAll(
    runs.map(({ action, slots: [slot] }) =>
      asCaller(slot, () => requestFor(slot, action, context, now)),
    ),
  );
  const requests: SlotRequest[] = [];
  for (const [index, { slots }] of runs.entries())
    for (const slot of slots) requests.push(sameRequestFor(slot, firsts[index]));
  return requests;
}
