// Each test here fails if one guard against a race or a rare order of calls is taken out.
import { Schema } from 'mongoose';
import { counterModel, sequenceOf } from '../../lib';
import {
  collection,
  compile,
  connect,
  counters,
  db,
  IS_MONGOOSE_8,
  justBefore,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { failure, range } from '../support/values';

test("what is left of a block is not joined to one that follows another process's", async () => {
  const options = { field: 'no', cache: 5 };
  const here = sequenceOf(await modelWith(options));
  const there = sequenceOf(await compile(schemaWith(options), 'Item', await connect()));
  expect([await here.reserve(3), await there.reserve(5)]).toEqual([range(1, 3), range(6, 10)]);
  expect(await here.reserve(4)).toEqual(range(11, 14));
});

test('what is left of a block is used where the next one continues it', async () => {
  const sequence = sequenceOf(await modelWith({ field: 'no', cache: 5 }));
  expect([await sequence.reserve(3), await sequence.reserve(4)]).toEqual([
    range(1, 3),
    range(4, 7),
  ]);
});

test('a gapless draw that is still waiting when its transaction aborts draws nothing', async () => {
  const sequence = sequenceOf(await modelWith({ field: 'no', gapless: true }));
  const session = await db.connection.startSession();
  session.startTransaction();
  const next = sequence.next({ session }).catch((error) => error);
  await session.abortTransaction();
  expect(await next).toEqual(failure('TRANSACTION_REQUIRED'));
  await session.endSession();
  expect(await counters()).toEqual({});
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
    Item.bulkWrite([{ updateOne: { filter: { title: /a/ }, update, upsert: true } }]),
  ).rejects.toEqual(failure('UNSUPPORTED', /reach a match/));
  expect(await stored('no')).toEqual([1]);
});

test.each(['save', 'bulkSave'])(
  'a draft that moves to another scope while %s issues it is not numbered in the old one',
  async (name) => {
    const Item = await modelWith(
      { field: 'no', scope: 'tenant', when: (doc) => doc.title === 'issued' },
      { tenant: String },
    );
    const draft = await Item.create({ tenant: 'a' });
    justBefore(
      counterModel(db.connection),
      'findOneAndUpdate',
      () => true,
      () => collection().updateOne({}, { $set: { tenant: 'b' } }),
    );
    await expect(INSERT_PATHS[name](Item, [draft.set({ title: 'issued' })])).rejects.toThrow();
    expect([await stored('tenant'), await stored('no')]).toEqual([['b'], [undefined]]);
  },
);

test("a replacement with one document's subdocument numbers replaces no other", async () => {
  const Post = await modelWith(
    { field: 'lines.no', scope: '$parent._id' },
    { lines: [new Schema({ text: String })] },
  );
  const [first] = await Post.insertMany([{ title: 'open' }, { title: 'open' }]);
  justBefore(
    counterModel(db.connection),
    'findOneAndUpdate',
    () => true,
    () => collection().updateOne({ _id: first._id }, { $set: { title: 'closed' } }),
  );
  await Post.replaceOne({ title: 'open' }, { title: 'replaced', lines: [{ text: 'a' }] });
  const [, second] = await collection().find().toArray();
  const numbered = (await counters())[`items.lines.no|{"$parent._id":{"$oid":"${second._id}"}}`];
  expect(second.lines.length).toBe(numbered ?? 0);
  expect((await stored('title'))[0]).toBe('closed');
});

test.each(['save', 'insertMany', 'bulkSave', 'bulkWrite', 'updateOne', 'replaceOne'])(
  '%s with middleware: false is not numbered, where Mongoose has that option',
  async (name) => {
    const Item = await modelWith({ field: 'no' }, { key: String });
    await INSERT_PATHS[name](Item, [{ title: 'a' }], { middleware: false });
    expect(await stored('no')).toEqual([IS_MONGOOSE_8 ? 1 : undefined]);
  },
);
