// In the plugin's own transactions, a failure is quick, true and alone.
import { eventually, startReplicaSet } from '../../faults/cluster';
import mongoose, { Schema } from 'mongoose';
import { autoIncrement, sequenceOf } from '../../../lib';
import {
  admin,
  collection,
  commandsOf,
  compile,
  connect,
  COUNTERS,
  db,
  failCommand,
  modelWith,
  schemaWith,
  stored,
  uriOfTest,
} from '../../support/database';
import { barrier, failure, range, times } from '../../support/values';
import { openGate } from '../../support/gate';

const AUTO = { field: 'no', gapless: 'auto' };
const UNIQUE = { key: { type: Number, unique: true } };
const codesOf = (outcomes) => outcomes.map(({ reason }) => reason?.code);
const concernsOf = (commands) =>
  commands
    .filter(({ commandName }) => commandName === 'commitTransaction')
    .map(({ command }) => command.writeConcern);

/** Does `work` in a transaction of another client, and leaves it open until the result is called. */
async function holding(work) {
  const other = await connect({ appName: 'holder' });
  const session = await other.startSession();
  session.startTransaction();
  await work(other.db, { session });
  return () => session.endSession();
}

describe('the commit', () => {
  test.each([
    [{}, undefined, 'majority'],
    [{ w: 1 }, undefined, 'majority'],
    [{ w: 1 }, { readConcern: { level: 'snapshot' } }, 'majority'],
    [{}, { writeConcern: { w: 1 } }, 1],
  ])('of transaction() on a client with %j, given %j, has w: %s', async (client, given, w) => {
    const connection = await connect(client);
    const Item = await compile(schemaWith({ field: 'no', gapless: true }), 'Item', connection);
    const commands = [];
    connection.getClient().on('commandStarted', (event) => commands.push(event));
    await sequenceOf(Item).transaction(
      (session) => new Item().save({ session }),
      {},
      given as never,
    );
    expect(concernsOf(commands)).toMatchObject([{ w }]);
  });

  test("is as strong as a majority and as the caller's concern", async () => {
    const Item = await modelWith(AUTO);
    const concernsFor = async (writeConcern) =>
      concernsOf(await commandsOf(() => new Item().save({ writeConcern }).catch(() => {})));
    expect(await concernsFor({ w: 1, j: true })).toMatchObject([{ w: 'majority', j: true }]);
    expect(await concernsFor({ w: 3 })).toMatchObject([{ w: 3 }]);
    await expect(new Item().save({ writeConcern: { w: 3 } })).rejects.toMatchObject({
      codeName: 'UnsatisfiableWriteConcern',
    });
    await expect(new Item().save({ writeConcern: { w: 'east' } })).rejects.toThrow(/east/);
  });

  test.each([
    ['a save', (_, doc) => doc.save()],
    [
      'transaction()',
      (Item, doc) => sequenceOf(Item).transaction((session) => doc.save({ session })),
    ],
  ])(
    'of %s that no majority confirms times out, and says that its outcome is unknown',
    async (_, save) => {
      const Item = await modelWith({ ...AUTO, timeoutMS: 2000 });
      await Item.create({});
      const doc = new Item({ title: 'once' });
      await admin({ configureFailPoint: 'disableSnapshotting', mode: 'alwaysOn' });
      try {
        for (const one of [doc, new Item()])
          await expect(save(Item, one)).rejects.toEqual(failure('TIMEOUT', /outcome is unknown/));
      } finally {
        await admin({ configureFailPoint: 'disableSnapshotting', mode: 'off' });
      }
      await collection('later').insertOne({});
      await doc.save().catch((error) => expect(error.keyValue).toEqual({ _id: doc._id }));
      await Item.create({});
      const numbers = await collection().distinct('no');
      expect([await collection().distinct('no', { title: 'once' }), numbers]).toEqual([
        [doc.no],
        range(1, numbers.length),
      ]);
    },
  );
});

