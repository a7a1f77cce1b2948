// No draft is left due and without a number, and no write is lost, whatever else writes at that moment.
import { execFileSync } from 'node:child_process';
import { Schema } from 'mongoose';
import {
  collection,
  compile,
  counters,
  db,
  justBefore,
  modelWith,
  schemaWith,
  stored,
} from '../../support/database';
import { BLIND_PATHS, READ_PATHS, SAVE_PATHS, UPDATE_PATHS } from '../../support/edit-paths';
import { ascending, errorOf, failure, range, times } from '../../support/values';

const isIssued = ({ status }) => status !== 'draft';
const needsBoth = ({ paid, approved }) => paid && approved;
const FLAGS = { paid: Boolean, approved: Boolean };
const WRITE_PATHS = Object.entries({ ...SAVE_PATHS, ...UPDATE_PATHS, ...BLIND_PATHS });

/** The driver's method that each of those ends in. */
const methodOf = (name) =>
  name.startsWith('bulk')
    ? 'bulkWrite'
    : /^(findOneAndUpdate|updateMany)$/.test(name)
      ? name
      : 'updateOne';

describe.each([false, 'auto'])('when needs two paths, with gapless: %j', (gapless) => {
  const orders = () => modelWith({ field: 'no', when: needsBoth, gapless }, FLAGS);

  test('two loaded copies each set one, one after the other', async () => {
    const Item = await orders();
    const { _id } = await Item.create({});
    const [one, other] = [await Item.findById(_id), await Item.findById(_id)];
    await one.set({ paid: true }).save();
    await other.set({ approved: true }).save();
    expect([other.no, await stored('no')]).toEqual([1, [1]]);
  });

  test.each(WRITE_PATHS)(
    'the other is set between the read and the write of %s',
    async (name, edit) => {
      const Item = await orders();
      const { _id } = await Item.create({});
      db.commands = [];
      const hasRead = () => db.commands.some(({ commandName }) => commandName === 'find');
      const pay = () => collection().updateOne({}, { $set: { paid: true } });
      justBefore(Item, methodOf(name), hasRead, pay);
      await edit(Item, _id, { approved: true });
      expect(await collection().findOne()).toMatchObject({ paid: true, approved: true, no: 1 });
    },
  );

  test('such a save runs its hooks once, and its document gets the number', async () => {
    const schema = schemaWith({ field: 'no', when: needsBoth, gapless }, FLAGS);
    const hook = jest.fn();
    const Item = await compile(schema.pre('save', () => void hook()));
    const order = await Item.create({});
    justBefore(Item, 'updateOne', Boolean, () =>
      collection().updateOne({}, { $set: { paid: true } }),
    );
    await order.set({ approved: true }).save();
    expect([order.no, order.isModified(), hook.mock.calls.length]).toEqual([1, false, 2]);
  });

  test('two writers of every kind set them at the same moment', async () => {
    const Item = await orders();
    const pairs = WRITE_PATHS.flatMap(([, one]) => WRITE_PATHS.map(([, other]) => [one, other]));
    const drafts = await Item.insertMany(pairs.map(() => ({})));
    for (const [index, [one, other]] of pairs.entries()) {
      const { _id } = drafts[index];
      await Promise.all([one(Item, _id, { paid: true }), other(Item, _id, { approved: true })]);
    }
    const numbers = await stored('no');
    expect(new Set(numbers.filter(Number.isInteger)).size).toBe(pairs.length);
    if (gapless) expect(ascending(numbers)).toEqual(range(1, pairs.length));
  });

  test('two loaded copies each set one in the same subdocument, one after the other', async () => {
    const Item = await modelWith(
      { field: 'lines.no', when: needsBoth, gapless },
      { lines: [FLAGS] },
    );
    const { _id } = await Item.create({ lines: [{}, {}] });
    const [one, other] = [await Item.findById(_id), await Item.findById(_id)];
    await one.set('lines.1.paid', true).save();
    await other.set('lines.1.approved', true).save();
    expect([await stored('lines.0.no'), await stored('lines.1.no')]).toEqual([[undefined], [1]]);
  });

  test('two saves each set one in the same subdocument', async () => {
    const Item = await modelWith(
      { field: 'lines.no', when: needsBoth, gapless },
      { lines: [FLAGS] },
    );
    const order = await Item.create({ lines: [{}] });
    const pay = () => collection().updateOne({}, { $set: { 'lines.0.paid': true } });
    justBefore(Item, 'updateOne', Boolean, pay);
    await order.set('lines.0.approved', true).save();
    expect([order.lines[0].no, await stored('lines.0.no')]).toEqual([1, [1]]);
  });
});

