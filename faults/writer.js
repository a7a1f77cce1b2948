// One process of an application. It inserts by every kind of path until it is told to stop, and
// prints a line for each thing that was acknowledged to it.
const { randomUUID } = require('node:crypto');
const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');
const mongoose = require('mongoose');
const { autoIncrement, sequenceOf } = require('mongoose-nextval');

const SEQUENCES = { plain: {}, cached: { cache: 40 }, gapless: { gapless: true } };
const CALLERS = 2;
const TENANTS = 8;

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

function insert(Model, turn, durable) {
  const tenant = turn % TENANTS;
  const rows = Array.from({ length: 5 }, () => ({ token: randomUUID(), tenant }));
  const path = PATHS[turn % PATHS.length];
  if (Model.modelName !== 'gapless') return path(Model, rows, durable);
  const work = async (session) => {
    const inserted = await path(Model, rows, { session });
    if (turn % 5 === 0) throw ABORT;
    return inserted;
  };
  return sequenceOf(Model).transaction(work, { scope: { tenant } }, durable);
}

async function keepInserting(Model, firstTurn, durable) {
  for (let turn = firstTurn; !isStopping; turn++) {
    try {
      for (const { token, tenant, no } of await insert(Model, turn, durable)) {
        console.log(JSON.stringify({ sequence: Model.modelName, token, tenant, no }));
      }
    } catch (error) {
      // Nothing was promised for a write that a fault made fail. Any other error ends the writer.
      if (!isCausedByFault(error)) throw error;
      await sleep(20);
    }
  }
}

async function main(uri, writeConcern, ...names) {
  // With w=1 as the default, a counter write is safe only if the plugin itself asks for more.
  await mongoose.connect(`${uri}w=1`);
  const durable = { writeConcern: JSON.parse(writeConcern) };
  const models = names.map((name) => {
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
      Array.from({ length: CALLERS }, (_, caller) => keepInserting(Model, caller * 3, durable)),
    ),
  );
  await mongoose.disconnect();
}

main(...process.argv.slice(2));
