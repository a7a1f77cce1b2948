import { Types } from 'mongoose';
import {
  collection,
  commandsOf,
  COUNTERS,
  counters,
  db,
  justBefore,
  modelWith,
  stored,
} from '../support/database';
import { ascending, failure, range, times } from '../support/values';

const UPSERT = { upsert: true };
const PIPELINE = { upsert: true, updatePipeline: true };
const model = (options = {}, paths = {}, schemaOptions = {}) =>
  modelWith(
    { field: 'no', ...options },
    { key: String, tenant: String, hits: Number, ...paths },
    schemaOptions,
  );
const upsertOf = (filter, update: object = { $inc: { hits: 1 } }) => ({
  updateOne: { filter, update, upsert: true },
});

const FIND_OR_CREATE = {
  updateOne: (Item) => Item.updateOne({ key: 'k' }, { title: 't' }, UPSERT),
  updateMany: (Item) => Item.updateMany({ key: 'k' }, { title: 't' }, UPSERT),
  findOneAndUpdate: (Item) => Item.findOneAndUpdate({ key: 'k' }, { title: 't' }, UPSERT),
  'findOneAndUpdate with no update': (Item) => Item.findOneAndUpdate({ key: 'k' }, {}, UPSERT),
  'findOneAndUpdate with metadata': (Item) =>
    Item.findOneAndUpdate({ key: 'k' }, { title: 't' }, { ...UPSERT, includeResultMetadata: true }),
  pipeline: (Item) => Item.updateOne({ key: 'k' }, [{ $set: { title: 't' } }], PIPELINE),
  replaceOne: (Item) => Item.replaceOne({ key: 'k' }, { key: 'k' }, UPSERT),
  findOneAndReplace: (Item) => Item.findOneAndReplace({ key: 'k' }, { key: 'k' }, UPSERT),
  bulkWrite: (Item) => Item.bulkWrite([upsertOf({ key: 'k' })]),
  'bulkWrite replaceOne': (Item) =>
    Item.bulkWrite([
      { replaceOne: { filter: { key: 'k' }, replacement: { key: 'k' }, upsert: true } },
    ]),
};

describe.each(Object.entries(FIND_OR_CREATE))('find-or-create by %s', (_, findOrCreate) => {
  test('that finds, 100 times, moves no counter', async () => {
    const Item = await model();
    await findOrCreate(Item);
    const repeat = async () => {
      for (let run = 0; run < 100; run++) await findOrCreate(Item);
    };
    expect(await commandsOf(repeat, COUNTERS)).toEqual([]);
    expect(await stored('no')).toEqual([1]);
  });

  test('whose match is deleted just before its write stores a numbered document', async () => {
    const Item = await model();
    await Item.create({ key: 'k' });
    for (const method of ['updateOne', 'updateMany', 'findOneAndUpdate', 'bulkWrite']) {
      justBefore(
        Item,
        method,
        () => true,
        () => collection().deleteOne({ no: 1 }),
      );
    }
    await findOrCreate(Item);
    expect(await stored('no')).toEqual([2]);
  });

  test("that loses a race to insert leaves the winner's number", async () => {
    const Item = await model();
    justBefore(
      Item,
      'aggregate',
      ([stage]) => JSON.stringify(stage).includes('$or'),
      () => collection().insertOne({ key: 'k', no: 50 }),
    );
    await findOrCreate(Item);
    expect(await stored('no')).toEqual([50]);
  });

  test('leaves an unnumbered match unnumbered', async () => {
    const Item = await model();
    await collection().insertOne({ key: 'k' });
    await findOrCreate(Item);
    expect([await stored('no'), await counters()]).toEqual([[undefined], {}]);
  });
});

