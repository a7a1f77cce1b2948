// Counters that are behind or damaged, and servers that can't serve them.
import mongoose from 'mongoose';
import { sequenceOf } from '../../lib';
import {
  collection,
  commandsOf,
  compile,
  connect,
  COUNTERS,
  counters,
  db,
  failCommand,
  justBefore,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import { DOCUMENT_PATHS, INSERT_PATHS } from '../support/insert-paths';
import { all, ascending, failure, range, times } from '../support/values';

describe('a counter that is 200 behind', () => {
  async function behind(options = {}) {
    const Item = await modelWith({ field: 'no', ...options }, { key: String });
    await collection(COUNTERS).insertOne({ _id: `items.${options.field ?? 'no'}`, last: 0 });
    await collection().insertMany(range(1, 200).map((no) => ({ [options.field ?? 'no']: no })));
    return Item;
  }

  test.each([{}, { cache: 10 }, { field: '_id' }, { gapless: 'auto' }])(
    'is seeded once for 50 saves at once, with %j',
    async (options) => {
      const Item = await behind(options);
      const documents = times(50, () => new Item());
      const commands = await commandsOf(() => Promise.all(documents.map((doc) => doc.save())));
      // One scan: for the highest number, and for the values that are text.
      expect(commands.filter(({ commandName }) => commandName === 'aggregate')).toHaveLength(2);
      expect(ascending(documents.map((doc) => doc[options.field ?? 'no']))).toEqual(
        range(201, 250),
      );
      expect(ascending(await stored(options.field ?? 'no'))).toEqual(range(1, 250));
    },
  );

  test.each(Object.entries(INSERT_PATHS))(
    'fails no save, and one other write at most: %s',
    async (name, insert) => {
      const Item = await behind();
      const rows = times(2, () =>
        name in DOCUMENT_PATHS ? new Item({ title: 'new' }) : { title: 'new' },
      );
      if (!['save', 'create', 'insertOne'].includes(name))
        await expect(insert(Item, rows)).rejects.toMatchObject({ code: 11000 });
      // Mongoose 8.15 marks the documents after a refused one as saved.
      if (name === 'bulkSave') rows[1].isNew = true;
      await insert(Item, rows);
      expect((await stored('no')).slice(200)).toEqual([201, 202]);
    },
  );

  test('gives the subdocuments that count by the number their new counter', async () => {
    const Item = await modelWith(
      [
        { field: '_id' },
        { field: 'lines.no', scope: '$parent._id', format: '{$parent._id}/{seq}' },
      ],
      { lines: [{ text: String }] },
      { timestamps: true },
    );
    await Item.create({});
    await collection().insertOne({ _id: 2 });
    const item = await Item.create({ lines: [{}] });
    expect([item._id, item.lines[0].no, item.isModified()]).toEqual([3, '3/1', false]);
    expect(await collection().findOne({ _id: 3 })).toMatchObject({ lines: [{ no: '3/1' }] });
  });

  test('is sent again three times at most', async () => {
    const Item = await behind();
    const takeNext = () =>
      justBefore(Item, 'insertOne', Boolean, async () => {
        await collection().updateOne(
          { no: (await counters())['items.no'] },
          { $set: { taken: true } },
          { upsert: true },
        );
        takeNext();
      });
    takeNext();
    const commands = await commandsOf(() =>
      expect(Item.create({})).rejects.toMatchObject({ code: 11000 }),
    );
    expect(commands.filter(({ commandName }) => commandName === 'insert')).toHaveLength(4);
  });

  test("is not sent again in the caller's transaction, or for an index with other keys", async () => {
    const Item = await behind();
    await expect(
      db.connection.transaction((session) => new Item().save({ session })),
    ).rejects.toMatchObject({ code: 11000 });
    await collection().dropIndex('nextval_no');
    await collection().createIndex({ no: 1, key: 1 }, { unique: true });
    await collection().insertOne({ no: 201 });
    await expect(Item.create({})).rejects.toMatchObject({ code: 11000 });
  });

  test('catches up outside the transaction that failed', async () => {
    const Item = await behind({ gapless: true });
    const doc = new Item();
    const save = () => sequenceOf(Item).transaction((session) => doc.save({ session }));
    await expect(save()).rejects.toMatchObject({ code: 11000 });
    expect((await save()).no).toBe(201);
  });

  test('stays behind with autoSeed: false', async () => {
    await expect((await behind({ autoSeed: false })).create({})).rejects.toMatchObject({
      code: 11000,
    });
    expect(await counters()).toEqual({ 'items.no': 1 });
  });
});

test('a document that collides with itself, after a write of unknown outcome, keeps its number', async () => {
  const doc = new (await modelWith({ field: '_id' }))();
  await failCommand({
    failCommands: ['insert'],
    writeConcernError: { code: 64, errmsg: 'timed out' },
  });
  await expect(doc.save()).rejects.toMatchObject({ code: 64 });
  for (let again = 0; again < 2; again++)
    await expect(doc.save()).rejects.toMatchObject({ code: 11000 });
  expect([doc._id, await stored('_id')]).toEqual([1, [1]]);
});

describe('a counter that was edited', () => {
  async function holding(last, values = [1, 2, 3]) {
    const Item = await modelWith({ field: 'no', index: false });
    await collection(COUNTERS).insertOne({ _id: 'items.no', last });
    for (const no of values) await collection().insertOne({ no });
    return Item;
  }

  test.each(['5', new mongoose.mongo.Decimal128('5.0'), new mongoose.mongo.Double(5)])(
    '%p is that number',
    async (last) => {
      const Item = await holding(last);
      expect(await all(sequenceOf(Item).list())).toMatchObject([{ last: 5 }]);
      expect([await sequenceOf(Item).peek(), (await Item.create({})).no]).toEqual([6, 6]);
    },
  );

  test.each([
    ['2', 4],
    ['9', 10],
  ])('seed() takes the higher of %p and the stored values', async (last, next) => {
    const sequence = sequenceOf(await holding(last));
    await sequence.seed();
    expect(await sequence.next()).toBe(next);
  });

  describe.each(['abc', NaN, 5.5, null])('to %p', (last) => {
    test.each([
      ['seed', (sequence) => sequence.seed(), [1, 2, 3], 4],
      ['seed, with no values', (sequence) => sequence.seed(), [], 1],
      ['restart', (sequence) => sequence.restart({ at: 9 }), [1], 9],
    ])('fails with its name, and %s mends it', async (_, mend, values, next) => {
      const Item = await holding(last, values);
      await expect(Item.create({})).rejects.toEqual(
        failure('UNSUPPORTED', /counter items\.no holds.*seed\(\)/),
      );
      await mend(sequenceOf(Item));
      expect((await Item.create({})).no).toBe(next);
    });
  });
});

describe('a TIMEOUT names its cause', () => {
  const schema = () =>
    schemaWith(
      { field: 'no', timeoutMS: 300 },
      {},
      { autoCreate: false, autoIndex: false, bufferTimeoutMS: 600 },
    );

  test('no connection', async () => {
    const connection = mongoose.createConnection();
    db.connections.push(connection);
    await expect(connection.model('Item', schema()).create({})).rejects.toEqual(
      failure('TIMEOUT', /no connection/),
    );
  });

  test('a full pool', async () => {
    const Item = await compile(schema(), 'Item', await connect({ maxPoolSize: 1 }));
    await failCommand({ failCommands: ['find'], blockConnection: true, blockTimeMS: 1500 });
    const holder = Item.collection.findOne();
    await expect(Item.create({})).rejects.toEqual(failure('TIMEOUT', /maxPoolSize/));
    await holder;
  });
});

test.each([
  ['w: 0', { w: 0 }, {}, {}],
  ['a $text filter', {}, {}, { filter: { $text: { $search: 'old' } } }],
  ['gapless and a client timeoutMS', { timeoutMS: 30_000 }, { gapless: true }, {}],
])('backfill works with %s', async (_, clientOptions, options, args) => {
  await collection().insertMany(times(3, () => ({ title: 'old' })));
  await collection().createIndex({ title: 'text' });
  const schema = schemaWith(
    { field: 'no', ...options },
    {},
    { autoCreate: false, autoIndex: false },
  );
  const Item = await compile(schema, 'Item', await connect(clientOptions));
  expect(await sequenceOf(Item).backfill({ batchSize: 2, ...args })).toMatchObject({
    numbered: 3,
    done: true,
  });
  expect(await stored('no')).toEqual([1, 2, 3]);
});

describe('a counter that is behind, where a later hook may have seen the number,', () => {
  async function behind(extend) {
    const schema = schemaWith({ field: 'no' }).pre('save', function () {});
    extend(schema);
    const Item = await compile(schema);
    await Item.create({});
    await collection().insertMany([{ no: 2 }, { no: 3 }]);
    return Item;
  }

  test("catches up although the application's handler replaces the error", async () => {
    const Item = await behind((schema) =>
      schema.post('save', { errorHandler: true }, async () => Promise.reject(new Error('Taken'))),
    );
    const item = new Item();
    await expect(item.save()).rejects.toThrow('Taken');
    expect((await item.save()).no).toBe(4);
  });

  test('catches up in a save that skips post hooks', async () => {
    const item = new (await behind(() => {}))();
    await expect(item.save({ middleware: { post: false } })).rejects.toMatchObject({ code: 11000 });
    expect((await item.save()).no).toBe(4);
  });
});

test("a duplicate key in a post hook doesn't take the number from a stored document", async () => {
  const schema = schemaWith({ field: 'no' });
  schema.post('save', (item) => collection().insertOne({ no: item.no }));
  const item = new (await compile(schema))();
  await expect(item.save()).rejects.toMatchObject({ code: 11000 });
  expect(item.no).toBe(1);
});

test('with promoteValues: false, a save draws again if the counter is behind', async () => {
  const connection = await connect({ promoteValues: false });
  const Item = await compile(schemaWith({ field: 'no' }), 'Item', connection);
  await Item.create({});
  await collection().insertOne({ no: 2 });
  expect((await Item.create({})).no).toBe(3);
});
