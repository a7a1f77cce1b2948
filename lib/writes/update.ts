/**
 * `updateOne`, `updateMany`, `findOneAndUpdate`, `replaceOne` and `findOneAndReplace`.
 *
 * Most updates can't touch a number, and are sent as they are. The others are sent with a condition
 * that makes them miss wherever they could do harm. Only after such a miss, or where the write needs
 * the stored number, is the match read first.
 *
 * An upsert runs as a plain update first, so that a match uses no number.
 */
import { numberSlots } from '../numbering/number';
import { sendNumbered } from '../numbering/recovery';
import type { Data } from '../support/data';
import { codeOf, DUPLICATE_KEY } from '../support/driver';
import { matchingNothing, namesOneId } from '../syntax/filters';
import { Attempt } from '../transactions/attempt';
import {
  lookUpOptions,
  QUERY_METHODS,
  type DriverCall,
  type QueryMethod,
  type WriteResult,
} from './common/call';
import { DraftsOfMany } from './drafts/drafts-of-many';
import { draftsOfMatch } from './drafts/drafts-of-match';
import {
  ifMayIssue,
  numberIssuedDrafts,
  refreshReturned,
  type DraftGroup,
} from './drafts/drafts-to-number';
import { checkBeforeReading } from './update-steps/check-before-reading';
import { planInsert, type PendingWrite } from './update-steps/insert-plan';
import {
  onlyUnnumbered,
  planMatch,
  raiseCountersPastKeptValues,
  refuseOtherPeriods,
  type MatchPlan,
} from './update-steps/match-plan';
import { Misses } from './update-steps/misses';
import { QuerySender } from './update-steps/query-sender';
import { missingIf, writeOf, type QueryWrite } from './update-steps/query-write';
import { checksOf, refuseWrongMatches, withoutRefused } from './update-steps/server-checks';

/** Runs one update query. `change` is the update or the replacement, whichever the method takes. */
export async function update(
  call: DriverCall,
  method: QueryMethod,
  filter: Data,
  change: Data | Data[],
): Promise<unknown> {
  // `QUERY_METHODS` maps a replacing method to its updating one, and any other to itself.
  const key = QUERY_METHODS[method] === method ? 'update' : 'replacement';
  const many = method === 'updateMany';
  const given = writeOf(call, { ...call.options, filter, [key]: change }, many);
  const write = checkBeforeReading(call, given, { matchesAreUnread: many, isInBulk: false });
  const sender = new QuerySender(call, method);
  return many ? updateMany(sender, write) : updateOne(sender, write);
}

/**
 * Updates many documents. It first asks the server whether the write would be wrong for any match,
 * and throws if so. A condition in the filter is not enough here: the server would skip those
 * documents and update the rest, and the result wouldn't show it.
 */
async function updateMany(sender: QuerySender, checked: QueryWrite): Promise<unknown> {
  const { call } = sender;
  const write = await onlyUnnumbered(call, checked);
  // Such a write may only insert, and `onlyUnnumbered` has thrown if it has a match. Without
  // `upsert`, its filter now matches nothing, and it is sent only to get the driver's result.
  if (write.needs?.errorIfMatched)
    return write.upsert ? insert(sender, checked) : sender.send(write);
  await refuseWrongMatches(call, [write]);
  await refuseOtherPeriods(call, write);
  await raiseCountersPastKeptValues(call, write);
  const guarded = withoutRefused(write);
  if (!write.upsert && ifMayIssue(call.model, write).length === 0) return sender.send(guarded);

  const drafts = await DraftsOfMany.find(call, [write], 'none');
  const result = await sender.sendAsUpdate(drafts.withoutLateDrafts(guarded));
  if (write.upsert && !sender.hasMatched(result)) return insert(sender, checked);
  await numberIssuedDrafts(call, await drafts.groupsAfter(result as WriteResult));
  return result;
}

/** Updates one document, and reads it first only if that can't be avoided. */
async function updateOne(sender: QuerySender, write: QueryWrite): Promise<unknown> {
  if (write.needs?.mustReadMatch) return updateAfterReading(sender, write);
  const ifDraft = ifMayIssue(sender.call.model, write);
  const hasConditions = ifDraft.length > 0 || checksOf(write).length > 0;
  if (!hasConditions && !write.upsert) return sender.send(write);
  if (hasConditions && !isWorthTryingUnread(sender.call, write, ifDraft.length > 0))
    return updateAfterReading(sender, write);

  const result = await sender.sendAsUpdate(missingIf(withoutRefused(write), ifDraft));
  if (sender.hasMatched(result)) return result;
  return hasConditions ? updateAfterReading(sender, write, { result }) : insert(sender, write);
}

/**
 * Whether to send the write with its conditions first, in the hope that no read is needed.
 * `mayIssue` says that the write may make a draft due.
 */
function isWorthTryingUnread(call: DriverCall, write: QueryWrite, mayIssue: boolean): boolean {
  // The plugin opens a transaction only after such a try has missed.
  if (Attempt.of(call.session)?.ownTransaction) return false;
  // Among several matches, the condition would pass over the first one and change the next.
  return namesOneId(write.filter) || (!mayIssue && !write.matching.sort);
}

/**
 * Reads the match, plans the write for it and sends that, until the write doesn't miss.
 * `earlierMiss` has the result of a try without reading, which is the answer if nothing matches.
 */
