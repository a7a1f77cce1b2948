/** Tells TypeScript that Mongoose's writes take `explicit`. */
import type { Explicit } from '../options/options';

/** What the plugin adds to the options of `save`, `create`, `insertMany`, updates and bulk writes. */
export interface CallOptions {
  /** What to do where this call gives a numbered field a value. Default: each sequence's own `explicit`. */
  explicit?: Explicit;
}

/* eslint-disable @typescript-eslint/no-empty-object-type, @typescript-eslint/no-namespace -- that is how declarations merge */
declare module 'mongoose' {
  interface SaveOptions extends CallOptions {}
  interface InsertManyOptions extends CallOptions {}
  interface MongooseBulkWriteOptions extends CallOptions {}
  interface MongooseBulkSaveOptions extends CallOptions {}
  interface QueryOptions extends CallOptions {}
  // `updateOne` and `updateMany` take a closed list of Mongoose's options, and all of the driver's.
  namespace mongo {
    interface UpdateOptions extends CallOptions {}
  }
}
