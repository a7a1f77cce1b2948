// A scope's own `start`, and settings as a form gives them.
import { sequenceOf } from '../../lib';
import { collection, commandsOf, counters, modelWith, stored } from '../support/database';
import { all, errorOf, failure, times } from '../support/values';

const BILLING = {
  field: 'no',
  numberField: 'seq',
  periodField: 'year',
  scope: 'tenant',
  dateField: 'at',
  format: '{YYYY}-{seq}',
  reset: 'year',
};
const billing = (tenants, more = {}) =>
  modelWith(
    { ...BILLING, settings: ({ tenant }) => tenants[tenant], ...more },
    { tenant: String, at: Date },
  );
const at = new Date('2026-06-01');
const issue = async (Item, tenant, date = at) => (await Item.create({ tenant, at: date })).seq;
const of = (tenant) => ({ scope: { tenant }, date: at });

test.each([false, 'auto'])(
  'with gapless: %s, each period starts there, or past its stored values',
  async (gapless) => {
    const Item = await billing(
      { a: { start: 5001 }, b: { start: ' 70 ' }, c: { start: 9n } },
      { gapless },
    );
    await collection().insertMany([
      { tenant: 'b', no: '2026-80' },
      { tenant: 'c', no: '2026-3' },
    ]);
    const rows = [2026, 2027].flatMap((year) =>
      ['a', 'b', 'c', 'd'].map((tenant) => ({ tenant, at: `${year}-06-01` })),
    );
    expect((await Item.insertMany(rows)).map(({ seq }) => seq)).toEqual([
      5001, 81, 9, 1, 5001, 70, 9, 1,
    ]);
    expect(await all(sequenceOf(Item).gaps({ scope: { tenant: 'a' } }))).toEqual([]);
  },
);

test('blank settings count as left out', async () => {
  const Item = await billing({
    a: { start: '', format: '', reset: '', timeZone: '', yearStart: '' },
  });
  expect((await Item.create({ tenant: 'a', at })).no).toBe('2026-1');
});

test.each(['5.000', '1e3', 'abc', 1.5, true, 101])(
  'a start of %j fails only that scope',
  async (start) => {
    const Item = await billing({ a: { start } }, { end: 100 });
    await expect(issue(Item, 'a')).rejects.toEqual(
      failure('INVALID_OPTION', /in the settings.*"start"/),
    );
    expect(await issue(Item, 'b')).toBe(1);
  },
);

test('a change leaves an existing counter alone, until restart()', async () => {
  const tenants = { a: {} };
  const Item = await billing(tenants);
  const items = sequenceOf(Item);
  await issue(Item, 'a');
  tenants.a = { start: 5001 };
  const actions = [
    () => items.seed(),
    () => items.backfill(),
    () => Item.create([{ tenant: 'a', no: '2026-0', at }], { explicit: 'keep' }),
    () => items.importCounters({ from: [{ scope: { tenant: 'a' }, period: '2026', last: 2 }] }),
    async () => (tenants.a = { start: 5001, timeZone: 'Asia/Tokyo' }),
  ];
  for (const [index, action] of actions.entries()) {
    await action();
    expect(await issue(Item, 'a')).toBe(index + 2);
  }
  await items.restart(of('a'));
  expect(await issue(Item, 'a')).toBe(5001);
});

test("seed() leaves an existing counter alone after a change of the plugin's own start", async () => {
  const Item = await modelWith({ field: 'no', start: 5001 });
  await sequenceOf(Item).restart({ at: 1 });
  await Item.create({});
  expect(await sequenceOf(Item).seed()).toMatchObject({ raised: 0 });
  expect((await Item.create({})).no).toBe(2);
});

test.each([1, -1])(
  "the routines open counters at each scope's start, on its own steps of 10 × %i",
  async (sign) => {
    const Item = await billing(
      { a: { start: 505 * sign }, b: { start: 707 * sign }, c: { start: 909 * sign } },
      { step: 10 * sign },
    );
    const items = sequenceOf(Item);
    const row = (tenant, number) => ({ tenant, no: `2026-${number * sign}`, at });
    await collection().insertMany([
      row('a', 505),
      row('a', 525),
      row('b', 17),
      { tenant: 'b', at },
    ]);
    await items.backfill();
    await items.importCounters({
      from: [{ scope: { tenant: 'c' }, period: '2026', last: 919 * sign }],
    });
    const next = [await issue(Item, 'a'), await issue(Item, 'b'), await issue(Item, 'c')];
    expect(next).toEqual([535, 717, 929].map((number) => number * sign));
    expect(await all(items.gaps(of('a')))).toMatchObject([{ from: 515 * sign, to: 515 * sign }]);
  },
);

test('a cycle returns to the start of its own scope', async () => {
  const tenants = times(10, (index) => ({ start: 90 + index }));
  const Item = await billing(tenants, { cycle: true, end: 99 });
  await Item.insertMany(times(110, (index) => ({ tenant: index % 10, at })));
  const items = await Item.insertMany(times(10, (tenant) => ({ tenant, at })));
  expect(items.map(({ seq }) => seq)).toEqual(
    times(10, (index) => 90 + index + (11 % (10 - index))),
  );
});

test.each([
  ['insertMany', (Item, rows) => Item.insertMany(rows)],
  ['concurrent saves', (Item, rows) => Promise.all(rows.map((row) => Item.create(row)))],
])(
  '300 tenants with their own start open a new year by %s in at most 100 commands',
  async (_, insert) => {
    const Item = await billing(times(300, (index) => ({ start: 1001 + index * 100 })));
    await Item.insertMany(times(300, (tenant) => ({ tenant, at })));
    const commands = await commandsOf(() =>
      insert(
        Item,
        times(300, (tenant) => ({ tenant, at: '2027-01-01' })),
      ),
    );
    // A save's own insert is no cost of the plugin's.
    expect(commands.filter(({ command }) => command.insert !== 'items').length).toBeLessThanOrEqual(
      100,
    );
    const opened = await Item.find({ year: '2027' }).sort('seq').lean();
    expect(opened.map(({ tenant, seq }) => [tenant, seq])).toEqual(
      times(300, (index) => [String(index), 1001 + index * 100]),
    );
  },
);

test('settings that throw fail only their own write, and a driver error keeps its code', async () => {
  const thrown = new Error('no such tenant');
  async function settings({ tenant }) {
    if (tenant === 'gone') throw thrown;
    if (tenant === 'query') await collection().findOne({ $bad: 1 });
  }
  const Item = await billing({}, { settings, gapless: 'auto' });
  const errors = await Promise.all(
    ['gone', 'query', 'a'].map((tenant) => errorOf(issue(Item, tenant))),
  );
  expect(errors).toEqual([
    failure('INVALID_OPTION', /"settings" threw .*no such tenant.*gone/),
    expect.objectContaining({ name: 'MongoServerError', code: 2 }),
    undefined,
  ]);
  expect(errors[0].cause).toBe(thrown);
  expect([await stored('seq'), Object.values(await counters())]).toEqual([[1], [1]]);
});
