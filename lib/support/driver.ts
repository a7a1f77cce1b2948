/** Reads the errors of the MongoDB driver, and gives the options for an up-to-date read. */
import type { ClientSession, Connection, mongo } from 'mongoose';
import type { Data } from './data';

// These are error codes of the server.
export const COLLECTION_EXISTS = 48;
export const MAX_TIME_EXPIRED = 50;
export const WRITE_CONFLICT = 112;
export const DOCUMENT_INVALID = 121;
export const NO_SUCH_TRANSACTION = 251;
export const DUPLICATE_KEY = 11000;

type ServerErrorFields = Pick<
  mongo.MongoServerError,
  'code' | 'codeName' | 'errInfo' | 'errorLabels' | 'errorResponse' | 'hasErrorLabel'
>;

/** The properties that a driver's error may have. Anything can be thrown, so each is optional. */
interface ErrorFields extends Partial<Error>, Partial<ServerErrorFields> {
  keyPattern?: Data;
  result?: mongo.BulkWriteResult;
}

/** Lets the caller read the properties of whatever was thrown, even if that was null. */
export function errorFieldsOf(error: unknown): ErrorFields {
  return error ?? {};
}

/** Returns the error's code as a plain value, which can be compared with `===`. */
export function codeOf(error: unknown): unknown {
  // With `promoteValues: false`, the server's code is an Int32.
  return errorFieldsOf(error).code?.valueOf();
}

/** Returns what a bulk write did before it failed, or undefined for any other kind of error. */
export function bulkResultOf(error: unknown): mongo.BulkWriteResult | undefined {
  const result = errorFieldsOf(error).result;
  return result?.getWriteErrors ? result : undefined;
}

/**
 * Turns the error of a bulk write into an ordinary one, which has no `result`. Any other error is
 * returned as it is.
 *
 * Mongoose takes any bulk error for a partial write of the caller's documents. If a bulk write of
 * counters failed with one during `insertMany`, Mongoose would report documents as inserted that
 * were never sent.
 */
export function withoutBulkResult({ base: { mongo } }: Connection, error: unknown): unknown {
  if (!bulkResultOf(error)) return error;
  const { errorResponse, message, code, codeName, errInfo, errorLabels } = errorFieldsOf(error);
  // When a whole command fails, as on a lost connection, the driver wraps that error in the bulk
  // error. The original is returned, so that its class still tells what went wrong.
  if (errorResponse instanceof mongo.MongoError && !bulkResultOf(errorResponse)) {
    return errorResponse;
  }
  return new mongo.MongoServerError({ message, code, codeName, errInfo, errorLabels });
}

/**
 * The numbers are the server's codes for a document that is too large. The string is Node's code
 * for a write past the end of a buffer, which happens when the driver serializes such a document.
 */
const TOO_LARGE_CODES: unknown[] = [10334, 17419, 17420, 'ERR_OUT_OF_RANGE'];

/** Whether the server or the driver refused a command for being larger than 16 MB. */
export function isTooLarge(error: unknown): boolean {
  const { name, message = '' } = errorFieldsOf(error);
  return (
    TOO_LARGE_CODES.includes(codeOf(error)) ||
    (name === 'RangeError' && /offset|bounds/i.test(message)) ||
    (name === 'MongoInvalidArgumentError' && /larger than the maximum/.test(message))
  );
}

/** Whether the transaction has aborted, and may succeed if it runs again. */
export function isTransient(error: unknown): boolean {
  return Boolean(errorFieldsOf(error).hasErrorLabel?.('TransientTransactionError'));
}

/**
 * Returns options for a read that must see the latest write, whatever the connection's defaults
 * are. Inside a transaction, a command can't have a read concern of its own.
 */
export function freshRead(
  session?: ClientSession,
): Pick<mongo.FindOptions, 'session' | 'readPreference' | 'readConcern'> {
  if (session?.inTransaction()) return { session, readPreference: 'primary' };
  return { session, readPreference: 'primary', readConcern: { level: 'local' } };
}
