/**
 * `counterModel()`: an ordinary Mongoose model of the counters' collection, with one extra static,
 * `increment`. It serves applications that want a plain counter which belongs to no field.
 */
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

/**
 * A counter as it is stored in MongoDB. docs/counter-format.md describes the format (version 1).
 */
export interface CounterDocument {
  /** The counter's key: `name`, `name|{scope}` or `name|{scope}|period`. */
  _id: string;
  /** The last number that the counter issued. */
  last: bigint;
  /** The first number that the counter issued, or will issue. */
  first?: bigint;
}

/** The options of `Counter.increment`. */
export interface IncrementOptions {
  /** How much to add. It is a whole number other than 0, and may be negative. Default: 1. */
  by?: number;
  /** Increment inside this session's transaction, so that an abort undoes it. */
  session?: ClientSession | null;
}

/** The model that `counterModel()` returns. Each of its documents is a counter. */
export interface CounterModel extends Model<CounterDocument> {
  /**
   * Atomically adds to the counter with this name, and returns its new value. The counter is
   * created if it doesn't exist. It has no scope and no period.
   *
   * @example
   * const ticketNumber = await counterModel().increment('tickets');
   */
  increment(name: string, options?: IncrementOptions): Promise<number>;
}

/** The models are stored on the connection, so that a reloaded copy of this module finds them. */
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
 * Returns the `Counter` model, for reading the stored counters or for incrementing one by name.
 * Each call with the same connection and collection returns the same model.
 *
 * @param connection The connection that holds the counters. Default: `mongoose.connection`.
 * @param collection The name of their collection, as in the `counterCollection` option.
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
  untyped(connection)[MODELS] ??= new Map();
  const models: Map<string, CounterModel> = untyped(connection)[MODELS];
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
  // connection.syncIndexes() drops the indexes that a listed model's schema doesn't declare, such as
  // that of a shard key on the counters' collection. So this model is taken off the list.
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
  // `draw` joins a transaction only for a gapless sequence, which this one is not. So if the session
  // is in a transaction, its attempt is asked directly.
  const lastBefore = await (Attempt.of(options.session)?.draw(request) ?? draw(request, {}));
  return Number(lastBefore) + by;
}

/**
 * Makes up a sequence for `increment`, because the code that moves counters needs one. No document
 * stores its values. `step` is 1 or -1, so `{ by: -10 }` draws ten numbers downwards. `start` equals
 * `step`, so that a new counter stands at 0.
 */
function sequenceNamed(Counter: CounterModel, name: string, step: number): Sequence {
  const counterCollection = Counter.collection.collectionName;
  const options = { field: 'last', name, start: step, step, counterCollection, autoSeed: false };
  // The callback looks paths up in a schema. This sequence has no declared paths.
  const definition = resolveOptions(options, () => undefined);
  // A model's sequence with this name, no scope and no `reset` uses the same counter. A new counter
  // must then start from that model's documents. If it started at 0, the model would take it as
  // seeded, and repeat numbers that are stored.
  const seededFrom = sequencesNamed(Counter.db, name, counterCollection).find(
    ({ scope, definition }) => scope.length === 0 && !definition.reset,
  );
  const declared = { definition, schema: Counter.schema, containers: [] };
  return { ...bind(Counter as unknown as AnyModel, declared), seededFrom };
}
