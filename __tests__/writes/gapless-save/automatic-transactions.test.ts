import { Schema } from 'mongoose';
import { sequenceOf } from '../../../lib';
import {
  collection,
  commandsOf,
  compile,
  counters,
  db,
  failCommand,
  modelWith,
  schemaWith,
  stored,
} from '../../support/database';
import { INSERT_PATHS } from '../../support/insert-paths';
import { inProcesses, startWorker } from '../../support/processes';
import { ascending, barrier, failure, range, times } from '../../support/values';

const AUTO = { field: 'no', gapless: 'auto' };
const UNIQUE = { key: String, title: { type: String, unique: true } };
const namesOf = (commands) => commands.map(({ commandName }) => commandName);

test('saves at the same time share one increment, one insert and one majority commit', async () => {
  const Item = await modelWith(AUTO);
  await Item.create({});
  const documents = times(64, () => new Item());
  const commands = await commandsOf(() => Promise.all(documents.map((doc) => doc.save())));
  expect(namesOf(commands)).toEqual(['findAndModify', 'insert', 'commitTransaction']);
  expect(commands[2].command.writeConcern).toMatchObject({ w: 'majority' });
  expect(documents.map((doc) => [doc.no, doc.isNew, doc.isModified()])).toEqual(
    range(2, 65).map((no) => [no, false, false]),
  );
});

test('of 200 saves, only those that the server refuses fail, each with its own error, and hooks run once', async () => {
  await db.connection.createCollection('items', { validator: { title: { $not: /^invalid/ } } });
  const [pre, post] = [[], []];
  const schema = schemaWith(AUTO, UNIQUE)
    .pre('save', function () {
      pre.push(this.toObject().no);
    })
    .post('save', async (doc) => void post.push((await collection().findOne({ _id: doc._id })).no));
  const Item = await compile(schema);
  const titleOf = (index) =>
    index % 40 === 7 ? `invalid ${index}` : `t${index % 25 === 24 ? index - 1 : index}`;
  const documents = times(200, (index) => new Item({ title: titleOf(index) }));
  const outcomes = await Promise.allSettled(documents.map((doc) => doc.save()));
  const expected = (index) =>
    index % 40 === 7
      ? { code: 121, errInfo: { failingDocumentId: documents[index]._id } }
      : index % 25 === 24
        ? { code: 11000, keyValue: { title: titleOf(index) } }
        : undefined;
  expect(outcomes.map(({ reason }) => reason)).toMatchObject(times(200, expected));
  expect([ascending(await stored('no')), ascending(post), pre]).toEqual([
    range(1, 187),
    range(1, 187),
    times(200, () => undefined),
  ]);
  expect([documents[7].no, documents[7].isNew, await counters()]).toEqual([
    undefined,
    true,
    { 'items.no': 187 },
  ]);
  expect((await documents[7].set({ title: 'mended' }).save()).no).toBe(188);
});

test('documents that together exceed 16 MB are all stored, and one that is too large fails alone', async () => {
  const Item = await modelWith(AUTO);
  const saves = [3, 3, 3, 18, 3, 3, 3].map((megabytes) =>
    Item.create({ title: 'x'.repeat(megabytes * 1_000_000) }),
  );
  const failed = (await Promise.allSettled(saves)).map(({ status }) => status === 'rejected');
  expect([failed.indexOf(true), await collection().distinct('no')]).toEqual([3, range(1, 6)]);
});

test("a tenant's broken settings, or its end, fail only its own saves", async () => {
  const settings = ({ title }) => (title === 'broken' ? { format: 'none' } : {});
  const Item = await modelWith({ ...AUTO, scope: 'title', numberField: 'seq', settings, end: 2 });
  const outcomes = await Promise.allSettled(
    ['a', 'broken', 'b', 'b', 'b', 'a'].map((title) => Item.create({ title })),
  );
  expect(outcomes.map(({ value, reason }) => value?.seq ?? reason.code)).toEqual([
    1,
    'INVALID_OPTION',
    1,
    2,
    'EXHAUSTED',
    2,
  ]);
});

test('a counter that a long transaction holds keeps no other tenant waiting', async () => {
  const Item = await modelWith({ ...AUTO, scope: 'title' });
  await Item.create({ title: 'held' });
  const [holding, release] = [barrier(), barrier()];
  const holder = db.connection.transaction(async (session) => {
    await new Item({ title: 'held' }).save({ session });
    holding.open();
    await release.opened;
  });
  await holding.opened;
  const [held, free] = ['held', 'free'].map((title) => Item.create({ title }));
  expect((await free).no).toBe(1);
  release.open();
  await holder;
  expect((await held).no).toBe(3);
});

test.each([
  ['a retry', { errorCode: 112, errorLabels: ['TransientTransactionError'] }],
  ['a commit whose reply is lost', { writeConcernError: { code: 91, errmsg: 'shutting down' } }],
])('%s stores each document once', async (_, data) => {
  const Item = await modelWith({ ...AUTO, field: '_id' });
  await Item.create({});
  await failCommand({ failCommands: ['commitTransaction'], ...data });
  const documents = await Promise.all(times(5, () => Item.create({})));
  expect([documents.map(({ _id }) => _id), await stored('_id')]).toEqual([
    range(2, 6),
    range(1, 6),
  ]);
});

test('a commit whose result stays unknown fails its saves, and saving again stores no copy', async () => {
  const Item = await modelWith(AUTO);
  const documents = times(2, () => new Item());
  await failCommand({
    failCommands: ['commitTransaction'],
    writeConcernError: { code: 100, errmsg: 'unsatisfiable' },
  });
  const save = async () =>
    (await Promise.allSettled(documents.map((doc) => doc.save()))).map(
      ({ reason }) => reason?.code,
    );
  expect([await save(), await save(), await stored('no')]).toEqual([
    [100, 100],
    [11000, 11000],
    [1, 2],
  ]);
});

