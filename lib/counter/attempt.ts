import type { ClientSession } from 'mongoose';
import { sequenceError, type SequenceError } from '../errors';
import { attemptIdentity } from '../seams/sessions';
import { inTurn } from '../support/batches';
import { hiddenField } from '../support/hidden-field';
import type { Counter } from './counter';

const attempts = hiddenField<object, Attempt>();

/** One attempt of a transaction. A retry is another attempt, on the same session. */
export class Attempt {
  readonly #inTurn = inTurn();
  /** `open` stays so after an abort. `unconfirmed`: the primary committed, but no majority answered. */
  outcome: 'open' | 'committed' | 'unconfirmed' | 'unknown' = 'open';

  /** Set where the plugin opened the transaction. */
  own?: { needs(counters: readonly Counter[]): void; onAbort(undo: () => void): void };

  /** The attempt that this session is in, if it is in a transaction. */
  static of(session: ClientSession | null | undefined): Attempt | undefined {
    if (!session?.inTransaction()) return undefined;
    return attempts.get(attemptIdentity(session)) ?? new Attempt(session);
  }

  private constructor(readonly session: ClientSession) {
    if (!attempts.get(session)) Attempt.#watchCommits(session);
    for (const owner of [session, attemptIdentity(session)]) attempts.set(owner, this);
  }

  /** The driver's own state says "committed" after a commit that failed, too. */
  static #watchCommits(session: ClientSession): void {
    const commit = session.commitTransaction.bind(session);
    session.commitTransaction = async (...options) => {
      const attempt = attempts.get(attemptIdentity(session));
      await commit(...options).catch((error) => {
        const isAborted = error?.hasErrorLabel?.('TransientTransactionError');
        if (attempt)
          attempt.outcome = isAborted
            ? 'open'
            : error?.name === 'MongoWriteConcernError'
              ? 'unconfirmed'
              : 'unknown';
        throw error;
      });
      if (attempt) attempt.outcome = 'committed';
    };
  }

  /** Makes sure that it can't commit. `withTransaction` aborts too, and its complaint would hide our error. */
  async abort(): Promise<void> {
    const { session } = this;
    const abort = session.abortTransaction.bind(session);
    await abort();
    session.abortTransaction = async (...options) => {
      if (attempts.get(attemptIdentity(session)) !== this) await abort(...options);
    };
  }

  /** Runs a counter operation in the transaction. A session runs one command at a time. */
  run<T>(sequenceName: string, operation: (session: ClientSession) => Promise<T>): Promise<T> {
    return this.#inTurn(() => {
      // After an abort, the same session would write outside the transaction, or in its retry.
      if (Attempt.of(this.session) !== this) throw transactionRequired(sequenceName);
      return operation(this.session);
    });
  }
}

export function transactionRequired(name: string): SequenceError {
  return sequenceError(
    'TRANSACTION_REQUIRED',
    name,
    'a gapless number is drawn inside a transaction, and none is open. Write within ' +
      'sequenceOf(Model).transaction((session) => …), pass that session, and await the write.',
  );
}
