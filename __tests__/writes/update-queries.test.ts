// What update queries number.
import { Schema } from 'mongoose';
import {
  collection,
  commandsOf,
  counters,
  db,
  failCommand,
  justBefore,
  modelWith,
  stored,
} from '../support/database';
import { ascending, errorOf, failure, range, times } from '../support/values';

// A new object each time, since Mongoose writes into the update that it is given.
const issued = () => ({ status: 'issued' });
const drafts = (options = {}) =>
  modelWith(
    {
      field: 'no',
      numberField: 'seq',
      when: (doc) => doc.status === 'issued',
      updates: true,
      ...options,
    },
    { status: String, tenant: String },
  );

const WAYS = {
  updateOne: (Item, filter, change, options) => Item.updateOne(filter, change, options),
  'an upsert': (Item, filter, change, options) =>
    Item.updateOne(filter, change, { ...options, upsert: true }),
  'a pipeline': (Item, filter, change, options) =>
    Item.updateOne(filter, [{ $set: change }], { ...options, updatePipeline: true }),
  updateMany: (Item, filter, change, options) => Item.updateMany(filter, change, options),
  findOneAndUpdate: (Item, filter, change, options) =>
    Item.findOneAndUpdate(filter, change, options),
  replaceOne: (Item, filter, change, options) =>
    Item.replaceOne(filter, { ...filter, ...change }, options),
  findOneAndReplace: (Item, filter, change, options) =>
    Item.findOneAndReplace(filter, { ...filter, ...change }, options),
  bulkWrite: (Item, filter, update, options) =>
    Item.bulkWrite([{ updateOne: { filter, update } }], options),
};

describe.each(Object.entries(WAYS))('%s', (_, update) => {
  test.each([false, true])(
    'numbers a draft that it makes due, once, with gapless: %s',
    async (gapless) => {
      const Item = await drafts({ gapless, scope: 'tenant' });
      await Item.insertMany([{ title: 'a' }, { title: 'b' }]);
      await update(Item, { title: 'a' }, { status: 'still a draft' });
      for (let click = 0; click < 2; click++)
        await update(Item, { title: 'b' }, { ...issued(), tenant: 'x' });
      expect([await stored('no'), await stored('seq'), await counters()]).toEqual([
        [undefined, 1],
        [undefined, 1],
        { 'items.no|{"tenant":"x"}': 1 },
      ]);
    },
  );

  test("with gapless, joins the caller's transaction, and undoes its own if numbering fails", async () => {
    const Item = await drafts({ gapless: true });
    await Item.create({ title: 'a' });
    const aborted = db.connection.transaction(async (session) => {
      await update(Item, { title: 'a' }, issued(), { session });
      throw new Error(`drew ${(await Item.findOne().session(session)).no}`);
    });
    await expect(aborted).rejects.toThrow('drew 1');
    await failCommand({ failCommands: ['aggregate'], errorCode: 13 });
    await expect(update(Item, { title: 'a' }, issued())).rejects.toMatchObject({ code: 13 });
    expect([await stored('status'), await counters()]).toEqual([[undefined], {}]);
  });

  test.each([
    ['keep', [7, 8]],
    ['overwrite', [1, 2]],
    ['reject', [undefined, 1]],
  ])('applies explicit: %s to a value that it gives a draft', async (explicit, expected) => {
    const Item = await drafts({ explicit });
    await Item.create({ title: 'a' });
    const error = await update(
      Item,
      { title: 'a' },
      { ...issued(), no: 7, ...(_ === 'updateMany' && { seq: 7 }) },
    ).then(
      () => undefined,
      ({ code }) => code,
    );
    await Item.create(issued());
    expect([error, await stored('no'), await stored('seq')]).toEqual([
      explicit === 'reject' ? 'EXPLICIT_VALUE' : undefined,
      expected,
      expected,
    ]);
  });
});

test.each([
  [2, [1], undefined],
  [3, [undefined], failure('UNSUPPORTED', /_id 'a'.*update itself is stored.*backfill/)],
])(
  'a draft that another program moves %i times as it is issued gets %j, or the call fails',
  async (moves, numbers, error) => {
    const Item = await drafts({ scope: 'tenant' });
    await collection().insertOne({ _id: 'a', title: 'a' });
    const move = (nth) =>
      justBefore(Item, 'updateMany', Boolean, async () => {
        await collection().updateOne({}, { $set: { tenant: `tenant ${nth}` } });
        if (nth < moves) move(nth + 1);
      });
    move(1);
    expect(await errorOf(Item.updateOne({ title: 'a' }, issued()))).toEqual(error);
    expect([await stored('no'), await stored('status')]).toEqual([numbers, ['issued']]);
  },
);

test.each([
  ['text', 'no rule'],
  ['a frozen error', Object.freeze(new Error('no rule'))],
  ['one error each time', new Error('no rule')],
])('where "when" throws %s after the update, the call says what is stored', async (_, thrown) => {
  const when = ({ status }) => {
    if (status === 'issued') throw thrown;
    return false;
  };
  const Item = await drafts({ when });
  for (const { _id } of await Item.create([{}, {}])) {
    const { message } = await errorOf(Item.updateOne({ _id }, issued()));
    expect(message.match(/no rule|update itself is stored/g)).toEqual([
      'no rule',
      'update itself is stored',
    ]);
  }
  expect(await stored('status')).toEqual(['issued', 'issued']);
});

