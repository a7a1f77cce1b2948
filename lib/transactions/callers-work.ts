/** `transaction()` of the handle. */
import type { ClientSession, mongo } from 'mongoose';
import { AsyncLocalStorage } from 'node:async_hooks';
import type { Counter } from '../counter/counter';
import { valueAt } from '../support/paths';
import { durabilityFor } from './commit';
import { Transaction } from './transaction';

/** The transactions that the running code is inside of, outermost first. */
const enclosing = new AsyncLocalStorage<readonly { client: object; session: ClientSession }[]>();
let running = 0;

/**
 * Runs `work` when this process's earlier transactions on the counter have ended. Inside another
 * transaction it joins that one, since waiting for a second lock while holding the first could deadlock.
 */
export async function runCallersWork<T>(
  counter: Counter,
  work: (session: ClientSession) => Promise<T>,
  callersSession: ClientSession | undefined,
  given: mongo.TransactionOptions = {},
): Promise<T> {
  const { sequence } = counter;
  const clientOf = (): object => sequence.connection.getClient();
  const outer = (enclosing.getStore() ?? []).filter(({ session }) => session.inTransaction());
  const joined = callersSession?.inTransaction()
    ? callersSession
    : outer.find(({ client }) => client === clientOf())?.session;
  if (joined) return work(joined);

  const own = durabilityFor(sequence);
  const hasConcern = ['writeConcern', 'w', 'j', 'journal'].some(
    (name) => valueAt(given, [name]) !== undefined,
  );
  const durability = hasConcern
    ? { options: given, commitsTwice: false }
    : { ...own, options: { ...given, ...own.options } };
  const setup = { counters: [counter], durability, isCallers: true, skipsLocks: outer.length > 0 };
  running++;
  try {
    return await new Transaction(sequence, setup).run((session) =>
      enclosing.run([...outer, { client: clientOf(), session }], work, session),
    );
  } finally {
    // While it is enabled, every promise in the process pays for it.
    if (--running === 0) enclosing.disable();
  }
}