test('checkKeys is kept', async () => {
  const Item = await modelWith(AUTO, { data: Schema.Types.Mixed });
  await expect(new Item({ data: { 'a.b': 1 } }).save({ checkKeys: true })).rejects.toThrow(
    /must not contain/,
  );
});

test("a document that can't be serialised fails alone", async () => {
  class Loop {
    self = this;
  }
  const Item = await modelWith(AUTO, { data: Schema.Types.Mixed });
  const outcomes = await Promise.allSettled(
    times(6, (index) => Item.create({ data: index === 2 ? new Loop() : index })),
  );
  expect(outcomes.flatMap(({ status }, index) => (status === 'rejected' ? index : []))).toEqual([
    2,
  ]);
  expect([await collection().distinct('no'), (await Item.create({})).no]).toEqual([range(1, 5), 6]);
});

test('without a connection, a save times out', async () => {
  const connection = mongoose.createConnection();
  const Item = connection.model(
    'Item',
    schemaWith({ ...AUTO, timeoutMS: 200 }, {}, { autoCreate: false, autoIndex: false }),
  );
  await expect(Item.create({})).rejects.toEqual(failure('TIMEOUT', /no connection/));
  // Mongoose still holds calls back for it.
  await connection.openUri(uriOfTest());
  db.connections.push(connection);
});

test('a unique key that another transaction holds fails only the save that has it', async () => {
  const Item = await modelWith({ ...AUTO, timeoutMS: 3000 }, UNIQUE);
  const release = await holding((other, options) =>
    other.collection('items').insertOne({ key: 7 }, options),
  );
  const outcomes = await Promise.allSettled(times(20, (key) => Item.create({ key }))).finally(
    release,
  );
  expect(codesOf(outcomes)).toEqual(times(20, (key) => (key === 7 ? 'TIMEOUT' : undefined)));
  expect([outcomes[7].reason.message, await collection().distinct('no')]).toEqual([
    expect.stringContaining('unique key'),
    range(1, 19),
  ]);
});

test.each([
  ['stored ones', (index) => (index % 2 ? -index : index)],
  ['each other', (index) => index >> 1],
])('saves of which half repeat the keys of %s send few documents', async (_, keyOf) => {
  const Item = await modelWith({ ...AUTO, timeoutMS: 60_000 }, UNIQUE);
  await collection().insertMany(times(400, (index) => ({ key: -1 - index })));
  let outcomes;
  const commands = await commandsOf(
    async () =>
      (outcomes = await Promise.allSettled(
        times(400, (index) => Item.create({ key: keyOf(index) })),
      )),
    'items',
  );
  expect(codesOf(outcomes)).toEqual(times(400, (index) => (index % 2 ? 11000 : undefined)));
  // The good saves don't wait for a transaction for each refused one.
  expect(
    commands.filter(({ command }) => command.documents?.length > 1).length,
  ).toBeLessThanOrEqual(5);
  expect(commands.flatMap(({ command }) => command.documents ?? []).length).toBeLessThanOrEqual(
    15 * 400,
  );
  expect(await collection().distinct('no', { no: { $gt: 0 } })).toEqual(range(1, 200));
});

test.each([
  [[150], 48],
  [[0, 1, 77, 300], 150],
])('with the counters %j held, 300 tenants need at most %i commands', async (held, most) => {
  const Item = await modelWith({ ...AUTO, scope: 'title', timeoutMS: 60_000 });
  const titles = times(301, (index) => `org ${index}`);
  await Item.insertMany(titles.map((title) => ({ title })));
  const _id = { $in: held.map((index) => `items.no|{"title":"org ${index}"}`) };
  const release = await holding((other, options) =>
    other.collection(COUNTERS).updateMany({ _id }, { $set: { held: true } }, options),
  );
  let saves;
  const commands = await commandsOf(() => {
    saves = titles.map((title) => Item.create({ title }));
    return Promise.all(saves.filter((_, index) => !held.includes(index)));
  });
  await release();
  expect((await Promise.all(saves)).map(({ no }) => no)).toEqual(titles.map(() => 2));
  // Those who wait ask for their counter and abort, as often as the others take time.
  const isPoll = ({ command }) =>
    command.updates?.[0].q._id.$in?.every((key) => _id.$in.includes(key));
  expect(commands.length - 2 * commands.filter(isPoll).length).toBeLessThanOrEqual(most);
  expect(await collection(COUNTERS).countDocuments({ claimed: true })).toBe(0);
});

