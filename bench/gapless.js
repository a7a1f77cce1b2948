// Gapless saves: shared transactions beside a transaction for each, and beside no plugin.
const { fork } = require('node:child_process');
const { once } = require('node:events');
const mongoose = require('mongoose');
const { sequenceOf } = require('..');
const { freshModel, modelNamed, order, ours, requireNumbered, withIndex } = require('./data');
const { concurrently, inTurns, rateRow, timed } = require('./measure');

const ROUNDS = { rounds: 7, warmUps: 2 };
const AUTO = "gapless: 'auto'";

const save = (Model) => (index) => new Model(order(index)).save();
const transact = (Model) => (index) =>
  sequenceOf(Model).transaction((session) => new Model(order(index)).save({ session }));

/** Gives the time for each save, so that slow contestants can run fewer. */
const each = (callers, count, task) => async () =>
  (await timed(() => concurrently(callers, count, task))) / count;

async function gapless() {
  const [Plain, Auto, Manual, Old] = [
    await freshModel((schema) => withIndex(schema)),
    await freshModel(ours({ index: true, gapless: 'auto' })),
    await freshModel(ours({ index: true, gapless: true })),
    await freshModel(ours({ index: true, gapless: 'auto' }, '2.0')),
  ];
  let no = 0;
  const many = await inTurns(
    {
      'no plugin': each(64, 1280, (index) => new Plain({ ...order(index), no: ++no }).save()),
      [AUTO]: each(64, 2560, save(Auto)),
      'transaction()': each(64, 192, transact(Manual)),
      'version 2.0': each(64, 2560, save(Old)),
    },
    ROUNDS,
  );
  const one = await inTurns(
    { [AUTO]: each(1, 128, save(Auto)), 'transaction()': each(1, 128, transact(Manual)) },
    ROUNDS,
  );
  for (const { collection } of [Auto, Manual]) await requireNumbered(collection);
  const work = '64 concurrent gapless saves';
  return [
    rateRow(work, 1, many, AUTO, 'no plugin', { min: 1.5 }),
    rateRow(work, 1, many, 'transaction()', 'no plugin'),
    rateRow(work, 1, many, AUTO, 'transaction()', { min: 15 }),
    rateRow(work, 1, many, AUTO, 'version 2.0', { min: 1 }),
    rateRow('One gapless save at a time', 1, one, AUTO, 'transaction()'),
  ];
}

const CONTESTANTS = {
  [AUTO]: [() => ours({ gapless: 'auto' }), save, 320],
  'transaction()': [() => ours({ gapless: true }), transact, 48],
  'mongoose-nextval': [ours, save, 320],
  'version 2.0': [() => ours({}, '2.0'), save, 320],
};

async function processes() {
  const children = Array.from({ length: 4 }, () => fork(__filename));
  await Promise.all(children.map((child) => once(child, 'message')));
  const run = (name) => async () => {
    const time = await timed(() =>
      Promise.all(children.map((child) => child.send(name) && once(child, 'message'))),
    );
    return time / (children.length * CONTESTANTS[name][2]);
  };
  const times = await inTurns(
    Object.fromEntries(Object.keys(CONTESTANTS).map((name) => [name, run(name)])),
    ROUNDS,
  );
  for (const child of children) child.disconnect();
  for (const index of Object.keys(CONTESTANTS).keys())
    await requireNumbered(mongoose.connection.collection(`shared${index}`));
  const work = 'Four processes of 16 callers, one counter';
  return [
    rateRow(work, 1, times, AUTO, 'transaction()', { min: 1 }),
    rateRow(work, 1, times, 'mongoose-nextval', 'version 2.0', { min: 0.9 }),
  ];
}

async function serveParent() {
  await mongoose.connect(process.env.MONGODB_URI);
  const runs = {};
  for (const [index, [name, [plugin, taskFor, count]]] of Object.entries(CONTESTANTS).entries()) {
    const task = taskFor(await modelNamed(`shared${index}`, plugin()));
    runs[name] = () => concurrently(16, count, task);
  }
  process.on('message', (name) => runs[name]().then(() => process.send('done')));
  process.once('disconnect', () => mongoose.disconnect());
  process.send('ready');
}

if (require.main === module) serveParent();

module.exports = { gapless, processes };
