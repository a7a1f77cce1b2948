import type { mongo } from 'mongoose';
import { untyped } from './types';

/**
 * `readBufferedDocuments`, for a cursor of which no single document was read. The driver decodes
 * each document by itself, which is most of a scan's time and garbage. This decodes the whole reply.
 */
export function takeBatch<Item>(cursor: mongo.AbstractCursor<Item>): Item[] {
  const { documents: reply, deserializationOptions } = untyped(cursor);
  const { firstBatch, nextBatch: batch = firstBatch } =
    reply?.toObject?.(deserializationOptions).cursor ?? {};
  if (batch?.length !== cursor.bufferedCount() || !reply.clear)
    return cursor.readBufferedDocuments();
  reply.clear();
  return batch;
}
