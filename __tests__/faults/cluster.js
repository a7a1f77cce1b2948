// Real MongoDB processes on loopback, which end with the test that started them.
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { existsSync, realpathSync } = require('node:fs');
const { createServer } = require('node:net');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { MongoClient } = require('mongoose').mongo;
const { removeFolder, temporaryFolder } = require('../../dev/clean-up');
const { mongodBinary } = require('../../dev/mongod-binary');
const { startProxy } = require('./proxy');

/** Polls until `probe` gives something. A failure counts as "not yet", until the time is up. */
async function eventually(what, probe) {
  const deadline = Date.now() + 90_000;
  let cause;
  while (Date.now() < deadline) {
    const result = await probe().catch((error) => void (cause = error));
    if (result) return result;
    await sleep(100);
  }
  throw new Error(`Gave up waiting for ${what}`, { cause });
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

async function startServer(t, binary, argsFor) {
  const folder = temporaryFolder();
  const port = await freePort();
  const host = `127.0.0.1:${port}`;
  const client = new MongoClient(`mongodb://${host}`, {
    directConnection: true,
    serverSelectionTimeoutMS: 500,
    heartbeatFrequencyMS: 500,
  });
  let child, exited;
  const server = {
    host,
    client,
    admin: (command) => client.db('admin').command(command),
    async start() {
      const common = [
        '--port',
        port,
        '--bind_ip',
        '127.0.0.1',
        '--nounixsocket',
        '--setParameter',
        'enableTestCommands=1',
      ];
      child = spawn(binary, [...common, ...argsFor(folder)], { stdio: 'ignore' });
      exited = once(child, 'exit');
      await eventually(`${host} to start`, () =>
        client.connect().then(() => server.admin({ ping: 1 })),
      );
    },
    signal: (name) => child.kill(name),
    async kill() {
      child.kill('SIGKILL');
      await exited;
    },
  };
  t.after(async () => {
    await server.kill();
    await client.close();
    removeFolder(folder);
  });
  await server.start();
  return server;
}

async function startMongod(t, args = []) {
  // A killed client's transaction holds its counter for this long.
  const limits = [
    '--wiredTigerCacheSizeGB',
    '0.25',
    '--setParameter',
    'transactionLifetimeLimitSeconds=5',
  ];
  return startServer(t, await mongodBinary(), (folder) => ['--dbpath', folder, ...limits, ...args]);
}

/** With `isProxied`, clients and members reach each node through its `proxy`. With `hasArbiter`, the last holds no data. */
async function startReplicaSet(t, name, size, { role, isProxied, hasArbiter } = {}) {
  const args = ['--replSet', name, ...(role ? [`--${role}`] : [])];
  const nodes = await Promise.all(Array.from({ length: size }, () => startMongod(t, args)));
  if (isProxied)
    for (const node of nodes) node.host = (node.proxy = await startProxy(t, node.host)).host;
  await nodes[0].admin({
    replSetInitiate: {
      _id: name,
      configsvr: role === 'configsvr',
      members: nodes.map(({ host }, _id) => ({
        _id,
        host,
        ...(hasArbiter && _id === size - 1 && { arbiterOnly: true }),
      })),
      settings: { electionTimeoutMillis: 3000, heartbeatIntervalMillis: 500 },
    },
  });
  const primary = () =>
    eventually('a primary', () =>
      Promise.any(
        nodes.map(async (node) =>
          (await node.admin({ hello: 1 })).isWritablePrimary ? node : Promise.reject(),
        ),
      ),
    );
  await primary();
  const hosts = nodes.map(({ host }) => host).join(',');
  return {
    nodes,
    primary,
    address: `${name}/${hosts}`,
    uri: `mongodb://${hosts}/faults?replicaSet=${name}&`,
  };
}

async function startSharded(t) {
  const mongos = path.join(path.dirname(realpathSync(await mongodBinary())), 'mongos');
  if (!existsSync(mongos)) {
    throw new Error(
      'There is no mongos beside mongod. Put a whole MongoDB, or micromamba, on PATH.',
    );
  }
  const [config, ...shards] = await Promise.all([
    startReplicaSet(t, 'config', 1, { role: 'configsvr' }),
    startReplicaSet(t, 'one', 1, { role: 'shardsvr' }),
    startReplicaSet(t, 'two', 1, { role: 'shardsvr' }),
  ]);
  const balancerPort = await freePort();
  const args = ['--configdb', config.address, '--setParameter', `loadBalancerPort=${balancerPort}`];
  const router = await startServer(t, mongos, () => args);
  const balancer = await startProxy(t, `127.0.0.1:${balancerPort}`, { isBalancer: true });
  for (const { address } of shards) await router.admin({ addShard: address });
  return {
    router,
    shards,
    uri: `mongodb://${router.host}/faults?`,
    balancedUri: `mongodb://${balancer.host}/faults?loadBalanced=true`,
  };
}

module.exports = { eventually, startMongod, startReplicaSet, startSharded };
