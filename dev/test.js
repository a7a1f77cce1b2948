// Runs Vitest, with this command's arguments, against replica sets of its own.
// MONGOOSE=mongoose8 or MONGOOSE=mongoose9-lowest picks another Mongoose; see package.json.
const { execFileSync, spawn } = require('node:child_process');
const { once } = require('node:events');
const { existsSync, statfsSync } = require('node:fs');
const path = require('node:path');
const { MongoClient } = require('mongoose').mongo;
const { withReplicaSets } = require('./replica-set');

// A server has one failCommand failpoint, so each worker gets a server.
const WORKERS = 3;
// Diagnostics and the log of slow commands would only take the servers' CPU from the tests.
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

/** Runs one command first, whose modules the tests' own processes then load from the cache. */
function fillModuleCache(uri, env) {
  const preloads = ['--require', './dev/module-cache.js', '--require', './dev/use-mongoose.js'];
  const command = ['list', '--models', '__tests__/fixtures/models.ts', '--uri', uri];
  const options = { env, stdio: 'pipe' };
  execFileSync(process.execPath, [...preloads, 'dist/cli/main.js', ...command], options);
}

async function runTests(uris, folder) {
  await Promise.all(uris.map(skipJournalWaits));
  const env = {
    ...process.env,
    TEST_MONGODB_URIS: uris.join(' '),
    TEST_MODULE_CACHE: path.join(folder, 'modules'),
  };
  fillModuleCache(uris[0], env);
  const program = path.join(path.dirname(require.resolve('vitest/package.json')), 'vitest.mjs');
  const vitest = spawn(
    process.execPath,
    [program, 'run', `--maxWorkers=${WORKERS}`, ...process.argv.slice(2)],
    { stdio: 'inherit', env },
  );
  const [code] = await once(vitest, 'exit');
  process.exitCode = code ?? 1;
}

withReplicaSets(WORKERS, runTests, { args: SERVER_ARGS, folder: folderInMemory() });