test("later pre hooks see the number in a caller's transaction, which next() needs", async () => {
  const seen = [];
  const Item = await compile(
    schemaWith(AUTO).pre('save', function () {
      seen.push(this.no);
    }),
  );
  await db.connection.transaction((session) => new Item().save({ session }));
  expect([seen, await stored('no')]).toEqual([[1], [1]]);
  await expect(sequenceOf(Item).next()).rejects.toEqual(failure('TRANSACTION_REQUIRED'));
});

test('a save with its own write concern or session gets a transaction of its own', async () => {
  const Item = await modelWith(AUTO);
  const session = await db.connection.startSession();
  const commands = await commandsOf(() =>
    Promise.all([new Item().save({ w: 1 }), new Item().save({ session }), new Item().save()]),
  );
  await session.endSession();
  expect([
    namesOf(commands).filter((name) => name === 'insert').length,
    ascending(await stored('no')),
  ]).toEqual([3, [1, 2, 3]]);
});

test('drafts and pushed subdocuments are numbered on save, and a lost race leaves no gap', async () => {
  const Item = await modelWith(
    [
      { ...AUTO, when: (doc) => doc.isModified('title') },
      { ...AUTO, field: 'lines.no' },
    ],
    { lines: [new Schema({})] },
  );
  await Item.create({ lines: [{}] });
  const copies = await Promise.all(times(3, () => Item.findOne()));
  await Promise.allSettled(copies.map((copy) => copy.set({ title: 'issued' }).save()));
  const doc = await Item.findOne();
  doc.lines.push({}, {});
  await doc.save();
  expect([
    await stored('no'),
    (await stored('lines'))[0].map(({ no }) => no),
    doc.isModified(),
  ]).toEqual([[1], [1, 2, 3], false]);
  expect(await counters()).toEqual({ 'items.no': 1, 'items.lines.no': 3 });
});

test.each(['insertMany', 'insertMany, unordered', 'insertMany, lean', 'bulkSave', 'bulkWrite'])(
  '%s is all or nothing, and reports nothing as written',
  async (name) => {
    const Item = await modelWith(AUTO, UNIQUE);
    const documents = ['a', 'b', 'b'].map((title) => new Item({ title }));
    const error = await INSERT_PATHS[name](Item, documents).catch((thrown) => thrown);
    expect(error).toMatchObject({ name: 'MongoBulkWriteError', code: 11000, index: 2 });
    expect([error.insertedCount, error.insertedDocs ?? []]).toEqual([0, []]);
    expect([
      documents.map(({ isNew, no }) => [isNew, no]),
      await stored('no'),
      await counters(),
    ]).toEqual([times(3, () => [true, undefined]), [], {}]);
    await INSERT_PATHS[name](Item, documents.slice(0, 2));
    expect(await stored('no')).toEqual([1, 2]);
  },
);

test('an unordered bulk write of several kinds fails with its own error, and is not retried', async () => {
  const Item = await modelWith(AUTO, UNIQUE);
  const insert = { insertOne: { document: { title: 'a' } } };
  const operations = [insert, insert, { deleteOne: { filter: { title: 'b' } } }];
  const commands = await commandsOf(() =>
    expect(Item.bulkWrite(operations, { ordered: false })).rejects.toMatchObject({
      code: 11000,
      index: 1,
    }),
  );
  expect(namesOf(commands).filter((name) => name === 'insert')).toHaveLength(1);
  expect([await stored('no'), await counters()]).toEqual([[], {}]);
});

test('writes that take two counters in opposite orders never deadlock, and a match uses no transaction', async () => {
  const Item = await modelWith({ ...AUTO, scope: 'title' });
  await Promise.all(
    times(20, (index) =>
      Item.insertMany(
        [...(index % 2 ? 'ab' : 'ba')].map((title) => ({ title })),
        { lean: true },
      ),
    ),
  );
  expect(ascending(await stored('no'))).toEqual(range(1, 20).flatMap((no) => [no, no]));
  expect(
    namesOf(
      await commandsOf(() => Item.updateOne({ title: 'a' }, { title: 'a' }, { upsert: true })),
    ),
  ).toEqual(['update']);
});

test('four processes leave exactly 1 to N in each of 20 scopes', async () => {
  const documents = times(100, (index) => ({ tenant: `t${index % 20}` }));
  await modelWith({ ...AUTO, scope: 'title', index: false });
  await inProcesses(
    { gapless: 'auto', scope: 'tenant', timeoutMS: 60_000 },
    'saveAtOnce',
    times(4, () => documents),
  );
  expect(ascending(await stored('no'))).toEqual(range(1, 20).flatMap((no) => times(20, () => no)));
});

test('a process with a queue of 400 ms transactions lets another have every turn that it asks for', async () => {
  const Item = await modelWith(AUTO, { tenant: String });
  const hog = (await startWorker({ gapless: true })).run('hog', 400);
  while (!(await collection().findOne()));
  // Each piece of work begins before it saves, so its snapshot is old by then.
  const slowly = async (session) => {
    await Item.findOne().session(session);
    await new Promise((resolve) => setTimeout(resolve, 100));
    await new Item().save({ session });
  };
  try {
    for (let round = 0; round < 3; round++)
      await sequenceOf(Item)
        .transaction(slowly)
        .then(() => Item.create({}));
  } finally {
    await collection().insertOne({ tenant: 'stop' });
  }
  expect(await hog).toBe('stopped');
  const numbers = ascending((await stored('no')).filter(Boolean));
  expect(numbers).toEqual(range(1, numbers.length));
});
