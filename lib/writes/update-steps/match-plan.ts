/**
 * Plans a write whose numbers depend on the document that it matches, which is therefore read
 * first.
 *
 * Another call may change that document between the read and the write. So the write is "pinned" to
 * the document's `_id`, and gets conditions that make it miss if what the plan relied on has
 * changed. `update.ts` then reads the match again.
 *
 * The functions at the end are for writes that can't be planned for each match, such as
 * `updateMany`.
 */
import { sequenceError } from '../../errors';
import { numberSlots } from '../../numbering/number';
import { valueIn, type Slot } from '../../numbering/slot';
import { inBatches, settleAll } from '../../support/batches';
import type { Data } from '../../support/data';
import { valueAt } from '../../support/paths';
import { excluding, matchingNothing, pinnedTo } from '../../syntax/filters';
import { isBlank } from '../../values/values';
import { lookUpOptions, type DriverCall } from '../common/call';
import { withFewPositions } from '../common/if-changed';
import { ifNumbered } from '../common/stored-slots';
import type { PendingWrite } from './insert-plan';
import { MatchedUpdate } from './matched-update';
import { MatchedReplacement } from './matched-write';
import { missingIf, type QueryWrite } from './query-write';
import { cannotRenumberUnread } from './scope-checks';
import { checksOf } from './server-checks';

/** The plan for a write and the one document that it matches. */
export interface MatchPlan extends PendingWrite {
  /**
   * The slots whose stored number may change. A later operation of the batch can't rely on those.
   */
  readonly changed: readonly Slot[];
  /** The write for this document alone, with the checks that reading it has not settled. */
  readonly pinned: QueryWrite;
  /** The conditions under which the document is no longer as it was read. */
  readonly missIf: readonly Data[];
}

/**
 * Plans the write for this match. It will have that document's numbers, so it may change no other,
 * and misses if those numbers have changed. With `canRetry`, it also misses if the scope or the
 * date of a new number has changed.
 */
export async function planMatch(
  call: DriverCall,
  write: QueryWrite,
  match: Data,
  canRetry = false,
): Promise<MatchPlan> {
  if (write.needs?.errorIfMatched) throw write.needs.errorIfMatched;
  const filter = pinnedTo(write.filter, match._id);
  // With the match at hand, the plugin compares the scope itself instead of asking the server.
  const checks = checksOf(write).filter(({ scope }) => !scope);
  const givesScope = checks.length < checksOf(write).length;
  const pinned = { ...write, filter, needs: write.needs && { ...write.needs, checks } };
  if (!write.needs?.mustReadMatch && !givesScope) {
    return { slots: [], changed: [], pinned, missIf: [], finish: () => pinned };
  }

  const matched = matchedBy(call, write, match);
  const slots = await matched.slots();
  // A replacement gives all its read paths itself, so their stored values don't matter.
  const ifOtherSeries = canRetry && !write.replacement ? ifReadPathChanged(slots, match) : [];
  // A write that can be tried again is sent as a plain update. One in a batch stays an upsert.
  const isForUpsert = write.upsert && !canRetry;
  const missIf = withFewPositions([...matched.missIf, ...ifOtherSeries], match, { isForUpsert });
  return {
    slots,
    changed: matched.changed,
    pinned,
    missIf,
    finish: () => ({ ...pinned, ...matched.finish(), filter: excluding(filter, missIf) }),
  };
}

/**
 * Gives a condition for each top-level read path of these slots: it no longer has the match's
 * value.
 */
function ifReadPathChanged(slots: readonly Slot[], match: Data): Data[] {
  const paths = slots
    .flatMap(({ sequence }) => sequence.readPaths)
    .filter(({ inRoot, path }) => inRoot && path !== '_id')
    .map(({ path }) => path);
  return [...new Set(paths)].map((path) => ({
    [path]: { $ne: valueAt(match, path.split('.')) ?? null },
  }));
}

function matchedBy(
  call: DriverCall,
  write: QueryWrite,
  match: Data,
): MatchedUpdate | MatchedReplacement {
  return write.replacement
    ? new MatchedReplacement(call, write.replacement, match)
    : new MatchedUpdate(call, write.update!, match);
}

/**
 * Raises the counters past the kept values of a write, before that is sent as it is. Otherwise a
 * counter would give those numbers again.
 */
export async function raiseCountersPastKeptValues(
  call: DriverCall,
  write: QueryWrite,
): Promise<void> {
  if (!write.needs?.storesKeptValues) return;
  const isKept = (slot: Slot): boolean => !isBlank(valueIn(slot));
  for await (const slots of slotsInMatches(call, write))
    await numberSlots(slots.filter(isKept), call);
}

/**
 * Under `renumber`, throws if the write's date would put a match into another period. A write that
 * is sent as it is can't give that match a new number.
 */
export async function refuseOtherPeriods(call: DriverCall, write: QueryWrite): Promise<void> {
  if (!write.needs?.mayChangePeriod) return;
  for await (const slots of slotsInMatches(call, write)) {
    const renumbered = slots.find(
      (slot) => slot.state === 'unnumbered' && slot.replaces !== undefined,
    );
    if (!renumbered) continue;
    // The date is the last of the read paths.
    const { sequence } = renumbered;
    throw cannotRenumberUnread(sequence, sequence.readPaths.at(-1)!);
  }
}

/**
 * Reads all matches, a batch at a time, and gives the slots that the write would leave to number.
 */
async function* slotsInMatches(call: DriverCall, write: QueryWrite): AsyncGenerator<Slot[]> {
  const options = { ...write.matching, ...lookUpOptions(call), limit: write.many ? 0 : 1 };
  for await (const matches of inBatches<Data>(await call.collection.find(write.filter, options))) {
    const slots = await settleAll(matches.map((match) => matchedBy(call, write, match).slots()));
    yield slots.flat();
  }
}

/**
 * Limits an `updateMany` that would erase numbers to the documents without one, and throws if it
 * matches another. One update can't give each of many documents its own number back. This also
 * throws the write's `errorIfMatched`, if it has a match.
 */
export async function onlyUnnumbered(call: DriverCall, write: QueryWrite): Promise<QueryWrite> {
  const { collection } = call;
  const options = { ...write.matching, ...lookUpOptions(call) };
  const { errorIfMatched, mayEraseNumbersOf = [] } = write.needs ?? {};
  if (errorIfMatched && (await collection.findOne(write.filter, options))) throw errorIfMatched;
  if (errorIfMatched && !write.upsert) return { ...write, filter: matchingNothing(write.filter) };
  const ifAnyNumbered: Data[] = [];
  for (const { path, name } of mayEraseNumbersOf) {
    const conditions = ifNumbered(path);
    ifAnyNumbered.push(...conditions);
    const numberedMatch = await collection.findOne(
      { $and: [write.filter, { $or: conditions }] },
      options,
    );
    if (!numberedMatch) continue;
    throw sequenceError(
      'UNSUPPORTED',
      name,
      `this updateMany sets the whole object around "${path}", which would remove the stored numbers. Set the paths inside that object one by one.`,
    );
  }
  return missingIf(write, ifAnyNumbered);
}
