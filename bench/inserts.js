// Saves and insertMany, beside no plugin, version 1.0 and the peers.
const mongoose = require('mongoose');
const { freshModel, order, ours, requireNumbered } = require('./data');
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

const OURS = {
  'mongoose-nextval': ours(),
  'with its default index': ours({ index: true }),
  'version 1.1': ours({}, '1.1'),
  'version 1.0': ours({}, '1.0'),
};
const CACHED = { 'with cache: 1000': ours({ cache: 1000 }) };
// The second shows how far two identical models differ.
const PLAIN = { 'no plugin': undefined, 'no plugin, again': undefined };

/** Times `work(Model, make)` for each plugin. Without one, `make` supplies the field itself. */
async function race(plugins, work) {
  const [contestants, models] = [{}, []];
  for (const [name, plugin] of Object.entries(plugins)) {
    const Model = await freshModel(plugin);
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

function rowsFor(work, count, times, targets) {
  const row = (subject, against, target) => rateRow(work, count, times, subject, against, target);
  const [base, ...subjects] = Object.keys(times);
  const [fastestPeer] = subjects
    .filter((name) => name in PEERS)
    .sort((a, b) => median(times[a]) - median(times[b]));
  return [
    ...subjects.map((subject) => row(subject, base, targets[subject])),
    row('mongoose-nextval', 'version 1.1'),
    ...(fastestPeer ? [row('mongoose-nextval', fastestPeer, targets.peer)] : []),
  ];
}

async function saves(work, callers, count, targets) {
  const times = await race({ ...PLAIN, ...OURS, ...CACHED, ...PEERS }, (Model, make) =>
    concurrently(callers, count, (index) => new Model(make(index)).save()),
  );
  return rowsFor(work, count, times, targets);
}

async function insertMany() {
  const times = await race({ ...PLAIN, ...OURS }, (Model, make) =>
    Model.insertMany(Array.from({ length: 10_000 }, (_, index) => make(index))),
  );
  return rowsFor('insertMany of 10,000', 10_000, times, { 'mongoose-nextval': { min: 0.9 } });
}

async function tenants() {
  const scoped = {
    'mongoose-nextval': ours({ scope: 'tenant' }),
    'version 1.1': ours({ scope: 'tenant' }, '1.1'),
    'version 1.0': ours({ scope: 'tenant' }, '1.0'),
  };
  const times = await race({ 'no plugin': undefined, ...scoped }, (Model, make) =>
    concurrently(64, 1000, (index) =>
      new Model({ ...make(index), tenant: (index * 7) % 500 }).save(),
    ),
  );
  return rowsFor('64 concurrent saves over 500 tenants', 1000, times, {
    'mongoose-nextval': { min: 0.6 },
  });
}

module.exports = {
  concurrent: () => saves('64 concurrent saves', 64, 1280, { 'mongoose-nextval': { min: 0.95 } }),
  serial: () => saves('One save at a time', 1, 200, { peer: { min: 1 } }),
  insertMany,
  tenants,
};
