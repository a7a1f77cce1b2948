// `npm run bench` runs every case, and draws the chart. `npm run bench -- serial seed` runs some.
const { fork } = require('node:child_process');
const { once } = require('node:events');
const { writeFileSync } = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { MongoMemoryServer } = require('mongodb-memory-server');
const { withReplicaSet } = require('../dev/replica-set');
const { chart } = require('./chart');

const INSERTS = Object.keys({ ...require('./inserts'), ...require('./gapless') });
const MONGOOSES = process.env.MONGOOSE ? [process.env.MONGOOSE] : ['mongoose', 'mongoose8'];
const CASES = [
  ...INSERTS,
  ...Object.keys(require('./client')),
  ...Object.keys(require('./drafts')),
  ...Object.keys(require('./long-documents')),
  ...Object.keys(require('./failures')),
  ...Object.keys(require('./cold')),
  ...Object.keys(require('./new-year')),
  ...Object.keys(require('./imports')),
  ...Object.keys(require('./adoption')),
  ...Object.keys(require('./scaling')),
];

async function runCase(name, mongoose, replicaSetUri) {
  const server = name === 'standalone' && (await MongoMemoryServer.create());
  const uri = server ? server.getUri('bench') : replicaSetUri.replace('/?', '/bench?');
  const child = fork(path.join(__dirname, 'case.js'), [name], {
    execArgv: ['--require', require.resolve('../dev/use-mongoose')],
    env: { ...process.env, MONGOOSE: mongoose, MONGODB_URI: uri },
  });
  let rows;
  child.on('message', (message) => (rows = message));
  await once(child, 'close');
  if (server) await server.stop();
  if (!rows) throw new Error(`The case "${name}" failed.`);
  return rows;
}

function line({ work, mongoose, subject, measure, median, low, high, absolute = '', target }) {
  const figure = (value) => value.toFixed(value < 20 ? 2 : 0);
  // A ratio within a tenth of its target is met, since runs differ by that much.
  const noise = measure.includes('÷') ? 0.1 : 0;
  const isMet =
    target &&
    median >= (target.min ?? 0) * (1 - noise) &&
    median <= (target.max ?? Infinity) * (1 + noise);
  const verdict = target
    ? `${target.min ? `≥ ${target.min}` : `≤ ${target.max}`}: ${isMet ? 'met' : 'MISSED'}`
    : '';
  const spread = `${figure(low)} to ${figure(high)}`;
  return `| ${[work, mongoose, subject, measure, figure(median), spread, absolute, verdict].join(' | ')} |`;
}

async function main(chosen, uri) {
  console.log(
    `Node ${process.version}, ${os.availableParallelism()} cores of ${os.cpus()[0].model}\n`,
  );
  console.log('| Work | Mongoose | Subject | Measure | Median | Spread | Absolute | Target |');
  console.log(`|${' --- |'.repeat(8)}`);
  const insertRows = [];
  for (const name of chosen) {
    for (const mongoose of INSERTS.includes(name) ? MONGOOSES : MONGOOSES.slice(0, 1)) {
      const measured = await runCase(name, mongoose, uri);
      console.log(measured.map(line).join('\n'));
      if (INSERTS.includes(name)) insertRows.push(...measured);
    }
  }
  if (['concurrent', 'serial', 'insertMany'].every((name) => chosen.includes(name))) {
    writeFileSync(path.join(__dirname, '..', 'docs', 'performance.svg'), chart(insertRows));
  }
}

const names = process.argv.slice(2);
const unknown = names.find((name) => !CASES.includes(name));
if (unknown) {
  console.error(`There is no case "${unknown}". Use: ${CASES.join(', ')}.`);
  process.exitCode = 2;
} else {
  withReplicaSet((uri) => main(names.length > 0 ? names : CASES, uri));
}
