/** How the plugin's transactions begin and end, each step within a time limit. */
import type { ClientSession, mongo } from 'mongoose';
import { timedOut } from '../counter/command';
import { sequenceError, type SequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { gaveUpBuffering } from '../seams/servers';
import { withoutUndefined } from '../support/data';
import { codeOf, fieldsOf, MAX_TIME_EXPIRED, NO_SUCH_TRANSACTION } from '../support/driver';
import { sleep, waitUpTo, withTimeLimit } from '../support/timers';

/** What a transaction is started with, and whether one commit is enough. */
export interface Durability {
  readonly options: mongo.TransactionOptions;
  /** A number or a tag can be weaker than a majority. The driver sends a second commit with `w: 'majority'`. */
  readonly commitsTwice: boolean;
}

/** At least as durable as a majority, and as the write or else the connection asks. */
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
  const writeConcern: mongo.WriteConcernSettings = {
    w: commitsTwice ? w : 'majority',
    ...(journal && { journal }),
    ...((wtimeoutMS ?? commitsTwice) && { wtimeoutMS: wtimeoutMS ?? definition.timeoutMS }),
  };
  return { options: { writeConcern }, commitsTwice };
}

export async function startSession(sequence: Sequence, limitMS: number): Promise<ClientSession> {
  const { connection } = sequence;
  // After a network error, Mongoose would hold the call back until the driver's next heartbeat.
  if (connection.db) return connection.getClient().startSession();
  const starting = connection.startSession().catch((error) => {
    throw gaveUpBuffering(error) ? timedOut(sequence, error) : error;
  });
  return withTimeLimit(limitMS, () => timedOut(sequence), starting).catch((error) => {
    starting.then((session) => session.endSession()).catch(() => undefined);
    throw error;
  });
}

/** Tries again while the result is unknown, but no longer than `limitMS`. */
export async function commit(
  sequence: Sequence,
  session: ClientSession,
  { commitsTwice }: Durability,
  limitMS: number,
): Promise<void> {
  const deadline = performance.now() + limitMS;
  const unknown = (cause?: unknown): SequenceError =>
    sequenceError(
      'TIMEOUT',
      sequence.name,
      `the commit was not confirmed within ${sequence.definition.timeoutMS} ms, so its outcome is unknown: the write may be stored. Check that a majority of the database is up. Saving the same document again stores it once.`,
      cause,
    );
  for (let left = commitsTwice ? 2 : 1; left > 0;) {
    try {
      await withTimeLimit(deadline - performance.now(), unknown, session.commitTransaction());
      left--;
    } catch (error) {
      // A retry would drop the caller's own concern, and report less than was asked as success.
      const isFinal = commitsTwice && fieldsOf(error).name === 'MongoWriteConcernError';
      if (codeOf(error) === MAX_TIME_EXPIRED) throw unknown(error);
      if (isFinal || !fieldsOf(error).hasErrorLabel?.('UnknownTransactionCommitResult'))
        throw error;
      if (performance.now() + RETRY_MS >= deadline) throw unknown(error);
      await sleep(RETRY_MS);
    }
  }
}

const RETRY_MS = 10;

/** Ends the session, and aborts the transaction if it is still open. */
export async function endSession(sequence: Sequence, session: ClientSession): Promise<void> {
  if (!session.inTransaction()) return session.endSession();
  const end = async (): Promise<void> => {
    // The driver's abort also changes the session's state, so that no late command of this attempt is sent.
    await session.abortTransaction().catch(() => undefined);
    await session.endSession();
  };
  await waitUpTo(timeToTidyUp(sequence), end());
}

/**
 * Ends the session after a commit that has failed. The driver sends no abort then, even if the commit
 * never arrived, and the counter would stay held until the transaction expires.
 *
 * Says whether the server has refused the commit, and then confirmed that the transaction is aborted.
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
  const lastAnswer = codeOf(commitError) === 'TIMEOUT' ? fieldsOf(commitError).cause : commitError;
  return isAborted && lastAnswer instanceof sequence.connection.base.mongo.MongoServerError;
}

function timeToTidyUp({ definition }: Sequence): number {
  return Math.min(1000, definition.timeoutMS / 10);
}

const ABORT_TRIES = 4;

/** The commit's lost connections clear the pool, which may fail this too. Any answer of the server is final. */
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
