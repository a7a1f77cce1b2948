const { mkdtemp, rm } = require('node:fs/promises');
const { constants, tmpdir } = require('node:os');
const path = require('node:path');
const { MongoMemoryReplSet } = require('mongodb-memory-server');
const { mongodBinary } = require('./mongod-binary');

const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];

/**
 * Runs `work(uris, signal)` against fresh one-node replica sets, and removes them afterwards.
 * Ctrl-C removes them too: it aborts `signal`, and the process ends without waiting for `work`.
 */
async function withReplicaSets(count, work, { args = [], folder = tmpdir() } = {}) {
  process.env.MONGOMS_SYSTEM_BINARY = await mongodBinary();
  process.env.MONGOMS_SYSTEM_BINARY_VERSION_CHECK = 'false';
  const interruption = watchForInterruption();
  const root = await mkdtemp(path.join(folder, 'nextval-'));
  const replicaSets = [];

  async function startAndWork() {
    while (replicaSets.length < count) {
      const dbPath = await mkdtemp(path.join(root, 'data-'));
      const replicaSet = new MongoMemoryReplSet({
        replSet: { count: 1, storageEngine: 'wiredTiger', args },
        instanceOpts: [{ dbPath, launchTimeout: 60_000 }],
      });
      replicaSets.push(replicaSet);
      await replicaSet.start();
    }
    const uris = replicaSets.map((replicaSet) => replicaSet.getUri());
    return work(uris, interruption.signal);
  }

  try {
    return await Promise.race([startAndWork(), interruption.happened]);
  } finally {
    await Promise.allSettled(replicaSets.map((replicaSet) => replicaSet.stop()));
    // A server that was interrupted while it started may still write a file or two.
    await rm(root, { recursive: true, force: true, maxRetries: 10 });
    interruption.finish();
  }
}

/** Holds back the signals that would end the process, until `finish` is called. */
function watchForInterruption() {
  const controller = new AbortController();
  const { signal } = controller;
  const interrupt = (name) => controller.abort(name);
  for (const name of STOP_SIGNALS) process.on(name, interrupt);
  return {
    signal,
    happened: new Promise((resolve) => signal.addEventListener('abort', resolve)),
    finish() {
      // A shell reports a process that a signal ended as 128 plus the signal's number.
      if (signal.aborted) process.exit(128 + constants.signals[signal.reason]);
      for (const name of STOP_SIGNALS) process.off(name, interrupt);
    },
  };
}

function withReplicaSet(work, args) {
  return withReplicaSets(1, ([uri]) => work(uri), { args });
}

module.exports = { withReplicaSet, withReplicaSets };
