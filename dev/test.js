// Runs Jest, with this command's arguments, against replica sets of its own.
// MONGOOSE=mongoose8 or MONGOOSE=mongoose9-lowest picks another Mongoose; see package.json.
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { withReplicaSet } = require('./replica-set');

const SERVER_ARGS = ['--setParameter', 'enableTestCommands=1'];

async function runJest(uris) {
  // Without the flag, Mongoose 9's driver fails its handshake under Jest.
  const node = ['--experimental-vm-modules', '--disable-warning=ExperimentalWarning'];
  const jest = spawn(
    process.execPath,
    [...node, require.resolve('jest/bin/jest'), ...process.argv.slice(2)],
    { stdio: 'inherit', env: { ...process.env, TEST_MONGODB_URIS: uris.join(' ') } },
  );
  const [code] = await once(jest, 'exit');
  process.exitCode = code ?? 1;
}

// A server has one failCommand failpoint, so each of Jest's two workers gets a server.
withReplicaSet(
  (first) => withReplicaSet((second) => runJest([first, second]), SERVER_ARGS),
  SERVER_ARGS,
);
