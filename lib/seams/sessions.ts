import mongoose, { type ClientSession, type Connection } from 'mongoose';
import { changedInMongoose, untyped, type AnyModel, type Untyped } from './types';

/**
 * The session that a Model call with these options runs in. Hooks can't see an ambient one. To
 * Mongoose the key alone turns that off, even if it holds `undefined`.
 */
export function sessionFor(
  model: AnyModel,
  options: { session?: ClientSession | null } = {},
): ClientSession | undefined {
  if (Object.hasOwn(options, 'session')) return options.session ?? undefined;
  return (model.base as Untyped).transactionAsyncLocalStorage?.getStore()?.session;
}

/** New for each attempt of a transaction. `txnNumber` changes too late for a pre-save hook. */
export function attemptIdentity(session: ClientSession): object {
  const { transaction } = untyped(session);
  if (!transaction) throw changedInMongoose({ base: mongoose }, "its driver's sessions");
  return transaction;
}

/**
 * Runs `work` as `connection.transaction()` runs one attempt: the session is the ambient one, and
 * documents are reset if it fails. The caller starts and ends the transaction, because the driver's
 * own loop would retry for two minutes.
 */
export function runAsMongooseDoes<T>(
  connection: Connection,
  session: ClientSession,
  work: () => Promise<T>,
): Promise<T> {
  const once = (name: string, method: (argument: () => unknown) => unknown): void => {
    untyped(session)[name] = (argument: () => unknown) => {
      delete untyped(session)[name];
      return method(argument);
    };
  };
  once('withTransaction', (attempt) => attempt());
  once('endSession', async () => undefined);
  const owner: Connection = Object.create(connection, {
    startSession: { value: async () => session },
  });
  return owner.transaction(work);
}

/** Tells `watch` of each commit. The driver's own state says "committed" after one that failed, too. */
export function watchCommits(session: ClientSession, watch: (commit: Promise<void>) => void): void {
  const commit = session.commitTransaction.bind(session);
  session.commitTransaction = (...options) => {
    const committing = commit(...options);
    watch(committing);
    return committing;
  };
}

/** Aborts a caller's transaction. Their `withTransaction` aborts too, and its complaint would hide our error. */
export async function abortForCaller(session: ClientSession): Promise<void> {
  const aborted = attemptIdentity(session);
  const abort = session.abortTransaction.bind(session);
  await abort();
  session.abortTransaction = async (...options) => {
    if (attemptIdentity(session) !== aborted) await abort(...options);
  };
}
