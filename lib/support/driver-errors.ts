import type { mongo } from 'mongoose';
import { untyped } from '../seams/types';

export const COLLECTION_EXISTS = 48;
export const MAX_TIME_EXPIRED = 50;
export const WRITE_CONFLICT = 112;
export const DOCUMENT_INVALID = 121;
export const NO_SUCH_TRANSACTION = 251;
export const DUPLICATE_KEY = 11000;

export function codeOf(error: unknown): unknown {
  return untyped(error)?.code;
}

/** What a bulk write did before it failed. */
export function bulkResultOf(error: unknown): mongo.BulkWriteResult | undefined {
  const result = untyped(error)?.result;
  return result?.getWriteErrors ? result : undefined;
}
