// A failure of a counter's command, and input that is too large for the server.
import { Schema } from 'mongoose';
import {
  collection,
  compile,
  connect,
  COUNTERS,
  counters,
  failCommand,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import { errorOf, failure, times } from '../support/values';

test.each([
  ['insertMany', (Item, docs) => Item.insertMany(docs)],
  ['an unordered insertMany', (Item, docs) => Item.insertMany(docs, { ordered: false })],
  ['bulkSave', (Item, docs) => Item.bulkSave(docs)],
])("if the counters' write fails, %s leaves its documents new", async (_, insert) => {
  const Item = await modelWith({ field: 'no', scope: 'title' });
  const docs = times(10, (index) => new Item({ title: `org ${index}` }));
  await failCommand({ failCommands: ['update'], errorCode: 11601 });
  await expect(insert(Item, docs)).rejects.toMatchObject({ name: 'MongoServerError', code: 11601 });
  expect([docs.filter(({ isNew }) => !isNew), await stored('no')]).toEqual([[], []]);
  await insert(Item, docs);
  expect(await stored('no')).toEqual(times(10, () => 1));
});

test.each([
  ['a dropped connection', { closeConnection: true }, 2],
  ['an election', { errorCode: 10107 }, 2],
  // The first try has moved the counters, and nobody may count on its numbers.
  ['a write that no majority confirms', { writeConcernError: { code: 91, errmsg: 'down' } }, 3],
])('a write of many counters is tried again after %s', async (_, fault, next) => {
  const Item = await modelWith({ field: 'no', scope: 'title' });
  const insert = () => Item.insertMany(times(10, (index) => ({ title: `org ${index}` })));
  await insert();
  await failCommand({ failCommands: ['update'], ...fault });
  expect((await insert()).map(({ no }) => no)).toEqual(times(10, () => next));
});

test("an update that can't find its document again by its scope stops drawing", async () => {
  const Item = await modelWith(
    { field: 'items.no', scope: '$parent.meta', updates: true },
    { meta: Schema.Types.Mixed, items: [{ text: String }] },
  );
  // JavaScript puts the key '1' first.
  await collection().insertOne({
    meta: new Map([
      ['b', 1],
      ['1', 2],
    ]),
    items: [],
  });
  await expect(Item.updateOne({}, { $push: { items: { text: 'a' } } })).rejects.toEqual(
    failure('UNSUPPORTED', /Nothing was written/),
  );
  expect(Math.max(...Object.values<number>(await counters()))).toBeLessThanOrEqual(3);
});

test('long scopes are batched by their size', async () => {
  const Item = await modelWith({ field: 'no', scope: 'title', timeoutMS: 120_000 });
  await Item.insertMany(times(2000, (index) => ({ title: `${index}`.padEnd(10_000, 'x') })));
  expect([
    await collection().countDocuments({ no: 1 }),
    await collection(COUNTERS).countDocuments(),
  ]).toEqual([2000, 2000]);
});

// No server takes a document of more than 16 MiB, and the driver's buffer holds 17 MiB.
test.each([17_000_000, 20_000_000])('a scope value of %i bytes is refused', async (bytes) => {
  const Item = await modelWith({ field: 'no', scope: 'title' });
  await expect(Item.create({ title: 'x'.repeat(bytes) })).rejects.toEqual(
    failure('INVALID_ARGUMENT', /too large/),
  );
  expect(await collection(COUNTERS).countDocuments()).toBe(0);
  expect((await Item.create({ title: 'x'.repeat(100_000) })).no).toBe(1);
});

// MongoDB 8.3 takes a value of this size, and 6.0 and 8.0 don't.
test.each([true, false])(
  'a scope value that only just fits a document is numbered, or else refused, with promoteValues: %s',
  async (promoteValues) => {
    const connection = await connect({ promoteValues });
    const Item = await compile(schemaWith({ field: 'no', scope: 'title' }), 'Item', connection);
    const error = await errorOf(Item.create({ title: 'x'.repeat(15_000_000) }));
    expect([
      { error: undefined, numbers: [1] },
      { error: failure('INVALID_ARGUMENT', /too large/), numbers: [] },
    ]).toContainEqual({ error, numbers: await stored('no') });
  },
);

test('a format that is too long is refused when it is declared', async () => {
  expect(() => schemaWith({ field: 'no', format: `${'x'.repeat(40_000)}{seq}` })).toThrow(
    failure('INVALID_OPTION', /too long/),
  );
  const Item = await modelWith({ field: 'no', format: `${'x'.repeat(5000)}{seq}` });
  expect((await Item.create({})).no).toMatch(/^x{5000}1$/);
});
