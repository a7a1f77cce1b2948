import { Schema, Types } from 'mongoose';
import { sequenceOf } from '../../lib';
import { collection, counters, db, modelWith } from '../support/database';
import { failure } from '../support/values';

const [A, B] = [new Types.ObjectId(), new Types.ObjectId()];
const PATHS = { org: { type: Schema.Types.ObjectId, ref: 'Org' }, place: { city: String } };
const handle = async (options = {}) =>
  sequenceOf(await modelWith({ field: 'no', ...options }, PATHS));
const CUSTOM = { from: 'custom', collection: 'ids', id: 'item', valueField: 'state.seq' };

test.each([
  [{ from: 'mongoose-sequence' }, 'counters', (seq) => ({ id: 'no', reference_value: null, seq })],
  [
    { from: 'mongoose-sequence', id: 'old', collection: 'c' },
    'c',
    (seq) => ({ id: 'old', reference_value: null, seq }),
  ],
  [
    { from: 'identitycounters' },
    'identitycounters',
    (count) => ({ modelName: 'Item', field: 'no', count }),
  ],
  [
    { from: 'identitycounters', model: 'Old' },
    'identitycounters',
    (count) => ({ model: 'Old', field: 'no', count }),
  ],
  [
    { from: 'identitycounters' },
    'identitycounters',
    (count) => ({ model: 'Item', field: 'no', groupingField: '', count }),
  ],
])(
  '%j takes the highest of its duplicates, past deleted documents',
  async (options, name, counter) => {
    const sequence = await handle();
    const old = [
      counter(7),
      counter(90),
      counter(3),
      { id: 'other', model: 'Item', field: 'other', seq: 500, count: 500 },
    ];
    await collection(name).insertMany(old);
    await collection().insertOne({ no: 80 });
    expect(await sequence.importCounters({ ...options, dryRun: true })).toEqual({ imported: 1 });
    expect(await counters()).toEqual({});
    expect(await sequence.importCounters(options)).toEqual({ imported: 1 });
    expect(await sequence.next()).toBe(91);
    expect(await collection(name).find().toArray()).toEqual(old);
  },
);

test('stored data that is ahead of the old counter wins, and a counter never goes back', async () => {
  const sequence = await handle();
  await collection('ids').insertOne({ _id: 'item', state: { seq: '12' } });
  await collection().insertOne({ no: 80 });
  await sequence.importCounters(CUSTOM);
  await sequence.reserve(5);
  await sequence.importCounters(CUSTOM);
  expect(await sequence.next()).toBe(86);
});

test("mongoose-sequence's scopes: dotted, populated and missing", async () => {
  const sequence = await handle({ scope: ['org', 'place.city'] });
  await collection('counters').insertMany(
    [
      [{ org: A, 'place.city': 'Oslo' }, 4],
      [{ 'place.city': 'Oslo', org: { _id: A, name: 'populated' } }, 9],
      [{ org: B }, 2],
    ].map(([reference_value, seq]) => ({ id: 'no', reference_value, seq })),
  );
  expect(await sequence.importCounters({ from: 'mongoose-sequence' })).toEqual({ imported: 2 });
  expect(await sequence.next({ scope: { org: A, 'place.city': 'Oslo' } })).toBe(10);
  expect(await sequence.next({ scope: { org: B, 'place.city': null } })).toBe(3);
});

test("a groupingField's text is cast by the schema", async () => {
  const sequence = await handle({ scope: 'org' });
  await collection('identitycounters').insertOne({
    model: 'Item',
    field: 'no',
    groupingField: String(A),
    count: 6,
  });
  await sequence.importCounters({ from: 'identitycounters' });
  expect(await sequence.next({ scope: { org: A } })).toBe(7);
});

test("Typegoose's counters for discriminators become one", async () => {
  const sequence = await handle();
  db.connection.model('Item').discriminator('Child', new Schema({}));
  await collection('identitycounters').insertMany(
    [
      ['Item', 3],
      ['Child', 8],
    ].map(([modelName, count]) => ({ modelName, field: 'no', count })),
  );
  await sequence.importCounters({ from: 'identitycounters' });
  expect(await sequence.next()).toBe(9);
});

test.each([
  [{}, { from: 'mongoose-sequence', id: 'typo' }, /no counter/],
  [{}, { from: 'other' }, /"from"/],
  [{}, { from: 'custom', collection: 'ids', id: 'item' }, /valueField/],
  [{}, { ...CUSTOM, valueField: 'typo' }, /no whole number/],
  [{}, { ...CUSTOM, id: { $ne: null } }, /no counter/],
  [{ scope: 'org' }, CUSTOM, /not scoped/],
  [{}, { from: 'mongoose-sequence' }, /not scoped/],
])('with %j, %j is refused', async (options, args, message) => {
  await collection('ids').insertOne({ _id: 'item', state: { seq: 12 } });
  await collection('counters').insertOne({ id: 'no', reference_value: { org: A }, seq: 1 });
  await expect((await handle(options)).importCounters(args)).rejects.toEqual(
    failure('INVALID_ARGUMENT', message),
  );
  expect(await counters()).toEqual({});
});

test('identitycounters without this model lists the models that it has', async () => {
  await collection('identitycounters').insertMany([
    { model: 'item', field: 'no', count: 3 },
    { modelName: 'Order', field: 'id', count: 4 },
  ]);
  const sequence = sequenceOf(await modelWith({ field: 'no' }));
  await expect(sequence.importCounters({ from: 'identitycounters' })).rejects.toThrow(
    "models 'Order' (field 'id'), 'item' (field 'no').",
  );
});
