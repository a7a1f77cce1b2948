/**
 * Implements `sequenceOf(Model).transaction()`, which runs the application's callback in a
 * transaction.
 */
import type { ClientSession, mongo } from 'mongoose';
import { AsyncLocalStorage } from 'node:async_hooks';
import type { Counter } from '../counter/counter';
import type { Sequence } from '../model/sequence';
import { valueAt } from '../support/paths';
import { durabilityFor, type Durability } from './commit';
import { Transaction } from './transaction';

/** The calls of `transaction()` that the running code is inside of, outermost first. */
const enclosing = new AsyncLocalStorage<readonly { client: object; session: ClientSession }[]>();
let runningCalls = 0;

/**
 * Runs `work` in a transaction, once this process's earlier transactions on the counter have ended.
 *
 * Inside another transaction on the same client, it joins that one instead. Waiting for a second
 * lock while it has the first could deadlock.
 */
export async function runCallersWork<T>(
  counter: Counter,
  work: (session: ClientSession) => Promise<T>,
  callersSession: ClientSession | undefined,
  given: mongo.TransactionOptions = {},
): Promise<T> {
  const { sequence } = counter;
  // The client is read anew each time, because there is none until Mongoose connects.
  const clientOf = (): object => sequence.connection.getClient();
  const outer = (enclosing.getStore() ?? []).filter(({ session }) => session.inTransaction());
  const joined = callersSession?.inTransaction()
    ? callersSession
    : outer.find(({ client }) => client === clientOf())?.session;
  if (joined) return work(joined);

  const durability = durabilityWith(sequence, given);
  const setup = { counters: [counter], durability, isCallers: true, skipsLocks: outer.length > 0 };
  runningCalls++;
  try {
    return await new Transaction(sequence, setup).run((session) =>
      enclosing.run([...outer, { client: clientOf(), session }], work, session),
    );
  } finally {
    runningCalls--;
    // While an AsyncLocalStorage is enabled, it slows down every promise in the process.
    if (runningCalls === 0) enclosing.disable();
  }
}

/**
 * A write concern that the caller has given is used as it is. Otherwise the plugin's own is added.
 */
function durabilityWith(sequence: Sequence, given: mongo.TransactionOptions): Durability {
  const hasWriteConcern = ['writeConcern', 'w', 'j', 'journal'].some(
    (name) => valueAt(given, [name]) !== undefined,
  );
  if (hasWriteConcern) return { options: given, commitsTwice: false };
  const { options, commitsTwice } = durabilityFor(sequence);
  return { options: { ...given, ...options }, commitsTwice };
}
