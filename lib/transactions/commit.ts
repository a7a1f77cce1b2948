/**
 * Starts the session of a transaction, commits, and ends the session. Each step has a time limit.
 */
import type { ClientSession, mongo } from 'mongoose';
import { timedOut } from '../counter/command';
import { sequenceError, type SequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { gaveUpBuffering } from '../seams/servers';
import { withoutUndefined } from '../support/data';
import { codeOf, errorFieldsOf, MAX_TIME_EXPIRED, NO_SUCH_TRANSACTION } from '../support/driver';
import { sleep, waitUpTo, withTimeLimit } from '../support/timers';

const RETRY_MS = 10;
const ABORT_TRIES = 4;

/** How a transaction is made durable. */
export interface Durability {
  /** The options to start it with, which have the write concern of its commit. */
  readonly options: mongo.TransactionOptions;
  /**
   * Whether the commit is sent twice. A caller's `w: 2` or tag can be weaker than a majority, and
   * one commit can't ask for both. The driver sends any repeated commit with `w: 'majority'`.
   */
  readonly commitsTwice: boolean;
}

/**
 * Chooses how to commit. The commit always waits for a majority, so that a failover can't take a
 * number back. It also meets the write concern that is `asked`, or else that of the connection.
 */
export function durabilityFor(
  { connection, definition }: Sequence,
  asked: object = {},
): Durability {
  const concern: mongo.WriteConcernSettings = {
    ...connection.getClient()?.writeConcern,
    ...withoutUndefined({ ...asked }),
  };
  const { w, j, journal = j, wtimeout, wtimeoutMS = wtimeout } = concern;
  const commitsTwice = w !== undefined && ![0, 1, 'majority'].includes(w);
  const writeConcern: mongo.WriteConcernSettings = { w: commitsTwice ? w : 'majority' };
  if (journal) writeConcern.journal = journal;
  // The caller's `wtimeoutMS` is used as it is, and 0 means no limit. Without one, only a `w` such
  // as 2 or a tag gets `timeoutMS` as its limit, because the servers may never be able to meet it.
  const hasTimeLimit = Boolean(wtimeoutMS ?? commitsTwice);
  if (hasTimeLimit) writeConcern.wtimeoutMS = wtimeoutMS ?? definition.timeoutMS;
  return { options: { writeConcern }, commitsTwice };
}

/** Starts a session. If Mongoose has not connected yet, it waits for that for up to `limitMS`. */
export async function startSession(sequence: Sequence, limitMS: number): Promise<ClientSession> {
  const { connection } = sequence;
  // This asks the driver directly. After a network error, Mongoose would buffer the call until the
  // driver's next heartbeat.
  if (connection.db) return connection.getClient().startSession();
  const starting = connection.startSession().catch((error) => {
    throw gaveUpBuffering(error) ? timedOut(sequence, error) : error;
  });
  return withTimeLimit(limitMS, () => timedOut(sequence), starting).catch((error) => {
    // The session may still arrive, and then nobody else would end it.
    starting.then((session) => session.endSession()).catch(() => undefined);
    throw error;
  });
}

/**
 * Commits the transaction. It tries again while the outcome is unknown, but for no longer than
 * `limitMS`.
 */
export async function commit(
  sequence: Sequence,
  session: ClientSession,
  { commitsTwice }: Durability,
  limitMS: number,
): Promise<void> {
  const deadline = performance.now() + limitMS;
  const outcomeUnknown = (cause?: unknown): SequenceError =>
    sequenceError(
      'TIMEOUT',
      sequence.name,
      `the commit was not confirmed within ${sequence.definition.timeoutMS} ms, so its outcome is unknown: the write may be stored. Check that a majority of the database is up. Saving the same document again stores it once.`,
      cause,
    );
  let commitsLeft = commitsTwice ? 2 : 1;
  while (commitsLeft > 0) {
    try {
      const leftMS = deadline - performance.now();
      await withTimeLimit(leftMS, outcomeUnknown, session.commitTransaction());
      commitsLeft--;
    } catch (error) {
      if (codeOf(error) === MAX_TIME_EXPIRED) throw outcomeUnknown(error);
      // A retry would ask only for a majority. It could then report success although the caller's
      // own write concern was not met.
      const missedOwnConcern =
        commitsTwice && errorFieldsOf(error).name === 'MongoWriteConcernError';
      if (missedOwnConcern) throw error;
      const mayRetry = errorFieldsOf(error).hasErrorLabel?.('UnknownTransactionCommitResult');
      if (!mayRetry) throw error;
      // If the server has refused this try, `endAfterFailedCommit` may prove that nothing is
      // stored. It can't do that if the deadline cuts a later try off before its answer. So after a
      // refusal, another try is sent only while a tenth of the time limit is left.
      const isRefusal = error instanceof sequence.connection.base.mongo.MongoServerError;
      const timeForTry = RETRY_MS + (isRefusal ? limitMS / 10 : 0);
      if (performance.now() + timeForTry >= deadline) throw outcomeUnknown(error);
      await sleep(RETRY_MS);
    }
  }
}

/** Ends the session, and aborts the transaction if it is still open. */
export async function endSession(sequence: Sequence, session: ClientSession): Promise<void> {
  if (!session.inTransaction()) return session.endSession();
  const end = async (): Promise<void> => {
    // The driver's abort also changes the session's state, so that no late command of this attempt
    // is sent.
    await session.abortTransaction().catch(() => undefined);
    await session.endSession();
  };
  await waitUpTo(timeToTidyUp(sequence), end());
}

/**
 * Ends the session after a commit that has failed. The driver sends no abort then, even if the
 * commit never arrived, and the counter would stay held until the transaction expires.
 *
 * It gives true only if nothing can have been stored: the server has refused the commit, and has
 * then confirmed that the transaction is aborted.
 */
export async function endAfterFailedCommit(
  sequence: Sequence,
  session: ClientSession,
  commitError: unknown,
): Promise<boolean> {
  let isAborted = false;
  const end = async (): Promise<void> => {
    isAborted = await abortAfterCommit(sequence, session);
    await session.endSession();
  };
  await waitUpTo(timeToTidyUp(sequence), end());
  // A commit that got no answer may have reached another primary, of which this one knows nothing.
  const lastAnswer =
    codeOf(commitError) === 'TIMEOUT' ? errorFieldsOf(commitError).cause : commitError;
  return isAborted && lastAnswer instanceof sequence.connection.base.mongo.MongoServerError;
}

/** The caller is waiting for its error, so ending a session gets only a little time. */
function timeToTidyUp({ definition }: Sequence): number {
  return Math.min(1000, definition.timeoutMS / 10);
}

/**
 * Sends an abort without the driver's help, and tells whether the transaction is now aborted. A
 * commit that lost its connection has cleared the pool, which may fail this command too, so it is
 * retried. Any answer from the server is final.
 */
async function abortAfterCommit(
  { connection }: Sequence,
  session: ClientSession,
): Promise<boolean> {
  const admin = connection.getClient().db('admin');
  for (let tries = 1; tries <= ABORT_TRIES; tries++) {
    try {
      await admin.command({ abortTransaction: 1 }, { session });
      return true;
    } catch (error) {
      const isAnswer = error instanceof connection.base.mongo.MongoServerError;
      if (isAnswer) return codeOf(error) === NO_SUCH_TRANSACTION;
      await sleep(RETRY_MS * tries);
    }
  }
  return false;
}
