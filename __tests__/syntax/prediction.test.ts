// Writes whose outcome depends on what the server makes of a filter or a value.
import mongoose, { Schema } from 'mongoose';
import {
  collection,
  commandsOf,
  compile,
  connect,
  counters,
  db,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import { failure, range, times } from '../support/values';

const UPSERT = { upsert: true };
const COLLATION = { locale: 'en', strength: 2 };
const upsertOf = (filter, update: object = { title: 't' }) => ({
  updateOne: { filter, update, upsert: true },
});
const LINES = { key: String, state: String, lines: [new Schema({ text: String })] };

describe('setting the object around a number', () => {
  const model = () => modelWith({ field: 'meta.no' }, { email: String, meta: { by: String } });

  test("keeps it, also where only the collection's collation makes a match", async () => {
    await db.connection.createCollection('items', { collation: COLLATION });
    const Item = await model();
    await Item.create({ email: 'Bob@x' });
    await Item.bulkWrite([upsertOf({ email: 'bob@x' }, { meta: { by: 'a' } })]);
    await Item.updateOne({ email: 'bob@x' }, { meta: { by: 'b' } });
    expect(await stored('meta')).toEqual([{ by: 'b', no: 1 }]);
  });

  test('is refused in updateMany, with a fix that works', async () => {
    const Item = await model();
    await Item.create({});
    await expect(Item.updateMany({}, { meta: { by: 'a' } })).rejects.toEqual(
      failure('UNSUPPORTED', /one by one/),
    );
    await Item.updateMany({}, { 'meta.by': 'a' });
    expect(await stored('meta')).toEqual([{ by: 'a', no: 1 }]);
  });
});

test('a filter that the server simplifies gives the scope that is stored, or is refused', async () => {
  const Item = await modelWith(
    { field: 'no', scope: 'org', index: false },
    { org: String, key: String },
  );
  await Item.create({ org: 'a' });
  await Item.updateOne({ org: { $in: ['a', 'a'] }, key: 'k' }, { title: 't' }, UPSERT);
  const filter = { $or: [{ org: 'a' }, { org: 'a' }], key: 'l' };
  await expect(Item.updateOne(filter, { title: 't' }, UPSERT)).rejects.toEqual(
    failure('UNSUPPORTED', /"org".*\$setOnInsert/),
  );
  await Item.updateOne(filter, { $setOnInsert: { org: 'a' } }, UPSERT);
  expect(await stored('no')).toEqual([1, 2, 3]);
});

test('with ignoreUndefined, an upsert whose filter has an undefined value is numbered', async () => {
  const Item = await compile(
    schemaWith({ field: 'no' }, { org: String }),
    'Item',
    await connect({ ignoreUndefined: true }),
  );
  await Item.replaceOne(
    { _id: new mongoose.Types.ObjectId(), org: undefined },
    { title: 't' },
    UPSERT,
  );
  expect(await stored('no')).toEqual([1]);
});

test.each([{}, { gapless: true }])(
  'upserts of what their batch has deleted are numbered as they are written, with %j',
  async (options) => {
    const Item = await modelWith(
      { field: 'no', ...options },
      { key: String, no: { type: Number, unique: true } },
    );
    const keys = ['a', 'b', 'c'];
    await db.connection.transaction((session) =>
      Item.insertMany(
        keys.map((key) => ({ key })),
        { session },
      ),
    );
    const operations = [{ deleteMany: { filter: {} } }, ...keys.map((key) => upsertOf({ key }))];
    await (options.gapless
      ? db.connection.transaction((session) => Item.bulkWrite(operations, { session }))
      : Item.bulkWrite(operations));
    expect(await stored('no')).toEqual([4, 5, 6]);
  },
);

test('a delete of other documents leaves no gap where an upsert matches', async () => {
  const Item = await modelWith({ field: 'no' }, { key: String });
  await Item.insertMany([{ key: 'a' }, { key: 'b', title: 'old' }]);
  await Item.bulkWrite([{ deleteMany: { filter: { title: 'old' } } }, upsertOf({ key: 'a' })]);
  expect(await counters()).toEqual({ 'items.no': 2 });
});

describe('replacements with subdocuments, in bulkWrite', () => {
  const replace = (filter, more) => ({
    replaceOne: { filter, replacement: { ...more, lines: [{ text: 'new' }] } },
  });

  test('two that would each take the first match are refused, and work in separate calls', async () => {
    const Item = await modelWith({ field: 'lines.no' }, LINES);
    await Item.insertMany([{ state: 'open' }, { state: 'open' }]);
    const close = () => replace({ state: 'open' }, { state: 'closed' });
    await expect(Item.bulkWrite([close(), close()])).rejects.toEqual(
      failure('UNSUPPORTED', /separate calls/),
    );
    expect([await stored('state'), await counters()]).toEqual([['open', 'open'], {}]);
    for (const operation of [close(), close()]) await Item.bulkWrite([operation]);
    expect(await stored('lines.0.no')).toEqual([1, 2]);
  });

  test('one that an earlier operation may give another match is refused', async () => {
    const Item = await modelWith({ field: 'lines.no' }, LINES);
    await Item.insertMany([{ key: 'a' }, { key: 'b' }]);
    const operations = [
      { updateOne: { filter: { key: 'a' }, update: { key: 'b' } } },
      replace({ key: 'b' }, {}),
    ];
    await expect(Item.bulkWrite(operations)).rejects.toEqual(
      failure('UNSUPPORTED', /separate calls/),
    );
  });

  test('200 cost a handful of commands', async () => {
    const Item = await modelWith({ field: 'lines.no' }, LINES);
    await Item.insertMany(times(200, (key) => ({ key })));
    const commands = await commandsOf(() =>
      Item.bulkWrite(times(200, (key) => replace({ key }, { key }))),
    );
    expect(commands.length).toBeLessThanOrEqual(7);
    expect(await stored('lines.0.no')).toEqual(range(1, 200));
  });
});

test('a replacement takes any filter, and let', async () => {
  const Item = await modelWith([{ field: 'no' }, { field: 'lines.no' }], {
    ...LINES,
    tags: [String],
  });
  await Item.replaceOne({ tags: { $all: ['a', 'b'] } }, { key: 'k' }, UPSERT);
  await Item.replaceOne(
    { $expr: { $eq: ['$key', '$$wanted'] } },
    { lines: [{ text: 'a' }] },
    { let: { wanted: 'k' } },
  );
  expect([await stored('no'), await stored('lines.0.no')]).toEqual([[1], [1]]);
});

test('200 bulk upserts with filters of 100 kB', async () => {
  const Item = await modelWith({ field: 'no' }, { key: String });
  await Item.bulkWrite(
    times(200, (index) => upsertOf({ key: String(index).padEnd(100_000, 'x') })),
  );
  expect(await collection().distinct('no')).toEqual(range(1, 200));
});

test('a gapless upsert that matches what its own batch changed aborts the transaction', async () => {
  const Item = await modelWith({ field: 'no', gapless: true }, { hits: Number });
  await collection().insertOne({ title: 'a', hits: 1, no: 1 });
  const operations = [
    { updateOne: { filter: { title: 'a' }, update: { $inc: { hits: 1 } } } },
    { updateOne: { filter: { hits: 2 }, update: { title: 'b' }, upsert: true } },
  ];
  const session = await db.connection.startSession();
  session.startTransaction();
  await expect(Item.bulkWrite(operations, { session })).rejects.toEqual(
    failure('UNSUPPORTED', /aborted/),
  );
  expect(session.inTransaction()).toBe(false);
  await expect(
    session.withTransaction(() => Item.bulkWrite(operations, { session })),
  ).rejects.toEqual(failure('UNSUPPORTED', /aborted/));
  await session.endSession();
  expect([await stored('hits'), await counters()]).toEqual([[1], {}]);
});

test('a bulk upsert whose new number would also reach a match is refused', async () => {
  const Item = await modelWith({ field: 'no' });
  await Item.create({ title: 'a' });
  const update = [{ $replaceWith: { _id: '$_id', title: 'b' } }];
  await expect(
    Item.bulkWrite([{ updateOne: { filter: { title: /a/ }, update, upsert: true } }], {
      explicit: 'keep',
    }),
  ).rejects.toEqual(failure('UNSUPPORTED', /reach a match/));
  expect(await stored('no')).toEqual([1]);
});
