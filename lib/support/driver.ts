import type { ClientSession, Connection, mongo } from 'mongoose';
import type { Data } from './data';

export const COLLECTION_EXISTS = 48;
export const MAX_TIME_EXPIRED = 50;
export const WRITE_CONFLICT = 112;
export const DOCUMENT_INVALID = 121;
export const NO_SUCH_TRANSACTION = 251;
export const DUPLICATE_KEY = 11000;

/** What the driver's errors may have. Anything can be thrown, so each is optional. */
interface ErrorFields
  extends
    Partial<Error>,
    Partial<
      Pick<
        mongo.MongoServerError,
        'code' | 'codeName' | 'errInfo' | 'errorLabels' | 'errorResponse' | 'hasErrorLabel'
      >
    > {
  keyPattern?: Data;
  result?: mongo.BulkWriteResult;
}

export function fieldsOf(error: unknown): ErrorFields {
  return error ?? {};
}

export function codeOf(error: unknown): unknown {
  // With `promoteValues: false`, the server's code is an Int32.
  return fieldsOf(error).code?.valueOf();
}

/** What a bulk write did before it failed. */
export function bulkResultOf(error: unknown): mongo.BulkWriteResult | undefined {
  const result = fieldsOf(error).result;
  return result?.getWriteErrors ? result : undefined;
}

/** Mongoose takes any bulk error for a partial write of the caller's documents, so a counter's must not be one. */
export function withoutBulkResult({ base: { mongo } }: Connection, error: unknown): unknown {
  if (!bulkResultOf(error)) return error;
  const { errorResponse, message, code, codeName, errInfo, errorLabels } = fieldsOf(error);
  if (errorResponse instanceof mongo.MongoError && !bulkResultOf(errorResponse))
    return errorResponse;
  return new mongo.MongoServerError({ message, code, codeName, errInfo, errorLabels });
}

/** Whether a command was beyond 16 MB, for the server or already for the driver's buffer. */
export function isTooLarge(error: unknown): boolean {
  const { code = '', name, message = '' } = fieldsOf(error);
  return (
    [10334, 17419, 17420, 'ERR_OUT_OF_RANGE'].includes(code) ||
    (name === 'RangeError' && /offset|bounds/i.test(message)) ||
    (name === 'MongoInvalidArgumentError' && /larger than the maximum/.test(message))
  );
}

/** Whether the transaction has aborted, and may succeed if it runs again. */
export function isTransient(error: unknown): boolean {
  return Boolean(fieldsOf(error).hasErrorLabel?.('TransientTransactionError'));
}

/** Options for a read that must see the latest write, whatever the connection's defaults. */
export function freshRead(
  session?: ClientSession,
): Pick<mongo.FindOptions, 'session' | 'readPreference' | 'readConcern'> {
  if (session?.inTransaction()) return { session, readPreference: 'primary' };
  return { session, readPreference: 'primary', readConcern: { level: 'local' } };
}
