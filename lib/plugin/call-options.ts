/** Tells TypeScript that Mongoose's writes take `explicit` and `renumber`. */
import type { Explicit } from '../options/options';

/** What the plugin adds to the options of `save`, `create`, `insertMany`, updates and bulk writes. */
export interface CallOptions {
  /**
   * What to do if this call gives a numbered field a value of its own. By default, each sequence
   * follows its own `explicit` option.
   *
   * @example
   * // Store an imported number as it is.
   * await Invoice.create([{ number: 'INV-2026-00500' }], { explicit: 'keep' });
   */
  explicit?: Explicit;
  /**
   * What to do if this call puts a numbered document into another series, for example by changing
   * its scope.
   *
   * - `true` gives the document a new number in that series.
   * - `false` lets it take its old number along.
   * - A field, or a list of fields, means `true` for those and `false` for the others.
   *
   * Without this option, a change of scope fails with `SCOPE_CHANGED`.
   *
   * @example
   * await invoice.set({ project: 'API' }).save({ renumber: true });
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
