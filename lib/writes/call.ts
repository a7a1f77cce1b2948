import type { ClientSession } from 'mongoose';
import { SettingsOfWrite } from '../schema/settings';
import { untyped, type AnyModel, type Collection } from '../seams/types';
import type { Data } from '../support/data';

/** A write as Mongoose hands it to the driver. */
export interface Call {
  /** The model that was called. */
  readonly model: AnyModel;
  /** Its native collection. */
  readonly collection: Collection;
  readonly options: Data;
  /** By now Mongoose has put an ambient session into the options too. */
  readonly session?: ClientSession;
  readonly settings: SettingsOfWrite;
}

export function callOf(model: AnyModel, collection: Collection, options: Data): Call {
  return {
    model,
    collection,
    options,
    session: untyped(options).session ?? undefined,
    settings: new SettingsOfWrite(),
  };
}

/** With `w: 0`, the server doesn't say whether a filter matched. */
export function isUnacknowledged({ model, options, session }: Call): boolean {
  if (session?.inTransaction()) return false;
  const { w } = untyped(options.writeConcern ?? options);
  return (w ?? model.db.getClient()?.writeConcern?.w) === 0;
}
