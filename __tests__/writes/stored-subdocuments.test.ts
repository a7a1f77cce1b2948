// Which stored subdocument a written one is, and what then becomes of its number.
import { Schema, Types } from 'mongoose';
import { collection, compile, counters, modelWith, schemaWith, stored } from '../support/database';
import { READ_PATHS, SAVE_PATHS } from '../support/edit-paths';
import { failure } from '../support/values';

const numbers = async () => (await stored('comments')).map((all) => all.map(({ no }) => no));

async function post(options = {}, childOptions = {}) {
  const Post = await modelWith(
    { field: 'comments.no', scope: '$parent._id', ...options },
    { comments: [new Schema({ text: String }, childOptions)] },
  );
  const { _id } = await Post.create({ comments: [{ text: 'a' }, { text: 'b' }] });
  return { Post, _id, comments: (await collection().findOne()).comments };
}

describe.each(Object.entries(READ_PATHS))('a whole array in %s', (_, edit) => {
  test('keeps the numbers of old comments, by _id or by number, and numbers new ones', async () => {
    const {
      Post,
      _id,
      comments: [a, b],
    } = await post();
    await edit(Post, _id, {
      comments: [{ text: 'c' }, { _id: b._id, text: 'B' }, { no: a.no, text: 'A' }],
    });
    expect([await numbers(), Object.values(await counters())]).toEqual([[[3, 2, 1]], [3]]);
  });

  test('does so without _ids too', async () => {
    const {
      Post,
      _id,
      comments: [a, b],
    } = await post({}, { _id: false });
    await edit(Post, _id, { comments: [b, { text: 'c' }, a] });
    expect(await numbers()).toEqual([[2, 3, 1]]);
  });

  test("refuses a second claim to a number, a deleted comment's, and an edit", async () => {
    const {
      Post,
      _id,
      comments: [a, b],
    } = await post();
    await collection().updateOne({}, { $pop: { comments: 1 } });
    for (const comments of [[{ no: 1 }, a], [a, a], [a, { no: b.no }], [{ ...a, no: 9 }]])
      await expect(edit(Post, _id, { comments })).rejects.toEqual(failure('EXPLICIT_VALUE'));
    await edit(Post, _id, { comments: [{ no: 1 }, { ...a, no: 9 }] }, { explicit: 'overwrite' });
    expect(await numbers()).toEqual([[3, 1]]);
  });
});

test.each(Object.entries(SAVE_PATHS))(
  "%s refuses a pushed number, another post's comment, and an edit without _ids",
  async (_, save) => {
    const { Post, _id } = await post({}, { _id: false });
    const other = await Post.findById((await Post.create({ comments: [{}] }))._id);
    for (const change of [
      (doc) => doc.comments.push({ no: 1 }),
      (doc) => doc.comments.push(other.comments[0]),
      (doc) => doc.comments[0].set({ no: 2 }),
    ]) {
      const doc = await Post.findById(_id);
      change(doc);
      const saving = save === SAVE_PATHS.save ? doc.save() : Post.bulkSave([doc]);
      await expect(saving).rejects.toEqual(failure('EXPLICIT_VALUE'));
    }
    expect(await numbers()).toEqual([[1, 2], [1]]);
  },
);

test('an element that an update sets is the stored one with its _id, or a new one', async () => {
  const {
    Post,
    comments: [a, b],
  } = await post();
  const arrayFilters = [{ 'one._id': b._id }];
  await Post.updateOne({ 'comments._id': a._id }, { 'comments.$': { _id: a._id, text: 'A' } });
  await Post.updateOne({}, { 'comments.$[one]': { ...b, text: 'B' } }, { arrayFilters });
  expect(await numbers()).toEqual([[1, 2]]);
  await Post.updateOne({}, { 'comments.0': b, 'comments.1': { no: 1 } });
  await Post.updateOne({}, { 'comments.2': { text: 'c' } });
  await Post.updateOne({ 'comments.no': 1 }, { 'comments.$': { text: 'd' } });
  expect(await numbers()).toEqual([[2, 4, 3]]);
  await expect(Post.updateOne({}, { 'comments.0': { no: 3 } })).rejects.toEqual(
    failure('EXPLICIT_VALUE'),
  );
  await expect(Post.updateOne({}, { 'comments.$[]': { text: 'e' } })).rejects.toEqual(
    failure('UNSUPPORTED', /its own/),
  );
});

test.each(['comments.$.no', 'comments.$[].no', 'comments.0.no'])(
  '%s follows the rule',
  async (path) => {
    const { Post } = await post();
    const send = (update, explicit?) => Post.updateOne({ 'comments.no': 1 }, update, { explicit });
    await send({ [path]: null });
    await send({ $unset: { [path]: 1 } });
    await send({ [path]: 9 }, 'overwrite');
    for (const update of [{ [path]: 9 }, { $inc: { [path]: 1 } }])
      await expect(send(update)).rejects.toEqual(failure('EXPLICIT_VALUE'));
    expect(await numbers()).toEqual([[1, 2]]);
    await send({ [path]: 9 }, 'keep');
    expect((await numbers())[0][0]).toBe(9);
  },
);

