// Functions in `alsoRead`, and stored values under a format function.
import { sequenceOf } from '../../lib';
import { collection, counters, COUNTERS, modelWith, stored } from '../support/database';
import { all, errorOf, failure, times, warningsOf } from '../support/values';

/** Reads '#ff' and '#ff@2026'. */
function readHex(text) {
  const match = /^#([0-9a-f]+)(?:@(.*))?$/.exec(text);
  return match && { number: parseInt(match[1], 16), period: match[2] };
}

const PATHS = { at: Date, tenant: String };
const YEARLY = { field: 'no', reset: 'year', dateField: 'at', alsoRead: [readHex], index: false };
const FIELDS = { numberField: 'seq', periodField: 'year' };
const FORMATS = {
  'a template': { format: 'N{YYYY}-{seq}' },
  'a template with fields': { format: 'N{YYYY}-{seq}', ...FIELDS },
  'a function': { format: ({ number, year }) => `N${year}-${number}`, ...FIELDS },
};
const at = new Date('2026-06-01');

// A loose value warns when it seeds a counter.
beforeEach(() => void jest.spyOn(process, 'emitWarning').mockImplementation(() => {}));
afterEach(() => jest.restoreAllMocks());

describe.each(Object.entries(FORMATS))('beside %s', (_, format) => {
  test("seeding takes the period from the function, or else from the document's date", async () => {
    const Item = await modelWith({ ...YEARLY, ...format }, PATHS);
    await collection().insertMany([
      { no: ' #10@2026 ' },
      { no: '#ff@2025', at },
      { no: '#20', at: new Date('2024-06-01') },
    ]);
    await Item.insertMany(
      ['2026', '2025', '2024', '2023'].map((year) => ({ at: `${year}-06-01` })),
    );
    expect((await stored('no')).slice(3)).toEqual(['N2026-17', 'N2025-256', 'N2024-33', 'N2023-1']);
  });

  test('the reports, repair and backfill use it', async () => {
    const items = sequenceOf(await modelWith({ ...YEARLY, ...format }, PATHS));
    await collection().insertMany(
      ['#1@2026', '#4@2026', '#4@2026', 'other', null].map((no) => ({ no, at })),
    );
    expect(await items.audit()).toMatchObject({ duplicates: 1, gaps: 2, unreadable: 1, due: 1 });
    expect(await all(items.gaps())).toMatchObject([{ period: '2026', from: 2, to: 3 }]);
    await items.repair({ keepOldIn: 'old' });
    await items.backfill();
    expect(await stored('no')).toEqual(['#1@2026', '#4@2026', 'N2026-5', 'other', 'N2026-6']);
    if (format.numberField) expect(await stored('seq')).toEqual([1, 4, 5, undefined, 6]);
  });

  test('kept values and parse use it', async () => {
    const Item = await modelWith({ ...YEARLY, ...format }, PATHS);
    const items = sequenceOf(Item);
    await Item.create({ at });
    await Item.create([{ no: '#ff@2026' }], { explicit: 'keep' });
    expect(await items.peek({ date: at })).toBe('N2026-256');
    expect(await items.parse(' #a@2020')).toEqual({ value: '#a@2020', number: 10, period: '2020' });
    expect(await items.parse('other')).toBeNull();
  });
});

test('a new period reads text that begins as another period of the format does', async () => {
  const alsoRead = (text) => (text === 'N2025-late' ? { number: 7, period: '2026' } : null);
  const Item = await modelWith({ ...YEARLY, ...FORMATS['a template'], alsoRead }, PATHS);
  await collection().insertOne({ no: 'N2025-late' });
  expect((await Item.create({ at })).no).toBe('N2026-8');
});

test('it serves a plain number, and comes before a template with a wildcard', async () => {
  const Item = await modelWith({ field: 'no', type: 'number', alsoRead: ['{*}{seq}', readHex] });
  await collection().insertMany([{ no: 3 }, { no: '#10' }]);
  expect((await Item.create({})).no).toBe(17);
});

test('one function serves tenants whose resets differ', async () => {
  const settings = ({ tenant }) => ({ reset: tenant, format: '{YYYY}{MM}{DD}-{seq}' });
  const Item = await modelWith({ ...YEARLY, ...FIELDS, scope: 'tenant', settings }, PATHS);
  const tenants = ['never', 'year', 'month', 'day'];
  await collection().insertMany(
    tenants.flatMap((tenant) => [
      { tenant, no: '#5@2026-06', at },
      { tenant, no: '#7@2026-01', at: new Date('2026-01-01') },
      { tenant, no: '#9@2025-06', at: new Date('2025-06-01') },
    ]),
  );
  const items = await Item.insertMany(tenants.map((tenant) => ({ tenant, at })));
  expect(items.map(({ seq }) => seq)).toEqual([10, 8, 6, 6]);
});

