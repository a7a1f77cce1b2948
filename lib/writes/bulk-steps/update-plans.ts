/** Plans the updates and replacements of a `bulkWrite`. Each was read alone, and an earlier one may change what it meets. */
import { SequenceError } from '../../errors';
import { sequencesOfFamily } from '../../model/sequences';
import type { Data } from '../../support/data';
import { codeOf } from '../../support/driver';
import { matchingNothing } from '../../syntax/filters';
import { scopeJson } from '../../values/scope';
import type { DriverCall } from '../common/call';
import { DraftsOfMany, type Inserts } from '../drafts/drafts-of-many';
import { findOneMatching } from '../update-steps/candidates';
import { checkBeforeReading } from '../update-steps/check-before-reading';
import { admitLateInsert, planInsert, type PendingWrite } from '../update-steps/insert-plan';
import {
  onlyUnnumbered,
  planMatch,
  raisePastKept,
  refuseOtherPeriods,
  type MatchPlan,
} from '../update-steps/match-plan';
import type { QueryWrite } from '../update-steps/query-write';
import { refuseWrongMatches, withoutRefused } from '../update-steps/server-checks';
import { refuseScopeChangesInBatch } from './earlier-writes';
import { expectOutcomes, type Expectation } from './expectations';
import { dependsOnEarlier, readMatches, thoseGainingMatch, thoseLosingMatch } from './matches';
import { inServerOrder, type BulkOperation } from './operations';

export interface PendingUpdate extends PendingWrite {
  /** What an upsert is taken to do. */
  readonly outcome?: 'match' | 'insert';
  /** Where its match has been read. */
  readonly matchPlan?: MatchPlan;
}

export interface BatchPlan {
  /** The caller's operations, in the caller's order. */
  readonly entries: BulkOperation[];
  readonly plans: Map<BulkOperation, PendingUpdate>;
  readonly drafts: DraftsOfMany;
}

type Update = Extract<BulkOperation, { kind: 'update' }>;

/** What reading the matches has shown. */
interface Matched {
  /** For each write that depends on its match: that document, or null if it has none. */
  readonly matches: Map<QueryWrite, Data | null>;
  readonly plans: Map<QueryWrite, MatchPlan>;
  /** The operations whose match an earlier one may change, each with a form that is safe for any document. */
  readonly inDoubt: Map<BulkOperation, Update>;
}

export async function planUpdates(
  call: DriverCall,
  given: readonly BulkOperation[],
): Promise<BatchPlan> {
  const matched = await planMatches(call, inServerOrder(call, given));
  const entries = given.map((entry) => matched.inDoubt.get(entry) ?? entry);
  const updates = entries.filter((entry) => entry.kind === 'update');
  await refuseWrongUpdates(call, entries, updates, matched);
  const plans = await planEach(call, entries, updates, matched);
  const writes = updates.map(({ write }) => write);
  const drafts = await DraftsOfMany.find(call, writes, insertsIn(entries, plans));
  for (const write of writes) await raisePastKept(call, write);
  for (const [entry, plan] of plans) plans.set(entry, withConditions(plan, drafts));
  return { entries, plans, drafts };
}

/** Reads the matches that are needed, and plans each write whose match no earlier operation changes. */
async function planMatches(call: DriverCall, ordered: readonly BulkOperation[]): Promise<Matched> {
  const matches = await readMatches(call, ordered);
  const gaining = thoseGainingMatch(ordered, matches);
  const losing = await thoseLosingMatch(call, ordered, matches);
  const plans = new Map<QueryWrite, MatchPlan>();
  const inDoubt = new Map<BulkOperation, Update>();
  const renumberedIds = new Set<string>();
  let mayHaveRenumberedAny = false;
  for (const entry of ordered.filter((one) => one.kind === 'update')) {
    const { write } = entry;
    const match = matches.get(write);
    const isStale = match && (mayHaveRenumberedAny || renumberedIds.has(scopeJson(match._id)));
    if (isStale || gaining.has(write) || losing.has(write)) {
      const blind = unread(call, entry);
      const isSettled =
        !blind.needs?.match || (gaining.get(write) === 'draft' && onlySetsAround(blind));
      if (!isSettled && match) throw dependsOnEarlier(call);
      matches.delete(write);
      if (!isSettled) matches.set(blind, null);
      inDoubt.set(entry, { ...entry, write: blind });
    } else if (match) {
      const plan = await planMatch(call, write, match);
      plans.set(write, plan);
      if (plan.changed.length > 0) renumberedIds.add(scopeJson(match._id));
    }
    mayHaveRenumberedAny ||= Boolean((inDoubt.get(entry) ?? entry).write.needs?.changesUnread);
  }
  return { matches, plans, inDoubt };
}

