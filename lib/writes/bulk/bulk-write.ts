import { numberSlots } from '../../core/number';
import { sendNumbered } from '../../core/recovery';
import type { Slot } from '../../core/slot';
import { sequencesOfFamily } from '../../schema/sequences';
import { untyped, type Untyped } from '../../seams/types';
import { groupBy } from '../../support/batches';
import type { Data } from '../../support/data';
import { bulkResultOf } from '../../support/driver-errors';
import type { Call } from '../call';
import { guardAgainstRaces } from '../edits/edit';
import { resolveStored } from '../edits/resolve';
import { admitLateInsert, planInsert, type WritePlan } from '../upserts/insert-plan';
import { planMatch } from '../upserts/match-plan';
import type { Write } from '../upserts/write';
import { slotsOf, writerOf, type FollowUp } from '../writer';
import { entryOf, inServerOrder, operationFor, type Entry } from './entries';
import { expectOutcomes, type Expectation } from './expectations';
import { numberLateInserts, refuseUnusedNumbers } from './late-inserts';
import { dependsOnEarlier, readMatches, thoseGainingMatch } from './matches';

/** The fields to number for an operation, and then the operation to send. */
interface Prepared {
  readonly slots: readonly Slot[];
  /** What an upsert is taken to do. */
  readonly outcome?: 'match' | 'insert';
  finish(guarded: Map<object, Slot[]>): Data;
}

type UpdatePlan = WritePlan & Pick<Prepared, 'outcome'>;

/** The operations are cast and valid by now. They are the caller's, so they are left unchanged. */
export async function bulkWrite(call: Call, operations: Untyped[]): Promise<unknown> {
  const given = operations.map((operation) => entryOf(call, operation));
  const followUp = await followUpFor(call, given);
  const entries: Entry[] = [];
  for (const entry of given)
    entries.push(
      followUp && entry.kind === 'update'
        ? { ...entry, write: await followUp.adjust(entry.write) }
        : entry,
    );

  const ordered = inServerOrder(call, entries);
  const matches = await readMatches(call, ordered);
  const expectations = await expectOutcomes(call, ordered, matches);
  const gaining = thoseGainingMatch(ordered, matches);
  const planUpdate = (write: Write): UpdatePlan => {
    const [match, expected] = [matches.get(write), expectations.get(write)];
    if (!matches.has(write)) return planUpsert(call, write, expected);
    if (!match)
      return planUpsert(call, write, expectMiss(call, write, gaining.has(write), expected));
    if (gaining.has(write)) throw dependsOnEarlier(call);
    return { ...planMatch(call.model, write, match), outcome: write.upsert ? 'match' : undefined };
  };
  const prepared = entries.map((entry) => prepare(entry, planUpdate));

  const slots = await resolveStored(
    prepared.flatMap((one) => one.slots),
    call,
  );
  const assignments = await numberSlots(slots, call);
  const guarded = groupBy(
    slots.filter(({ unless }) => unless),
    ({ root }): object => root,
  );
  const finished = prepared.map((one) => one.finish(guarded));
  const send = (): Promise<Untyped> => untyped(call.collection).bulkWrite(finished, call.options);
  const batch = {
    roots: prepared.map((one) => one.slots[0]?.root),
    isOrdered: call.options.ordered !== false,
  };
  const outcomes = prepared.map(({ outcome }) => outcome);
  const mend = async (result: Untyped): Promise<void> => {
    if (outcomes.includes('match')) await numberLateInserts(call, result, assignments);
    await followUp?.finish(result);
  };
  const result = await sendNumbered(assignments, send, batch).catch(async (error) => {
    // In a transaction, the error has undone the writes before it.
    const partial = bulkResultOf(error);
    if (partial && !call.session?.inTransaction()) await mend(partial);
    throw error;
  });
  if (result.upsertedCount < outcomes.filter((one) => one === 'insert').length)
    await refuseUnusedNumbers(assignments);
  await mend(result);
  return result;
}

function followUpFor(call: Call, entries: readonly Entry[]): Promise<FollowUp> | undefined {
  const { model } = call;
  const writer = writerOf(model);
  const updates = entries.flatMap(({ kind, write }) => (kind === 'update' ? write : []));
  if (!updates.some((write) => writer.needsFollowUp?.(model, write))) return undefined;
  const hasInserts = entries.some(({ kind, write }) => kind === 'insert' || write?.upsert);
  return writer.followUp!(call, updates, { mayInsert: hasInserts && entries.length > 1 });
}

function prepare(entry: Entry, planUpdate: (write: Write) => UpdatePlan): Prepared {
  const { operation } = entry;
  switch (entry.kind) {
    case 'insert':
      return {
        slots: slotsOf(entry.root),
        finish: () => ({ insertOne: { ...operation.insertOne, document: entry.root.data } }),
      };
    case 'update': {
      const plan = planUpdate(entry.write);
      return { ...plan, finish: () => operationFor(entry, plan.finish()) };
    }
    case 'save': {
      const { write, edit } = entry;
      const finish: Prepared['finish'] = (guarded) =>
        operationFor(entry, {
          ...write,
          filter: guardAgainstRaces(write.filter, guarded.get(edit.root) ?? []),
          update: edit.update(operation.updateOne.update),
        });
      return { slots: slotsOf(edit.root), finish };
    }
    default:
      return { slots: [], finish: () => operation };
  }
}

/** For a write that would have to keep its match's numbers, and had no match when it was read. */
function expectMiss(
  call: Call,
  write: Write,
  mayGainMatch: boolean,
  expectation?: Expectation,
): Expectation | undefined {
  if (!mayGainMatch)
    return write.many || (write.replacement && expectation === 'unknown') ? expectation : 'insert';
  // A replacement that is numbered for an insert is also right for a match that this batch made.
  const countsByRoot = sequencesOfFamily(call.model).some(
    ({ containers, scope }) => containers.length > 0 && scope.some(({ inRoot }) => inRoot),
  );
  const isHarmless = write.upsert && write.replacement && !countsByRoot;
  if (isHarmless && expectation !== 'match' && expectation !== 'at risk') return expectation;
  throw dependsOnEarlier(call);
}

function planUpsert(call: Call, write: Write, expectation?: Expectation): UpdatePlan {
  const { model } = call;
  if (!write.upsert) return { slots: [], finish: () => write };
  if (expectation === 'unknown') return planInsert(model, write, 'possible');
  if (expectation === 'insert') return { ...planInsert(model, write, 'none'), outcome: 'insert' };
  if (expectation === 'likely insert')
    return { ...planInsert(model, write, 'unlikely'), outcome: 'insert' };
  try {
    if (expectation === 'at risk') return planInsert(model, write, 'possible');
  } catch (error) {
    // It can't reserve a number, so if it does insert, it is numbered straight after.
    if (Object(error).code !== 'UNSUPPORTED') throw error;
  }
  admitLateInsert(call, write);
  return { slots: [], finish: () => write, outcome: 'match' };
}
