import { AsyncLocalStorage } from 'node:async_hooks';
import type { ClientSession, mongo } from 'mongoose';
import { codeOf, WRITE_CONFLICT } from '../support/driver-errors';
import { Allocator } from './allocator';
import type { Counter } from './counter';
import { timedOut } from './deadline';
import { requireReplicaSet } from './gapless';

/** The transactions that the running code is inside of, outermost first. */
const enclosing = new AsyncLocalStorage<
  readonly { allocator: Allocator; session: ClientSession }[]
>();
let running = 0;

/**
 * Runs a transaction when this process's earlier ones on the counter have ended. Inside another
 * transaction it joins that one, since waiting for a second turn while holding the first could deadlock.
 */
export async function queuedTransaction<T>(
  counter: Counter,
  work: (session: ClientSession) => Promise<T>,
  callersSession: ClientSession | undefined,
  options?: mongo.TransactionOptions,
): Promise<T> {
  const { source } = counter;
  const allocator = Allocator.of(source);
  const outer = (enclosing.getStore() ?? []).filter(({ session }) => session.inTransaction());
  const joined = callersSession?.inTransaction()
    ? callersSession
    : outer.find((entry) => entry.allocator === allocator)?.session;
  if (joined) return work(joined);

  requireReplicaSet(source);
  await allocator.prepareForTransactions(source);
  const endTurn = outer.length === 0 ? await allocator.turns.take(counter) : undefined;
  const started = performance.now();
  running++;
  try {
    return await source.connection.transaction(async (session) => {
      try {
        return await enclosing.run([...outer, { allocator, session }], work, session);
      } catch (error) {
        // The driver would retry for two minutes against a transaction that is waiting for this one.
        const isStuck =
          codeOf(error) === WRITE_CONFLICT && performance.now() - started > source.timeoutMS;
        throw isStuck ? timedOut(source, error) : error;
      }
    }, options);
  } finally {
    // While it is enabled, every promise in the process pays for it.
    if (--running === 0) enclosing.disable();
    endTurn?.();
  }
}
