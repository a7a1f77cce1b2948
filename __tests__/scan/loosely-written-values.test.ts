// Stored values that a person would read, though they don't have the exact format.
import fc from 'fast-check';
import { sequenceOf } from '../../lib';
import { findSequence } from '../../lib/handle/sequence-of';
import { rangesOfPeriod } from '../../lib/values/period-ranges';
import { readValue } from '../../lib/values/values';
import {
  collection,
  COUNTERS,
  counters,
  db,
  modelWith,
  schemaWith,
  workOf,
} from '../support/database';
import { failure, seeded, times, warning, warningsOf } from '../support/values';

const PATHS = { tenant: String, at: Date };
const handle = async (options, paths: object = PATHS) =>
  sequenceOf(await modelWith({ field: 'no', ...options }, paths));
const store = (values, more = {}) => collection().insertMany(values.map((no) => ({ no, ...more })));
const date = new Date('2025-09-15');

test.each([
  [{ format: 'INV-{seq:4}' }, 'inv-2', 'INV-0003'],
  [{ format: 'RBP-{YY}-{seq}', reset: 'year' }, 'RBP‐25‐2', 'RBP-25-3'],
  [{ format: 'RBP-{YY}-{seq}', reset: 'year' }, ' RBP 25/2\r\n', 'RBP-25-3'],
  [{ format: 'RBP-{YY}-{seq}', reset: 'year' }, 'RBP-25--2', 'RBP-25-3'],
  [{ format: 'A-{seq}', step: -1 }, 'a--2', 'A--3'],
  [{ format: '{seq}/{MM}/{YYYY}', reset: 'month' }, '7/9/2025', '8/09/2025'],
  [{ format: '{MM}-{YYYY}-{seq}', reset: 'month' }, '9-2025-7', '09-2025-8'],
  [{ format: '{YYYY}{seq:4}', reset: 'year' }, 20250041, '20250042'],
  [{ format: '{YYYY}{seq:4}', reset: 'year' }, 2025041, '20250001'],
  [{ format: 'INV-{seq}', alsoRead: ['C{seq}', '{seq}'] }, 'c0012', 'INV-13'],
  [{ format: 'INV-{seq}', alsoRead: ['C{seq}', '{seq}'] }, 12, 'INV-13'],
  [{ format: 'SI-{seq:4}', alsoRead: ['SI-{seq}-{*}'] }, 'SI-0031-1', 'SI-0032'],
  [{ alsoRead: ['ORD-{seq}'] }, 'ord 99', 100],
  [
    { format: '{YYYY}-{seq}', reset: 'year', dateField: 'at', alsoRead: ['{seq}'] },
    '1234',
    '2025-1235',
  ],
  [{ format: 'A.{seq}' }, 'AX7', 'A.1'],
])('with %j, %j is followed by %j, however it gets there', async (options, value, next) => {
  const Item = await modelWith({ field: 'no', explicit: 'keep', index: false, ...options }, PATHS);
  const sequence = sequenceOf(Item);
  await Item.insertMany([{ no: value, at: date }], { lean: true });
  const asExplicit = await collection(COUNTERS).find().toArray();
  await collection(COUNTERS).deleteMany({});
  expect(await sequence.peek({ date })).toBe(next);
  await sequence.seed();
  expect([await sequence.peek({ date }), await collection(COUNTERS).find().toArray()]).toEqual([
    next,
    asExplicit,
  ]);
});

test('the ranges that seeding reads leave no value of a period out', () => {
  const text = fc.string({ unit: fc.constantFrom(...'019-/ _‐$.\\EQ(aZé\0'), maxLength: 3 });
  const piece = fc.oneof(
    text,
    fc.constantFrom('-', '{YYYY}', '{YY}', '{MM}', '{DD}', '{FY}', '{FY_END:2}', '{tenant}'),
  );
  const template = (extra) =>
    fc
      .tuple(
        fc.array(piece, { maxLength: 4 }),
        fc.constantFrom('{seq}', '{seq:3}'),
        fc.array(fc.oneof(piece, extra), { maxLength: 2 }),
      )
      .map((all) => all.flat().join(''));
  const settings = fc.record(
    {
      format: template(piece),
      alsoRead: fc.array(template(fc.constant('{*}')), { maxLength: 1 }),
      reset: fc.constantFrom(undefined, 'year', 'month'),
      yearStart: fc.constantFrom('01-01', '04-01', '04-06'),
      start: fc.constantFrom(1, -5),
    },
    { noNullPrototype: true },
  );
  const damage = [
    (v) => v,
    (v) => v.toLowerCase(),
    (v) => v.replaceAll('-', ' / '),
    (v) => v.replace('0', ''),
    (v) => `${v}1`,
    (v) => v.slice(1),
    Number,
  ];
  let readable = 0;
  const property = fc.property(
    settings,
    text,
    fc.constantFrom('03', '04', '11'),
    (options, tenant, month) => {
      let schema;
      try {
        schema = schemaWith(
          {
            field: 'no',
            scope: 'tenant',
            dateField: 'at',
            periodField: options.reset && 'year',
            ...options,
          },
          PATHS,
          { autoIndex: false, autoCreate: false },
        );
      } catch (error) {
        return void expect(error.code).toBe('INVALID_OPTION');
      }
      const sequence = findSequence(db.connection.deleteModel(/Item/).model('Item', schema), 'no');
      const tokens = {
        seq: '042',
        YYYY: '2026',
        YY: '26',
        MM: month,
        DD: '05',
        FY: '2025',
        FY_END: '26',
        tenant,
        '*': 'x',
      };
      const values = [options.format, ...options.alsoRead]
        .map((format) => format.replace(/\{(\w+|\*)(:\d)?\}/g, (_, token) => tokens[token]))
        .flatMap((value) => damage.map((change) => change(value)));
      values.forEach((value) => {
        const reading = readValue(sequence.definition, value, [tenant]);
        if (reading) readable++;
        if (!reading || !options.reset) return;
        const period = reading.period ?? (options.reset === 'year' ? '1990' : '1990-06');
        const ranges =
          typeof value === 'string' && rangesOfPeriod(sequence.definition, [tenant], period);
        if (ranges)
          expect([
            value,
            ranges.some(({ from = '', to }) => value >= from && !(value >= to)),
          ]).toEqual([value, true]);
      });
    },
  );
  fc.assert(property, seeded(300));
  expect(readable).toBeGreaterThan(500);
});

