import mongoose, { type ClientSession } from 'mongoose';
import { changedInMongoose, untyped, type AnyModel } from './types';

/** The session that a Model call with these options runs in. Hooks can't see an ambient one. */
export function sessionFor(model: AnyModel, options?: object): ClientSession | undefined {
  const { session } = untyped(options ?? {});
  if (session !== undefined) return session ?? undefined;
  return untyped(model.base).transactionAsyncLocalStorage?.getStore()?.session;
}

/** New for each attempt of a transaction. `txnNumber` changes too late for a pre-save hook. */
export function attemptIdentity(session: ClientSession): object {
  const { transaction } = untyped(session);
  if (!transaction) throw changedInMongoose({ base: mongoose }, "its driver's sessions");
  return transaction;
}