async function updateAfterReading(
  sender: QuerySender,
  write: QueryWrite,
  earlierMiss?: { result: unknown },
): Promise<unknown> {
  const { call } = sender;
  const misses = new Misses(call);
  let miss = earlierMiss;
  for (;;) {
    const options = { ...write.matching, ...lookUpOptions(call) };
    const match = await call.collection.findOne(write.filter, options);
    if (!match && write.upsert) return insert(sender, write);
    if (!match && miss) return miss.result;
    if (!match) return sender.send({ ...write, filter: matchingNothing(write.filter) });

    const plan = await planMatch(call, write, match, true);
    await misses.refuseIfStuck(match, plan.missIf);
    // The server is asked whether the write is wrong for this match before a number is drawn, so
    // that a refusal wastes none. If no number is needed, it is asked only after a miss, which one
    // of the write's checks may have caused.
    if (miss || plan.slots.length > 0) await refuseWrongMatches(call, [plan.pinned]);
    const result = await updateMatch(sender, write, { match, plan, repeats: misses.repeats });
    if (sender.hasMatched(result)) return result;
    miss = { result };
  }
}

/**
 * Sends the write once for the match that was read, and numbers the drafts that it issues. It gives
 * the driver's result, which may be a miss. `repeats` is how many times in a row this same document
 * has been read again after a miss.
 *
 * For example, `{ status: 'sent' }` on a draft is sent, and then the draft is read again and gets
 * its number if `when` is true.
 */
async function updateMatch(
  sender: QuerySender,
  write: QueryWrite,
  { match, plan, repeats }: { match: Data; plan: MatchPlan; repeats: number },
): Promise<unknown> {
  const { call } = sender;
  // The forecast is what `when` says of the match as the write should leave it. If it says "still a
  // draft", no second read is needed, but the write misses if others change what `when` reads. So
  // after repeated misses, the draft is read again after the write instead. The same goes for a
  // write that may change a stored number.
  const trustsForecast = plan.changed.length === 0 && repeats < 2;
  const drafts = draftsOfMatch(call, write, match, trustsForecast);

  // A pinned write has the match's `_id` in its filter. Workers that claim jobs all read the same
  // match, and all but one would miss if they were pinned. So the write keeps the caller's filter,
  // unless it depends on that very document, only pinning can tell which draft it changed, or it
  // has missed this document before.
  const { mustReadMatch, mayIssueSubdocumentsOf = [] } = write.needs ?? {};
  const dependsOnMatch =
    mustReadMatch || mayIssueSubdocumentsOf.length > 0 || checksOf(plan.pinned).length > 0;
  const needsId = drafts.sequences.length > 0 && !sender.returnsId;
  const isPinned = dependsOnMatch || needsId || repeats > 0;
  const pending = isPinned ? plan : { slots: [], finish: () => write };

  const result = await numberAndSend(call, pending, (numbered) =>
    sender.sendAsUpdate(missingIf(withoutRefused(numbered), drafts.missIf)),
  );
  if (!sender.hasMatched(result) || drafts.sequences.length === 0) return result;
  const _id = isPinned ? match._id : sender.documentIn(result)?._id;
  await numberDrafts(sender, [{ sequences: drafts.sequences, ids: [_id] }], result, _id);
  return result;
}

/**
 * Numbers and sends an upsert that has matched nothing. It may still match a document that has been
 * inserted since.
 */
async function insert(sender: QuerySender, write: QueryWrite): Promise<unknown> {
  const { call } = sender;
  const drafts = await DraftsOfMany.find(call, [write], 'after a miss');
  let result: unknown;
  try {
    result = await numberAndSend(call, planInsert(call, write, 'none'), (numbered) =>
      sender.send(withoutRefused(numbered)),
    );
  } catch (error) {
    // If two upserts race, the server repeats the loser as an update, but not under an added
    // condition.
    const mayHaveLost = codeOf(error) === DUPLICATE_KEY && checksOf(write).length > 0;
    if (!mayHaveLost || call.session?.inTransaction()) throw error;
    return repeatAsUpdate(sender.withoutUpsert(), { ...write, upsert: false }, error);
  }
  const counts = sender.returnsDocument ? null : (result as WriteResult);
  const _id = sender.returnsDocument ? sender.documentIn(result)?._id : undefined;
  await numberDrafts(sender, await drafts.groupsAfter(counts), result, _id);
  return result;
}

/** Repeats an upsert that lost a race. If nothing matches, the duplicate key had another cause. */
async function repeatAsUpdate(
  sender: QuerySender,
  write: QueryWrite,
  duplicateKey: unknown,
): Promise<unknown> {
  const result = await (write.many ? updateMany(sender, write) : updateOne(sender, write));
  if (!sender.hasMatched(result)) throw duplicateKey;
  return result;
}

/** Numbers the plan's slots, builds the write with those numbers, and sends it. */
async function numberAndSend(
  call: DriverCall,
  plan: PendingWrite,
  send: (write: QueryWrite) => Promise<unknown>,
): Promise<unknown> {
  const assignments = await numberSlots(plan.slots, call);
  return sendNumbered(assignments, () => send(plan.finish()));
}

/** Numbers what the update has issued, and shows that in the document that it returns. */
async function numberDrafts(
  sender: QuerySender,
  groups: readonly DraftGroup[],
  result: unknown,
  _id: unknown,
): Promise<void> {
  const changed = await numberIssuedDrafts(sender.call, groups);
  const returned = sender.returnsUpdated ? sender.documentIn(result) : null;
  if (returned) await refreshReturned(sender.call, returned, changed, _id);
}
