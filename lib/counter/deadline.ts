import type { ClientSession, Connection } from 'mongoose';
import { sequenceError, type SequenceError } from '../errors';
import { hasWritableServer, isPoolFull } from '../seams/servers';
import { codeOf, MAX_TIME_EXPIRED } from '../support/driver-errors';
import { sleep, within } from '../support/timers';
import type { CounterSource } from './counter';

const ATTEMPTS = 4;
const BACKOFF_MS = 25;

/** The server's codes for a shutdown, an election or an unreachable node. */
const FAILOVER_CODES = new Set([
  6, 7, 89, 91, 133, 134, 189, 262, 9001, 10107, 11600, 11602, 13435, 13436,
]);

export function timedOut(
  { name, timeoutMS, connection }: CounterSource,
  cause?: unknown,
): SequenceError {
  return sequenceError(
    'TIMEOUT',
    name,
    `the counter gave no answer within ${timeoutMS} ms. ${likelyCause(connection)}`,
    cause,
  );
}

function likelyCause(connection: Connection): string {
  if (
    connection.readyState !== connection.base.STATES.connected ||
    !hasWritableServer(connection)
  ) {
    return 'There is no connection to a primary. Check that mongoose.connect() was called, and that the database is up.';
  }
  if (isPoolFull(connection)) {
    return 'All connections of the pool are in use. Raise "maxPoolSize", or end the operations that hold them.';
  }
  return 'If a transaction holds the counter, end it. On a large collection, run seed() once. Otherwise check that a majority of the database is up, or raise "timeoutMS".';
}

/** The driver retries only some of the writes in flight when a primary dies, and labels no others. */
function isFailover({ connection }: CounterSource, error: unknown): boolean {
  const { MongoNetworkError } = connection.base.mongo;
  const cause = Object(error).errorResponse;
  return (
    [error, cause].some((e) => e instanceof MongoNetworkError) ||
    FAILOVER_CODES.has(Number(codeOf(error)))
  );
}

/**
 * Runs a counter operation within `timeoutMS`. `work` passes `timeLeft()` to the server as
 * `maxTimeMS`, which also ends a wait for a counter that a transaction holds. A repeated increment
 * draws anew, so a lost reply costs a gap and never a duplicate. A transaction is retried whole by
 * its owner, and not here.
 */
export function withDeadline<T>(
  source: CounterSource,
  transaction: ClientSession | undefined,
  work: (timeLeft: () => number) => Promise<T>,
): Promise<T> {
  const deadline = performance.now() + source.timeoutMS;
  const timeLeft = (): number => {
    const left = Math.ceil(deadline - performance.now());
    if (left <= 0) throw timedOut(source);
    return left;
  };
  const attempts = async (): Promise<T> => {
    for (let attempt = 1; ; attempt++) {
      try {
        return await work(timeLeft);
      } catch (error) {
        if (codeOf(error) === MAX_TIME_EXPIRED) throw timedOut(source, error);
        if (transaction || attempt === ATTEMPTS || !isFailover(source, error)) throw error;
        await sleep(BACKOFF_MS * attempt);
      }
    }
  };
  // The server's clock doesn't cover waiting for a connection or for a primary.
  return within(source.timeoutMS, () => timedOut(source), attempts());
}
