/** Writes whose numbers depend on the document that they match, which is therefore read first. */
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
import type { QueryWrite } from './query-write';
import { cannotRenumberUnread } from './scope-checks';
import { checksOf } from './server-checks';

export interface MatchPlan extends PendingWrite {
  /** The slots whose stored number it may change. A later operation of the same batch can't rely on those. */
  readonly changed: readonly Slot[];
  /** The write for this document alone, with the checks that reading it has not settled. */
  readonly pinned: QueryWrite;
  /** The conditions under which the document is no longer as it was read. */
  readonly missIf: readonly Data[];
}

/**
 * The write has the numbers of the document that was found, so it may change no other, and misses
 * if those have changed. With `canRetry`, it also misses if the scope or the date of a new number has.
 */
export async function planMatch(
  call: DriverCall,
  write: QueryWrite,
  match: Data,
  canRetry = false,
): Promise<MatchPlan> {
  if (write.needs?.errorIfMatched) throw write.needs.errorIfMatched;
  const filter = pinnedTo(write.filter, match._id);
  const checks = checksOf(write).filter(({ scope }) => !scope);
  const pinned = { ...write, filter, needs: write.needs && { ...write.needs, checks } };
  const givesScope = checks.length < checksOf(write).length;
  if (!write.needs?.mustReadMatch && !givesScope)
    return { slots: [], changed: [], pinned, missIf: [], finish: () => pinned };
  const matched = matchedBy(call, write, match);
  const slots = await matched.slots();
  const readPaths = slots.flatMap(({ sequence }) =>
    canRetry && !write.replacement ? sequence.readPaths : [],
  );
  const read = new Set(
    readPaths.filter(({ inRoot, path }) => inRoot && path !== '_id').map(({ path }) => path),
  );
  const moved = [...read].map((path) => ({
    [path]: { $ne: valueAt(match, path.split('.')) ?? null },
  }));
  const missIf = withFewPositions([...matched.missIf, ...moved], match);
  return {
    slots,
    changed: matched.changed,
    pinned,
    missIf,
    finish: () => ({ ...pinned, ...matched.finish(), filter: excluding(filter, missIf) }),
  };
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

/** Under `'keep'`, before a write that is sent as it is: moves the counters past the values that it brings. */
export async function raiseCountersPastKeptValues(call: DriverCall, write: QueryWrite): Promise<void> {
  if (!write.needs?.storesKeptValues) return;
  const isKept = (slot: Slot): boolean => !isBlank(valueIn(slot));
  for await (const slots of slotsInMatches(call, write))
    await numberSlots(slots.filter(isKept), call);
}

/** Under `renumber`, before a write that is sent as it is: refuses it if its date gives a match another period. */
export async function refuseOtherPeriods(call: DriverCall, write: QueryWrite): Promise<void> {
  if (!write.needs?.mayChangePeriod) return;
  for await (const slots of slotsInMatches(call, write)) {
    const moved = slots.find((slot) => slot.state === 'unnumbered' && slot.replaces !== undefined);
    if (moved) throw cannotRenumberUnread(moved.sequence, moved.sequence.readPaths.at(-1)!);
  }
}

/** Reads all matches, a batch at a time, and applies the rule to each. */
async function* slotsInMatches(call: DriverCall, write: QueryWrite): AsyncGenerator<Slot[]> {
  const options = { ...write.matching, ...lookUpOptions(call), limit: write.many ? 0 : 1 };
  for await (const matches of inBatches<Data>(await call.collection.find(write.filter, options))) {
    const slots = await settleAll(matches.map((match) => matchedBy(call, write, match).slots()));
    yield slots.flat();
  }
}

/** One update can't give each of many documents its own number back. So it may meet only those without one. */
export async function onlyUnnumbered(call: DriverCall, write: QueryWrite): Promise<QueryWrite> {
  const { collection } = call;
  const options = { ...write.matching, ...lookUpOptions(call) };
  const { errorIfMatched, mayEraseNumbersOf = [] } = write.needs ?? {};
  if (errorIfMatched && (await collection.findOne(write.filter, options))) throw errorIfMatched;
  if (errorIfMatched && !write.upsert) return { ...write, filter: matchingNothing(write.filter) };
  const numbered: Data[] = [];
  for (const { path, name } of mayEraseNumbersOf) {
    const $or = ifNumbered(path);
    const filter = { $and: [write.filter, { $or }] };
    numbered.push(...$or);
    if (!(await collection.findOne(filter, options))) continue;
    throw sequenceError(
      'UNSUPPORTED',
      name,
      `this updateMany sets the whole object around "${path}", which would remove the stored numbers. Set the paths inside that object one by one.`,
    );
  }
  return { ...write, filter: excluding(write.filter, numbered) };
}