describe('one upsert', () => {
  test('gives the results that it gives without the plugin', async () => {
    const Item = await model();
    const after = { ...UPSERT, returnDocument: 'after' };
    expect(await Item.updateOne({ key: 'a' }, { hits: 1 }, UPSERT)).toMatchObject({
      upsertedCount: 1,
    });
    expect(await Item.updateOne({ key: 'a' }, { hits: 2 }, UPSERT)).toMatchObject({
      modifiedCount: 1,
    });
    expect(await Item.findOneAndUpdate({ key: 'b' }, { hits: 1 }, UPSERT)).toBeNull();
    expect(await Item.findOneAndUpdate({ key: 'c' }, { $inc: { hits: 1 } }, after)).toMatchObject({
      no: 3,
      hits: 1,
    });
    expect(await Item.findByIdAndUpdate(new Types.ObjectId(), { hits: 1 }, after)).toMatchObject({
      no: 4,
    });
    expect(await Item.findOneAndReplace({ key: 'c' }, { title: 'r' }, after)).toMatchObject({
      no: 3,
      title: 'r',
    });
  });

  test.each([
    ['plain', { tenant: 'x' }, {}],
    ['$eq', { tenant: { $eq: 'x' } }, {}],
    ['a one-element $in', { tenant: { $in: ['x'] } }, {}],
    ['a one-element $all', { tenant: { $all: ['x'] } }, {}],
    ['$and', { $and: [{ key: 'k' }, { tenant: 'x' }] }, {}],
    ['a one-branch $or', { $or: [{ tenant: 'x' }] }, {}],
    ['a two-branch $or', { $or: [{ tenant: 'x' }, { tenant: 'y' }] }, {}],
    ['a longer $in', { tenant: { $in: ['x', 'y'] } }, {}],
    ['a regex', { tenant: /x/ }, {}],
    ['$set over the filter', { tenant: 'x' }, { $set: { tenant: 'y' } }],
    ['$setOnInsert over the filter', { tenant: 'x' }, { $setOnInsert: { tenant: 'y' } }],
    ['$unset', { tenant: 'x' }, { $unset: { tenant: 1 } }],
    ['$rename', { tenant: 'x' }, { $rename: { tenant: 'key' } }],
  ])('counts in the scope that is stored: %s', async (_, filter, update) => {
    for (const [name, tenant] of [
      ['a', String],
      ['b', { type: String, default: 'fallback' }],
    ]) {
      const Item = await model({ scope: 'tenant', name }, { tenant });
      await Item.updateOne(filter, { $inc: { hits: 1 }, ...update }, UPSERT);
      const [scope = null] = await stored('tenant');
      expect(await counters()).toEqual({ [`${name}|${JSON.stringify({ tenant: scope })}`]: 1 });
      await Promise.all([collection().deleteMany({}), collection(COUNTERS).deleteMany({})]);
      db.connection.deleteModel('Item');
    }
  });

  test('a value in the filter is explicit, and a null there is not', async () => {
    const Item = await model({ explicit: 'keep' });
    await Item.updateOne({ no: 7 }, { hits: 1 }, UPSERT);
    await Item.updateOne({ no: null, key: 'a' }, { hits: 1 }, UPSERT);
    await Item.updateOne({ key: 'b' }, { no: null }, UPSERT);
    expect(await stored('no')).toEqual([7, 8, 9]);
  });

  test('a pipeline sees the number, and keeps its text as text', async () => {
    const Item = await model({ format: '${seq}' });
    await Item.updateOne(
      { _id: new Types.ObjectId() },
      [{ $set: { title: { $concat: ['No. ', '$no'] } } }],
      PIPELINE,
    );
    expect([await stored('no'), await stored('title')]).toEqual([['$1'], ['No. $1']]);
  });

  test('an unacknowledged one is numbered', async () => {
    const Item = await model();
    await Item.updateOne({ key: 'a' }, { hits: 1 }, { ...UPSERT, writeConcern: { w: 0 } });
    while ((await stored('no')).length === 0);
    expect(await stored('no')).toEqual([1]);
  });

  test('concurrent ones get different numbers', async () => {
    const Item = await model();
    await Promise.all(times(50, (key) => Item.updateOne({ key }, { hits: 1 }, UPSERT)));
    expect(ascending(await stored('no'))).toEqual(range(1, 50));
  });

  test.each([
    ['a scope from $inc', { scope: 'hits' }, { $inc: { hits: 1 } }],
    ['the field from $inc', { explicit: 'keep' }, { $inc: { no: 1 } }],
    ['a computed scope', { scope: 'tenant' }, [{ $set: { tenant: { $toUpper: '$key' } } }]],
    ['a computed document', {}, [{ $replaceWith: { $arrayToObject: [[['a', 1]]] } }]],
    ['what when reads', { when: (doc) => doc.hits > 0 }, { $inc: { hits: 1 } }],
  ])('is refused before anything is written: %s', async (_, options, update) => {
    const Item = await model(options);
    await expect(Item.updateOne({ key: 'k' }, update, PIPELINE)).rejects.toEqual(
      failure('UNSUPPORTED'),
    );
    const operations = [{ insertOne: { document: {} } }, upsertOf({ key: 'k' }, update)];
    await expect(Item.bulkWrite(operations)).rejects.toEqual(failure('UNSUPPORTED'));
    expect([await stored('no'), await counters()]).toEqual([[], {}]);
  });
});

