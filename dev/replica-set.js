const { removeFolder, temporaryFolder } = require('./clean-up');
const { mkdtemp } = require('node:fs/promises');
const path = require('node:path');
const { MongoMemoryReplSet } = require('mongodb-memory-server');
const { mongodBinary } = require('./mongod-binary');

// A server that is killed would leave its socket file in /tmp. Windows has no such option.
const NO_SOCKET_FILE = process.platform === 'win32' ? [] : ['--nounixsocket'];

/**
 * Runs `work(uris)` against fresh one-node replica sets, and removes them afterwards.
 * If the process ends first, as on Ctrl-C, `clean-up.js` removes them.
 */
async function withReplicaSets(count, work, { args = [], folder } = {}) {
  process.env.MONGOMS_SYSTEM_BINARY = await mongodBinary();
  process.env.MONGOMS_SYSTEM_BINARY_VERSION_CHECK = 'false';
  const root = temporaryFolder(folder);
  const replicaSets = [];
  try {
    while (replicaSets.length < count) {
      const dbPath = await mkdtemp(path.join(root, 'data-'));
      const replicaSet = new MongoMemoryReplSet({
        replSet: { count: 1, storageEngine: 'wiredTiger', args: [...NO_SOCKET_FILE, ...args] },
        instanceOpts: [{ dbPath, launchTimeout: 60_000 }],
      });
      replicaSets.push(replicaSet);
      await replicaSet.start();
    }
    return await work(replicaSets.map((replicaSet) => replicaSet.getUri()));
  } finally {
    // A failed stop must not hide the work's own error.
    await Promise.allSettled(replicaSets.map((replicaSet) => replicaSet.stop()));
    removeFolder(root);
  }
}

function withReplicaSet(work, args) {
  return withReplicaSets(1, ([uri]) => work(uri), { args });
}

module.exports = { withReplicaSet, withReplicaSets };
