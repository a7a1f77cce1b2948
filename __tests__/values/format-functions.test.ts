// What a format function is given, and what happens when it fails.
import { randomUUID } from 'node:crypto';
import { Schema, Types } from 'mongoose';
import { sequenceOf } from '../../lib';
import {
  collection,
  commandsOf,
  compile,
  db,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import { DOCUMENT_PATHS, INSERT_PATHS } from '../support/insert-paths';
import { errorOf, failure } from '../support/values';

const SLUG = {
  field: 'no',
  numberField: 'seq',
  format: ({ number, doc }) => `${number}-${doc.title}`,
};

test("year, month and day are numbers in the sequence's or the tenant's zone", async () => {
  const Item = await modelWith(
    {
      ...SLUG,
      scope: 'tenant',
      dateField: 'at',
      timeZone: 'Asia/Jakarta',
      format: ({ year, month, day }) => JSON.stringify([year, month, day]),
      settings: ({ tenant }) => (tenant === 'lima' ? { timeZone: 'America/Lima' } : null),
    },
    { tenant: String, at: Date },
  );
  const at = new Date('2026-12-31T18:00Z');
  await Item.insertMany([
    { tenant: 'jakarta', at },
    { tenant: 'lima', at },
  ]);
  expect(await stored('no')).toEqual(['[2027,1,1]', '[2026,12,31]']);
});

describe('doc', () => {
  test.each(Object.entries(INSERT_PATHS))('%s gives the document', async (_, insert) => {
    const Item = await modelWith(SLUG, { key: String });
    await insert(Item, [{ title: 'a' }, { title: 'b' }]);
    expect(await stored('no')).toEqual(['1-a', '2-b']);
  });

  test.each(Object.entries(DOCUMENT_PATHS))(
    '%s gives a subdocument its own data',
    async (_, insert) => {
      const Item = await compile(new Schema({ title: String, lines: [schemaWith(SLUG)] }));
      await insert(Item, [{ title: 'top', lines: [{ title: 'a' }, { title: 'b' }] }]);
      expect((await stored('lines'))[0].map(({ no }) => no)).toEqual(['1-a', '2-b']);
    },
  );

  test('is the same plain data in a save, an insert, an upsert and a backfill', async () => {
    const seen = [];
    const format = ({ number, doc }) => {
      delete doc._id;
      delete doc.__v;
      const line = { ...doc.lines[0] };
      seen.push({
        ...doc,
        lines: [line],
        uuid: String(doc.uuid),
        isPlain: !doc.lines.isMongooseArray,
      });
      return String(number);
    };
    const User = await compile(new Schema({ name: String }), 'User');
    const user = await User.create({ name: 'Ann' });
    const ref = { type: Schema.Types.ObjectId, ref: 'User' };
    const Item = await modelWith(
      { ...SLUG, format, explicit: 'overwrite' },
      {
        title: { type: String, get: () => 'from a getter' },
        owner: ref,
        readers: [ref],
        lines: [new Schema({ by: ref }, { _id: false })],
        labels: { type: Map, of: String },
        uuid: Schema.Types.UUID,
        weight: Schema.Types.Double,
      },
      { toObject: { getters: true, transform: () => ({}) } },
    );
    const plain = { title: 'a', labels: { en: 'b' }, uuid: randomUUID(), weight: 1.5 };
    const rowWith = (one) => ({ ...plain, owner: one, readers: [one], lines: [{ by: one }] });
    await Item.create({ ...rowWith(user), no: 'ignored' });
    await Item.insertMany([rowWith(user)]);
    await Item.updateOne({ _id: new Types.ObjectId() }, rowWith(user._id), { upsert: true });
    const populated = await new Item(rowWith(user._id)).populate({
      path: 'owner readers lines.by',
      options: { lean: true },
    });
    await populated.save();
    await collection().updateOne({ no: '1' }, { $unset: { no: 1 } });
    await sequenceOf(Item).backfill();
    expect(seen).toEqual(Array(5).fill({ ...rowWith(user._id), isPlain: true }));
  });

  test('is a copy, so the function changes nothing', async () => {
    const format = ({ doc }) => {
      doc.at.setTime(5);
      return doc.tags.sort().join('');
    };
    const Item = await modelWith({ ...SLUG, format }, { tags: [String], at: Date });
    await Item.create({ tags: ['b', 'a'], at: new Date(0) });
    expect(await collection().findOne()).toMatchObject({
      no: 'ab',
      tags: ['b', 'a'],
      at: new Date(0),
    });
  });

  test('an upsert fails only if the function reads a path that only the server knows', async () => {
    const Item = await modelWith(SLUG, { stats: { views: Number }, key: String });
    await Item.updateOne({ title: 'a' }, { $inc: { 'stats.views': 1 } }, { upsert: true });
    await expect(
      Item.updateOne({ key: 'b' }, { $max: { title: 'b' } }, { upsert: true }),
    ).rejects.toEqual(failure('UNSUPPORTED', /only the server knows the "title"/));
    expect(await stored('no')).toEqual(['1-a']);
  });

  test('a draft that an update issues is given whole, as the update left it', async () => {
    const Item = await modelWith({ ...SLUG, when: ({ issued }) => issued }, { issued: Boolean });
    await Item.create([{ title: 'a' }, { title: 'b' }], { ordered: true });
    await Item.updateOne({ title: 'a' }, { issued: true, title: 'c' });
    await Item.updateMany({ title: 'b' }, { issued: true });
    expect(await stored('no')).toEqual(['1-c', '2-b']);
  });

  test('the save of a projected draft is given the stored document, with the numbers of this save', async () => {
    const when = ({ issued }) => issued;
    const format = ({ doc }) => `${doc.id2}-${doc.title}`;
    const Item = await modelWith(
      [
        { field: 'id2', when },
        { ...SLUG, when, format },
      ],
      { issued: Boolean },
    );
    await Item.create({ title: 'a' });
    await (await Item.findOne().select('issued')).set({ issued: true }).save();
    expect(await stored('no')).toEqual(['1-a']);
  });

  test('backfill and repair give it', async () => {
    const Item = await modelWith({ ...SLUG, index: false });
    await collection().insertMany([
      { title: 'a', no: 'x', seq: 1 },
      { title: 'b', no: 'x', seq: 1 },
      { title: 'c' },
    ]);
    await sequenceOf(Item).repair({ keepOldIn: 'old' });
    await sequenceOf(Item).backfill({ sort: 'title' });
    expect(await stored('no')).toEqual(['x', '2-b', '3-c']);
  });

  test('the text is made once', async () => {
    const format = jest.fn(SLUG.format);
    const schema = schemaWith({ ...SLUG, format, scope: 'org' }, { org: String });
    schema.pre('save', function () {
      this.title += '!';
    });
    const Item = await compile(schema);
    const item = await Item.create({ title: 'a' });
    await item.set({ title: 'b' }).save();
    await Item.updateOne({}, { title: 'c' });
    await Item.replaceOne({}, { title: 'd' });
    expect([await stored('no'), format.mock.calls.length]).toEqual([['1-a'], 1]);
  });

  test('next, reserve, peek and format take one, and say so if they lack it', async () => {
    const Item = await modelWith(SLUG);
    const items = sequenceOf(Item);
    const doc = { title: 'a' };
    expect([
      await items.next({ doc }),
      await items.reserve(2, { doc: new Item(doc) }),
      await items.peek({ doc }),
      await items.format(9, { doc }),
    ]).toEqual(['1-a', ['2-a', '3-a'], '4-a', '9-a']);
    for (const call of [
      () => items.next(),
      () => items.reserve(2),
      () => items.peek(),
      () => items.format(1),
    ])
      await expect(call()).rejects.toEqual(failure('INVALID_ARGUMENT', /reads "doc".*Pass one/));
    await expect(items.next({ doc: 'a' })).rejects.toEqual(
      failure('INVALID_ARGUMENT', /"doc" can't be/),
    );
  });

  test('a function that copies its input needs none, and a save is still two commands', async () => {
    const Item = await modelWith({ ...SLUG, format: (input) => `N${{ ...input }.number}` });
    expect(await sequenceOf(Item).next()).toBe('N1');
    expect(await commandsOf(() => Item.create({}))).toHaveLength(2);
  });
});

describe('a function that fails', () => {
  const thrown = new RangeError('no title');
  const format = ({ number, doc }) => {
    if (!doc.title) throw thrown;
    return `${number}-${doc.title}`;
  };

  test('names the option and the document, and keeps the cause', async () => {
    const Item = await modelWith({ ...SLUG, format });
    const { insertedId } = await collection().insertOne({});
    const error = await errorOf(sequenceOf(Item).backfill());
    expect(error).toEqual(
      failure('INVALID_OPTION', new RegExp(`"format".*no title.*${insertedId}`)),
    );
    expect(error.cause).toBe(thrown);
  });

  test.each([() => 7, () => '', () => undefined, () => Promise.reject(thrown)])(
    'refuses %s',
    async (format) => {
      const Item = await modelWith({ ...SLUG, format });
      await expect(Item.create({})).rejects.toEqual(
        failure('INVALID_OPTION', /"format" function returned/),
      );
    },
  );

  test('fails one of the saves that share a transaction, and leaves no gap', async () => {
    const Item = await modelWith({ ...SLUG, format, gapless: 'auto' });
    const errors = await Promise.all(
      ['a', '', 'b', 'c'].map((title) => errorOf(Item.create({ title }))),
    );
    expect(errors).toEqual([undefined, failure('INVALID_OPTION'), undefined, undefined]);
    await expect(Item.insertMany([{ title: 'd' }, {}])).rejects.toEqual(failure('INVALID_OPTION'));
    await Item.create({ title: 'e' });
    expect((await stored('seq')).sort()).toEqual([1, 2, 3, 4]);
  });

  test.each(Object.entries(INSERT_PATHS))(
    '%s gives gapless numbers back to a transaction that goes on',
    async (_, insert) => {
      const Item = await modelWith({ ...SLUG, format, gapless: true }, { key: String });
      await db.connection.transaction(async (session) => {
        const error = await errorOf(insert(Item, [{ title: 'a' }, { title: '' }], { session }));
        expect(error).toEqual(failure('INVALID_OPTION'));
        await insert(Item, [{ title: 'b' }], { session });
      });
      const numbers = await stored('seq');
      expect(numbers).toEqual(numbers.length === 1 ? [1] : [1, 2]);
    },
  );

  test('reserve gives gapless numbers back to a transaction that goes on', async () => {
    const items = sequenceOf(await modelWith({ ...SLUG, format, gapless: true }));
    const next = await db.connection.transaction(async (session) => {
      await expect(items.reserve(3, { session, doc: {} })).rejects.toEqual(
        failure('INVALID_OPTION'),
      );
      return items.next({ session, doc: { title: 'a' } });
    });
    expect(next).toBe('1-a');
  });
});
