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
  /** Its native collection. */
  readonly collection: Collection;
  readonly options: Data &
    Pick<mongo.FindOptions, 'session' | 'let' | 'projection'> & {
      writeConcern?: mongo.WriteConcernSettings;
    };
  /** By now Mongoose has put an ambient session into the options too. */
  readonly session?: ClientSession;
  /** Those of a bulk write. */
  readonly operations?: readonly unknown[];
}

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

/** For the plugin's own reads during a call. They keep the caller's time limit. */
export function lookUpOptions({ session, options }: DriverCall): mongo.FindOptions {
  const limits = Object.entries(options).filter(([name]) => /^(maxTimeMS|timeoutMS)$/.test(name));
  return { ...freshRead(session), ...Object.fromEntries(limits) };
}

/** With `w: 0`, the server doesn't say whether a filter matched. */
export function isUnacknowledged({ model, options, session }: DriverCall): boolean {
  if (session?.inTransaction()) return false;
  const { w } = options.writeConcern ?? options;
  return (w ?? model.db.getClient()?.writeConcern?.w) === 0;
}

/** Each method, and the one that sends it as an update. */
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
