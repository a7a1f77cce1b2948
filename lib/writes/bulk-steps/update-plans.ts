/** Plans the updates and replacements of a `bulkWrite`. Each was read alone, and an earlier one may change what it meets. */
import { SequenceError } from '../../errors';
import { sequencesOfFamily } from '../../model/sequences';
import { codeOf } from '../../support/driver';
import { matchingNothing } from '../../syntax/filters';
import { scopeJson } from '../../values/scope';
import type { DriverCall } from '../common/call';
import { FollowUp, needsFollowUp } from '../drafts/drafts-to-number';
import { screen } from '../update-steps/check-before-reading';
import { admitLateInsert, planInsert, type PendingWrite } from '../update-steps/insert-plan';
import { onlyUnnumbered, planMatch, raisePastKept } from '../update-steps/match-plan';
import type { QueryWrite } from '../update-steps/query-write';
import { expectOutcomes, type Expectation } from './expectations';
import { dependsOnEarlier, readMatches, thoseGainingMatch, thoseLosingMatch } from './matches';
import { inServerOrder, type BulkOperation } from './operations';

export interface PendingUpdate extends PendingWrite {
  /** What an upsert is taken to do. */
  readonly outcome?: 'match' | 'insert';
}

type Update = Extract<BulkOperation, { kind: 'update' }>;

export async function planUpdates(
  call: DriverCall,
  given: readonly BulkOperation[],
): Promise<{
  entries: BulkOperation[];
  plans: Map<BulkOperation, PendingUpdate>;
  followUp?: FollowUp;
}> {
  const ordered = inServerOrder(call, given);
  const matches = await readMatches(call, ordered);
  const gaining = thoseGainingMatch(ordered, matches);
  const losing = await thoseLosingMatch(call, ordered, matches);

  // First those that have a match. The others need each other's outcomes.
  const matchPlans = new Map<QueryWrite, PendingUpdate>();
  const replaced = new Map<BulkOperation, Update>();
  const changed = new Set<string>();
  let changesAny = false;
  for (const entry of ordered) {
    if (entry.kind !== 'update') continue;
    const { write } = entry;
    const match = matches.get(write);
    const isDoubtful =
      gaining.has(write) ||
      losing.has(write) ||
      (match && (changesAny || changed.has(scopeJson(match._id))));
    if (isDoubtful) {
      const blind = unread(call, entry);
      const isSettled =
        !blind.needs?.match || (gaining.get(write) === 'draft' && onlySetsAround(blind));
      if (!isSettled && match) throw dependsOnEarlier(call);
      matches.delete(write);
      if (!isSettled) matches.set(blind, null);
      replaced.set(entry, { ...entry, write: blind });
    } else if (match) {
      const plan = await planMatch(call, write, match);
      matchPlans.set(write, { ...plan, outcome: write.upsert ? 'match' : undefined });
      if (plan.changesNumbers) changed.add(scopeJson(match._id));
    }
    changesAny ||= Boolean((replaced.get(entry) ?? entry).write.needs?.changesUnread);
  }

  const entries = given.map((entry) => replaced.get(entry) ?? entry);
  const updates = entries.filter((entry) => entry.kind === 'update');
  const doubtful = new Set(replaced.values());
  const followUp = await followUpFor(call, entries, updates);
  const expectations = await expectOutcomes(call, inServerOrder(call, entries), matches);
  const plans = new Map<BulkOperation, PendingUpdate>();
  for (const entry of updates) {
    const { write } = entry;
    const expected = expectations.get(write);
    const plan =
      matchPlans.get(write) ??
      (matches.has(write)
        ? await planMiss(call, write, doubtful.has(entry), expected)
        : planUpsert(call, write, expected));
    await raisePastKept(call, write);
    plans.set(entry, followUp ? { ...plan, finish: () => followUp.adjust(plan.finish()) } : plan);
  }
  return { entries, plans, followUp };
}

/** The write as it is safe for any document that it may meet. */
function unread(call: DriverCall, { given }: Update): QueryWrite {
  try {
    return screen(call, given, { isBlind: true, isInBulk: true });
  } catch (error) {
    throw error instanceof SequenceError ? dependsOnEarlier(call, error) : error;
  }
}

function onlySetsAround({ needs, upsert }: QueryWrite): boolean {
  return !upsert && needs!.mayErase.length > 0;
}

function followUpFor(
  call: DriverCall,
  entries: readonly BulkOperation[],
  updates: readonly Update[],
): Promise<FollowUp> | undefined {
  const writes = updates.map(({ write }) => write);
  if (!writes.some((write) => needsFollowUp(call.model, write))) return undefined;
  const hasInserts = entries.some(({ kind, write }) => kind === 'insert' || write?.upsert);
  return FollowUp.begin(call, writes, { mayInsert: hasInserts && entries.length > 1 });
}

/** For a write that would have to keep its match's numbers, and had no match when it was read. */
async function planMiss(
  call: DriverCall,
  write: QueryWrite,
  mayGainMatch: boolean,
  expected?: Expectation,
): Promise<PendingUpdate> {
  if (mayGainMatch) {
    // A replacement that is numbered for an insert is also right for a match that this batch made.
    const countsByRoot = sequencesOfFamily(call.model).some(
      ({ containers, scope }) => containers.length > 0 && scope.some(({ inRoot }) => inRoot),
    );
    const isHarmless = write.upsert && write.replacement && !countsByRoot && !write.needs?.refusal;
    if (!isHarmless || expected === 'match' || expected === 'at risk') throw dependsOnEarlier(call);
    return planUpsert(call, write, expected);
  }
  if (write.many)
    return planUpsert(
      call,
      await onlyUnnumbered(call, write),
      write.needs?.refusal ? 'insert' : expected,
    );
  // A document that came since the read has numbers that the write knows nothing of.
  if (!write.upsert)
    return { slots: [], finish: () => ({ ...write, filter: matchingNothing(write.filter) }) };
  return planUpsert(call, write, write.replacement && expected === 'unknown' ? expected : 'insert');
}

function planUpsert(call: DriverCall, write: QueryWrite, expectation?: Expectation): PendingUpdate {
  if (!write.upsert) return { slots: [], finish: () => write };
  if (expectation === 'unknown') return planInsert(call, write, 'possible');
  if (expectation === 'insert') return { ...planInsert(call, write, 'none'), outcome: 'insert' };
  if (expectation === 'likely insert')
    return { ...planInsert(call, write, 'unlikely'), outcome: 'insert' };
  try {
    if (expectation === 'at risk') return planInsert(call, write, 'possible');
  } catch (error) {
    // It can't reserve a number, so if it does insert, it is numbered straight after.
    if (codeOf(error) !== 'UNSUPPORTED') throw error;
  }
  admitLateInsert(call, write);
  return { slots: [], finish: () => write, outcome: 'match' };
}
