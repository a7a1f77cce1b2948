import type { Connection, mongo } from 'mongoose';
import { untyped } from '../seams/types';

export const COLLECTION_EXISTS = 48;
export const MAX_TIME_EXPIRED = 50;
export const WRITE_CONFLICT = 112;
export const DOCUMENT_INVALID = 121;
export const NO_SUCH_TRANSACTION = 251;
export const DUPLICATE_KEY = 11000;

export function codeOf(error: unknown): unknown {
  // With `promoteValues: false`, the server's code is an Int32.
  return untyped(error)?.code?.valueOf();
}

/** What a bulk write did before it failed. */
export function bulkResultOf(error: unknown): mongo.BulkWriteResult | undefined {
  const result = untyped(error)?.result;
  return result?.getWriteErrors ? result : undefined;
}

/** Mongoose takes any bulk error for a partial write of the caller's documents, so a counter's must not be one. */
export function withoutBulkResult({ base: { mongo } }: Connection, error: unknown): unknown {
  if (!bulkResultOf(error)) return error;
  const { errorResponse, message, code, codeName, errInfo, errorLabels } = untyped(error);
  if (errorResponse instanceof mongo.MongoError && !bulkResultOf(errorResponse))
    return errorResponse;
  return new mongo.MongoServerError({ message, code, codeName, errInfo, errorLabels });
}

/** Whether a command was beyond 16 MB, for the server or already for the driver's buffer. */
export function isTooLarge(error: unknown): boolean {
  const { code, name, message } = Object(error);
  return (
    [10334, 17419, 17420, 'ERR_OUT_OF_RANGE'].includes(code) ||
    (name === 'RangeError' && /offset|bounds/i.test(message)) ||
    (name === 'MongoInvalidArgumentError' && /larger than the maximum/.test(message))
  );
}

/** Whether the transaction has aborted, and may succeed if it runs again. */
export function isTransient(error: unknown): boolean {
  return Boolean(untyped(error)?.hasErrorLabel?.('TransientTransactionError'));
}
