// What the plugin's commits promise where the server's or the connection's default is weaker.
// RELEASE=1.1 runs these on that release instead.
const assert = require('node:assert/strict');
const { test } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const mongoose = require('mongoose');
const { releasePath } = require('../../dev/release');
const { eventually, startReplicaSet, startSharded } = require('./cluster');

const { autoIncrement, sequenceOf } = require(
  process.env.RELEASE ? releasePath(process.env.RELEASE) : 'mongoose-nextval',
);
const BOUNDED = { timeout: 90_000 };

async function invoicesOn(t, uri, options, schemaOptions) {
  const connection = await mongoose.createConnection(`${uri}heartbeatFrequencyMS=500`).asPromise();
  t.after(() => connection.destroy(true));
  const schema = new mongoose.Schema({ caller: String }, schemaOptions).plugin(autoIncrement, {
    field: 'no',
    format: 'INV-{seq:4}',
    ...options,
  });
  const Invoice = connection.model('Invoice', schema);
  await Invoice.init();
  return Invoice;
}

const inTransaction = (Invoice, invoice) =>
  sequenceOf(Invoice).transaction((session) => invoice.save({ session }));

const setReplication = (nodes, mode) =>
  Promise.all(nodes.map((node) => node.admin({ configureFailPoint: 'stopReplProducer', mode })));

/** One caller commits on a primary whose last writes are then rolled back, and another on the next primary. */
async function throughRollback(t, set, dataNodes, query) {
  const Invoice = await invoicesOn(t, set.uri + query, { gapless: true, timeoutMS: 2000 });
  const told = [];
  const issue = async (caller) =>
    told.push([caller, (await inTransaction(Invoice, new Invoice({ caller }))).no]);
  await eventually('the first invoice', () => issue('before'));
  const primary = await set.primary();
  const secondaries = dataNodes.filter((node) => node !== primary);
  const markers = primary.client.db('faults').collection('markers');
  await markers.insertOne({}, { writeConcern: { w: dataNodes.length } });

  await setReplication(secondaries, 'alwaysOn');
  // A secondary may still fetch one more write.
  await markers.insertOne({}, { writeConcern: { w: 1 } });
  await sleep(1200);
  const doomed = await issue('doomed').catch((error) => error);
  await primary.kill();
  await setReplication(secondaries, 'off');
  await set.primary();
  await primary.start();
  await eventually('an invoice on the new primary', () => issue('after'));

  for (const [caller, no] of told)
    assert.deepEqual(
      await Invoice.distinct('caller', { no }),
      [caller],
      `${no} went to "${caller}"`,
    );
  assert.equal(doomed.code, 'TIMEOUT');
}

test('transaction() on a set with an arbiter, whose default is w: 1', BOUNDED, async (t) => {
  const set = await startReplicaSet(t, 'set', 3, { hasArbiter: true });
  const { defaultWriteConcern } = await (await set.primary()).admin({ getDefaultRWConcern: 1 });
  assert.equal(defaultWriteConcern?.w ?? 1, 1);
  await throughRollback(t, set, set.nodes.slice(0, 2), '');
});

test('transaction() with w=1 in the URI, through a forced rollback', BOUNDED, async (t) => {
  const set = await startReplicaSet(t, 'set', 3);
  await throughRollback(t, set, set.nodes, 'w=1&');
});

test('a time with no majority', BOUNDED, async (t) => {
  const set = await startReplicaSet(t, 'set', 3, { hasArbiter: true });
  const Invoice = await invoicesOn(t, set.uri, { gapless: 'auto', timeoutMS: 1000 });
  await eventually('the first invoice', () => Invoice.create({}));
  const primary = await set.primary();
  const secondary = set.nodes.find((node) => node !== primary);
  await secondary.kill();

  const [saved, transacted] = ['save', 'transaction()'].map((caller) => new Invoice({ caller }));
  const unknown = { code: 'TIMEOUT', message: /outcome is unknown/ };
  await assert.rejects(saved.save(), unknown);
  await assert.rejects(inTransaction(Invoice, transacted), unknown);

  await secondary.start();
  await eventually('a majority', () => Invoice.create({}));
  for (const invoice of [saved, transacted]) {
    await invoice.save().catch((error) => assert.deepEqual(error.keyValue, { _id: invoice._id }));
    assert.deepEqual(await Invoice.distinct('no', { caller: invoice.caller }), [invoice.no]);
  }
  const { duplicates, gaps } = await sequenceOf(Invoice).audit();
  assert.deepEqual([duplicates, gaps], [0, 0]);
});

test("sharded counters, and no collection yet for gapless: 'auto'", BOUNDED, async (t) => {
  const { router, uri } = await startSharded(t);
  await router.admin({ shardCollection: 'faults.nextval_counters', key: { _id: 'hashed' } });
  const Invoice = await invoicesOn(
    t,
    uri,
    { scope: 'caller', gapless: 'auto' },
    { autoCreate: false, autoIndex: false },
  );
  const invoices = await Promise.all([...'abcdefghij'].map((caller) => Invoice.create({ caller })));
  assert.deepEqual([...new Set(invoices.map(({ no }) => no))], ['INV-0001']);
});
