/**
 * Every write and every routine numbers its slots here, in four steps:
 *
 *     decide.ts     Does the slot get a number, keep its value, or stay empty?
 *     request.ts    What does it ask of which counter?
 *     draw.ts       Take the numbers, with one request for each counter.
 *     assign.ts     Put the values into the documents.
 *
 * One sequence may need another's number, as when lines count by their invoice's number. So the
 * sequences are sorted into stages, and each stage is finished before the next one draws.
 */
import { sequenceError } from '../errors';
import type { WriteContext } from '../model/context';
import { problemWithValue } from '../model/value-rules';
import { settleAll } from '../support/batches';
import { valueAt } from '../support/paths';
import { Attempt } from '../transactions/attempt';
import { assign } from './assign';
import { clearNumber } from './assignments';
import { decideAndClear, requireDrawable } from './decide';
import { drawAll, drawOne, giveBackIfGapless, type Draw } from './draw';
import { type Assignment } from './record';
import { asksTheSame, requestFor, sameRequestFor, type SlotRequest } from './request';
import { clearRolledBackNumbers } from './rollback';
import { asCaller, type Action, type Slot } from './slot';

/** A slot, and what was decided for it. */
interface Task {
  readonly slot: Slot;
  readonly action: Action;
}

/**
 * Numbers the slots, and gives what was assigned. It adds to `assignments` as it goes, so that a
 * caller who passes that list can give the numbers back after a failure.
 */
export async function numberSlots(
  slots: readonly Slot[],
  context: WriteContext,
  assignments: Assignment[] = [],
): Promise<Assignment[]> {
  await clearRolledBackNumbers(slots, context);

  // Refusals come before the first increment, so that they use nothing up.
  const stages: Task[][] = [];
  for (const slot of slots) {
    const { stage } = slot.sequence;
    stages[stage] ??= [];
    stages[stage].push(taskFor(slot, context));
  }

  const assignedBefore = assignments.length;
  const draws: Draw[] = [];
  try {
    for (const tasks of stages) {
      if (!tasks) continue;
      const hasEarlierNumbers = assignments.length > assignedBefore;
      const currentTasks = hasEarlierNumbers ? decideAgain(tasks, context) : tasks;
      const requests = await requestsFor(currentTasks, context);
      const drawnAt = performance.now();
      const lastBeforeEach =
        requests.length === 1
          ? [await drawOne(requests[0], context, draws)]
          : await drawAll(requests, context, draws);
      const stageStart = assignments.length;
      requests.forEach((request, index) => {
        const assignOne = (): Assignment =>
          assign(request, lastBeforeEach[index], drawnAt, context);
        assignments.push(asCaller(request.slot, assignOne));
      });
      requireValid(assignments.slice(stageStart));
    }
  } catch (error) {
    // The error that stopped the numbering is the one to report. If giving back fails too, the
    // server has usually aborted the transaction, which takes the numbers back anyway.
    await giveBack(draws, context).catch(() => {});
    throw error;
  }
  return assignments;
}

/**
 * Gives back to their counters the gapless numbers that a failed call has drawn so far. For
 * example, a format function has thrown, or a later sequence has run out. The caller may catch that
 * error and commit, which would leave a gap.
 */
async function giveBack(draws: readonly Draw[], context: WriteContext): Promise<void> {
  const gapless = draws.filter(
    ({ request }) => request.count > 0 && request.counter.sequence.definition.gapless,
  );
  // The plugin aborts a transaction of its own after any error.
  if (gapless.length === 0 || Attempt.in(context)?.ownTransaction) return;
  for (const { slot } of gapless.flatMap(({ takers }) => takers)) clearNumber(slot);
  for (const { request, lastBefore } of gapless.toReversed())
    await giveBackIfGapless(request, lastBefore, context);
}

/**
 * Refuses a drawn value that breaks a rule of the schema, such as `maxlength`. Mongoose has
 * validated the document before it had its number.
 */
function requireValid(assignments: readonly Assignment[]): void {
  let refusal: Error | undefined;
  for (const { slot, number } of assignments) {
    if (number === undefined) continue;
    for (const writtenPath of slot.sequence.writtenPaths) {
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

/**
 * Decides again for the slots that got no number. `when` may be true of them now that earlier
 * sequences have their numbers.
 */
function decideAgain(tasks: readonly Task[], context: WriteContext): Task[] {
  return tasks.map((task) =>
    task.action === 'skip' || task.action === 'clear'
      ? taskFor({ ...task.slot, action: undefined }, context)
      : task,
  );
}

/**
 * Makes the request of each slot that needs a counter. A bulk insert often has thousands of slots
 * in a row that ask the same. They form a "run", whose counter is looked for only once.
 */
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
  const requestOfRun = await settleAll(
    runs.map(({ action, slots: [slot] }) =>
      asCaller(slot, () => requestFor(slot, action, context, now)),
    ),
  );
  const requests: SlotRequest[] = [];
  for (const [index, { slots }] of runs.entries())
    for (const slot of slots) requests.push(sameRequestFor(slot, requestOfRun[index]));
  return requests;
}
