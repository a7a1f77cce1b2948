const assert = require('node:assert/strict');
const { test } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const mongoose = require('mongoose');
const { autoIncrement, sequenceOf } = require('mongoose-nextval');
const { eventually, startMongod, startReplicaSet, startSharded } = require('./cluster');
const { SEQUENCES, workload } = require('./workload');

const BOUNDED = { timeout: 300_000 };

test('three nodes: step-downs, and SIGKILL of the primary', BOUNDED, async (t) => {
  const set = await startReplicaSet(t, 'set', 3);
  const load = workload(t, set.uri);
  await load.start(3);
  for (let round = 0; round < 2; round++) {
    await eventually('a step-down', async () =>
      (await set.primary()).admin({ replSetStepDown: 5, secondaryCatchUpPeriodSecs: 4 }),
    );
    await load.progress();
    const primary = await set.primary();
    await primary.kill();
    await load.progress();
    await primary.start();
  }
  await load.stopAndCheck();
});

test('three nodes: a forced rollback', BOUNDED, async (t) => {
  const set = await startReplicaSet(t, 'set', 3);
  const load = workload(t, set.uri);
  await load.start(2);
  // The others will be waiting for a majority, so this one is needed to reserve in the lost time.
  const latecomer = await load.prepare();
  const primary = await set.primary();
  const secondaries = set.nodes.filter((node) => node !== primary);
  const setReplication = (mode) =>
    Promise.all(
      secondaries.map((node) => node.admin({ configureFailPoint: 'stopReplProducer', mode })),
    );
  const markers = ({ client }) =>
    client.db('faults').collection('markers', { writeConcern: { w: 1 } });

  await setReplication('alwaysOn');
  // A secondary may still fetch the first write. The failpoint holds before the second.
  await markers(primary).insertOne({ _id: 'first' });
  await sleep(1200);
  await markers(primary).insertOne({ _id: 'doomed' });
  latecomer.go();
  await sleep(1000);
  await primary.kill();
  await setReplication('off');

  await load.progress(600);
  assert.equal(await markers(await set.primary()).findOne({ _id: 'doomed' }), null);
  await primary.start();
  await load.progress();
  await load.stopAndCheck();
});

test('lost replies', BOUNDED, async (t) => {
  const set = await startReplicaSet(t, 'set', 1);
  const load = workload(t, set.uri);
  await load.start(3);
  const unknownCommit = {
    failCommands: ['commitTransaction'],
    writeConcernError: { code: 91, errmsg: 'shutting down' },
  };
  for (const [configureFailPoint, data] of [
    ['onPrimaryTransactionalWrite', { closeConnection: true }],
    ['failCommand', unknownCommit],
  ]) {
    const before = await set.nodes[0].admin({
      configureFailPoint,
      data,
      mode: { activationProbability: 0.1 },
    });
    await load.progress(150);
    const after = await set.nodes[0].admin({ configureFailPoint, mode: 'off' });
    assert.ok(after.count > before.count, `${configureFailPoint} never fired`);
  }
  await load.stopAndCheck();
});

test('clients killed mid-batch', BOUNDED, async (t) => {
  const load = workload(t, (await startReplicaSet(t, 'set', 1)).uri);
  await load.start(2);
  for (let round = 0; round < 3; round++) await (await load.start(1))[0].kill();
  await load.progress();
  await load.stopAndCheck();
});

