/**
 * Makes a transaction hold counters on the server, without moving them. A transaction holds each
 * document that it has written until it ends, and any other transaction that writes one is aborted.
 */
import { runCommand, type CounterTransaction } from '../counter/command';
import type { Counter } from '../counter/counter';
import { groupBy } from '../support/batches';
import type { Data } from '../support/data';

/** A write that changes nothing holds nothing, so this sets a field that has no other meaning. */
const SET_FIELD = { $set: { claimed: true } };
const UNSET_FIELD = { $unset: { claimed: true } };

/** Holds the stored gapless counters among these, and leaves their documents as they were. */
export function holdCounters(
  counters: readonly Counter[],
  transaction: CounterTransaction,
): Promise<void> {
  return updateGaplessCounters(counters, [SET_FIELD, UNSET_FIELD], transaction);
}

/**
 * Holds counters for a transaction that will not commit, such as one that only finds out whether
 * they are free. The abort removes the field again, so no `$unset` is needed.
 */
export function holdUntilAbort(
  counters: readonly Counter[],
  transaction: CounterTransaction,
): Promise<void> {
  return updateGaplessCounters(counters, [SET_FIELD], transaction);
}

async function updateGaplessCounters(
  counters: readonly Counter[],
  updates: readonly Data[],
  transaction: CounterTransaction,
): Promise<void> {
  const gapless = counters.filter(({ sequence }) => sequence.definition.gapless);
  const byCollection = groupBy(gapless, ({ sequence }) => sequence.definition.counterCollection);
  for (const group of byCollection.values()) {
    const filter = { _id: { $in: group.map(({ key }) => key) } };
    const operations = updates.map((update) => ({ updateMany: { filter, update } }));
    await runCommand(group[0].sequence, transaction, (command) =>
      command.collection.bulkWrite(operations, command.writeOptions()),
    );
  }
}
