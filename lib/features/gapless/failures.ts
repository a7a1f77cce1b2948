/** The errors of a transaction that the plugin has opened. */
import { SequenceError, sequenceError } from '../../errors';
import type { Sequence } from '../../schema/sequences';
import { sourceDocumentOf } from '../../seams/bulk-documents';
import { untyped } from '../../seams/types';
import {
  bulkResultOf,
  codeOf,
  fieldsOf,
  NO_SUCH_TRANSACTION,
  withoutBulkResult,
  WRITE_CONFLICT,
} from '../../support/driver-errors';
import { isContainer } from '../../support/paths';
import type { DriverCall } from '../../writes/call';

const LIFETIME_EXCEEDED = 290;
const NOT_SUPPORTED_IN_TRANSACTION = 263;

/** The server's limit on a transaction is given in whole seconds. */
export function hasExpired(error: unknown, attemptMS: number): boolean {
  return (
    attemptMS >= 1000 && [NO_SUCH_TRANSACTION, LIFETIME_EXCEEDED].includes(Number(codeOf(error)))
  );
}

export function expired({ name }: Sequence, cause: unknown): SequenceError {
  return sequenceError(
    'TIMEOUT',
    name,
    'the server ended the transaction twice before it could commit, as it does after transactionLifetimeLimitSeconds (60 by default). Nothing was written. Do less in one transaction.',
    cause,
  );
}

export function keptFailing(sequence: Sequence, cause: unknown): SequenceError {
  const { name, definition } = sequence;
  if (hasExpired(cause, definition.timeoutMS)) return expired(sequence, cause);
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
export function explained({ name, definition }: Sequence, error: unknown): unknown {
  const { code, message = '' } = fieldsOf(error);
  const isOfCollection =
    /time-?series|capped/i.test(message) &&
    (code === NOT_SUPPORTED_IN_TRANSACTION || /transaction/i.test(message));
  if (!definition.gapless || !isOfCollection || error instanceof SequenceError) return error;
  return sequenceError(
    'UNSUPPORTED',
    name,
    'a gapless number needs a transaction, and the server allows none on a time-series or capped collection. Nothing was written. Remove "gapless", or use an ordinary collection.',
    error,
  );
}

/**
 * A bulk error counts the writes before the one that failed, and Mongoose takes each operation
 * without an error of its own for written. After an abort, none is.
 */
export function withNothingWritten(
  { model, options, operations = [] }: DriverCall,
  error: unknown,
): unknown {
  const [first] = bulkResultOf(error)?.getWriteErrors() ?? [];
  if (!first) return withoutBulkResult(model.collection.conn, error);
  const { MongoBulkWriteError } = model.base.mongo;
  const { code, errmsg, errInfo, index } = first;
  const result = {
    insertedCount: 0,
    matchedCount: 0,
    modifiedCount: 0,
    deletedCount: 0,
    upsertedCount: 0,
    insertedIds: {},
    upsertedIds: {},
  };
  const aborted = {
    code: NO_SUCH_TRANSACTION,
    errmsg: `Not written, because operation ${index} failed and the write is all or nothing.`,
  };
  const all = [...operations.keys()];
  // The cause comes first, except for an ordered `bulkSave`: that takes all before the first error for saved.
  const isOfDocuments = (operation: unknown): boolean =>
    isContainer(operation) &&
    Object.values(operation).some((spec) => isContainer(spec) && sourceDocumentOf(spec));
  const isInOrder = options.ordered !== false && operations.some(isOfDocuments);
  const writeErrors = (isInOrder ? all : [index, ...all.filter((other) => other !== index)]).map(
    (at) => {
      const { insertOne, updateOne } = untyped(operations[at]);
      // Early Mongoose 8 finds a document of `bulkSave` by its `_id`.
      const op =
        at === index
          ? first.getOperation()
          : { _id: insertOne?.document?._id, q: updateOne?.filter ?? {} };
      const err = { ...(at === index ? { code, errmsg, errInfo } : aborted), index: at, op };
      return { ...err, err };
    },
  );
  const bulkError = new MongoBulkWriteError(
    Object({ message: errmsg, code, writeErrors }),
    Object(result),
  );
  return Object.assign(bulkError, { errInfo, index, cause: error });
}
