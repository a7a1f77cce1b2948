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
import {
  lookUpOptions,
  QUERY_METHODS,
  type DriverCall,
  type QueryMethod,
  type WriteResult,
} from './common/call';
import type { KnownTargets } from './drafts/document-drafts';
import { FollowUp, needsFollowUp } from './drafts/drafts-to-number';
import { screen } from './update-steps/check-before-reading';
import { planInsert, type PendingWrite } from './update-steps/insert-plan';
import {
  onlyUnnumbered,
  planMatch,
  raisePastKept,
  refuseOtherPeriods,
} from './update-steps/match-plan';
import { Misses } from './update-steps/misses';
import { QuerySender } from './update-steps/query-sender';
import { writeOf, type QueryWrite } from './update-steps/query-write';
import { checksOf, refuseWrongMatches, withoutRefused } from './update-steps/server-checks';

/** `change` is the update or the replacement, whichever the method takes. */
export async function update(
  call: DriverCall,
  method: QueryMethod,
  filter: Data,
  change: Data | Data[],
): Promise<unknown> {
  const key = QUERY_METHODS[method] === method ? 'update' : 'replacement';
  const many = method === 'updateMany';
  const given = writeOf(call, { ...call.options, filter, [key]: change }, many);
  const write = screen(call, given, { isBlind: many, isInBulk: false });
  const sender = new QuerySender(call, method);
  return many ? updateMany(sender, write) : updateOne(sender, write);
}

async function updateMany(sender: QuerySender, checked: QueryWrite): Promise<unknown> {
  const { call } = sender;
  const write = await onlyUnnumbered(call, checked);
  if (write.needs?.refusal) return write.upsert ? insert(sender, checked) : sender.send(write);
  await refuseWrongMatches(call, [write]);
  await refuseOtherPeriods(call, write);
  await raisePastKept(call, write);
  const guarded = withoutRefused(write);
  if (!write.upsert && !needsFollowUp(call.model, write)) return sender.send(guarded);
  const result = await followed(sender, write, {}, (followUp) =>
    sender.sendAsUpdate(followUp?.adjust(guarded) ?? guarded),
  );
  return write.upsert && !sender.hasMatched(result) ? insert(sender, checked) : result;
}

async function updateOne(sender: QuerySender, write: QueryWrite): Promise<unknown> {
  if (write.needs?.match || needsFollowUp(sender.call.model, write))
    return updateAfterReading(sender, write);
  const isChecked = checksOf(write).length > 0;
  if (!isChecked && !write.upsert) return sender.send(write);
  // A condition would let a sorted update pass over its first match, and change the next.
  if (isChecked && write.matching.sort && !namesOneId(write.filter))
    return updateAfterReading(sender, write);

  const result = await sender.sendAsUpdate(withoutRefused(write));
  if (sender.hasMatched(result)) return result;
  return isChecked ? updateAfterReading(sender, write, { result }) : insert(sender, write);
}

/** `earlierMiss` has the result of an attempt without reading, which is the answer if nothing matches. */
async function updateAfterReading(
  sender: QuerySender,
  write: QueryWrite,
  earlierMiss?: { result: unknown },
): Promise<unknown> {
  const { call } = sender;
  const misses = new Misses(call.model);
  let miss = earlierMiss;
  for (;;) {
    const options = { ...write.matching, ...lookUpOptions(call) };
    const match = await call.collection.findOne(write.filter, options);
    if (!match && write.upsert) return insert(sender, write);
    if (!match && miss) return miss.result;
    if (!match) return sender.send({ ...write, filter: matchingNothing(write.filter) });

    misses.refuseIfStuck(match);
    const plan = await planMatch(call, write, match, true);
    // A refusal must come before a number is drawn. Where none is, a miss shows that one may be due.
    if (miss || plan.slots.length > 0) await refuseWrongMatches(call, [plan.pinned]);
    const result = await followed(sender, write, { match }, () =>
      numberAndSend(call, plan, (numbered) => sender.sendAsUpdate(withoutRefused(numbered))),
    );
    if (sender.hasMatched(result)) return result;
    miss = { result };
  }
}

/** For an upsert that has matched nothing. It may still match a document that has been inserted since. */
async function insert(sender: QuerySender, write: QueryWrite): Promise<unknown> {
  const { call } = sender;
  try {
    return await followed(sender, write, {}, () =>
      numberAndSend(call, planInsert(call, write, 'none'), (numbered) =>
        sender.send(withoutRefused(numbered)),
      ),
    );
  } catch (error) {
    // If two upserts race, the server repeats the loser as an update, but not under an added condition.
    const mayHaveLost = codeOf(error) === DUPLICATE_KEY && checksOf(write).length > 0;
    if (!mayHaveLost || call.session?.inTransaction()) throw error;
    const plain = { ...write, upsert: false };
    const asUpdate = sender.withoutUpsert();
    const result = await (write.many ? updateMany(asUpdate, plain) : updateOne(asUpdate, plain));
    if (!sender.hasMatched(result)) throw error;
    return result;
  }
}

async function numberAndSend(
  call: DriverCall,
  plan: PendingWrite,
  send: (write: QueryWrite) => Promise<unknown>,
): Promise<unknown> {
  const assignments = await numberSlots(plan.slots, call);
  return sendNumbered(assignments, () => send(plan.finish()));
}

async function followed(
  sender: QuerySender,
  write: QueryWrite,
  known: KnownTargets,
  send: (followUp?: FollowUp) => Promise<unknown>,
): Promise<unknown> {
  const { call } = sender;
  if (!needsFollowUp(call.model, write)) return send();
  const followUp = await FollowUp.begin(call, [write], known);
  const result = await send(followUp);
  if (known.match && !sender.hasMatched(result)) return result;
  const returnsNew = sender.returnsDocument && call.options.returnDocument === 'after';
  await followUp.finish(
    sender.returnsDocument ? null : (result as WriteResult),
    (returnsNew && sender.documentIn(result)) || undefined,
  );
  return result;
}
