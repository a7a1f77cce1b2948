// Runs Jest, with this command's arguments, against replica sets of its own.
// MONGOOSE=mongoose8 or MONGOOSE=mongoose9-lowest picks another Mongoose; see package.json.
const { temporaryFolder } = require('./clean-up');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { existsSync, statfsSync } = require('node:fs');
const { MongoClient } = require('mongoose').mongo;
const { withReplicaSets } = require('./replica-set');

// A server has one failCommand failpoint, so each of Jest's workers gets a server.
const WORKERS = 3;
const HAS_PROCESS_GROUPS = process.platform !== 'win32';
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

async function runJest(uris) {
  await Promise.all(uris.map(skipJournalWaits));
  // Without the flag, Mongoose 9's driver fails its handshake under Jest.
  const node = [
    '--experimental-vm-modules',
    '--max-semi-space-size=64',
    '--disable-warning=ExperimentalWarning',
  ];
  // What the tests put into the temp folder, such as a standalone server's data, goes with this one.
  const env = { ...process.env, TEST_MONGODB_URIS: uris.join(' '), TMPDIR: temporaryFolder() };
  const jest = spawn(
    process.execPath,
    [
      ...node,
      require.resolve('jest/bin/jest'),
      `--maxWorkers=${WORKERS}`,
      ...process.argv.slice(2),
    ],
    { stdio: 'inherit', env, detached: HAS_PROCESS_GROUPS },
  );
  // Jest's workers, and the processes that tests start, would outlive Jest. So its whole group is killed.
  const killGroup = () => process.kill(-jest.pid, 'SIGKILL');
  if (HAS_PROCESS_GROUPS) process.prependListener('exit', killGroup);
  const [code] = await once(jest, 'exit');
  process.off('exit', killGroup);
  process.exitCode = code ?? 1;
}

withReplicaSets(WORKERS, runJest, { args: SERVER_ARGS, folder: folderInMemory() });
