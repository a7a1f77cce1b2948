/** Writes whose numbers depend on the document that they match, which is therefore read first. */
import { sequenceError } from '../../errors';
import { numberSlots } from '../../numbering/number';
import { valueIn, type Slot } from '../../numbering/slot';
import { inBatches, settleAll } from '../../support/batches';
import type { Data } from '../../support/data';
import { valueAt } from '../../support/paths';
import { excluding, pinnedTo } from '../../syntax/filters';
import { isBlank } from '../../values/values';
import { lookUpOptions, type DriverCall } from '../common/call';
import { ifNumbered } from '../common/stored-slots';
import type { PendingWrite } from './insert-plan';
import { MatchedUpdate } from './matched-update';
import { MatchedReplacement } from './matched-write';
import type { QueryWrite } from './query-write';

/**
 * The write has the numbers of the document that was found, so it may change no other, and misses
 * if those have changed. With `canRetry`, it also misses if the scope or the date of a new number has.
 */
export async function planMatch(
  call: DriverCall,
  write: QueryWrite,
  match: Data,
  canRetry = false,
): Promise<PendingWrite & { changesNumbers: boolean }> {
  if (write.needs?.refusal) throw write.needs.refusal;
  const filter = pinnedTo(write.filter, match._id);
  if (!write.needs?.match)
    return { slots: [], changesNumbers: false, finish: () => ({ ...write, filter }) };
  const matched = matchedBy(call, write, match);
  const slots = await matched.slots();
  const inputs = slots.flatMap(({ sequence }) =>
    canRetry && !write.replacement ? sequence.inputs : [],
  );
  const read = new Set(
    inputs.filter(({ inRoot, path }) => inRoot && path !== '_id').map(({ path }) => path),
  );
  const moved = [...read].map((path) => ({
    [path]: { $ne: valueAt(match, path.split('.')) ?? null },
  }));
  return {
    slots,
    changesNumbers: matched.changesNumbers,
    finish: () => ({
      ...write,
      ...matched.finish(),
      filter: excluding(filter, [...matched.unless, ...moved]),
    }),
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
export async function raisePastKept(call: DriverCall, write: QueryWrite): Promise<void> {
  if (!write.needs?.keptValues) return;
  const options = { ...write.matching, ...lookUpOptions(call), limit: write.many ? 0 : 1 };
  const isKept = (slot: Slot): boolean => !isBlank(valueIn(slot));
  for await (const matches of inBatches<Data>(await call.collection.find(write.filter, options))) {
    const slots = await settleAll(matches.map((match) => matchedBy(call, write, match).slots()));
    await numberSlots(slots.flat().filter(isKept), call);
  }
}

/** One update can't give each of many documents its own number back. So it may meet only those without one. */
export async function onlyUnnumbered(call: DriverCall, write: QueryWrite): Promise<QueryWrite> {
  const { collection } = call;
  const options = { ...write.matching, ...lookUpOptions(call) };
  const { refusal, mayErase = [] } = write.needs ?? {};
  if (refusal && (await collection.findOne(write.filter, options))) throw refusal;
  const numbered: Data[] = [];
  for (const { path, name } of mayErase) {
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
