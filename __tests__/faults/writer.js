// One process of an application. It inserts by every kind of path until it is told to stop, and
// prints a line for each thing that was acknowledged to it.
const { randomUUID } = require('node:crypto');
const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');
const mongoose = require('mongoose');
const { autoIncrement, sequenceOf } = require('mongoose-nextval');

const SEQUENCES = {
  plain: {},
  cached: { cache: 40 },
  gapless: { gapless: true },
  auto: { gapless: 'auto' },
  spread: {},
};
const CALLERS = 2;
const TENANTS = 8;
/** Enough for `spread` to move its counters together. */
const MANY_TENANTS = 40;

/** Each inserts some of the rows, and gives what it was told about those. */
const PATHS = [
  async (Model, [row], options) => [await new Model(row).save(options)],
  (Model, rows, options) => Model.insertMany(rows, options),
  (Model, rows, options) => Model.insertMany(rows, { ...options, lean: true }),
  async (Model, rows, options) => {
    const documents = rows.map((row) => new Model(row));
    await Model.bulkSave(documents, options);
    return documents;
  },
  async (Model, [{ token, tenant }], options) => [
    await Model.findOneAndUpdate(
      { token },
      { tenant },
      { ...options, upsert: true, returnDocument: 'after' },
    ),
  ],
  async (Model, [row], options) => {
    await Model.replaceOne({ token: row.token }, row, { ...options, upsert: true });
    return [row];
  },
  async (Model, rows, options) => {
    const operations = rows.map(({ token, tenant }, index) =>
      index % 2
        ? { insertOne: { document: { token, tenant } } }
        : { updateOne: { filter: { token }, update: { tenant }, upsert: true } },
    );
    await Model.bulkWrite(operations, options);
    return rows;
  },
];

const ABORT = new Error('aborted on purpose');

let isStopping = false;

function isCausedByFault(error) {
  const { MongoError, MongoInvalidArgumentError } = mongoose.mongo;
  if (error instanceof MongoError) return !(error instanceof MongoInvalidArgumentError);
  return error === ABORT || error.code === 'TIMEOUT' || /buffering timed out/.test(error.message);
}

/** With no write concern of their own, these saves share a transaction. */
async function saveTogether(Model, rows) {
  const outcomes = await Promise.allSettled(rows.map((row) => Model.create(row)));
  for (const { reason } of outcomes) if (reason && !isCausedByFault(reason)) throw reason;
  return outcomes.flatMap(({ value }) => value ?? []);
}

function insert(Model, turn, durable, size) {
  const tenant = turn % TENANTS;
  const isSpread = Model.modelName === 'spread' || (Model.modelName === 'auto' && turn % 3 === 0);
  const rows = Array.from({ length: isSpread ? Math.max(size, 16) : size }, (_, index) => ({
    token: randomUUID(),
    tenant: isSpread ? (turn + index) % MANY_TENANTS : tenant,
  }));
  const path = PATHS[turn % PATHS.length];
  if (Model.modelName === 'auto' && turn % 2 === 0) return saveTogether(Model, rows.slice(0, 32));
  if (Model.modelName !== 'gapless') return path(Model, rows, durable);
  const work = async (session) => {
    const inserted = await path(Model, rows, { session });
    if (turn % 5 === 0) throw ABORT;
    return inserted;
  };
  return sequenceOf(Model).transaction(work, { scope: { tenant } }, durable);
}

async function keepInserting(Model, firstTurn, durable, size) {
  for (let turn = firstTurn; !isStopping; turn++) {
    try {
      const lineOf = ({ token, tenant, no }) =>
        JSON.stringify({ sequence: Model.modelName, token, tenant, no });
      const inserted = await insert(Model, turn, durable, size);
      if (inserted.length > 0) console.log(inserted.map(lineOf).join('\n'));
    } catch (error) {
      // Nothing was promised for a write that a fault made fail. Any other error ends the writer.
      if (!isCausedByFault(error)) throw error;
      await sleep(20);
    }
  }
}

async function main(uri, settings) {
  const { sequences, writeConcern, isHeavy } = JSON.parse(settings);
  // With w=1 as the default, a counter write is safe only if the plugin itself asks for more.
  // After a shutdown error, the driver waits for its next heartbeat.
  await mongoose.connect(`${uri}w=1&heartbeatFrequencyMS=500`);
  const durable = { writeConcern };
  const models = sequences.map((name) => {
    const schema = new mongoose.Schema({ token: { type: String, index: true }, tenant: Number });
    // No unique index, which would turn a duplicate into a failed write.
    schema.plugin(autoIncrement, {
      field: 'no',
      scope: 'tenant',
      index: false,
      ...SEQUENCES[name],
    });
    return mongoose.model(name, schema, name);
  });
  await Promise.all(models.map((Model) => Model.init()));
  process.once('disconnect', () => (isStopping = true));
  process.send('ready');
  await once(process, 'message');
  await Promise.all(
    models.flatMap((Model) =>
      Array.from({ length: CALLERS }, (_, caller) =>
        keepInserting(Model, caller * 3, durable, isHeavy ? 250 : 5),
      ),
    ),
  );
  await mongoose.disconnect();
}

main(...process.argv.slice(2));