describe('a document that lacks a scope path', () => {
  test("counts for the path's constant default, and backfill numbers it there", async () => {
    const sequence = await handle(
      { scope: 'tenant' },
      { tenant: { type: String, default: 'main' } },
    );
    await store([7, undefined]);
    await store([9], { tenant: null });
    const peek = (tenant) => sequence.peek({ scope: { tenant } });
    expect([await peek('main'), await peek(null), await peek('other')]).toEqual([8, 10, 1]);
    await sequence.backfill();
    expect(await counters()).toEqual({
      'items.no|{"tenant":"main"}': 8,
      'items.no|{"tenant":null}': 9,
    });
  });

  test('counts for every scope that its value fits', async () => {
    const Item = await modelWith({ field: 'no', scope: 'tenant', format: '{tenant}{seq}' }, PATHS);
    const sequence = sequenceOf(Item);
    await sequence.next({ scope: { tenant: 'a1' } });
    await store(['A17']);
    const peek = (tenant) => sequence.peek({ scope: { tenant } });
    expect([await peek('A'), await peek('A1'), await peek('B')]).toEqual(['A18', 'A18', 'B1']);
    await sequence.seed();
    expect(await counters()).toEqual({
      'items.no|{"tenant":"A"}': 17,
      'items.no|{"tenant":"a1"}': 7,
    });
  });
});

describe('warnings', () => {
  test('name the value where only a new reading raised a new counter', async () => {
    const sequence = await handle({ scope: 'tenant', format: 'INV-{seq}' });
    await store(['INV-9', 'inv-3'], { tenant: 'exact' });
    await store(['INV-2', 'inv/7'], { tenant: 'loose' });
    expect(await warningsOf(() => sequence.next({ scope: { tenant: 'exact' } }))).toEqual([]);
    expect(await warningsOf(() => sequence.next({ scope: { tenant: 'loose' } }))).toEqual([
      warning('NEXTVAL_LOOSE_VALUE', /'inv\/7'/),
    ]);
  });

  test.each([
    ['C12', (sequence) => sequence.next()],
    [12, (sequence) => sequence.next()],
    ['C12', (sequence) => sequence.backfill()],
  ])('say once that %j is unreadable, with the fix', async (value, call) => {
    const sequence = await handle({ format: 'INV-{seq}' });
    await store([value, 'void']);
    const twice = async () => [await call(sequence), await sequence.remove(), await call(sequence)];
    expect(await warningsOf(twice)).toEqual([warning('NEXTVAL_UNREADABLE_VALUE', /12.*alsoRead/)]);
  });

  test('say nothing of text without a digit', async () => {
    const sequence = await handle({ format: 'INV-{seq}' });
    await store(['void']);
    expect(await warningsOf(() => sequence.next())).toEqual([]);
  });
});

test("the first save of a new day reads no earlier day, but does read the day's loose values", async () => {
  const Item = await modelWith(
    { field: 'no', format: 'T-{YYYY}{MM}{DD}-{seq}', reset: 'day', dateField: 'at' },
    PATHS,
  );
  await store([
    ...times(300, (index) => `T-${['20240915', '20250815', '20250914'][index % 3]}-${index}`),
    't 20250915/4',
  ]);
  const { result, documents, keys } = await workOf(() => Item.create({ at: date }));
  expect([result.no, documents]).toEqual(['T-20250915-5', 1]);
  expect(keys).toBeLessThan(20);
});

test('a series that changed its separator and restarted is no duplicate', async () => {
  const sequence = await handle({ format: 'INV-{seq}' });
  await store(['INV/1', 'INV/2', 'INV/3', 'INV-1']);
  await expect(sequence.restart({ at: 1 })).rejects.toEqual(failure('INVALID_ARGUMENT', /reach 1/));
  await sequence.restart({ at: 2 });
  expect(await sequence.audit()).toMatchObject({
    duplicates: 0,
    behind: 0,
    lookalikes: 1,
    samples: { lookalikes: [{ values: expect.arrayContaining(['INV/1', 'INV-1']) }] },
  });
  expect(await sequence.repair({ keepOldIn: 'old' })).toEqual({ renumbered: 0, skipped: 0 });
  expect(await sequence.repair({ keepOldIn: 'old', lookalikes: true })).toEqual({
    renumbered: 1,
    skipped: 0,
  });
  expect(await collection().findOne({ old: 'INV-1' })).toMatchObject({ no: 'INV-4' });
});