describe('replacements', () => {
  test.each([
    (Item, body) => Item.replaceOne({ key: 'k' }, body),
    (Item, body) => Item.findOneAndReplace({ key: 'k' }, body),
    (Item, replacement) => Item.bulkWrite([{ replaceOne: { filter: { key: 'k' }, replacement } }]),
  ])('way %# keeps the number and _id, drops the rest, and keeps text as text', async (replace) => {
    const Item = await model(
      { field: 'meta.no' },
      { meta: { note: String } },
      { versionKey: false },
    );
    const { _id } = await Item.create({ key: 'k', hits: 3, meta: { note: 'old' } });
    const body = { title: '$key' };
    await replace(Item, body);
    expect(await collection().find().toArray()).toEqual([{ _id, title: '$key', meta: { no: 1 } }]);
    expect(body).toEqual({ title: '$key' });
  });

  test('one that misses, without upsert, writes nothing', async () => {
    expect(await (await model()).replaceOne({ key: 'k' }, { title: 't' })).toMatchObject({
      matchedCount: 0,
    });
    expect([await stored('no'), await counters()]).toEqual([[], {}]);
  });
});

describe('in bulkWrite', () => {
  test('2,000 equality upserts cost a handful of commands, and matches leave no gap', async () => {
    const Item = await model({}, { key: { type: String, index: true } });
    await Item.insertMany(times(1000, (index) => ({ key: 2 * index })));
    const operations = times(2000, (key) => upsertOf({ key }));
    expect((await commandsOf(() => Item.bulkWrite(operations))).length).toBeLessThanOrEqual(6);
    expect([await stored('no'), await counters()]).toEqual([range(1, 2000), { 'items.no': 2000 }]);
  });

  test('an upsert that matches an earlier insert of the batch uses no number', async () => {
    const Item = await model();
    await Item.bulkWrite([
      { insertOne: { document: { key: 'a' } } },
      ...['a', 'b', 'b', 'c'].map((key) => upsertOf({ key })),
    ]);
    expect([await stored('no'), await counters()]).toEqual([[1, 2, 3], { 'items.no': 3 }]);
  });

  test.each([true, false])(
    'a match that the batch itself deletes is numbered, ordered: %s',
    async (ordered) => {
      const Item = await model();
      await Item.create({ key: 'a' });
      const rename = { updateOne: { filter: { key: 'a' }, update: { key: 'b' } } };
      await Item.bulkWrite([{ insertOne: { document: {} } }, rename, upsertOf({ key: 'a' })], {
        ordered,
      });
      expect(await stored('no')).toEqual([1, 2, 3]);
    },
  );

  test('any other filter reserves a number, which a match leaves unused', async () => {
    const Item = await model();
    for (const key of [/k/, { $ne: 'x' }, { $gt: 'z' }]) await Item.bulkWrite([upsertOf({ key })]);
    expect(await stored('no')).toEqual([1, 3]);
  });

  test('with gapless, such a filter is refused', async () => {
    const Item = await model({ gapless: true });
    const write = db.connection.transaction((session) =>
      Item.bulkWrite([upsertOf({ key: /k/ })], { session }),
    );
    await expect(write).rejects.toEqual(failure('UNSUPPORTED', /gap/));
  });

  test("the caller's operations can be sent again", async () => {
    const Item = await model({ explicit: 'reject' });
    const operations = [upsertOf({ key: 'a' })];
    await Item.bulkWrite(operations);
    await collection().deleteMany({});
    await Item.bulkWrite(operations);
    expect(await stored('no')).toEqual([2]);
  });
});
