/**
 * Plans the updates and replacements of a `bulkWrite`.
 *
 * A single update can read its match, and try again if it misses. A batch is sent once, and an
 * earlier operation may change what a later one meets. So `planUpdates` takes these steps:
 *
 * 1. It reads the matches that are needed. A write whose match may change is "in doubt". That write
 * is checked again as if it could meet any document, and is refused if it isn't safe then.
 * 2. It asks the server for the documents that a write would be wrong for.
 * 3. It works out which upserts will insert, and plans each write.
 * 4. It finds the drafts that the writes may issue.
 */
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
import {
  requireLateInsertPossible,
  planInsert,
  type PendingWrite,
} from '../update-steps/insert-plan';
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
  /** What an upsert is expected to do. */
  readonly outcome?: 'match' | 'insert';
  /** The plan for the write's match, if that has been read. */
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
  /**
   * Each write that depends on its match has that document here. It has null if the read found
   * none, or if it is an `updateMany`, whose matches are not read.
   */
  readonly matches: Map<QueryWrite, Data | null>;
  readonly plans: Map<QueryWrite, MatchPlan>;
  /** The operations that are in doubt, each with a version that is safe for any document. */
  readonly inDoubt: Map<BulkOperation, Update>;
}

/** Plans the batch, or throws before any document is written. It draws no numbers yet. */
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

/**
 * Reads the matches that are needed, and plans each write whose match no earlier operation changes.
 */
async function planMatches(call: DriverCall, ordered: readonly BulkOperation[]): Promise<Matched> {
  const matches = await readMatches(call, ordered);
  const gaining = writesGainingMatch(ordered, matches);
  const losing = await writesLosingMatch(call, ordered, matches);
  const plans = new Map<QueryWrite, MatchPlan>();
  const inDoubt = new Map<BulkOperation, Update>();
  const renumberedIds = new Set<string>();
  let mayHaveRenumberedAny = false;
  for (const operation of ordered) {
    if (operation.kind !== 'update') continue;
    const { write } = operation;
    const match = matches.get(write);
    // A match is stale if an earlier operation may have changed its numbers.
    const isStale = match && (mayHaveRenumberedAny || renumberedIds.has(scopeJson(match._id)));
    if (isStale || gaining.has(write) || losing.has(write)) {
      const safeWrite = checkForAnyMatch(call, operation);
      // Setting an object around a number does no harm to a new draft, which has none to lose.
      const needsNoMatch =
        !safeWrite.needs?.mustReadMatch ||
        (gaining.get(write) === 'draft' && onlySetsAround(safeWrite));
      if (!needsNoMatch && match) throw dependsOnEarlier(call);
      matches.delete(write);
      // `planMissInDoubt` decides about a write that still needs a match, and had none.
      if (!needsNoMatch) matches.set(safeWrite, null);
      inDoubt.set(operation, { ...operation, write: safeWrite });
    } else if (match) {
      const plan = await planMatch(call, write, match);
      plans.set(write, plan);
      if (plan.changed.length > 0) renumberedIds.add(scopeJson(match._id));
    }
    const planned = inDoubt.get(operation) ?? operation;
    if (planned.write.needs?.changesUnreadNumbers) mayHaveRenumberedAny = true;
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

/**
 * Plans each update by what is known of its match: it was read, it is missing, or it isn't needed.
 */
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
    let plan: PendingUpdate;
    if (matchPlan) {
      plan = { ...matchPlan, matchPlan, outcome: write.upsert ? 'match' : undefined };
    } else if (matches.has(write)) {
      const planner = doubtful.has(operation) ? planMissInDoubt : planMiss;
      plan = await planner(call, write, expected);
    } else if (await repeatsNumberOfMatch(call, write)) {
      plan = { slots: [], finish: () => ({ ...write, upsert: false }) };
    } else {
      plan = planUpsert(call, write, expected);
    }
    plans.set(operation, plan);
  }
  return plans;
}

/**
 * Whether this upsert sets a number as a constant, and has a match. The checks have shown that its
 * matches have that number already. It is then sent without `upsert`, because it would insert a
 * document with that number if they were deleted first.
 */