test('a later pre-save hook may issue the draft', async () => {
  const schema = schemaWith({ field: 'no', when: isIssued }, { status: String });
  schema.pre('save', function () {
    if (this.title === 'send') this.status = 'sent';
  });
  const draft = await (await compile(schema)).create({ status: 'draft' });
  expect((await draft.set({ title: 'send' }).save()).no).toBe(1);
});

test('when may read what an init hook has worked out', async () => {
  const schema = schemaWith({ field: 'no', when: (doc) => doc.$locals.isFull }, { hits: Number });
  schema.post('init', (doc) => void (doc.$locals.isFull = doc.hits > 0));
  const Item = await compile(schema);
  await Item.create({ hits: 0 });
  await Item.updateOne({}, { $inc: { hits: 1 } });
  expect(await stored('no')).toEqual([1]);
});

test.each([
  ['an operator', ({ hits }) => hits > 0, { $inc: { hits: 1 } }],
  ['a pull', ({ tags }) => tags.length === 0, { $pull: { tags: 'hold' } }],
  ['a position', ({ tags }) => tags[0] === 'go', { 'tags.$[]': 'go' }],
  ['an unset object', ({ extra }) => !extra, { $unset: { extra: 1 } }],
  ['a key of an object', ({ extra }) => Object.keys(extra).length > 1, { $inc: { 'extra.b': 1 } }],
  [
    'a copy',
    (doc) => (doc.toObject?.() ?? doc).title,
    [{ $set: { title: { $toString: '$_id' } } }],
  ],
])('a draft is issued through %s', async (_, when, update) => {
  const paths = { hits: Number, tags: [String], extra: Schema.Types.Mixed };
  const Item = await modelWith({ field: 'no', when, gapless: 'auto' }, paths);
  await Item.create(times(2, () => ({ hits: 0, tags: ['hold'], extra: { a: 1 } })));
  await Item.updateOne({}, update, { updatePipeline: true });
  expect(ascending((await stored('no')).filter(Boolean))).toEqual([1]);
  await Item.updateMany({ no: null }, update, { updatePipeline: true });
  expect(ascending(await stored('no'))).toEqual([1, 2]);
});

test.each(WRITE_PATHS)(
  '%s that issues a draft with a date of the year 0 writes nothing',
  async (_, edit) => {
    const Item = await modelWith(
      { field: 'no', format: 'INV-{YYYY}-{seq}', reset: 'year', dateField: 'at', when: isIssued },
      { status: String, at: Date },
    );
    const { _id } = await Item.create({ status: 'draft' });
    const at = new Date('0000-01-01T00:00:00Z');
    const refused = failure('INVALID_ARGUMENT', /years 1 to 9999/);
    await expect(edit(Item, _id, { status: 'sent', at })).rejects.toEqual(refused);
    // A draft may have any date. It is refused only when it is issued.
    await edit(Item, _id, { at });
    await expect(edit(Item, _id, { status: 'sent' })).rejects.toEqual(refused);
    expect([await stored('status'), await counters()]).toEqual([['draft'], {}]);
  },
);

describe('a draft that another call issues between the read and the write', () => {
  const issue = (path) => () => collection().updateOne({}, { $set: { status: 'sent', [path]: 7 } });

  test('makes a bulkWrite that sets the object around its number fail, and not lose the write', async () => {
    const Item = await modelWith(
      { field: 'meta.no', when: isIssued },
      { status: String, meta: { note: String } },
    );
    const { _id } = await Item.create({ status: 'draft' });
    justBefore(Item, 'bulkWrite', Boolean, issue('meta.no'));
    const write = () => UPDATE_PATHS.bulkWrite(Item, _id, { title: 'a', meta: { note: 'a' } });
    await expect(write()).rejects.toEqual(failure('UNSUPPORTED', /may not have been applied/));
    await write();
    expect(await collection().findOne()).toMatchObject({ title: 'a', meta: { note: 'a', no: 7 } });
  });

  test.each(Object.entries(SAVE_PATHS))(
    'keeps its number through %s with a blank',
    async (name, edit) => {
      const Item = await modelWith({ field: 'no', when: isIssued }, { status: String });
      const { _id } = await Item.create({ status: 'draft' });
      justBefore(Item, methodOf(name), Boolean, issue('no'));
      await edit(Item, _id, { title: 'a', no: null });
      expect(await collection().findOne()).toMatchObject({ title: 'a', no: 7 });
    },
  );
});

