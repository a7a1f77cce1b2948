/**
 * Reads and adjusts the sessions and transactions of Mongoose and its driver.
 *
 * An "ambient" session is the one that Mongoose's `transactionAsyncLocalStorage` gives to every
 * Model call inside `connection.transaction()`, without the caller passing it.
 */
import mongoose, { type ClientSession, type Connection } from 'mongoose';
import { changedInMongoose, untyped, type AnyModel, type Untyped } from './types';

/**
 * Returns the session that a Model call with these options runs in. Hooks can't see an ambient
 * session, so this looks it up as Mongoose does: any `session` key in the options turns the ambient
 * session off, even if the key holds `undefined`.
 */
export function sessionFor(
  model: AnyModel,
  options: { session?: ClientSession | null } = {},
): ClientSession | undefined {
  if (Object.hasOwn(options, 'session')) return options.session ?? undefined;
  return (model.base as Untyped).transactionAsyncLocalStorage?.getStore()?.session;
}

/**
 * Returns an object that is new for each attempt of a transaction. `txnNumber` won't do, because it
 * changes only with the attempt's first command, which is too late for a pre-save hook.
 */
export function attemptIdentity(session: ClientSession): object {
  const { transaction } = untyped(session);
  if (!transaction) throw changedInMongoose({ base: mongoose }, "its driver's sessions");
  return transaction;
}

/**
 * Runs `work` as `connection.transaction()` runs one attempt: the session is the ambient one, and
 * Mongoose resets the state of its documents if it fails. The caller starts and ends the
 * transaction, because the driver's own loop would retry for two minutes.
 *
 * Mongoose has no method for just that. So this calls `connection.transaction()`, and replaces the
 * three methods with which that would start a session, run a transaction and end the session.
 */
export function runAsMongooseDoes<T>(
  connection: Connection,
  session: ClientSession,
  work: () => Promise<T>,
): Promise<T> {
  const replaceForOneCall = (name: string, method: (argument: () => unknown) => unknown): void => {
    untyped(session)[name] = (argument: () => unknown) => {
      delete untyped(session)[name];
      return method(argument);
    };
  };
  replaceForOneCall('withTransaction', (attempt) => attempt());
  replaceForOneCall('endSession', async () => undefined);
  const owner: Connection = Object.create(connection, {
    startSession: { value: async () => session },
  });
  return owner.transaction(work);
}

/**
 * Passes the promise of each commit on this session to `watch`. The driver's own state won't do,
 * because it says "committed" even after a commit that failed.
 */
export function watchCommits(session: ClientSession, watch: (commit: Promise<void>) => void): void {
  const commit = session.commitTransaction.bind(session);
  session.commitTransaction = (...options) => {
    const committing = commit(...options);
    watch(committing);
    return committing;
  };
}

/**
 * Aborts a transaction that the application started. Its `withTransaction` will abort again when it
 * sees the plugin's error, and the driver's complaint about a second abort would hide that error.
 * So further aborts of this same attempt do nothing.
 */
export async function abortForCaller(session: ClientSession): Promise<void> {
  const aborted = attemptIdentity(session);
  const abort = session.abortTransaction.bind(session);
  await abort();
  session.abortTransaction = async (...options) => {
    if (attemptIdentity(session) !== aborted) await abort(...options);
  };
}
