/** Describes a write at the point where Mongoose hands it to the driver, with its options. */
import type { ClientSession, mongo } from 'mongoose';
import type { WriteContext } from '../../model/context';
import { callOptionsIn } from '../../numbering/call-options';
import { type AnyModel, type Collection } from '../../seams/types';
import type { Data } from '../../support/data';
import { freshRead } from '../../support/driver';

/** A write as Mongoose hands it to the driver. */
export interface DriverCall extends WriteContext {
  /** The model that was called. */
  readonly model: AnyModel;
  /** The driver's collection for that model. */
  readonly collection: Collection;
  readonly options: Data &
    Pick<mongo.FindOptions, 'session' | 'let' | 'projection'> & {
      writeConcern?: mongo.WriteConcernSettings;
    };
  /** The call's session, which may be one that Mongoose took from `AsyncLocalStorage`. */
  readonly session?: ClientSession;
  /** The operations, if the call is a bulk write or an `insertMany`. */
  readonly operations?: readonly unknown[];
}

/** Describes a call, and takes the plugin's own options out of those that the driver gets. */
export function callOf(model: AnyModel, collection: Collection, given: Data): DriverCall {
  const options: DriverCall['options'] = { ...given };
  delete options.explicit;
  delete options.renumber;
  const { explicit, renumber } = callOptionsIn(model, given);
  return {
    model,
    collection,
    options,
    session: options.session ?? undefined,
    explicit,
    renumber,
    memo: new Map(),
  };
}

/**
 * Gives the options for the plugin's own reads during a call. They keep the caller's time limit.
 */
export function lookUpOptions({ session, options }: DriverCall): mongo.FindOptions {
  const limits = Object.entries(options).filter(([name]) => /^(maxTimeMS|timeoutMS)$/.test(name));
  return { ...freshRead(session), ...Object.fromEntries(limits) };
}

/** Whether the write has `w: 0`, with which the server doesn't say whether a filter matched. */
export function isUnacknowledged({ model, options, session }: DriverCall): boolean {
  if (session?.inTransaction()) return false;
  const { w } = options.writeConcern ?? options;
  return (w ?? model.db.getClient()?.writeConcern?.w) === 0;
}

/**
 * Maps each query method to the one that sends the same write as an update. It is needed when the
 * plugin turns a replacement into an update. A method that takes an update maps to itself.
 */
export const QUERY_METHODS = {
  updateOne: 'updateOne',
  updateMany: 'updateMany',
  findOneAndUpdate: 'findOneAndUpdate',
  replaceOne: 'updateOne',
  findOneAndReplace: 'findOneAndUpdate',
} as const;

export type QueryMethod = keyof typeof QUERY_METHODS;

/** What the server says of an update or a bulk write. */
export type WriteResult = Partial<
  Pick<
    mongo.BulkWriteResult,
    | 'insertedCount'
    | 'matchedCount'
    | 'modifiedCount'
    | 'upsertedCount'
    | 'insertedIds'
    | 'upsertedIds'
  >
>;