test('a save still waits for its counter after the others of its group took all of timeoutMS', async () => {
  const Item = await modelWith({ ...AUTO, scope: 'title', timeoutMS: 4000 });
  await Item.create({ title: 'earlier' });
  const release = await holding((other, options) =>
    other.collection(COUNTERS).insertOne({ _id: 'items.no|{"title":"org 15"}' }, options),
  );
  // The group is halved four times, and each first half is stored before the held save.
  await failCommand({ failCommands: ['insert'], blockConnection: true, blockTimeMS: 1200 }, 4);
  const saves = times(16, (index) => Item.create({ title: `org ${index}` }));
  const outcomes = Promise.allSettled(saves);
  await Promise.all(saves.slice(0, 15));
  await new Promise((resolve) => setTimeout(resolve, 500));
  await release();
  expect((await outcomes).map(({ value, reason }) => value?.no ?? reason)).toEqual(
    times(16, () => 1),
  );
});

test('a save that waits for its tenant leaves the others a counter that they all share', async () => {
  const schema = schemaWith({ ...AUTO, scope: 'title', timeoutMS: 60_000 });
  schema.plugin(autoIncrement, { ...AUTO, field: 'serial', timeoutMS: 60_000 });
  const Item = await compile(schema);
  const titles = times(101, (index) => `org ${index}`);
  await Item.insertMany(titles.map((title) => ({ title })));
  const _id = 'items.no|{"title":"org 50"}';
  const release = await holding((other, options) =>
    other.collection(COUNTERS).updateOne({ _id }, { $set: { held: true } }, options),
  );
  let saves;
  const commands = await commandsOf(() =>
    Promise.all((saves = titles.map((title) => Item.create({ title }))).toSpliced(50, 1)),
  );
  expect(await Item.create({ title: 'org 1' })).toMatchObject({ no: 3, serial: 202 });
  await release();
  expect(await saves[50]).toMatchObject({ no: 2, serial: 203 });
  expect(await collection().distinct('serial')).toEqual(range(1, 203));
  expect(commands.length).toBeLessThanOrEqual(60);
});

test.each([
  ['insertMany', (Item, rows, options) => Item.insertMany(rows, options)],
  [
    'bulkWrite',
    (Item, rows, options) =>
      Item.bulkWrite(
        rows.map((document) => ({ insertOne: { document } })),
        options,
      ),
  ],
])('an unordered %s with a duplicate reports nothing as written', async (_, insert) => {
  const Item = await modelWith(AUTO, UNIQUE);
  await Item.create({ key: 2 });
  const error = await insert(Item, [{ key: 1 }, { key: 2 }, { key: 3 }], { ordered: false }).catch(
    (thrown) => thrown,
  );
  expect(error).toMatchObject({ name: 'MongoBulkWriteError', code: 11000, insertedCount: 0 });
  expect(error.writeErrors.map(({ index }) => index)).toEqual([1, 0, 2]);
  expect((error.results ?? []).filter((item) => !item?.err && !(item instanceof Error))).toEqual(
    [],
  );
  expect([error.insertedDocs ?? [], await stored('no')]).toEqual([[], [1]]);
});

test('transaction() that is contended works on a client with timeoutMS', async () => {
  const compileOn = async () =>
    compile(
      schemaWith({ field: 'no', gapless: true }),
      'Item',
      await connect({ timeoutMS: 30_000 }),
    );
  const models = [await compileOn(), await compileOn()];
  await models[0].db.createCollection(COUNTERS);
  await Promise.all(
    times(12, (index) =>
      sequenceOf(models[index % 2]).transaction((session) =>
        new models[index % 2]().save({ session }),
      ),
    ),
  );
  expect(await collection().distinct('no')).toEqual(range(1, 12));
});

