import { AsyncLocalStorage } from 'node:async_hooks';
import type { ClientSession, mongo } from 'mongoose';
import { Allocator } from './allocator';
import { Contest } from './contest';
import type { Counter } from './counter';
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
  isGapless: boolean,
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
  const contest = new Contest(source, source.timeoutMS, options);
  running++;
  try {
    return await source.connection.transaction(
      (session) =>
        contest.attempt(session, isGapless ? [counter] : [], () =>
          enclosing.run([...outer, { allocator, session }], work, session),
        ),
      options,
    );
  } finally {
    // While it is enabled, every promise in the process pays for it.
    if (--running === 0) enclosing.disable();
    endTurn?.();
  }
}
