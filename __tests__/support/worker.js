// Another process of the application, on the built package. See processes.ts.
const { once } = require('node:events');
const mongoose = require('mongoose');
const { autoIncrement, sequenceOf } = require(process.env.RELEASE ?? 'mongoose-nextval');

const jobs = {
  /** Gives each document's number, or its error's code. */
  saveAtOnce: (Item, documents) =>
    Promise.all(
      documents.map((data) =>
        Item.create(data).then(
          ({ no }) => no,
          (error) => error.code,
        ),
      ),
    ),

  async saveInWaves(Item, documents) {
    while (documents.length > 0) await jobs.saveAtOnce(Item, documents.splice(0, 12));
    return 'done';
  },

  async saveInTurn(Item, documents) {
    for (const data of documents) await Item.create(data);
    return 'done';
  },

  transactions: (Item, aborts) =>
    Promise.all(
      aborts.map((abort) =>
        sequenceOf(Item)
          .transaction(async (session) => {
            await new Item().save({ session });
            if (abort) throw new Error('aborted');
            return 'committed';
          })
          .catch((error) => error.message),
      ),
    ),

  /** Keeps a queue of slow transactions until a document of the tenant 'stop' is stored. */
  async hog(Item, holdMS) {
    const hold = async (session) => {
      await new Item().save({ session });
      await new Promise((resolve) => setTimeout(resolve, holdMS));
    };
    const loop = async () => {
      while (!(await Item.exists({ tenant: 'stop' }))) await sequenceOf(Item).transaction(hold);
    };
    await Promise.all([loop(), loop(), loop()]);
    return 'stopped';
  },

  backfill: (Item, json) => sequenceOf(Item).backfill(JSON.parse(json)),

  /** Dies while the routine's third write of documents is on its way. */
  killedIn(Item, [routine, options]) {
    const { collection } = Item;
    let writes = 0;
    const updateMany = collection.updateMany.bind(collection);
    collection.updateMany = (...args) => {
      if (++writes === 3) setTimeout(() => process.kill(process.pid, 'SIGKILL'), 5);
      return updateMany(...args);
    };
    return sequenceOf(Item)[routine](options);
  },

  backfillUntilKilled: (Item, killAt) =>
    sequenceOf(Item).backfill({
      batchSize: 50,
      onProgress: ({ numbered }) => numbered >= killAt && process.kill(process.pid, 'SIGKILL'),
    }),
};

async function main() {
  const [{ tenants, ...options }] = await once(process, 'message');
  if (tenants) options.settings = ({ org }) => tenants[org];
  const schema = new mongoose.Schema(
    { tenant: String, org: String, at: Date },
    { autoIndex: false },
  );
  schema.plugin(autoIncrement, { field: 'no', ...options });
  const Item = mongoose.model('Item', schema);
  await mongoose.connect(process.env.MONGODB_URI);
  await Item.init();
  process.send('ready');

  const [{ job, argument }] = await once(process, 'message');
  const result = await jobs[job](Item, argument);
  await mongoose.disconnect();
  process.send(result, () => process.disconnect());
}

main();