test('two shards, with counters sharded by hashed _id', BOUNDED, async (t) => {
  const { router, shards, uri } = await startSharded(t);
  const shard = (name, path) =>
    router.admin({ shardCollection: `faults.${name}`, key: { [path]: 'hashed' } });
  await shard('nextval_counters', '_id');
  for (const name of SEQUENCES) await shard(name, 'token');
  const load = workload(t, uri);
  await load.start(3);
  await shards[0].nodes[0].kill();
  await shards[0].nodes[0].start();
  await load.progress();
  await load.stopAndCheck();
  for (const { nodes } of shards) {
    assert.ok(
      await nodes[0].client.db('faults').collection('nextval_counters').findOne(),
      'a shard has no counter',
    );
  }

  await shard('adopted', '_id');
  const connection = await mongoose.createConnection(`${uri}w=majority`).asPromise();
  t.after(() => connection.close());
  const schema = new mongoose.Schema({ tenant: Number }).plugin(autoIncrement, {
    field: 'no',
    scope: 'tenant',
    index: false,
  });
  const Adopted = connection.model('Adopted', schema, 'adopted');
  await Adopted.collection.insertMany(
    Array.from({ length: 3000 }, (_, index) => ({ tenant: index % 100 })),
  );
  const sequence = sequenceOf(Adopted);
  await Promise.all(
    (await sequence.split(3)).map((range) => sequence.backfill({ ...range, batchSize: 200 })),
  );
  const { total, unnumbered, duplicates, gaps, behind } = await sequence.audit();
  assert.deepEqual([total, unnumbered, duplicates, gaps, behind], [3000, 0, 0, 0, 0]);
});

test('a standalone server that is killed and started again', BOUNDED, async (t) => {
  const server = await startMongod(t);
  // A standalone server acknowledges 'majority' before the write is in its journal.
  const journaled = { w: 1, j: true };
  const load = workload(t, `mongodb://${server.host}/faults?`, {
    sequences: ['plain', 'cached', 'spread'],
    writeConcern: journaled,
  });
  await load.start(3);
  await server.kill();
  await server.start();
  await load.progress(600);
  await load.stopAndCheck();
});

test('two shards: first gapless saves, and what a shard key rules out', BOUNDED, async (t) => {
  const { router, uri, balancedUri } = await startSharded(t);
  await router.admin({ enableSharding: 'faults', primaryShard: 'one' });
  const connection = await mongoose.createConnection(uri).asPromise();
  t.after(() => connection.close());
  const modelOf = async (name, options, on = connection) => {
    const schema = new mongoose.Schema({ tenant: Number }).plugin(autoIncrement, {
      field: 'no',
      ...options,
    });
    const Model = on.model(name, schema, name);
    await Model.init();
    return Model;
  };
  const shard = (name, key) => router.admin({ shardCollection: `faults.${name}`, key });

  // The documents are off the primary shard, and the counters' collection doesn't exist yet.
  await shard('far', { tenant: 1 });
  await router.admin({ moveChunk: 'faults.far', find: { tenant: 1 }, to: 'two' });
  const Far = await modelOf('far', { scope: 'tenant', gapless: true });
  const saved = await connection.transaction((session) => new Far({ tenant: 1 }).save({ session }));
  assert.equal(saved.no, 1);

  // The same through a load balancer, of which the driver knows less.
  const balanced = await mongoose
    .createConnection(balancedUri, { monitorCommands: true })
    .asPromise();
  t.after(() => balanced.close());
  const options = { scope: 'tenant', gapless: 'auto', counterCollection: 'other_counters' };
  const Balanced = await modelOf('far', options, balanced);
  const sent = [];
  balanced.getClient().on('commandStarted', ({ commandName }) => sent.push(commandName));
  assert.equal((await Balanced.create({ tenant: 1 })).no, 2);
  assert.equal(sent.filter((name) => name === 'insert').length, 1);

  // The plugin's index is partial, so a shard key needs a plain one beside it.
  const Indexed = await modelOf('indexed', { scope: 'tenant' });
  await Indexed.collection.createIndex({ tenant: 1 });
  await shard('indexed', { tenant: 1 });
  assert.equal((await Indexed.create({ tenant: 1 })).no, 1);

  await shard('keyed', { no: 1 });
  const Keyed = await modelOf('keyed', { index: false });
  await Keyed.collection.insertOne({});
  await assert.rejects(sequenceOf(Keyed).backfill(), { code: 'UNSUPPORTED', message: /shard key/ });
  assert.equal(await sequenceOf(Keyed).peek(), 1);
});
