import mongoose, { Schema } from 'mongoose';
import { sequenceOf } from '../../lib';
import {
  collection,
  commandsOf,
  compile,
  counters,
  COUNTERS,
  db,
  modelWith,
  schemaWith,
} from '../support/database';
import { failure, times } from '../support/values';

const { Decimal128, Double, Long, ObjectId } = mongoose.mongo;

const store = (values, more = {}) => collection().insertMany(values.map((no) => ({ no, ...more })));

describe('reading stored values', () => {
  const readable = [
    42,
    new Double(42),
    Long.fromInt(42),
    new Decimal128('42.00'),
    '42',
    '0042',
    ' 42 ',
    '+42',
    '42.0',
    '\u00a042\r\n',
    '\ufeff42',
    `${'0'.repeat(30)}42`,
  ];
  const unreadable = [
    'abc',
    '4 2',
    '42abc',
    '0x99',
    '1e3',
    '99.5',
    '9,999',
    '-',
    ' ',
    '٤٢٠',
    '99\0',
    99.7,
    NaN,
    Infinity,
    1e30,
    true,
    new Date(),
    '9223372036854775808',
    new Decimal128('99.5'),
    [99],
    { n: 99 },
    new ObjectId(),
  ];

  test.each(readable)(
    '%p is 42 to seeding, automatic or not, and as an explicit value',
    async (value) => {
      const Item = await modelWith({ field: 'no', type: 'number', explicit: 'keep', index: false });
      await store([7, value]);
      expect(await sequenceOf(Item).peek()).toBe(43);
      expect(await sequenceOf(Item).seed()).toEqual({
        counters: 1,
        raised: 1,
        highest: 42,
        skipped: 0,
        skippedSamples: [],
      });
      await sequenceOf(Item).restart({ force: true });
      await Item.insertMany([{ no: value }], { lean: true });
      expect(await sequenceOf(Item).peek()).toBe(43);
    },
  );

  test('anything else is skipped and reported, and blanks are neither', async () => {
    const Item = await modelWith({ field: 'no', explicit: 'keep', index: false });
    await store([7, null, '', undefined]);
    const { insertedIds } = await store(unreadable);
    expect(await sequenceOf(Item).peek()).toBe(8);
    expect(await sequenceOf(Item).seed()).toEqual({
      counters: 1,
      raised: 1,
      highest: 7,
      skipped: unreadable.length,
      skippedSamples: Object.values(insertedIds).slice(0, 10),
    });
    await Item.insertMany(
      unreadable.map((no) => ({ no })),
      { lean: true },
    );
    expect(await sequenceOf(Item).peek()).toBe(8);
  });

  test('strings compare as numbers, beyond 32 and 53 bits too', async () => {
    const Item = await modelWith({ field: 'no', type: 'string' });
    await store(['99999', '2147483648', '9007199254740993']);
    expect((await sequenceOf(Item).seed()).highest).toBe(9007199254740993n);
    expect((await Item.create({})).no).toBe('9007199254740994');
  });

  test('numeric _ids among ObjectIds', async () => {
    const Item = await modelWith({ field: '_id' });
    await collection().insertMany([{ _id: 796 }, { _id: 23 }, {}, {}]);
    expect((await Item.create({}))._id).toBe(797);
    expect(await sequenceOf(Item).seed()).toMatchObject({ raised: 0, highest: 797, skipped: 2 });
  });

  test.each([
    [{ start: 1000, step: 10 }, [1234], 1240],
    [{ start: 1000, step: 10 }, [1240], 1250],
    [{ start: 1000 }, [5], 1000],
    [{ start: -10 }, [-5, '-7'], -4],
    [{ start: 100, step: -5 }, [92, 99, 500], 90],
  ])('with %o and %j stored, the next is %d', async (options, values, next) => {
    const sequence = sequenceOf(await modelWith({ field: 'no', ...options }));
    await store(values);
    expect(await sequence.peek()).toBe(next);
    await sequence.seed();
    expect(await sequence.next()).toBe(next);
  });
});