test.each([{ capped: 4096 }, { timeseries: { timeField: 'at' } }])(
  'a collection with %j gets one clear error',
  async (options) => {
    const Item = await modelWith(AUTO, { at: { type: Date, default: Date.now } }, options);
    await expect(Item.create({})).rejects.toEqual(failure('UNSUPPORTED', /time-series or capped/));
    await expect(Item.insertMany([{}, {}])).rejects.toEqual(
      failure('UNSUPPORTED', /time-series or capped/),
    );
    await collection().drop();
  },
);

test("work that outlives the server's limit on a transaction is not run again and again", async () => {
  const cleanups = [];
  try {
    const set = await startReplicaSet(
      { after: (cleanup) => cleanups.unshift(cleanup) },
      'short',
      1,
    );
    const connection = await mongoose.createConnection(`${set.uri}w=1`).asPromise();
    cleanups.unshift(() => connection.destroy());
    const Item = await compile(schemaWith({ field: 'no', gapless: true }), 'Item', connection);
    // A new server may refuse the transaction that creates the counter, which would add a run.
    await sequenceOf(Item).transaction((session) => new Item().save({ session }));
    await set.nodes[0].admin({
      setParameter: 1,
      transactionLifetimeLimitSeconds: 1,
      maxTransactionLockRequestTimeoutMillis: 60_000,
    });
    const open = async () =>
      (await set.nodes[0].admin({ serverStatus: 1 })).transactions.currentOpen;
    let runs = 0;
    const work = async (session) => {
      runs++;
      await new Item().save({ session });
      await eventually('the transaction to expire', async () => (await open()) === 0);
    };
    await expect(sequenceOf(Item).transaction(work)).rejects.toEqual(
      failure('TIMEOUT', /transactionLifetimeLimitSeconds/),
    );
    expect(runs).toBe(2);
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
});

test("a bulk write that waits for one tenant's counter lets another tenant save", async () => {
  const Item = await modelWith({ ...AUTO, scope: 'title', timeoutMS: 60_000 });
  await Item.insertMany([{ title: 'a' }, { title: 'z' }]);
  const [held, release] = [barrier(), barrier()];
  const hold = async (session) => {
    await new Item({ title: 'z' }).save({ session });
    held.open();
    await release.opened;
  };
  const holder = sequenceOf(Item).transaction(hold, { scope: { title: 'z' } });
  await held.opened;
  const bulk = Item.insertMany([{ title: 'a' }, { title: 'z' }]);
  // Once its first attempt has aborted, the bulk write knows its counters, locks a's, and waits for z's.
  await new Promise((resolve) =>
    db.connection
      .getClient()
      .on(
        'commandSucceeded',
        ({ commandName }) => commandName === 'abortTransaction' && resolve(0),
      ),
  );
  await collection().findOne();
  const commands = await commandsOf(() => Item.create({ title: 'a' }), 'items');
  release.open();
  await holder;
  expect([commands.length, (await bulk).map(({ no }) => no)]).toEqual([1, [3, 3]]);
});

test.each([{}, { serverApi: { version: '1', strict: true } }])(
  'on a client with %j, a commit that never arrives frees its counter',
  async (client) => {
    const gate = await openGate({ ...client, monitorCommands: true });
    try {
      const schema = schemaWith({ ...AUTO, timeoutMS: 4000 });
      const Item = await compile(schema, 'Item', gate.connection);
      await Item.create({});
      const succeeded = [];
      gate.connection.getClient().on('commandSucceeded', (one) => succeeded.push(one.commandName));
      gate.onCommand = ({ name }) => name === 'commitTransaction' && 'drop it';
      await expect(Item.create({})).rejects.toEqual(failure('TIMEOUT', /outcome is unknown/));
      expect((await (await compile(schema)).create({})).no).toBe(2);
      expect(succeeded.filter((name) => name === 'abortTransaction')).toHaveLength(1);
    } finally {
      await gate.close();
    }
  },
);
