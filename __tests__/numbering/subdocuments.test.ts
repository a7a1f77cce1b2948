import { Schema } from 'mongoose';
import { autoIncrement, counterModel, sequenceOf } from '../../lib';
import {
  collection,
  commandsOf,
  compile,
  counters,
  COUNTERS,
  db,
  justBefore,
  modelWith,
  stored,
} from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { ascending, failure, range, times } from '../support/values';

const PER_POST = { field: 'comments.no', scope: '$parent._id' };
const postModel = (options: object = PER_POST) =>
  modelWith(options, { key: String, comments: [new Schema({ text: String })] });
const post = (count) => ({ title: 'post', comments: times(count, (text) => ({ text })) });
const numbers = async () => (await stored('comments')).map((list) => list.map(({ no }) => no));

const WHOLE_DOCUMENT_PATHS = Object.entries(INSERT_PATHS).filter(
  ([name]) => !/pipeline|filter/.test(name),
);

describe.each(WHOLE_DOCUMENT_PATHS)('%s', (_, insert) => {
  test('numbers an array in order, for each parent', async () => {
    const rows = [post(2), post(3)];
    await insert(await postModel(), rows);
    expect(await numbers()).toEqual([
      [1, 2],
      [1, 2, 3],
    ]);
    expect(rows[0].comments[0]).not.toHaveProperty('no');
  });

  test('numbers a single subdocument where there is one', async () => {
    const Item = await modelWith(
      { field: 'bill.no' },
      { key: String, bill: new Schema({ text: String }) },
    );
    await insert(Item, [{ bill: { text: 'a' } }, { title: 'none' }, { bill: { text: 'b' } }]);
    expect(await stored('bill.no')).toEqual([1, undefined, 2]);
  });

  test("can count by the parent's own number", async () => {
    const Post = await postModel([
      { ...PER_POST, format: '{$parent._id}.{seq}' },
      { field: '_id' },
    ]);
    await insert(Post, [post(1), post(2)]);
    expect(await numbers()).toEqual([['1.1'], ['2.1', '2.2']]);
  });
});

test('pushed subdocuments go on counting, past removed ones', async () => {
  const doc = await (await postModel()).create(post(2));
  doc.comments.pop();
  await doc.save();
  doc.comments.push({ text: 'new' }, { text: 'newer' });
  await doc.save();
  expect(await numbers()).toEqual([[1, 3, 4]]);
  expect(await commandsOf(() => doc.set('comments.0.text', 'edited').save(), COUNTERS)).toEqual([]);
});

test.each(['save', 'bulkSave'])(
  'concurrent pushes by %s all land, with different numbers',
  async (name) => {
    const Post = await postModel();
    await Post.create(post(1));
    const copies = await Promise.all(times(10, () => Post.findOne()));
    for (const copy of copies) copy.comments.push({ text: 'pushed' });
    await Promise.all(copies.map((copy) => INSERT_PATHS[name](Post, [copy])));
    expect(ascending((await numbers())[0])).toEqual(range(1, 11));
  },
);

test.each(['keep', 'overwrite', 'reject'])(
  'stored numbers survive the array being set or replaced, with %s',
  async (explicit) => {
    const Post = await postModel({ ...PER_POST, explicit });
    const doc = await Post.create(post(2));
    await doc.set({ comments: [...doc.toObject().comments.reverse(), { text: 'set' }] }).save();
    expect(await numbers()).toEqual([[2, 1, 3]]);
    const [first, { _id }] = doc.toObject().comments;
    await Post.replaceOne({ title: 'post' }, { comments: [first, { _id }, { text: 'replaced' }] });
    expect(await numbers()).toEqual([[2, 1, 4]]);
  },
);

test('arrays within arrays, scoped by a path of the subdocument', async () => {
  const lines = [new Schema({ kind: String })];
  const Item = await modelWith(
    { field: 'boxes.lines.no', scope: 'kind' },
    { boxes: [new Schema({ lines })] },
  );
  const { boxes } = await Item.create({
    boxes: [{ lines: [{ kind: 'a' }, { kind: 'b' }] }, { lines: [{ kind: 'a' }] }],
  });
  expect(boxes.map((box) => box.lines.map(({ no }) => no))).toEqual([[1, 1], [2]]);
});

test('declared on the child schema, save and create number them', async () => {
  const comment = new Schema({ text: String }).plugin(autoIncrement, {
    field: 'id',
    scope: '$parent._id',
  });
  const Post = await compile(new Schema({ comments: [comment] }));
  const doc = await Post.create(post(2));
  doc.comments.push({ text: 'pushed' });
  await doc.save();
  expect(doc.toJSON({ virtuals: true }).comments.map(({ id }) => id)).toEqual([1, 2, 3]);
  expect(await sequenceOf(Post, 'comments.id').next({ scope: { '$parent._id': doc._id } })).toBe(4);
});

test('seeding reads them, automatically too', async () => {
  const Post = await postModel({ ...PER_POST, type: 'number' });
  await collection().insertMany([
    { comments: [{ no: 9 }, { no: '12' }, { no: 'x' }] },
    { comments: [{ no: 3 }] },
    {},
  ]);
  const doc = await Post.findOne();
  doc.comments.push({ text: 'pushed' });
  await doc.save({ validateBeforeSave: false });
  expect(doc.comments.at(-1).no).toBe(13);
  expect(await sequenceOf(Post).seed()).toMatchObject({
    counters: 2,
    raised: 1,
    highest: 13,
    skipped: 1,
  });
});

test.each([
  [{}, [1, 2, 3, 4]],
  [{ $position: 0 }, [3, 4, 1, 2]],
  [{ $position: -1 }, [1, 3, 4, 2]],
])('a push with %j is numbered after its changes were read', async (modifiers, expected) => {
  const doc = await (await postModel()).create(post(2));
  doc.comments.push({ $each: post(2).comments, ...modifiers });
  doc.getChanges();
  await doc.save();
  expect(await numbers()).toEqual([expected]);
});

test.each(['save', 'bulkSave'])('a push by %s that was aborted draws anew', async (name) => {
  const Post = await postModel({ ...PER_POST, gapless: true });
  const doc = await Post.create(post(0));
  const save = (copy, session) => INSERT_PATHS[name](Post, [copy], { session });
  doc.comments.push({ text: 'aborted first' });
  const aborted = db.connection.transaction(async (session) => {
    await save(doc, session);
    throw new Error('abort');
  });
  await expect(aborted).rejects.toThrow('abort');
  const scope = { '$parent._id': doc._id };
  await db.connection.transaction((session) => sequenceOf(Post).next({ scope, session }));
  await db.connection.transaction((session) => save(doc, session));
  expect(await numbers()).toEqual([[2]]);
});

test("a replacement whose subdocuments count by the parent's number needs an equality filter", async () => {
  const Post = await postModel([{ field: 'no' }, { ...PER_POST, scope: '$parent.no' }]);
  const replace = (key) =>
    Post.bulkWrite([{ replaceOne: { filter: { key }, replacement: post(1), upsert: true } }]);
  await expect(replace(/k/)).rejects.toEqual(failure('UNSUPPORTED', /equality/));
  await replace('k');
  expect([await stored('no'), await numbers()]).toEqual([[1], [[1]]]);
});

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
