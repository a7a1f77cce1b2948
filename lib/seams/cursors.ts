/** Reads a cursor's batch faster than the driver's public methods do. */
import type { mongo } from 'mongoose';
import { untyped } from './types';

/**
 * Takes the documents that the cursor has buffered, as `readBufferedDocuments()` does. The driver
 * decodes each document by itself, which is most of a scan's time and garbage. This decodes the
 * server's whole reply at once. If a document of the batch was already read, or the driver keeps
 * its reply in another way, the public method does the work.
 */
export function takeBatch<Item>(cursor: mongo.AbstractCursor<Item>): Item[] {
  const { documents: reply, deserializationOptions } = untyped(cursor);
  const decoded = reply?.toObject?.(deserializationOptions).cursor;
  const batch = decoded?.nextBatch ?? decoded?.firstBatch;
  const isWholeBatch = batch?.length === cursor.bufferedCount();
  if (!isWholeBatch || !reply.clear) return cursor.readBufferedDocuments();
  reply.clear();
  return batch;
}