describe('seed()', () => {
  test('finds nothing in an empty collection', async () => {
    expect(await sequenceOf(await modelWith({ field: 'no' })).seed()).toEqual({
      counters: 0,
      raised: 0,
      highest: null,
      skipped: 0,
      skippedSamples: [],
    });
  });

  test('only raises, so it is safe to repeat', async () => {
    const sequence = sequenceOf(
      await modelWith({ field: 'no', scope: 'tenant' }, { tenant: String }),
    );
    await sequence.reserve(50, { scope: { tenant: 'a' } });
    await sequence.next({ scope: { tenant: 'b' } });
    for (const tenant of ['a', 'b', undefined]) await store([3, 20], { tenant });
    expect(await sequence.seed({ dryRun: true })).toMatchObject({ counters: 3, raised: 2 });
    expect(await sequence.seed()).toMatchObject({ counters: 3, raised: 2 });
    expect(await sequence.seed()).toMatchObject({ counters: 3, raised: 0 });
    expect(Object.values(await counters())).toEqual([50, 20, 20]);
  });

  test('writes many scopes in few commands', async () => {
    const sequence = sequenceOf(
      await modelWith({ field: 'no', scope: 'tenant', timeoutMS: 120_000 }, { tenant: Number }),
    );
    await collection().insertMany(times(2500, (tenant) => ({ tenant, no: tenant + 1 })));
    expect(await commandsOf(() => sequence.seed(), COUNTERS)).toHaveLength(3);
    expect(await sequence.next({ scope: { tenant: 2000 } })).toBe(2002);
  });

  test('stops on a signal', async () => {
    const sequence = sequenceOf(await modelWith({ field: 'no' }));
    await store([1]);
    await expect(sequence.seed({ signal: AbortSignal.abort('stop') })).rejects.toBe('stop');
    expect(await counters()).toEqual({});
  });

  test('refuses a cycle, and an unknown option', async () => {
    const Item = await modelWith([{ field: 'a', cycle: true, end: 3 }, { field: 'b' }]);
    await expect(sequenceOf(Item, 'a').seed()).rejects.toEqual(failure('UNSUPPORTED'));
    await expect(sequenceOf(Item, 'b').seed({ dryrun: true })).rejects.toEqual(
      failure('INVALID_ARGUMENT', /dryRun/),
    );
  });
});

describe('automatic seeding', () => {
  test('is off with autoSeed: false', async () => {
    const Item = await modelWith({ field: 'no', autoSeed: false });
    await store([9]);
    expect((await Item.create({})).no).toBe(1);
  });

  test('reads a scope that was stored as text', async () => {
    const tenant = new ObjectId();
    const Item = await modelWith(
      { field: 'no', scope: 'tenant' },
      { tenant: Schema.Types.ObjectId },
    );
    await store([9], { tenant: String(tenant) });
    await store([4], { tenant });
    expect(await sequenceOf(Item).peek({ scope: { tenant } })).toBe(10);
    expect(await sequenceOf(Item).seed()).toMatchObject({ counters: 1, highest: 9 });
  });

  test('reads every model of a shared series', async () => {
    const Item = await modelWith({ field: 'no', type: 'number', name: 'series' });
    const Note = await compile(
      schemaWith({ field: 'ref', name: 'series', type: 'number' }),
      'Note',
    );
    await store([5]);
    await collection('notes').insertOne({ ref: '70' });
    expect([(await Item.create({})).no, (await Note.create({})).ref]).toEqual([71, 72]);
  });

  test.each([
    [{ scope: 'tenant' }, (index) => ({ tenant: `t${index % 10}`, no: index })],
    [{ format: 'A{YYYY}-{seq}', reset: 'year' }, (index) => ({ no: `A1999-${index}` })],
  ])('a new counter of %o reads no other documents', async (options, make) => {
    const Item = await modelWith({ field: 'no', ...options }, { tenant: String });
    await collection().insertMany(times(200, make));
    const [{ command }] = await commandsOf(() => Item.create({ tenant: 'new' }), 'items');
    await collection().deleteOne({ tenant: 'new' });
    const plan = await db.connection.db.command(
      {
        explain: { aggregate: 'items', pipeline: command.pipeline, cursor: {} },
        verbosity: 'executionStats',
      },
      // The plan spells its index bounds in raw bytes.
      { enableUtf8Validation: false },
    );
    const { executionStats } = plan.stages?.[0].$cursor ?? plan;
    expect(executionStats.totalDocsExamined).toBe(0);
    expect(executionStats.totalKeysExamined).toBeLessThan(10);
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