test('$push numbers by default, and $addToSet adds the same comment once', async () => {
  const { Post } = await post();
  await Post.updateOne({}, { $push: { comments: { text: 'c' } } });
  await expect(Post.updateOne({}, { $push: { comments: { no: 1 } } })).rejects.toEqual(
    failure('EXPLICIT_VALUE'),
  );
  const _id = new Types.ObjectId();
  for (let click = 0; click < 2; click++)
    await Post.updateOne(
      {},
      {
        $addToSet: {
          comments: {
            $each: [
              { _id, text: 'd' },
              { _id, text: 'd' },
            ],
          },
        },
      },
    );
  expect([await numbers(), Object.values(await counters())]).toEqual([[[1, 2, 3, 4]], [4]]);
});

test('$addToSet of a subdocument without an _id is refused', async () => {
  const { Post } = await post({}, { _id: false });
  await expect(Post.updateOne({}, { $addToSet: { comments: { text: 'a' } } })).rejects.toEqual(
    failure('UNSUPPORTED', /\$push/),
  );
});

test.each([
  ['updateMany', (Post, update, options) => Post.updateMany({}, update, options)],
  [
    'bulkWrite',
    (Post, update, options) => Post.bulkWrite([{ updateMany: { filter: {}, update } }], options),
  ],
])(
  "%s adds elements only if all bring values under 'keep', and the counter moves past them",
  async (_, send) => {
    const { Post } = await post();
    for (const update of [{ comments: [{ no: 7 }, {}] }, { $push: { comments: {} } }])
      await expect(send(Post, update, { explicit: 'keep' })).rejects.toEqual(
        failure('UNSUPPORTED', /updateOne/),
      );
    await expect(send(Post, { $push: { comments: { no: 7 } } }, {})).rejects.toEqual(
      failure('EXPLICIT_VALUE'),
    );
    await send(Post, { $push: { comments: { no: 7 } } }, { explicit: 'keep' });
    await Post.updateOne({}, { $push: { comments: {} } });
    expect(await numbers()).toEqual([[1, 2, 7, 8]]);
    await send(Post, { comments: [] }, {});
    expect(await numbers()).toEqual([[]]);
  },
);

test('an array that only the server knows is another value', async () => {
  const { Post } = await post();
  const send = (explicit) =>
    Post.updateOne({}, [{ $set: { comments: { $concatArrays: ['$comments', [{ no: 9 }]] } } }], {
      updatePipeline: true,
      explicit,
    });
  await expect(send('reject')).rejects.toEqual(failure('EXPLICIT_VALUE'));
  await expect(send('overwrite')).rejects.toEqual(failure('UNSUPPORTED'));
  await send('keep');
  expect(await numbers()).toEqual([[1, 2, 9]]);
});

test('updates: false leaves arrays alone, and still guards other fields', async () => {
  const Post = await modelWith(
    [
      { field: 'no', updates: false },
      { field: 'comments.no', updates: false },
    ],
    { comments: [{ text: String }] },
  );
  await Post.create({ comments: [{}] });
  await Post.updateOne({}, { $push: { comments: { $each: [{}, { no: 9 }] } } });
  await Post.updateOne({}, { 'comments.0.no': 5 });
  await expect(Post.updateOne({}, { no: 5 })).rejects.toEqual(failure('EXPLICIT_VALUE'));
  expect(await numbers()).toEqual([[5, undefined, 9]]);
});

test('a subdocument in a map or an embedded discriminator is guarded too', async () => {
  const schema = new Schema({
    byName: { type: Map, of: schemaWith({ field: 'no' }) },
    events: [new Schema({}, { discriminatorKey: 'kind' })],
  });
  schema.path('events').discriminator('Refund', schemaWith({ field: 'no' }));
  const Item = await compile(schema);
  await Item.create({ byName: { a: {} }, events: [{ kind: 'Refund' }] });
  await Item.updateOne({}, { 'byName.a': { title: 'x' }, 'byName.b': { title: 'y' } });
  await expect(Item.updateOne({}, { 'byName.a.no': 5 })).rejects.toEqual(failure('EXPLICIT_VALUE'));
  await expect(
    Item.updateOne({ 'events.kind': 'Refund' }, { 'events.$.no': 5 }, { strict: false }),
  ).rejects.toEqual(failure('EXPLICIT_VALUE'));
  expect(await collection().findOne()).toMatchObject({
    byName: { a: { no: 1, title: 'x' }, b: { no: 2 } },
    events: [{ no: 1 }],
  });
});

test("a single subdocument inside an element stays with that element's _id", async () => {
  const Item = await modelWith(
    { field: 'lines.receipt.no' },
    { lines: [{ receipt: new Schema({ total: Number }) }] },
  );
  const {
    lines: [a, b],
  } = await Item.create({ lines: [{ receipt: {} }, { receipt: {} }] });
  await Item.updateOne({}, { lines: [b, a].map(({ _id }) => ({ _id, receipt: { total: 1 } })) });
  await Item.updateOne({}, { 'lines.0.receipt': { total: 2 } });
  await expect(
    Item.updateOne({ 'lines._id': a._id }, { 'lines.$.receipt': { total: 3 } }),
  ).rejects.toEqual(failure('UNSUPPORTED'));
  expect((await stored('lines'))[0].map(({ receipt }) => receipt.no)).toEqual([2, 1]);
});
