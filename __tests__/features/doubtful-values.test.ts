// Values that are stored, but that the application may not expect.
import mongoose from 'mongoose';
import { autoIncrement, sequenceOf } from '../../lib';
import {
  admin,
  collection,
  compile,
  connect,
  counters,
  failCommand,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import { warning, warningsOf } from '../support/values';

test.each(['reject', 'overwrite'])(
  "with explicit: '%s', an edit that raises the counter warns",
  async (explicit) => {
    const Item = await modelWith({ field: 'no', explicit });
    const doc = await Item.create({});
    expect(
      await warningsOf(async () => doc.set({ no: await sequenceOf(Item).next() }).save()),
    ).toEqual([]);
    expect(await warningsOf(() => doc.set({ no: 5000 }).save())).toEqual([
      warning('NEXTVAL_EXPLICIT_VALUE', /immutable: true/),
    ]);
    expect(await sequenceOf(Item).peek()).toBe(5001);
  },
);

describe('the audit of a gapless series', () => {
  test('shows that its last document is lost', async () => {
    const Item = await modelWith({ field: 'no', gapless: 'auto' });
    await Item.insertMany([{}, {}, {}]);
    await Item.deleteOne({ no: 3 });
    expect(await sequenceOf(Item).audit()).toMatchObject({ gaps: 1 });
  });

  test("doesn't take a save during the audit for a gap", async () => {
    const Item = await modelWith({ field: 'no', gapless: 'auto' });
    await Item.create({});
    const { count } = await failCommand({
      failCommands: ['find'],
      blockConnection: true,
      blockTimeMS: 500,
    });
    const auditing = sequenceOf(Item).audit();
    await admin({ waitForFailPoint: 'failCommand', timesEntered: count + 1, maxTimeMS: 10_000 });
    await Item.create({});
    expect(await auditing).toMatchObject({ total: 1, gaps: 0 });
  });
});

test.each([
  ['a save', (Item) => Item.create({})],
  ['seed', (Item) => sequenceOf(Item).seed()],
])('%s warns if an untyped field is stored as text', async (_, call) => {
  await collection().insertMany([{ id: '9' }, { id: '10' }]);
  const typed = await compile(
    schemaWith({ field: 'id', type: 'number', name: 'typed', index: false }),
    'item',
  );
  expect(await warningsOf(() => sequenceOf(typed).peek())).toEqual([]);
  const Item = await modelWith({ field: 'id' });
  expect(await warningsOf(() => call(Item))).toEqual([
    warning('NEXTVAL_TYPE_MISMATCH', /type: 'string'/),
  ]);
});

test.each([
  [{ type: String, maxlength: 4 }, 'maxlength'],
  [{ type: String, minlength: 9 }, 'minlength'],
  [{ type: String, match: /^A/ }, 'match'],
  [{ type: String, enum: ['a'] }, 'enum'],
  [{ type: Number, max: 5 }, 'max'],
  [{ type: Number, min: 20_000 }, 'min'],
])('a generated value that breaks %j is stored, with one warning', async (no, rule) => {
  const Item = await modelWith({ field: 'no', start: 10_000 }, { no });
  expect(await warningsOf(() => Item.insertMany([{}, {}]))).toEqual([
    warning('NEXTVAL_INVALID_VALUE', new RegExp(`"${rule}"`)),
  ]);
  expect((await stored('no')).map(Number)).toEqual([10_000, 10_001]);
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

  test('leave a global hook able to set the scope, with a warning', async () => {
    const Item = await withGlobalHook(function () {
      this.org = 'north';
    });
    expect(await warningsOf(() => Item.create([{}, {}], { ordered: true }))).toEqual([
      warning('NEXTVAL_LATE_PLUGIN', /global plugin/),
    ]);
    expect([await stored('no'), await counters()]).toEqual([
      [1, 2],
      { 'items.no|{"org":"north"}': 2 },
    ]);
  });
});
