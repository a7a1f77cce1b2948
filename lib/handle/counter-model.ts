import mongoose, { type ClientSession, type Connection, type Model } from 'mongoose';
import { sequenceError } from '../errors';
import { type Sequence } from '../model/sequence';
import { bind } from '../model/sequences';
import { sequencesNamed } from '../model/series';
import { draw } from '../numbering/draw';
import { targetIn } from '../numbering/target';
import { aCollectionName } from '../options/option-table';
import { DEFAULTS } from '../options/options';
import { resolveOptions } from '../options/resolve-options';
import { shieldFromGlobalPlugins } from '../seams/schemas';
import { untyped, type AnyModel } from '../seams/types';
import { getOrCreate } from '../support/maps';
import { aSession, aText, problemWith, problemWithOptions, type Rule } from '../support/rules';
import { Attempt } from '../transactions/attempt';

/** A stored counter, in format version 1. */
export interface CounterDocument {
  /** `name`, `name|{scope}` or `name|{scope}|period`. */
  _id: string;
  /** The last value issued. */
  last: bigint;
  /** The first value that it issued, or will issue. */
  first?: bigint;
}

/** The options of `Counter.increment`. */
export interface IncrementOptions {
  /** How far to move the counter. Default: 1. */
  by?: number;
  /** Increment inside this session's transaction, so that an abort undoes it. */
  session?: ClientSession | null;
}

/** The model of a collection of counters. */
export interface CounterModel extends Model<CounterDocument> {
  /** Atomically moves the counter of an unscoped sequence, and gives its new value. */
  increment(name: string, options?: IncrementOptions): Promise<number>;
}

/** Kept on the connection, so that a reloaded copy of this module finds the same models. */
const MODELS = Symbol.for('mongoose-nextval.counterModels');

const aConnection: Rule = {
  expected: 'a Mongoose connection, such as mongoose.connection or Model.db',
  accepts: (value) => typeof (value as Partial<Connection> | null)?.useDb === 'function',
};

const INCREMENT_RULES = {
  by: {
    expected: 'a whole number other than 0',
    accepts: (by: unknown) => Number.isSafeInteger(by) && by !== 0,
  },
  session: aSession,
};

/**
 * The shared `Counter` model: one for each connection and collection.
 *
 * @example
 * await counterModel().increment('item_id'); // 1
 * await counterModel().increment('item_id', { by: 10 }); // 11
 */
export function counterModel(
  connection: Connection = mongoose.connection,
  collection: string = DEFAULTS.counterCollection,
): CounterModel {
  const problem =
    problemWith('connection', connection, aConnection) ??
    problemWith('collection', collection, aCollectionName);
  if (problem) throw sequenceError('INVALID_ARGUMENT', 'counterModel()', problem);
  const models: Map<string, CounterModel> = (untyped(connection)[MODELS] ??= new Map());
  return getOrCreate(models, collection, () => compile(connection, collection));
}

function compile(connection: Connection, collection: string): CounterModel {
  const schema = new connection.base.Schema(
    { _id: String, last: BigInt, first: BigInt },
    {
      versionKey: false,
      autoCreate: false,
      autoIndex: false,
      statics: { increment: incrementByName },
    },
  );
  shieldFromGlobalPlugins(schema);
  const name = `NextvalCounter(${collection})`;
  const model = connection.model(name, schema, collection);
  // Left listed, it would have its shard key's index dropped by connection.syncIndexes().
  Reflect.deleteProperty(connection.models, name);
  return model as unknown as CounterModel;
}

async function incrementByName(
  this: CounterModel,
  name: string,
  options: IncrementOptions = {},
): Promise<number> {
  const problem = problemWith('name', name, aText) ?? problemWithOptions(options, INCREMENT_RULES);
  if (problem) throw sequenceError('INVALID_ARGUMENT', String(name), problem);
  const { by = 1 } = options;
  const sequence = sequenceNamed(this, name, by > 0 ? 1 : -1);
  const { counter } = await targetIn(sequence, () => ({ scope: [], period: null }), {});
  const request = { counter, count: Math.abs(by) };
  const base = await (Attempt.of(options.session)?.draw(request) ?? draw(request, {}));
  return Number(base) + by;
}

/** A sequence that is stored in no document, and goes one way in steps of 1. */
function sequenceNamed(Counter: CounterModel, name: string, step: number): Sequence {
  const counterCollection = Counter.collection.collectionName;
  const options = { field: 'last', name, start: step, step, counterCollection, autoSeed: false };
  const definition = resolveOptions(options, () => undefined);
  // Creating a model's counter at 0 would stop it from ever being seeded.
  const seededFrom = sequencesNamed(Counter.db, name, counterCollection).find(
    ({ scope, definition }) => scope.length === 0 && !definition.reset,
  );
  const declared = { definition, schema: Counter.schema, containers: [] };
  return { ...bind(Counter as unknown as AnyModel, declared), seededFrom };
}
