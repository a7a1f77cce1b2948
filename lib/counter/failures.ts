/** The errors of a counter that gives no answer, or that the server can't hold. */
import type { Connection } from 'mongoose';
import { sequenceError, type SequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { hasWritableServer, isPoolFull } from '../seams/servers';

export function timedOut(
  { name, definition, connection }: Sequence,
  cause?: unknown,
): SequenceError {
  return sequenceError(
    'TIMEOUT',
    name,
    `the counter gave no answer within ${definition.timeoutMS} ms. ${likelyCause(connection)}`,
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

export function scopeTooLarge({ name }: Sequence, cause: unknown): SequenceError {
  return sequenceError(
    'INVALID_ARGUMENT',
    name,
    'a scope value is too large for the server, which takes commands of up to 16 MB. Count by an id or a short key.',
    cause,
  );
}
