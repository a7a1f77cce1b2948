const { mkdtemp, rm } = require('node:fs/promises');
const { tmpdir } = require('node:os');
const path = require('node:path');
const { MongoMemoryReplSet } = require('mongodb-memory-server');
const { mongodBinary } = require('./mongod-binary');

/** Runs `work(uris)` against fresh one-node replica sets, and removes them afterwards. */
async function withReplicaSets(count, work, { args = [], folder = tmpdir() } = {}) {
  process.env.MONGOMS_SYSTEM_BINARY = await mongodBinary();
  process.env.MONGOMS_SYSTEM_BINARY_VERSION_CHECK = 'false';
  const root = await mkdtemp(path.join(folder, 'nextval-'));
  const replicaSets = [];
  try {
    while (replicaSets.length < count) {
      const dbPath = await mkdtemp(path.join(root, 'data-'));
      replicaSets.push(
        await MongoMemoryReplSet.create({
          replSet: { count: 1, storageEngine: 'wiredTiger', args },
          instanceOpts: [{ dbPath, launchTimeout: 60_000 }],
        }),
      );
    }
    return await work(replicaSets.map((one) => one.getUri()));
  } finally {
    await Promise.all(replicaSets.map((one) => one.stop()));
    await rm(root, { recursive: true, force: true });
  }
}

function withReplicaSet(work, args) {
  return withReplicaSets(1, ([uri]) => work(uri), { args });
}

module.exports = { withReplicaSet, withReplicaSets };
