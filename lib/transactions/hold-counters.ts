/** Takes hold of stored counters in a transaction, without moving them. */

import { runCommand, type CounterTransaction } from '../counter/command';
import type { Counter } from '../counter/counter';
import { groupBy } from '../support/batches';
import type { Data } from '../support/data';

/** A write that changes nothing takes no lock, so this changes something. */
const TOUCH = { $set: { claimed: true } };
const TIDY_UP = { $unset: { claimed: true } };

export function holdCounters(
  counters: readonly Counter[],
  transaction: CounterTransaction,
): Promise<void> {
  return update(counters, [TOUCH, TIDY_UP], transaction);
}

/** Half the work, for a transaction that will not commit. */
export function holdUntilAbort(
  counters: readonly Counter[],
  transaction: CounterTransaction,
): Promise<void> {
  return update(counters, [TOUCH], transaction);
}

async function update(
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
