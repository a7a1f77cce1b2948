/** Tells TypeScript that Mongoose's writes take `explicit` and `renumber`. */
import type { Explicit } from '../options/options';

/** What the plugin adds to the options of `save`, `create`, `insertMany`, updates and bulk writes. */
export interface CallOptions {
  /** What to do where this call gives a numbered field a value. Default: each sequence's own `explicit`. */
  explicit?: Explicit;
  /**
   * What to do where this call puts a numbered document into another series. `true` gives it a new
   * number there, and `false` takes the old number along. A field, or a list of fields, means `true`
   * for those and `false` for the others. Without it, a change of scope fails with `SCOPE_CHANGED`.
   *
   * @example
   * await ticket.set({ project: 'API' }).save({ renumber: true });
   */
  renumber?: boolean | string | readonly string[];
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
