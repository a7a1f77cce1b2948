import { Schema } from 'mongoose';
import { sequenceOf } from '../../lib';
import {
  collection,
  commandsOf,
  compile,
  counters,
  COUNTERS,
  modelWith,
} from '../support/database';
import { all, failure } from '../support/values';

const yearly = { field: 'no', scope: 'tenant', format: '{tenant}{YYYY}-{seq:2}', reset: 'year' };
const where = (tenant, year) => ({ scope: { tenant }, date: new Date(`${year}-06-01`) });

test('next, reserve and peek give values as they are stored', async () => {
  const sequence = sequenceOf(await modelWith(yearly, { tenant: String }));
  expect(await sequence.peek(where('a', 2020))).toBe('a2020-01');
  expect(await counters()).toEqual({});
  expect(await sequence.next(where('a', 2020))).toBe('a2020-01');
  let values;
  expect(
    await commandsOf(async () => (values = await sequence.reserve(2, where('a', 2020)))),
  ).toHaveLength(1);
  expect(values).toEqual(['a2020-02', 'a2020-03']);
});

test('a scope goes through the setters of its path', async () => {
  const Item = await modelWith(
    { field: 'no', scope: 'tenant' },
    { tenant: { type: String, lowercase: true } },
  );
  await Item.create({ tenant: 'ACME' });
  expect(await sequenceOf(Item).next({ scope: { tenant: 'Acme' } })).toBe(2);
});

test.each([
  [(sequence) => sequence.next(), /lacks "tenant"/],
  [(sequence) => sequence.next({ tenant: 1 }), /"tenant" is not an option/],
  [(sequence) => sequence.peek({ scope: { tenant: 1, other: 2 } }), /"other" is not one of/],
  [(sequence) => sequence.remove({ scope: { tenant: { $ne: 1 } } }), /valid Number/],
  [(sequence) => sequence.next({ scope: { tenant: 1 }, date: '2026' }), /valid Date/],
  [(sequence) => sequence.reserve(0, { scope: { tenant: 1 } }), /from 1 to 1000000/],
  [(sequence) => sequence.reserve(1_000_001, { scope: { tenant: 1 } }), /from 1 to 1000000/],
  [(sequence) => sequence.transaction(undefined, { scope: { tenant: 1 } }), /a function/],
])('bad arguments are refused: %#', async (call, message) => {
  const sequence = sequenceOf(
    await modelWith({ field: 'no', scope: 'tenant' }, { tenant: Number }),
  );
  await expect(call(sequence)).rejects.toEqual(failure('INVALID_ARGUMENT', message));
  expect(await counters()).toEqual({});
});

test('sequenceOf says what it could not find', async () => {
  const Item = await modelWith([{ field: 'a' }, { field: 'b' }]);
  const Plain = await compile(new Schema({}), 'Plain');
  expect(() => sequenceOf(Item)).toThrow(failure('INVALID_ARGUMENT', /several.*a, b/));
  expect(() => sequenceOf(Item, 'c')).toThrow(failure('INVALID_ARGUMENT', /'c'.*a, b/));
  expect(() => sequenceOf(Plain)).toThrow(failure('INVALID_ARGUMENT', /schema.plugin/));
  expect(() => sequenceOf(Item.schema)).toThrow(failure('INVALID_ARGUMENT', /takes a model/));
});

test('list and remove reach only their own counters', async () => {
  const Item = await modelWith([yearly, { field: 'no2' }], { tenant: String });
  const sequence = sequenceOf(Item, 'no');
  await sequenceOf(Item, 'no2').next();
  await sequence.reserve(3, where('a', 2020));
  await sequence.next(where('a', 2021));
  await sequence.next(where(null, 2021));
  expect(await sequence.remove(where('a', 2021))).toBe(true);
  expect(await sequence.remove(where('a', 2021))).toBe(false);
  expect(await all(sequence.list())).toEqual([
    { scope: { tenant: 'a' }, period: '2020', last: 3, first: 1 },
    { scope: { tenant: null }, period: '2021', last: 1, first: 1 },
  ]);
  expect(await all(sequenceOf(Item, 'no2').list())).toEqual([
    { scope: {}, period: null, last: 1, first: 1 },
  ]);
});

describe('restart', () => {
  test('goes forward, and back as far as the stored values', async () => {
    const Item = await modelWith({ field: 'no' });
    const sequence = sequenceOf(Item);
    await Item.create([{}, {}]);
    await sequence.restart({ at: 100 });
    expect(await sequence.next()).toBe(100);
    await expect(sequence.restart({ at: 2 })).rejects.toEqual(failure('INVALID_ARGUMENT', /force/));
    await sequence.restart({ at: 3 });
    expect(await sequence.next()).toBe(3);
    await sequence.restart({ force: true });
    expect(await sequence.next()).toBe(1);
  });

  test('touches one scope and period', async () => {
    const sequence = sequenceOf(await modelWith(yearly, { tenant: String }));
    await collection().insertOne({ tenant: 'a', no: 'a2020-90' });
    await sequence.restart({ at: 7, ...where('a', 2021) });
    expect([await sequence.next(where('a', 2021)), await sequence.next(where('a', 2020))]).toEqual([
      'a2021-07',
      'a2020-91',
    ]);
  });

  test.each([
    [{ end: 10 }, {}, 11],
    [{}, {}, 2n ** 60n],
    [{}, { no: Schema.Types.Int32 }, -(2 ** 40)],
  ])('refuses a number outside the range: case %#', async (options, paths, at) => {
    const sequence = sequenceOf(await modelWith({ field: 'no', ...options }, paths));
    await expect(sequence.restart({ at })).rejects.toEqual(failure('INVALID_ARGUMENT', /range/));
    expect(await collection(COUNTERS).countDocuments()).toBe(0);
  });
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
