/** The errors of a transaction that the plugin has opened. */
import { SequenceError, sequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { codeOf, errorFieldsOf, NO_SUCH_TRANSACTION, WRITE_CONFLICT } from '../support/driver';

const LIFETIME_EXCEEDED = 290;
const NOT_SUPPORTED_IN_TRANSACTION = 263;

/**
 * Tells whether the server may have ended an attempt for taking too long. The server's
 * `transactionLifetimeLimitSeconds` is at least 1, so an attempt that took less than a second has
 * ended for another reason.
 */
export function hasExpired(error: unknown, attemptMS: number): boolean {
  return (
    attemptMS >= 1000 && [NO_SUCH_TRANSACTION, LIFETIME_EXCEEDED].includes(Number(codeOf(error)))
  );
}

/** Makes the error for a transaction that takes longer than the server allows. */
export function expiredTwice({ name }: Sequence, cause: unknown): SequenceError {
  return sequenceError(
    'TIMEOUT',
    name,
    'the server ended the transaction twice before it could commit, as it does after transactionLifetimeLimitSeconds (60 by default). Nothing was written. Do less in one transaction.',
    cause,
  );
}

/**
 * Makes the error for a transaction that was retried until `timeoutMS` had passed. If the last
 * error has the code of an expiry and `timeoutMS` is a second or more, it reports an expiry.
 */
export function keptFailing(sequence: Sequence, cause: unknown): SequenceError {
  const { name, definition } = sequence;
  if (hasExpired(cause, definition.timeoutMS)) return expiredTwice(sequence, cause);
  const why =
    codeOf(cause) === WRITE_CONFLICT
      ? 'Another transaction holds a document or a unique key that it writes. End that one, and try again.'
      : `The last error was: ${errorFieldsOf(cause).message}`;
  return sequenceError(
    'TIMEOUT',
    name,
    `the transaction could not commit within ${definition.timeoutMS} ms, and nothing was written. ${why}`,
    cause,
  );
}

/**
 * Replaces the server's refusal of a transaction on a time-series or capped collection, which
 * doesn't say that it was the plugin that opened one. Any other error is returned as it is.
 */
export function explainUnsupportedCollection(
  { name, definition }: Sequence,
  error: unknown,
): unknown {
  const { message = '' } = errorFieldsOf(error);
  const isAboutCollection =
    /time-?series|capped/i.test(message) &&
    (codeOf(error) === NOT_SUPPORTED_IN_TRANSACTION || /transaction/i.test(message));
  if (!definition.gapless || !isAboutCollection || error instanceof SequenceError) return error;
  return sequenceError(
    'UNSUPPORTED',
    name,
    'a gapless number needs a transaction, and the server allows none on a time-series or capped collection. Nothing was written. Remove "gapless", or use an ordinary collection.',
    error,
  );
}
