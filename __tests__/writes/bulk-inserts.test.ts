import { Schema } from 'mongoose';
import { autoIncrement } from '../../lib';
import {
  collection,
  commandsOf,
  compile,
  COUNTERS,
  counters,
  db,
  IS_MONGOOSE_8,
  modelWith,
  stored,
} from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { failure, range, times } from '../support/values';

const BATCHED = ['insertMany', 'insertMany, lean', 'bulkSave', 'bulkWrite'];

describe.each(BATCHED)('%s', (name) => {
  const insert = INSERT_PATHS[name];

  test('10,000 documents cost one counter command for each scope, and keep their order', async () => {
    const Item = await modelWith({ field: 'no', scope: 'tenant' }, { tenant: Number });
    await insert(
      Item,
      times(4, (tenant) => ({ tenant })),
    );
    const rows = times(10_000, (index) => ({ tenant: index % 4 }));
    expect(await commandsOf(() => insert(Item, rows), COUNTERS)).toHaveLength(4);
    expect(await stored('no')).toEqual(times(10_004, (index) => 1 + Math.floor(index / 4)));
  });

  test('generated values skip past explicit ones later in the batch', async () => {
    await insert(await modelWith({ field: 'no', explicit: 'keep' }), [
      {},
      { no: 1 },
      {},
      { no: 5 },
    ]);
    expect(await stored('no')).toEqual([6, 1, 7, 5]);
  });

  test('a batch that does not fit fails whole, and uses up nothing in any scope', async () => {
    const Item = await modelWith({ field: 'no', scope: 'title', end: 2 });
    const rows = ['a', 'b', 'b', 'b'].map((title) => ({ title }));
    await expect(insert(Item, rows)).rejects.toEqual(failure('EXHAUSTED'));
    await insert(Item, rows.slice(0, 3));
    expect(await stored('no')).toEqual([1, 1, 2]);
  });
});

describe('an invalid row uses no number', () => {
  const rows = () => [{ title: 'a' }, {}, { title: 'c' }];
  const model = () => modelWith({ field: 'no' }, { title: { type: String, required: true } });

  test.each(['insertMany', 'bulkSave', 'bulkWrite'])('%s', async (name) => {
    await expect(INSERT_PATHS[name](await model(), rows())).rejects.toThrow(/required/);
    expect([await stored('no'), await counters()]).toEqual([[], {}]);
  });

  test.each(['insertMany, unordered', 'bulkWrite, unordered'])('%s', async (name) => {
    await INSERT_PATHS[name](await model(), rows());
    expect([await stored('no'), await counters()]).toEqual([[1, 2], { 'items.no': 2 }]);
  });
});

describe('results', () => {
  test.each([{}, { lean: true }, { ordered: false }])(
    'insertMany with %j returns the numbers',
    async (options) => {
      const Item = await modelWith({ field: 'no' });
      const results = await Item.insertMany(
        [Object.freeze({ title: 'a' }), { title: 'b' }],
        options,
      );
      expect(results.map(({ no }) => no)).toEqual([1, 2]);
    },
  );

  test('insertMany takes one object, and none', async () => {
    const Item = await modelWith({ field: '_id' });
    expect((await Item.insertMany({ title: 'a' }))[0]._id).toBe(1);
    expect(await Item.insertMany([])).toEqual([]);
  });

  test('one plain object given twice gets two numbers', async () => {
    const row = { title: 'a' };
    await (await modelWith({ field: '_id' })).insertMany([row, row], { lean: true });
    expect([await stored('_id'), row]).toEqual([[1, 2], { title: 'a' }]);
  });

  test.each(['insertMany', 'bulkSave'])(
    'after %s, documents hold their numbers and are clean',
    async (name) => {
      const Item = await modelWith({ field: '_id' });
      const documents = times(2, () => new Item());
      await INSERT_PATHS[name](Item, documents);
      expect(documents.map((doc) => [doc._id, doc.isNew, doc.isModified()])).toEqual([
        [1, false, false],
        [2, false, false],
      ]);
    },
  );

  test('after a failed insertMany, the same documents keep their numbers', async () => {
    const Item = await modelWith(
      { field: 'no', explicit: 'reject' },
      { title: { type: String, unique: true } },
    );
    await collection().insertOne({ title: 'a' });
    const documents = [new Item({ title: 'a' }), new Item({ title: 'b' })];
    await expect(Item.insertMany(documents)).rejects.toMatchObject({ code: 11000 });
    await collection().deleteMany({});
    await Item.insertMany(documents);
    expect(await stored('no')).toEqual([1, 2]);
  });

  test('bulkSave and bulkWrite mix inserts with other work', async () => {
    const Item = await modelWith({ field: 'no' });
    const first = await Item.create({ title: 'a' });
    await Item.bulkSave([first.set({ title: 'b' }), new Item({ title: 'c' })]);
    await Item.bulkWrite([
      { deleteOne: { filter: { title: 'c' } } },
      { insertOne: { document: { title: 'd' } } },
      { updateMany: { filter: {}, update: { title: 'e' } } },
    ]);
    expect([await stored('no'), await stored('title')]).toEqual([
      [1, 3],
      ['e', 'e'],
    ]);
  });
});

test.each(Object.keys(INSERT_PATHS))(
  "%s runs an application's hooks, validators, setters and statics as it does without the plugin",
  async (name) => {
    const callsOf = async (modelName, plugged) => {
      const calls = [];
      const note = (what, result?) => (value) => (calls.push(what), result ?? value);
      const schema = new Schema({
        key: String,
        title: { type: String, set: note('set'), validate: note('validator', true) },
      });
      schema.static('insertMany', function (...args) {
        calls.push('static');
        return db.connection.base.Model.insertMany.apply(this, args);
      });
      if (plugged) schema.plugin(autoIncrement, { field: 'no' });
      for (const hook of [
        'validate',
        'save',
        'bulkWrite',
        'updateOne',
        'updateMany',
        'replaceOne',
        'findOneAndUpdate',
        'findOneAndReplace',
        'insertMany',
        'find',
        'findOne',
        'aggregate',
      ]) {
        schema.pre(hook, async () => void calls.push(`pre ${hook}`));
        schema.post(hook, async () => void calls.push(`post ${hook}`));
      }
      await INSERT_PATHS[name](await compile(schema, modelName), [{ title: 'a' }, { title: 'b' }]);
      return calls;
    };
    expect(await callsOf('Item', true)).toEqual(await callsOf('Plain', false));
    expect(await stored('no')).toEqual(range(1, 2));
  },
);

test("a scope that the application's insertMany hook sets is the one that counts", async () => {
  const schema = new Schema({ tenant: String }).plugin(autoIncrement, {
    field: 'no',
    scope: 'tenant',
  });
  schema.pre('insertMany', async function (first, ...rest) {
    for (const row of IS_MONGOOSE_8 ? rest[0] : first) row.tenant = 'hooked';
  });
  await (await compile(schema)).insertMany([{}]);
  expect(await counters()).toEqual({ 'items.no|{"tenant":"hooked"}': 1 });
});

test('the native driver is not numbered', async () => {
  const Item = await modelWith({ field: 'no' });
  await Item.collection.insertMany([{ title: 'a' }]);
  expect(await stored('no')).toEqual([undefined]);
});