test('an after-image has the number, as far as its projection goes', async () => {
  const Item = await drafts();
  const ids = (await Item.insertMany(times(4, () => ({})))).map(({ _id }) => _id);
  const issue = (index, options) =>
    Item.findByIdAndUpdate(ids[index], issued(), {
      returnDocument: 'after',
      lean: true,
      ...options,
    });
  expect(await issue(0)).toMatchObject({ ...issued(), no: 1, seq: 1 });
  expect(await issue(1, { projection: { seq: 1 } })).toEqual({ _id: ids[1], seq: 2 });
  expect(await issue(2, { includeResultMetadata: true })).toMatchObject({ value: { no: 3 } });
  expect(await issue(3, { returnDocument: 'before' })).toEqual({ _id: ids[3], __v: 0 });
  expect(await Item.findOneAndUpdate({ title: 'none' }, issued())).toBeNull();
});

test('40 concurrent calls that issue 20 gapless drafts give exactly 1 to 20', async () => {
  const Item = await drafts({ gapless: true });
  const documents = await Item.insertMany(times(20, () => ({})));
  const results = await Promise.all(
    [...documents, ...documents].map(({ _id }) =>
      Item.findOneAndUpdate({ _id }, issued(), { returnDocument: 'after' }),
    ),
  );
  expect([ascending(await stored('no')), await counters()]).toEqual([
    range(1, 20),
    { 'items.no': 20 },
  ]);
  expect(results.map(({ no }) => no)).toEqual([await stored('no'), await stored('no')].flat());
});

test.each([false, true])(
  'updateMany issues 1,500 drafts in _id order with a few commands, with gapless: %s',
  async (gapless) => {
    const Item = await drafts({ gapless });
    await collection().insertMany(
      range(1, 1500)
        .reverse()
        .map((_id) => ({ _id, status: 'draft' })),
    );
    expect(
      (await commandsOf(() => Item.updateMany({ status: 'draft' }, issued()))).length,
    ).toBeLessThanOrEqual(14);
    expect(await stored('no')).toEqual(range(1, 1500).reverse());
  },
);

test('a bulkWrite numbers a draft that it both inserts and issues', async () => {
  const Item = await drafts({ gapless: true });
  await Item.bulkWrite([
    { insertOne: { document: { title: 'a' } } },
    { updateOne: { filter: { title: 'a' }, update: issued() } },
  ]);
  expect(await stored('no')).toEqual([1]);
});

describe('$push', () => {
  const posts = (options = {}) =>
    modelWith(
      { field: 'comments.no', scope: '$parent._id', updates: true, ...options },
      { tenant: String, comments: [new Schema({ text: String })] },
    );
  const push = (comments) => ({ $push: { comments } });
  const numbers = async () => (await stored('comments')).map((list) => list.map(({ no }) => no));

  test.each([false, true])(
    '50 at once on one post give 50 different numbers, with gapless: %s',
    async (gapless) => {
      const Post = await posts({ gapless });
      await Post.create({ title: 'a' });
      await Promise.all(times(50, () => Post.updateOne({ title: 'a' }, push({ text: 'hello' }))));
      expect(ascending((await numbers())[0])).toEqual(range(1, 50));
    },
  );

  test('numbers $each in order, by the scope that the document will have, in an upsert too', async () => {
    const Post = await posts({ scope: '$parent.tenant' });
    const $each = [{ text: 'a' }, { text: 'b' }];
    await Post.updateOne({ tenant: 'x' }, push({ $each }), { upsert: true });
    const post = await Post.findOneAndUpdate({}, push({ $each, $position: 0 }), {
      returnDocument: 'after',
    });
    await Post.updateOne(
      {},
      { ...push({ text: 'c' }), $set: { tenant: 'y' } },
      { renumber: false },
    );
    await Post.updateOne({ title: 'none' }, push({ text: 'd' }));
    expect([post.comments[0].no, await numbers(), $each[0]]).toEqual([
      3,
      [[3, 4, 1, 2, 1]],
      { text: 'a' },
    ]);
  });

  test('follows explicit, and is refused where one number would go into several documents', async () => {
    const Post = await posts({ explicit: 'reject' });
    await Post.create({});
    await expect(Post.updateOne({}, push({ no: 5 }))).rejects.toEqual(failure('EXPLICIT_VALUE'));
    await expect(Post.updateMany({}, push({ text: 'a' }))).rejects.toEqual(
      failure('UNSUPPORTED', /updateOne/),
    );
    await expect(
      Post.bulkWrite([{ updateOne: { filter: {}, update: push({ text: 'a' }) } }]),
    ).rejects.toEqual(failure('UNSUPPORTED'));
    expect([await numbers(), await counters()]).toEqual([[[]], {}]);
  });
});

test('with updates: false, no update looks for drafts', async () => {
  const Item = await modelWith({
    field: 'no',
    when: (doc) => doc.title !== 'draft',
    updates: false,
  });
  const [, draft] = await Item.create([{}, { title: 'draft' }]);
  const namesOf = async (work) =>
    (await commandsOf(work)).map(({ commandName }) => commandName).join(' ');
  expect([
    await namesOf(() => Item.create({})),
    await namesOf(() => Item.updateOne({}, { title: 'a' })),
    await namesOf(() => Item.updateMany({ no: 1 }, { title: 'b' })),
    await namesOf(() => Item.updateOne({ title: 'c' }, { title: 'c' }, { upsert: true })),
    await namesOf(() => Item.replaceOne({ title: 'c' }, { title: 'd' })),
    await namesOf(() => draft.set({ title: 'issued' }).save()),
  ]).toEqual([
    'findAndModify insert',
    'update',
    'update',
    'update findAndModify update',
    'update',
    'find findAndModify update',
  ]);
});
