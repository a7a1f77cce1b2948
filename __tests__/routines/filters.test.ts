// The period, the scope and the session that a routine is given.
import { Types } from 'mongoose';
import { sequenceOf } from '../../lib';
import { collection, counters, COUNTERS, db, modelWith, workOf } from '../support/database';
import { all, failure, times } from '../support/values';

const YEARLY = { field: 'no', format: 'INV-{YYYY}-{seq}', reset: 'year', dateField: 'at' };
const handleWith = async (options) =>
  sequenceOf(await modelWith(options, { at: Date, org: String }));

describe.each(
  Object.entries({
    importCounters: (items, period) => items.importCounters({ from: [{ period, last: 5 }] }),
    audit: (items, period) => items.audit({ period }),
    gaps: (items, period) => all(items.gaps({ period })),
    repair: (items, period) => items.repair({ period, keepOldIn: 'old' }),
  }),
)('the period of %s', (_, call) => {
  test.each([
    [YEARLY, '2026-05'],
    [YEARLY, null],
    [{ field: 'no' }, '2026'],
    [{ ...YEARLY, format: '{YYYY}{MM}{DD}-{seq}', reset: 'day' }, '2026-02-31'],
  ])('is refused if %j can have no counter for %j', async (options, period) => {
    await expect(call(await handleWith(options), period)).rejects.toEqual(
      failure('INVALID_ARGUMENT', /"period" is/),
    );
    expect(await counters()).toEqual({});
  });

  test('may be that of a stored counter', async () => {
    await collection(COUNTERS).insertOne({ _id: 'items.no|{}|2026-05', last: 1n });
    await expect(call(await handleWith(YEARLY), '2026-05')).resolves.toBeDefined();
  });

  test('may be one that settings could give', async () => {
    const items = await handleWith({
      ...YEARLY,
      numberField: 'seq',
      periodField: 'year',
      settings: () => null,
    });
    await expect(call(items, '2026-05')).resolves.toBeDefined();
  });
});

test("an imported entry may have a year as a number, and a stored document's own keys", async () => {
  const items = await handleWith(YEARLY);
  const kept = { __v: 0, createdAt: new Date(), updatedAt: '2026-01-01' };
  const from = [
    { _id: 'invoices', period: 2026, last: 5, ...kept },
    { _id: new Types.ObjectId(), period: '2025', last: 7 },
  ];
  await items.importCounters({ from });
  expect(await counters()).toEqual({ 'items.no|{}|2026': 5, 'items.no|{}|2025': 7 });
  for (const entry of [
    { period: 2026, last: 9, scoep: {} },
    { period: 26, last: 9 },
  ])
    await expect(items.importCounters({ from: [entry] })).rejects.toEqual(
      failure('INVALID_ARGUMENT'),
    );
});

test('list reads only the counters of the scope that it is given', async () => {
  const items = await handleWith({ ...YEARLY, scope: 'org' });
  const counterAt = (index) => ({
    _id: `items.no|{"org":"${index >> 1}"}|${2025 + (index % 2)}`,
    last: 1n,
  });
  await collection(COUNTERS).insertMany(times(2000, counterAt));
  const { result, documents } = await workOf(
    () => all(items.list({ scope: { org: '7' } })),
    COUNTERS,
  );
  expect(result.map(({ period }) => period)).toEqual(['2025', '2026']);
  expect(documents).toBe(2);
});

test('list, audit and gaps read in a session, and repair refuses one', async () => {
  const Item = await modelWith({ field: 'no', gapless: true, when: ({ title }) => title });
  const items = sequenceOf(Item);
  await db.connection.transaction(async (session) => {
    await items.next({ session });
    await Item.create([{ title: 'a' }], { session });
    await collection().insertOne({ title: 'due' }, { session });
    expect(await all(items.list({ session }))).toMatchObject([{ last: 2 }]);
    expect(await items.audit({ session })).toMatchObject({ total: 2, due: 1, gaps: 1 });
    expect(await all(items.gaps({ session }))).toMatchObject([{ from: 1, to: 1 }]);
    await expect(items.repair({ keepOldIn: 'old', session })).rejects.toEqual(
      failure('INVALID_ARGUMENT', /"session".*no session/s),
    );
  });
});

test('restart takes a number before start, or between two steps, as it is', async () => {
  const Item = await modelWith({ field: 'no', start: 10, step: 10 });
  const items = sequenceOf(Item);
  await items.restart({ at: -10 });
  expect(await items.reserve(2)).toEqual([-10, 0]);
  await items.remove();
  await items.restart({ at: 15 });
  expect((await Item.insertMany([{}, {}, {}])).map(({ no }) => no)).toEqual([15, 25, 35]);
  expect(await all(items.gaps())).toMatchObject([{ from: 20, to: 30 }]);
});
