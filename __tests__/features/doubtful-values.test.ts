// Values that are stored, but that the application may not expect.
import mongoose from 'mongoose';
import { autoIncrement, sequenceOf } from '../../lib';
import {
  collection,
  compile,
  connect,
  counters,
  COUNTERS,
  db,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { failure } from '../support/values';

describe('the audit of a gapless series', () => {
  test('shows that its last document is lost', async () => {
    const Item = await modelWith({ field: 'no', gapless: 'auto' });
    await Item.insertMany([{}, {}, {}]);
    await Item.deleteOne({ no: 3 });
    expect(await sequenceOf(Item).audit()).toMatchObject({ gaps: 1 });
  });

  test.each([
    ['before the documents are read', 'items', 'aggregate', 1, 3],
    ['after the documents are read', COUNTERS, 'find', 2, 1],
  ])("doesn't take a save %s for a gap", async (_, name, method, nth, total) => {
    const Item = await modelWith({ field: 'no', gapless: 'auto' });
    await Item.create({});
    const { Collection } = db.connection.base.mongo;
    const original = Collection.prototype[method];
    let calls = 0;
    const spy = jest.spyOn(Collection.prototype, method).mockImplementation(function (...args) {
      const cursor = original.apply(this, args);
      if (this.collectionName !== name || ++calls !== nth) return cursor;
      return Item.create([{}, {}]).then(() => cursor);
    });
    expect(await sequenceOf(Item).audit()).toMatchObject({ total, gaps: 0 });
    spy.mockRestore();
    expect(await counters()).toEqual({ 'items.no': 3 });
  });
});

test.each([
  ['a save', (Item) => Item.create({})],
  ['seed', (Item) => sequenceOf(Item).seed()],
])('%s fails if an untyped field is stored as text', async (_, call) => {
  await collection().insertMany([{ id: '9' }, { id: '10' }]);
  const typed = await compile(
    schemaWith({ field: 'id', type: 'number', name: 'typed', index: false }),
    'item',
  );
  expect(await sequenceOf(typed).peek()).toBe(11);
  await expect(call(await modelWith({ field: 'id' }))).rejects.toEqual(
    failure('INVALID_OPTION', /type: 'string'/),
  );
  expect(await counters()).toEqual({});
});

test.each([
  [{ type: String, maxlength: 4 }, 'maxlength'],
  [{ type: String, minlength: 9 }, 'minlength'],
  [{ type: String, match: /^A/ }, 'match'],
  [{ type: String, enum: ['a'] }, 'enum'],
  [{ type: Number, max: 5 }, 'max'],
  [{ type: Number, min: 20_000 }, 'min'],
])('a generated value that breaks %j is not stored', async (no, rule) => {
  const Item = await modelWith({ field: 'no', start: 10_000 }, { no });
  await expect(Item.insertMany([{}, {}])).rejects.toEqual(
    failure('INVALID_OPTION', new RegExp(`"${rule}"`)),
  );
  expect(await stored('no')).toEqual([]);
});

test.each(Object.entries(INSERT_PATHS))(
  '%s stores no value that a setter would change, or that numberField refuses',
  async (_, insert) => {
    const cases = {
      uppercase: { no: { type: String, uppercase: true } },
      lowercase: { no: { type: String, lowercase: true } },
      trim: { no: { type: String, trim: true } },
      min: { seq: { type: Number, min: 100 } },
    };
    for (const [rule, paths] of Object.entries(cases)) {
      const options = {
        field: 'no',
        scope: 'title',
        format: '{title}-{seq}',
        numberField: 'seq',
        index: false,
      };
      const Model = await compile(schemaWith(options, { key: String, ...paths }), rule);
      await expect(insert(Model, [{ title: ' Web' }])).rejects.toEqual(
        failure('INVALID_OPTION', new RegExp(`"${rule}"`)),
      );
      expect(await Model.countDocuments()).toBe(0);
    }
  },
);

test('a gapless number that breaks a rule goes back, even if the caller commits', async () => {
  const Item = await modelWith(
    { field: 'no', format: 'T-{seq}', start: 99, gapless: true },
    { no: { type: String, maxlength: 4 } },
  );
  await db.connection.transaction(async (session) => {
    await new Item().save({ session });
    const item = new Item();
    for (let tries = 0; tries < 2; tries++)
      await expect(item.save({ session })).rejects.toEqual(failure('INVALID_OPTION'));
  });
  expect([await stored('no'), await counters()]).toEqual([['T-99'], { 'items.no': 99 }]);
});

test('parse reads digits as a whole value where the format is all digits', async () => {
  const sequence = sequenceOf(
    await modelWith({ field: 'no', scope: 'store', format: '{store}{seq:4}' }, { store: String }),
  );
  for (const text of ['120001', '1'])
    expect(await sequence.parse(text, { scope: { store: '12' } })).toMatchObject({
      value: '120001',
      number: 1,
    });
});

describe('later pre-save hooks', () => {
  test('may move the number aside', async () => {
    const schema = schemaWith({ field: 'no' }, { aside: Number }).pre('save', function () {
      this.set({ aside: this.get('no'), no: undefined });
    });
    await (await compile(schema)).create([{}, {}, {}], { ordered: true });
    expect([await stored('aside'), await stored('no')]).toEqual([
      [1, 2, 3],
      [1, 2, 3],
    ]);
  });

  async function withGlobalHook(hook) {
    const base = new mongoose.Mongoose().plugin((schema) => void schema.pre('save', hook));
    const schema = new base.Schema({ org: String, slug: String }).plugin(autoIncrement, {
      field: 'no',
      scope: 'org',
    });
    schema.pre('save', function () {
      this.slug = `ticket-${this.get('no')}`;
    });
    return compile(schema, 'Item', await connect({}, base));
  }

  test('see the number beside a global hook, where the scope stays null', async () => {
    const Item = await withGlobalHook(function () {});
    expect((await Item.create({})).slug).toBe('ticket-1');
  });

  test('fail each save if they read a number whose scope a global hook sets afterwards', async () => {
    const Item = await withGlobalHook(function () {
      this.org = 'north';
    });
    for (let saves = 0; saves < 3; saves++)
      await expect(Item.create({})).rejects.toEqual(failure('UNSUPPORTED', /pre\('validate'/));
    expect(await stored('no')).toEqual([]);
  });
});
