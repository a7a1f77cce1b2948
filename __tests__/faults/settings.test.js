const assert = require('node:assert/strict');
const { fork } = require('node:child_process');
const { once } = require('node:events');
const { test } = require('node:test');
const mongoose = require('mongoose');
const { sequenceOf } = require('mongoose-nextval');
const { eventually, startReplicaSet } = require('./cluster');
const { invoicesOn, TENANTS } = require('./tenant');

/** Each can write texts of the others, or continues their counters. */
const SETTINGS = [
  {},
  { reset: 'month' },
  { reset: 'never' },
  { timeZone: 'America/Lima' },
  { format: 'A-{seq}' },
  { reset: 'month', timeZone: 'Asia/Tokyo' },
];

test(
  "tenants' settings change under traffic from three processes",
  { timeout: 300_000 },
  async (t) => {
    const { uri } = await startReplicaSet(t, 'set', 1);
    const connection = await mongoose.createConnection(`${uri}w=majority`).asPromise();
    t.after(() => connection.close());
    const [Plain, Gapless] = [false, 'auto'].map((gapless) => invoicesOn(connection, gapless));
    const execArgv = ['--require', require.resolve('../../dev/use-mongoose')];
    const writers = [1, 2, 3].map(() => fork(require.resolve('./tenant'), [uri], { execArgv }));
    const exits = writers.map((writer) => once(writer, 'exit'));
    t.after(() => writers.forEach((writer) => writer.kill('SIGKILL')));

    for (let round = 0; round < 10; round++) {
      for (let _id = 0; _id < TENANTS; _id++) {
        const settings = SETTINGS[(round * (1 + (_id % 5)) + _id) % SETTINGS.length];
        await connection.collection('tenants').replaceOne({ _id }, settings, { upsert: true });
      }
      for (const Model of [Plain, Gapless]) {
        const goal = (await Model.countDocuments()) + 6 * TENANTS;
        await eventually('the writers', async () => (await Model.countDocuments()) >= goal);
      }
    }
    for (const writer of writers) writer.disconnect();
    assert.deepEqual(
      await Promise.all(exits),
      writers.map(() => [0, null]),
    );

    for (const Model of [Plain, Gapless]) {
      const texts = (await Model.find().lean()).map(({ tenant, no }) => `${tenant} ${no}`);
      t.diagnostic(`${texts.length} stored`);
      assert.deepEqual(
        texts.filter((text, index) => texts.indexOf(text) !== index),
        [],
      );
    }
    const gapsOf = async (Model) => {
      const gaps = [];
      for await (const gap of sequenceOf(Model).gaps()) gaps.push(gap);
      return gaps;
    };
    assert.deepEqual(await gapsOf(Gapless), []);
    // Without `gapless`, a number may be lost. Then no document of that period has it.
    for (const { scope, period, from, to } of await gapsOf(Plain))
      assert.equal(await Plain.exists({ ...scope, period, seq: { $gte: from, $lte: to } }), null);

    const { _id, tenant, seq } = await Gapless.create({ tenant: 0, at: '2026-12-31' });
    await Gapless.deleteOne({ _id });
    assert.deepEqual(
      (await gapsOf(Gapless)).map(({ scope, from, to }) => [scope.tenant, from, to]),
      [[tenant, seq, seq]],
    );
  },
);
