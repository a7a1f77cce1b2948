// Saves and insertMany, beside no plugin, the peers and the last release. All have the unique index, unless a case says otherwise.
const mongoose = require('mongoose');
const { freshModel, order, ours, requireNumbered, withIndex } = require('./data');
const { concurrently, inTurns, median, rateRow, timed } = require('./measure');

const ROUNDS = { rounds: 21, warmUps: 2 };
const IS_8 = mongoose.version.startsWith('8.');

const PEERS = {
  '@typegoose/auto-increment': (schema) =>
    schema.plugin(require(`typegoose-auto-increment-${IS_8 ? 4 : 5}`).AutoIncrementID, {
      field: 'no',
      startAt: 1,
    }),
  ...(IS_8 && {
    'mongoose-sequence': (schema, id) =>
      schema.plugin(require('mongoose-sequence')(mongoose), { id, inc_field: 'no' }),
  }),
};

const ourContestants = (options) => ({
  'mongoose-nextval': ours({ index: true, ...options }),
  'version 2.0': ours({ index: true, ...options }, '2.0'),
});
const CACHED = { 'with cache: 1000': ours({ index: true, cache: 1000 }) };
// The second shows how far two identical models differ.
const PLAIN = { 'no plugin': undefined, 'no plugin, again': undefined };

/** Times `work(Model, make)` for each plugin. Without one, `make` supplies the field itself. With null for `keys`, there is no index. */
async function race(plugins, work, keys = { no: 1 }) {
  const [contestants, models] = [{}, []];
  for (const [name, plugin] of Object.entries(plugins)) {
    const Model = await freshModel((schema, collection) => {
      if (keys && (!plugin || name in PEERS)) withIndex(schema, keys);
      plugin?.(schema, collection);
    });
    let no = 0;
    const make = plugin ? order : (index) => ({ ...order(index), no: ++no });
    // A peer can store duplicates if its first saves race to create its counter.
    await Model.create(make(0));
    contestants[name] = () => timed(() => work(Model, make));
    models.push(Model);
  }
  const times = await inTurns(contestants, ROUNDS);
  for (const { collection } of models) await requireNumbered(collection);
  return times;
}

function rowsFor(work, count, times) {
  const row = (subject, against, target) => rateRow(work, count, times, subject, against, target);
  const [base, ...subjects] = Object.keys(times);
  const [fastestPeer] = subjects
    .filter((name) => name in PEERS)
    .sort((a, b) => median(times[a]) - median(times[b]));
  return [
    ...subjects.map((subject) => row(subject, base)),
    row('mongoose-nextval', 'version 2.0', { min: 1 }),
    ...(fastestPeer ? [row('mongoose-nextval', fastestPeer)] : []),
  ];
}

async function saves(work, callers, count) {
  const times = await race({ ...PLAIN, ...ourContestants(), ...CACHED, ...PEERS }, (Model, make) =>
    concurrently(callers, count, (index) => new Model(make(index)).save()),
  );
  return rowsFor(work, count, times);
}

const insertTenThousand = (Model, make) =>
  Model.insertMany(Array.from({ length: 10_000 }, (_, index) => make(index)));

async function insertMany() {
  const times = await race({ ...PLAIN, ...ourContestants() }, insertTenThousand);
  return rowsFor('insertMany of 10,000', 10_000, times);
}

/** The server's work for the index hides some of the plugin's. */
async function insertManyNoIndex() {
  const times = await race(
    { ...PLAIN, ...ourContestants({ index: false }) },
    insertTenThousand,
    null,
  );
  const work = 'insertMany of 10,000, without an index';
  return [
    rateRow(work, 10_000, times, 'mongoose-nextval', 'no plugin', { min: 0.9 }),
    rateRow(work, 10_000, times, 'version 2.0', 'no plugin'),
    rateRow(work, 10_000, times, 'no plugin, again', 'no plugin'),
  ];
}

async function tenants() {
  const scoped = ourContestants({ scope: 'tenant' });
  const times = await race(
    { 'no plugin': undefined, ...scoped },
    (Model, make) =>
      concurrently(64, 1000, (index) =>
        new Model({ ...make(index), tenant: (index * 7) % 500 }).save(),
      ),
    { tenant: 1, no: 1 },
  );
  return rowsFor('64 concurrent saves over 500 tenants', 1000, times);
}

/** run.js gives this case a server of that kind. */
async function standalone() {
  return [
    ...(await saves('Standalone, 64 concurrent saves', 64, 1280)),
    ...(await saves('Standalone, one save at a time', 1, 200)),
  ];
}

module.exports = {
  concurrent: () => saves('64 concurrent saves', 64, 1280),
  eight: () => saves('8 concurrent saves', 8, 640),
  serial: () => saves('One save at a time', 1, 200),
  insertMany,
  insertManyNoIndex,
  tenants,
  standalone,
};
