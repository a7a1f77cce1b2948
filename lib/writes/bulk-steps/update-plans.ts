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
import { requireLateInsertPossible, planInsert, type PendingWrite } from '../update-steps/insert-plan';
import {
  onlyUnnumbered,
  planMatch,
  raiseCountersPastKeptValues,
  refuseOtherPeriods,
  type MatchPlan,
} from '../update-steps/match-plan';
import type { QueryWrite } from '../update-steps/query-write';
import { refuseWrongMatches, withoutRefused } from '../update-steps/server-checks';
import { refuseScopeChangesInBatch } from './earlier-writes';
import { expectOutcomes, type Expectation } from './expectations';
import { dependsOnEarlier, readMatches, writesGainingMatch, writesLosingMatch } from './matches';
import { inServerOrder, type BulkOperation } from './operations';

export interface PendingUpdate extends PendingWrite {
  /** What an upsert is taken to do. */
  readonly outcome?: 'match' | 'insert';
  /** Where its match has been read. */
  readonly matchPlan?: MatchPlan;
}

export interface BatchPlan {
  /** The caller's operations, in the caller's order. */
  readonly operations: BulkOperation[];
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
  const operations = given.map((operation) => matched.inDoubt.get(operation) ?? operation);
  const updates = operations.filter((operation) => operation.kind === 'update');
  await refuseWrongUpdates(call, operations, updates, matched);
  const plans = await planEach(call, operations, updates, matched);
  const writes = updates.map(({ write }) => write);
  const drafts = await DraftsOfMany.find(call, writes, insertsIn(operations, plans));
  for (const write of writes) await raiseCountersPastKeptValues(call, write);
  for (const [operation, plan] of plans) plans.set(operation, withConditions(plan, drafts));
  return { operations, plans, drafts };
}

/** Reads the matches that are needed, and plans each write whose match no earlier operation changes. */
async function planMatches(call: DriverCall, ordered: readonly BulkOperation[]): Promise<Matched> {
  const matches = await readMatches(call, ordered);
  const gaining = writesGainingMatch(ordered, matches);
  const losing = await writesLosingMatch(call, ordered, matches);
  const plans = new Map<QueryWrite, MatchPlan>();
  const inDoubt = new Map<BulkOperation, Update>();
  const renumberedIds = new Set<string>();
  let mayHaveRenumberedAny = false;
  for (const operation of ordered.filter((one) => one.kind === 'update')) {
    const { write } = operation;
    const match = matches.get(write);
    const isStale = match && (mayHaveRenumberedAny || renumberedIds.has(scopeJson(match._id)));
    if (isStale || gaining.has(write) || losing.has(write)) {
      const safeWrite = unread(call, operation);
      const isSettled =
        !safeWrite.needs?.mustReadMatch || (gaining.get(write) === 'draft' && onlySetsAround(safeWrite));
      if (!isSettled && match) throw dependsOnEarlier(call);
      matches.delete(write);
      if (!isSettled) matches.set(safeWrite, null);
      inDoubt.set(operation, { ...operation, write: safeWrite });
    } else if (match) {
      const plan = await planMatch(call, write, match);
      plans.set(write, plan);
      if (plan.changed.length > 0) renumberedIds.add(scopeJson(match._id));
    }
    mayHaveRenumberedAny ||= Boolean((inDoubt.get(operation) ?? operation).write.needs?.changesUnreadNumbers);
  }
  return { matches, plans, inDoubt };
}

async function refuseWrongUpdates(
  call: DriverCall,
  operations: readonly BulkOperation[],
  updates: readonly Update[],
  { plans }: Matched,
): Promise<void> {
  const writes = updates.map(({ write }) => plans.get(write)?.pinned ?? write);
  await refuseWrongMatches(call, writes);
  await refuseScopeChangesInBatch(call, inServerOrder(call, operations));
  for (const write of writes) await refuseOtherPeriods(call, write);
}

async function planEach(
  call: DriverCall,
  operations: readonly BulkOperation[],
  updates: readonly Update[],
  { matches, plans: matchPlans, inDoubt }: Matched,
): Promise<Map<BulkOperation, PendingUpdate>> {
  const expectations = await expectOutcomes(call, inServerOrder(call, operations), matches);
  const doubtful = new Set(inDoubt.values());
  const plans = new Map<BulkOperation, PendingUpdate>();
  for (const operation of updates) {
    const { write } = operation;
    const matchPlan = matchPlans.get(write);
    const expected = expectations.get(write);
    if (matchPlan)
      plans.set(operation, { ...matchPlan, matchPlan, outcome: write.upsert ? 'match' : undefined });
    else if (matches.has(write))
      plans.set(operation, await planMiss(call, write, doubtful.has(operation), expected));
    else if (await repeatsNumberOfMatch(call, write))
      plans.set(operation, { slots: [], finish: () => ({ ...write, upsert: false }) });
    else plans.set(operation, planUpsert(call, write, expected));
  }
  return plans;
}

/** Such an upsert may update, since every match has that number. It must not insert a document with it. */
async function repeatsNumberOfMatch(call: DriverCall, write: QueryWrite): Promise<boolean> {
  if (!write.upsert || !write.needs?.repeatsStoredNumber) return false;
  return (await findOneMatching(call, [write])) !== undefined;
}

/** Makes the operation pass over the documents that appear, or change, after the plugin has looked. */
function withConditions(plan: PendingUpdate, drafts: DraftsOfMany): PendingUpdate {
  return { ...plan, finish: () => drafts.withoutLateDrafts(withoutRefused(plan.finish())) };
}

function insertsIn(
  operations: readonly BulkOperation[],
  plans: Map<BulkOperation, PendingUpdate>,
): Inserts {
  const mayInsert = (operation: BulkOperation): boolean =>
    operation.kind === 'insert' ||
    (Boolean(operation.write?.upsert) && plans.get(operation)?.outcome !== 'match');
  if (!operations.some(mayInsert)) return 'none';
  return operations.length > 1 ? 'among others' : 'alone';
}

/** The write as it is safe for any document that it may meet. */
function unread(call: DriverCall, { unchecked }: Update): QueryWrite {
  let safeWrite: QueryWrite;
  try {
    safeWrite = checkBeforeReading(call, unchecked, { matchesAreUnread: true, isInBulk: true });
  } catch (error) {
    throw error instanceof SequenceError ? dependsOnEarlier(call, error) : error;
  }
  // The server can only be asked about the numbers that are stored before the batch.
  const { repeatsStoredNumber, mayChangePeriod } = safeWrite.needs ?? {};
  if (repeatsStoredNumber || mayChangePeriod) throw dependsOnEarlier(call);
  return safeWrite;
}

function onlySetsAround({ needs, upsert }: QueryWrite): boolean {
  return !upsert && needs!.mayEraseNumbersOf.length > 0;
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
    const isHarmless = write.upsert && write.replacement && !countsByRoot && !write.needs?.errorIfMatched;
    if (!isHarmless || expected === 'match' || expected === 'at risk') throw dependsOnEarlier(call);
    return planUpsert(call, write, expected);
  }
  if (write.many) {
    const narrowed = await onlyUnnumbered(call, write);
    return planUpsert(call, narrowed, write.needs?.errorIfMatched ? 'insert' : expected);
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
  requireLateInsertPossible(call, write);
  return { slots: [], finish: () => write, outcome: 'match' };
}
