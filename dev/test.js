// Runs Vitest, with this command's arguments, against replica sets of its own.
// MONGOOSE=mongoose8 or MONGOOSE=mongoose9-lowest picks another Mongoose; see package.json.
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { existsSync, statfsSync } = require('node:fs');
const path = require('node:path');
const { MongoClient } = require('mongoose').mongo;
const { withReplicaSets } = require('./replica-set');

// A server has one failCommand failpoint, so each worker gets a server.
const WORKERS = 3;
const PARAMETERS = ['enableTestCommands=1', 'diagnosticDataCollectionEnabled=false'];
const SERVER_ARGS = [
  '--quiet',
  '--slowms',
  '60000',
  ...PARAMETERS.flatMap((one) => ['--setParameter', one]),
];

/** Each test creates collections, which is much faster in memory. A container's /dev/shm may be tiny. */
function folderInMemory() {
  const { bavail, bsize } = existsSync('/dev/shm') ? statfsSync('/dev/shm') : {};
  return bavail * bsize > 4e9 ? '/dev/shm' : undefined;
}

/** No server crashes here, so a majority need not wait for the journal. The fault tests use other servers. */
async function skipJournalWaits(uri) {
  const client = await MongoClient.connect(uri);
  const admin = client.db('admin');
  const { config } = await admin.command({ replSetGetConfig: 1 });
  const changes = { version: config.version + 1, writeConcernMajorityJournalDefault: false };
  await admin.command({ replSetReconfig: { ...config, ...changes } });
  await client.close();
}

async function runTests(uris) {
  await Promise.all(uris.map(skipJournalWaits));
  const program = path.join(path.dirname(require.resolve('vitest/package.json')), 'vitest.mjs');
  const vitest = spawn(
    process.execPath,
    [program, 'run', `--maxWorkers=${WORKERS}`, ...process.argv.slice(2)],
    { stdio: 'inherit', env: { ...process.env, TEST_MONGODB_URIS: uris.join(' ') } },
  );
  const [code] = await once(vitest, 'exit');
  process.exitCode = code ?? 1;
}

withReplicaSets(WORKERS, runTests, { args: SERVER_ARGS, folder: folderInMemory() });