async function refuseWrongUpdates(
  call: DriverCall,
  entries: readonly BulkOperation[],
  updates: readonly Update[],
  { plans }: Matched,
): Promise<void> {
  const writes = updates.map(({ write }) => plans.get(write)?.pinned ?? write);
  await refuseWrongMatches(call, writes);
  await refuseScopeChangesInBatch(call, inServerOrder(call, entries));
  for (const write of writes) await refuseOtherPeriods(call, write);
}

async function planEach(
  call: DriverCall,
  entries: readonly BulkOperation[],
  updates: readonly Update[],
  { matches, plans: matchPlans, inDoubt }: Matched,
): Promise<Map<BulkOperation, PendingUpdate>> {
  const expectations = await expectOutcomes(call, inServerOrder(call, entries), matches);
  const doubtful = new Set(inDoubt.values());
  const plans = new Map<BulkOperation, PendingUpdate>();
  for (const entry of updates) {
    const { write } = entry;
    const matchPlan = matchPlans.get(write);
    const expected = expectations.get(write);
    if (matchPlan)
      plans.set(entry, { ...matchPlan, matchPlan, outcome: write.upsert ? 'match' : undefined });
    else if (matches.has(write))
      plans.set(entry, await planMiss(call, write, doubtful.has(entry), expected));
    else if (await repeatsNumberOfMatch(call, write))
      plans.set(entry, { slots: [], finish: () => ({ ...write, upsert: false }) });
    else plans.set(entry, planUpsert(call, write, expected));
  }
  return plans;
}

/** Such an upsert may update, since every match has that number. It must not insert a document with it. */
async function repeatsNumberOfMatch(call: DriverCall, write: QueryWrite): Promise<boolean> {
  if (!write.upsert || !write.needs?.repeatsNumber) return false;
  return (await findOneMatching(call, [write])) !== undefined;
}

/** Makes the operation pass over the documents that appear, or change, after the plugin has looked. */
function withConditions(plan: PendingUpdate, drafts: DraftsOfMany): PendingUpdate {
  return { ...plan, finish: () => drafts.withoutLateDrafts(withoutRefused(plan.finish())) };
}

function insertsIn(
  entries: readonly BulkOperation[],
  plans: Map<BulkOperation, PendingUpdate>,
): Inserts {
  const mayInsert = (entry: BulkOperation): boolean =>
    entry.kind === 'insert' ||
    (Boolean(entry.write?.upsert) && plans.get(entry)?.outcome !== 'match');
  if (!entries.some(mayInsert)) return 'none';
  return entries.length > 1 ? 'among others' : 'alone';
}

/** The write as it is safe for any document that it may meet. */
function unread(call: DriverCall, { given }: Update): QueryWrite {
  let blind: QueryWrite;
  try {
    blind = checkBeforeReading(call, given, { matchesAreUnread: true, isInBulk: true });
  } catch (error) {
    throw error instanceof SequenceError ? dependsOnEarlier(call, error) : error;
  }
  // The server can only be asked about the numbers that are stored before the batch.
  const { repeatsNumber, mayChangePeriod } = blind.needs ?? {};
  if (repeatsNumber || mayChangePeriod) throw dependsOnEarlier(call);
  return blind;
}

function onlySetsAround({ needs, upsert }: QueryWrite): boolean {
  return !upsert && needs!.mayErase.length > 0;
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
  if (write.many) {
    const narrowed = await onlyUnnumbered(call, write);
    return planUpsert(call, narrowed, write.needs?.refusal ? 'insert' : expected);
  }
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