async function repeatsNumberOfMatch(call: DriverCall, write: QueryWrite): Promise<boolean> {
  if (!write.upsert || !write.needs?.repeatsStoredNumber) return false;
  return (await findOneMatching(call, [write])) !== undefined;
}

/** Makes the operation skip the documents that appear, or change, after the plugin has looked. */
function withConditions(plan: PendingUpdate, drafts: DraftsOfMany): PendingUpdate {
  return { ...plan, finish: () => drafts.withoutLateDrafts(withoutRefused(plan.finish())) };
}

/** Tells whether the batch may insert a document, which could be a draft. */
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

/** Checks the caller's write again, this time as one whose match is unknown. */
function checkForAnyMatch(call: DriverCall, { unchecked }: Update): QueryWrite {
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

/**
 * Whether this is a plain update that sets an object around a number, as `meta` is for `meta.no`.
 */
function onlySetsAround({ needs, upsert }: QueryWrite): boolean {
  return !upsert && needs !== undefined && needs.mayEraseNumbersOf.length > 0;
}

/**
 * Plans a write that needs its match and had none, though an earlier operation may give it one.
 * Only an upserting replacement can be safe: numbered for an insert, it is also right for a match
 * that this batch made.
 */
function planMissInDoubt(
  call: DriverCall,
  write: QueryWrite,
  expected?: Expectation,
): PendingUpdate {
  const countsByParent = sequencesOfFamily(call.model).some(
    ({ containers, scope }) => containers.length > 0 && scope.some(({ inRoot }) => inRoot),
  );
  const isHarmless =
    write.upsert && write.replacement && !countsByParent && !write.needs?.errorIfMatched;
  if (!isHarmless || expected === 'match' || expected === 'at risk') throw dependsOnEarlier(call);
  return planUpsert(call, write, expected);
}

/**
 * Plans a write that would have to keep its match's numbers, but has no match to take them from.
 *
 * The matches of an `updateMany` are never read. So it is limited to documents without a number,
 * and refused if it matches another. A single write has missed in the read. So an upsert gets the
 * numbers of an insert, and any other write is made to match nothing.
 */
async function planMiss(
  call: DriverCall,
  write: QueryWrite,
  expected?: Expectation,
): Promise<PendingUpdate> {
  if (write.many) {
    const narrowed = await onlyUnnumbered(call, write);
    return planUpsert(call, narrowed, write.needs?.errorIfMatched ? 'insert' : expected);
  }
  if (!write.upsert) {
    // A document that came since the read has numbers that the write knows nothing of.
    return { slots: [], finish: () => ({ ...write, filter: matchingNothing(write.filter) }) };
  }
  return planUpsert(call, write, write.replacement && expected === 'unknown' ? expected : 'insert');
}

/**
 * Plans numbers for an upsert that may insert. Any other write is sent as it is. The last argument
 * of `planInsert` is the risk that the upsert matches after all, so a sure insert has `'none'`.
 */
function planUpsert(call: DriverCall, write: QueryWrite, expectation?: Expectation): PendingUpdate {
  if (!write.upsert) return { slots: [], finish: () => write };
  switch (expectation) {
    case 'unknown':
      return planInsert(call, write, 'possible');
    case 'insert':
      return { ...planInsert(call, write, 'none'), outcome: 'insert' };
    case 'likely insert':
      return { ...planInsert(call, write, 'unlikely'), outcome: 'insert' };
    case 'at risk':
      return planUpsertAtRisk(call, write);
    default:
      return planExpectedMatch(call, write);
  }
}

/** Reserves a number in case the upsert inserts. If that isn't allowed, it is taken to match. */
function planUpsertAtRisk(call: DriverCall, write: QueryWrite): PendingUpdate {
  try {
    return planInsert(call, write, 'possible');
  } catch (error) {
    if (codeOf(error) !== 'UNSUPPORTED') throw error;
    return planExpectedMatch(call, write);
  }
}

/** The upsert gets no number. If it inserts after all, `late-inserts.ts` numbers the document. */
function planExpectedMatch(call: DriverCall, write: QueryWrite): PendingUpdate {
  requireLateInsertPossible(call, write);
  return { slots: [], finish: () => write, outcome: 'match' };
}
