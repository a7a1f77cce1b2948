// Importing many counters, in a process of its own, so that the memory is the import's alone.
const { execFile } = require('node:child_process');
const { promisify } = require('node:util');
const mongoose = require('mongoose');
const { sequenceOf } = require('..');
const { freshModel, ours } = require('./data');
const { exactly, timed } = require('./measure');

async function importMany(count) {
  await mongoose.connect(process.env.MONGODB_URI, { monitorCommands: true });
  const Model = await freshModel(ours({ scope: 'tenant', index: true }));
  let [commands, heap] = [0, 0];
  mongoose.connection.getClient().on('commandStarted', () => commands++);
  function* entries() {
    for (let tenant = 1; tenant <= count; tenant++) {
      yield { scope: { tenant }, last: tenant };
      if (tenant % 5000 > 0) continue;
      globalThis.gc();
      heap = Math.max(heap, process.memoryUsage().heapUsed);
    }
  }
  const time = await timed(() => sequenceOf(Model).importCounters({ from: entries() }));
  console.log(JSON.stringify({ commands, heap, time }));
  await mongoose.disconnect();
}

async function importCounters() {
  const run = async (count) =>
    JSON.parse(
      (await promisify(execFile)(process.execPath, ['--expose-gc', __filename, count])).stdout,
    );
  const [small, large] = [await run('10000'), await run('100000')];
  const subject = { work: 'Import of 100,000 counters', subject: 'importCounters()' };
  return [
    {
      ...subject,
      measure: 'commands',
      ...exactly(large.commands),
      absolute: `${(large.time / 1000).toFixed(1)} s`,
      target: { max: 1000 },
    },
    {
      ...subject,
      measure: 'live heap ÷ at a tenth',
      ...exactly(large.heap / small.heap),
      absolute: `${(large.heap / 2 ** 20).toFixed(0)} MB`,
      target: { max: 1.2 },
    },
  ];
}

if (require.main === module) importMany(Number(process.argv[2]));

module.exports = { importCounters };
