/** The errors of a transaction that the plugin has opened. */
import { SequenceError, sequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { codeOf, fieldsOf, NO_SUCH_TRANSACTION, WRITE_CONFLICT } from '../support/driver';

const LIFETIME_EXCEEDED = 290;
const NOT_SUPPORTED_IN_TRANSACTION = 263;

/** The server's limit on a transaction is given in whole seconds. */
export function hasExpired(error: unknown, attemptMS: number): boolean {
  return (
    attemptMS >= 1000 && [NO_SUCH_TRANSACTION, LIFETIME_EXCEEDED].includes(Number(codeOf(error)))
  );
}

export function expiredTwice({ name }: Sequence, cause: unknown): SequenceError {
  return sequenceError(
    'TIMEOUT',
    name,
    'the server ended the transaction twice before it could commit, as it does after transactionLifetimeLimitSeconds (60 by default). Nothing was written. Do less in one transaction.',
    cause,
  );
}

export function keptFailing(sequence: Sequence, cause: unknown): SequenceError {
  const { name, definition } = sequence;
  if (hasExpired(cause, definition.timeoutMS)) return expiredTwice(sequence, cause);
  const why =
    codeOf(cause) === WRITE_CONFLICT
      ? 'Another transaction holds a document or a unique key that it writes. End that one, and try again.'
      : `The last error was: ${fieldsOf(cause).message}`;
  return sequenceError(
    'TIMEOUT',
    name,
    `the transaction could not commit within ${definition.timeoutMS} ms, and nothing was written. ${why}`,
    cause,
  );
}

/** The server's own error doesn't say that it was the plugin which opened a transaction. */
export function explainUnsupportedCollection({ name, definition }: Sequence, error: unknown): unknown {
  const { message = '' } = fieldsOf(error);
  const isOfCollection =
    /time-?series|capped/i.test(message) &&
    (codeOf(error) === NOT_SUPPORTED_IN_TRANSACTION || /transaction/i.test(message));
  if (!definition.gapless || !isOfCollection || error instanceof SequenceError) return error;
  return sequenceError(
    'UNSUPPORTED',
    name,
    'a gapless number needs a transaction, and the server allows none on a time-series or capped collection. Nothing was written. Remove "gapless", or use an ordinary collection.',
    error,
  );
}