describe('a function that fails', () => {
  test.each([
    () => JSON.parse('{'),
    () => undefined,
    () => 7,
    () => ({ number: '7' }),
    () => ({ number: NaN }),
    () => ({ number: 2 ** 53 }),
    () => ({ number: 2n ** 63n }),
    () => ({ number: 7, year: '2026' }),
    () => ({ number: 7, period: 2026 }),
    () => ({ number: 7, period: '2026-06' }),
    () => Promise.reject(new Error('late')),
  ])('%s fails each call, and no counter starts', async (read) => {
    const Item = await modelWith({ ...YEARLY, ...FORMATS['a template'], alsoRead: [read] }, PATHS);
    const items = sequenceOf(Item);
    await collection().insertOne({ no: 'old', at });
    const calls = [
      () => Item.create({ at }),
      () => items.seed(),
      () => items.audit(),
      () => items.backfill(),
      () => items.parse('old'),
    ];
    for (const call of calls)
      await expect(call()).rejects.toEqual(
        failure('INVALID_OPTION', /"alsoRead" function .* for 'old'/),
      );
    expect(await counters()).toEqual({});
  });

  test('it must give the period if nothing else does', async () => {
    const Item = await modelWith({ ...YEARLY, ...FORMATS['a template'], dateField: undefined });
    await collection().insertOne({ no: '#1' });
    await expect(Item.create({})).rejects.toEqual(failure('INVALID_OPTION', /"dateField"/));
  });

  test.each([false, 'auto'])(
    "with gapless: %s, other tenants' first saves succeed",
    async (gapless) => {
      const alsoRead = (text) => JSON.parse(text);
      const Item = await modelWith(
        { field: 'no', format: 'N{seq}', scope: 'tenant', alsoRead, gapless },
        PATHS,
      );
      await collection().insertOne({ tenant: 't3', no: 'broken' });
      const errors = await Promise.all(
        times(12, (index) => errorOf(Item.create({ tenant: `t${index}` }))),
      );
      expect(errors).toEqual(
        times(12, (index) => (index === 3 ? failure('INVALID_OPTION') : undefined)),
      );
      expect(Object.values(await counters())).toEqual(Array(11).fill(1));
    },
  );
});

describe('under a format function', () => {
  const SCRAMBLED = {
    field: 'no',
    numberField: 'seq',
    format: ({ number }) => String((number * 738_317) % 1_000_000),
    alsoRead: ['{seq}'],
  };

  test('numberField comes first in scans', async () => {
    const Item = await modelWith(SCRAMBLED);
    const items = sequenceOf(Item);
    await collection().insertOne({ no: '1' });
    await Item.insertMany(times(19, () => ({})));
    await items.seed();
    expect(await items.audit()).toMatchObject({ gaps: 0, unreadable: 0, behind: 0 });
    expect((await Item.create({})).seq).toBe(21);
    await collection(COUNTERS).deleteMany({});
    expect((await Item.create({})).seq).toBe(22);
  });

  test('numberField comes first in kept values, unless an edit has left it behind', async () => {
    const Item = await modelWith({ ...SCRAMBLED, explicit: 'keep' });
    const item = await Item.create({ no: '738317', seq: 1 });
    await item.set({ title: 'a' }).save();
    await item.set({ no: '476634', seq: 2 }).save();
    expect([await stored('seq'), await counters()]).toEqual([[2], { 'items.no': 2 }]);
    await item.set({ no: '50' }).save();
    expect([await stored('seq'), await counters()]).toEqual([[50], { 'items.no': 50 }]);
  });

  test('periodField comes first', async () => {
    const format = ({ number, year }) => `${year + 543}-${number}`;
    const Item = await modelWith({ ...YEARLY, ...FIELDS, format, alsoRead: '{YYYY}-{seq}' }, PATHS);
    await Item.create({ at });
    await collection(COUNTERS).deleteMany({});
    expect((await Item.create({ at })).no).toBe('2569-2');
  });

  test('what a function reads is exact: it gives no warning, and restart respects it', async () => {
    const Item = await modelWith({ ...SCRAMBLED, alsoRead: readHex });
    await collection().insertOne({ no: '#10' });
    expect(await warningsOf(() => sequenceOf(Item).peek())).toEqual([]);
    await expect(sequenceOf(Item).restart()).rejects.toEqual(
      failure('INVALID_ARGUMENT', /reach 16/),
    );
  });
});