describe.each([
  ['both draft lines', 2, 0],
  ['only the second of two draft lines', 2, 1],
  ['200 draft lines', 200, 0],
])('a write sets the array to %s, while another call issues the second', (_, size, removed) => {
  // A pipeline can't set a numbered array at all.
  const paths = Object.entries(READ_PATHS).filter(([name]) => name !== 'a pipeline');
  // The other writes try again.
  const ERROR_NAMES = {
    save: 'VersionError',
    overwrite: 'VersionError',
    bulkSave: 'MongooseBulkSaveIncompleteError',
    bulkWrite: 'SequenceError',
    'bulkWrite, replaceOne': 'SequenceError',
  };

  test.each(paths)('%s leaves that number, and is written or fails', async (name, edit) => {
    const Item = await modelWith(
      { field: 'lines.no', when: isIssued },
      { lines: [{ status: String, text: String }] },
    );
    const order = await Item.create({ lines: times(size, () => ({ status: 'draft' })) });
    const lines = order.lines
      .slice(removed)
      .map(({ _id }) => ({ _id, status: 'draft', text: 'a' }));
    const issue = jest.fn(() =>
      collection().updateOne({}, { $set: { 'lines.1.status': 'sent', 'lines.1.no': 7 } }),
    );
    const replaces = name === 'replaceOne' || name === 'findOneAndReplace';
    justBefore(Item, replaces ? name : methodOf(name), Boolean, issue);
    const error = await errorOf(edit(Item, order._id, { lines }));
    const [storedLines] = await stored('lines');
    expect(issue).toHaveBeenCalledTimes(1);
    expect(storedLines.find(({ _id }) => _id.equals(order.lines[1]._id)).no).toBe(7);
    expect(storedLines[0].text).toBe(error ? undefined : 'a');
    expect(error?.name).toBe(ERROR_NAMES[name]);
  });
});

describe('an update whose match keeps changing', () => {
  /** Sells out before each write, and restocks before each read, for this many rounds. */
  function sellOutAndRestock(Item, rounds) {
    const native = Item.collection;
    const { updateOne } = native;
    const setStock = (stock) => collection().updateOne({}, { $set: { stock } });
    native.updateOne = async (...args) => {
      if (rounds-- > 0) await setStock(0);
      const result = await updateOne.apply(native, args);
      if (result.matchedCount === 0) await setStock(1);
      return result;
    };
  }
  const sell = (Item) => Item.updateOne({ stock: { $gt: 0 } }, { $inc: { stock: -1 } });

  test('is sent again, though the document looks the same each time', async () => {
    const Item = await modelWith(
      { field: 'no', when: isIssued },
      { status: String, stock: Number },
    );
    await Item.create({ stock: 1 });
    sellOutAndRestock(Item, 6);
    expect((await sell(Item)).modifiedCount).toBe(1);
  });

  test('fails after timeoutMS', async () => {
    const Item = await modelWith(
      { field: 'no', when: isIssued, timeoutMS: 300 },
      { status: String, stock: Number },
    );
    await collection().insertOne({ no: 1, stock: 1 });
    sellOutAndRestock(Item, Infinity);
    expect(await errorOf(sell(Item))).toEqual(
      failure('TIMEOUT', /other writes changed.*Nothing was written/),
    );
  });
});

test('a bulkWrite reports its refused operation, even if numbering a draft then fails too', async () => {
  const format = () => {
    throw new Error('no text today');
  };
  const Item = await modelWith(
    { field: 'no', numberField: 'seq', format, when: isIssued },
    { status: String },
  );
  const { _id } = await Item.create({ status: 'draft' });
  const error = await errorOf(
    Item.bulkWrite([
      { updateOne: { filter: { _id }, update: { status: 'sent' } } },
      { insertOne: { document: { _id, status: 'draft' } } },
    ]),
  );
  expect(error).toMatchObject({ code: 11000, writeErrors: [{ index: 1 }] });
  expect(error.message).toMatch(/E11000.*no text today.*backfill/);
});

describe('a bulkWrite may set numbered arrays', () => {
  async function setLines(...matches) {
    const Item = await modelWith(
      { field: 'lines.no' },
      { rank: Number, place: [Number], lines: [{ text: String }] },
    );
    await collection().createIndex({ place: '2d' });
    await Item.insertMany([0, 1].map((rank) => ({ rank, place: [rank, rank] })));
    const update = { lines: [{ text: 'a' }] };
    await Item.bulkWrite(matches.map((match) => ({ updateOne: { ...match, update } })));
    return stored('lines.0.no');
  }

  // Servers before 8.0 take no sort in an update.
  const binaryVersion = execFileSync(process.env.MONGOMS_SYSTEM_BINARY, ['--version']).toString();
  const testWithSort = /db version v[67]\./.test(binaryVersion) ? test.skip : test;

  testWithSort('with a sort in words', async () => {
    const from = (rank) => ({ filter: { rank: { $gte: rank } }, sort: { rank: 'desc' } });
    expect(await setLines(from(0), from(5))).toEqual([undefined, 1]);
  });

  test('with a $near filter', async () => {
    const near = (rank) => ({ filter: { place: { $near: [rank, rank] } } });
    expect(await setLines(near(0), near(1))).toEqual([1, 2]);
  });
});
