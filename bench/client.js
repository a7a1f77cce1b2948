// The client's own cost. Each contestant has a process, since a plugin's patches reach every model in one.
const { execFileSync, fork } = require('node:child_process');
const { once } = require('node:events');
const mongoose = require('mongoose');
const { releasePath } = require('../dev/release');
const { freshModel, order, ours } = require('./data');
const { concurrently, inTurns, median, ratio } = require('./measure');

const COUNT = 1280;
const PLUGINS = {
  'no plugin': () => undefined,
  'mongoose-nextval': () => ours(),
  'version 2.0': () => ours({}, '2.0'),
  // Shows how far two identical processes differ.
  'no plugin, again': () => undefined,
};

function row(work, measure, times, subject, against, absolute, target) {
  return {
    work,
    subject,
    measure: `${measure} ÷ ${against}`,
    ...ratio(times[subject], times[against]),
    absolute: absolute(median(times[subject])),
    target,
  };
}

/** Two processes of the same code can differ by a tenth, so each contestant gets several in turn. */
async function cpu() {
  const [saves, updates] = [{}, {}];
  for (let generation = 0; generation < 7; generation++) {
    const children = Object.keys(PLUGINS).map((name) => [name, fork(__filename, [name])]);
    await Promise.all(children.map(([, child]) => once(child, 'message')));
    for (const [job, all] of [
      ['save', saves],
      ['updateOne', updates],
    ]) {
      const ask = (child) => async () => child.send(job) && (await once(child, 'message'))[0];
      const times = await inTurns(
        Object.fromEntries(children.map(([name, child]) => [name, ask(child)])),
        { rounds: 5, warmUps: 3 },
      );
      for (const name in times) (all[name] ??= []).push(...times[name]);
    }
    for (const [, child] of children) child.disconnect();
  }
  const each = (microseconds) => `${(microseconds / COUNT).toFixed(0)} µs`;
  return [
    row('A save, 64 at a time', 'CPU time', saves, 'mongoose-nextval', 'version 2.0', each),
    row('A save, 64 at a time', 'CPU time', saves, 'mongoose-nextval', 'no plugin', each),
    row('A plain updateOne', 'CPU time', updates, 'mongoose-nextval', 'no plugin', each),
    row('A plain updateOne', 'CPU time', updates, 'no plugin, again', 'no plugin', each),
  ];
}

async function serveParent(name) {
  await mongoose.connect(process.env.MONGODB_URI);
  const plugin = PLUGINS[name]();
  const Model = await freshModel(plugin);
  const first = await Model.insertMany(Array.from({ length: 64 }, () => ({})));
  const jobs = {
    save: (index) => new Model(plugin ? order(index) : { ...order(index), no: index }).save(),
    updateOne: (index) => Model.updateOne({ _id: first[index % 64]._id }, { quantity: index }),
  };
  process.on('message', async (job) => {
    const before = process.cpuUsage();
    await concurrently(64, COUNT, jobs[job]);
    const { user, system } = process.cpuUsage(before);
    process.send(user + system);
  });
  process.once('disconnect', () => mongoose.disconnect());
  process.send('ready');
}

async function load() {
  const script = `require('mongoose');
    const started = performance.now();
    require(process.argv[1]);
    console.log(performance.now() - started);`;
  const requiring = (file) => () =>
    Number(execFileSync(process.execPath, [...process.execArgv, '-e', script, file]));
  const times = await inTurns(
    {
      'mongoose-nextval': requiring(require.resolve('..')),
      'version 2.0': requiring(releasePath('2.0')),
    },
    { rounds: 21 },
  );
  const inMS = (time) => `${time.toFixed(0)} ms`;
  return [row('require()', 'time', times, 'mongoose-nextval', 'version 2.0', inMS)];
}

if (require.main === module) serveParent(process.argv[2]);

module.exports = { cpu, load };
