// A counter knows its first number, so that reports see what is missing at its start.
import { sequenceOf } from '../../lib';
import { collection, COUNTERS, counters, modelWith } from '../support/database';
import { dropCounters, invoicesWith, issue } from '../support/invoices';
import { runNode } from '../support/processes';
import { all, failure, times, warningsOf } from '../support/values';

const YEARLY = { field: 'no', format: '{YYYY}-{seq}', reset: 'year', dateField: 'at' };
const at = new Date('2025-06-01');
const runsOf = async (sequence, options?) =>
  (await all(sequence.gaps(options))).map(({ period, from, to }) => [period, from, to]);
const firsts = async (sequence) => (await all(sequence.list())).map(({ first }) => first);

async function yearOfFive(options) {
  const Item = await modelWith({ ...YEARLY, ...options }, { at: Date });
  await Item.insertMany(times(5, () => ({ at })));
  return { Item, sequence: sequenceOf(Item) };
}

describe('first', () => {
  test.each([
    ['a save', (Item) => Item.create({ tenant: 'a' }), 50],
    ['a batch', (Item) => Item.insertMany(times(9, (n) => ({ tenant: 'abcdefghi'[n] }))), 50],
    ['a kept value', (Item) => Item.create([{ tenant: 'a', no: 70 }], { explicit: 'keep' }), 80],
    ['seed', (Item) => sequenceOf(Item).seed(), 50],
    ['restart', (Item) => sequenceOf(Item).restart({ scope: { tenant: 'a' }, at: 90 }), 90],
    [
      'a forced restart',
      (Item) => sequenceOf(Item).restart({ scope: { tenant: 'a' }, at: 20, force: true }),
      20,
    ],
    [
      'an import',
      (Item) => sequenceOf(Item).importCounters({ from: [{ scope: { tenant: 'a' }, last: 60 }] }),
      70,
    ],
  ])('is set by %s, and later draws leave it', async (_, open, first) => {
    const options = { field: 'no', scope: 'tenant', start: 10, step: 10, index: false };
    const Item = await modelWith(options, { tenant: String });
    await collection().insertOne({ tenant: 'a', no: 40 });
    await open(Item);
    await Item.insertMany(times(9, (n) => ({ tenant: 'abcdefghi'[n] })));
    await sequenceOf(Item).seed();
    expect((await firsts(sequenceOf(Item)))[0]).toBe(first);
  });

  test.each([false, true])(
    'follows a restart until a number is issued (force: %s)',
    async (force) => {
      const sequence = sequenceOf(await modelWith({ field: 'no' }));
      for (const next of [100, 500, 300]) {
        await sequence.restart({ at: next, force });
        expect(await firsts(sequence)).toEqual([next]);
      }
      await sequence.next();
      await sequence.restart({ at: 900, force });
      expect(await firsts(sequence)).toEqual([300]);
    },
  );

  test('goes through list and an import', async () => {
    const { sequence } = await yearOfFive({});
    const from = await all(sequence.list());
    expect(from).toEqual([{ scope: {}, period: '2025', last: 5, first: 1 }]);
    await dropCounters();
    await sequence.importCounters({ from });
    expect(await all(sequence.list())).toEqual(from);
  });

  test('is not guessed for a counter from before 2.0', async () => {
    const { Item, sequence } = await yearOfFive({ gapless: 'auto' });
    await collection(COUNTERS).updateMany({}, { $unset: { first: 1 } });
    await Item.deleteOne({ no: '2025-1' });
    await Item.create({ at });
    await sequence.seed();
    expect([await firsts(sequence), await runsOf(sequence)]).toEqual([[undefined], []]);
  });
});

describe('deleted numbers', () => {
  test.each([
    ['auto', 2],
    [false, 0],
  ])('at the start show in gaps, and with gapless: %s audit counts %i', async (gapless, count) => {
    const { Item, sequence } = await yearOfFive({ gapless });
    await Item.deleteMany({ no: ['2025-1', '2025-2'] });
    expect(await runsOf(sequence)).toEqual([['2025', 1, 2]]);
    expect((await sequence.audit()).gaps).toBe(count);
  });

  test('show where no document is left, until the counter is removed', async () => {
    const { Item, sequence } = await yearOfFive({ gapless: 'auto' });
    await Item.deleteMany({});
    expect([await runsOf(sequence), (await sequence.audit()).gaps]).toEqual([[['2025', 1, 5]], 5]);
    await sequence.remove({ period: '2025' });
    expect([await runsOf(sequence), (await sequence.audit()).gaps]).toEqual([[], 0]);
  });

  test('show when counting down', async () => {
    const Item = await modelWith({ field: 'no', start: 9, step: -3 });
    await Item.create([{}, {}, {}, {}, {}]);
    await Item.deleteMany({ no: [9, 6, -3] });
    expect(await runsOf(sequenceOf(Item))).toEqual([
      [null, 9, 6],
      [null, -3, -3],
    ]);
  });

  test('of subdocuments show only while one is left', async () => {
    const options = { field: 'lines.no', scope: '$parent._id' };
    const Item = await modelWith(options, { lines: [{ text: String }] });
    const [kept, gone] = await Item.create(times(2, () => ({ lines: [{}, {}] })));
    await Item.updateOne({ _id: kept._id }, { $pop: { lines: -1 } });
    await gone.deleteOne();
    expect(await runsOf(sequenceOf(Item))).toEqual([[null, 1, 1]]);
  });

  test('fail audit --strict, in the period that --period names', async () => {
    const { Item } = await yearOfFive({ gapless: 'auto' });
    await Item.create({ at: '2026-06-01' });
    await Item.deleteOne({ no: '2025-1' });
    const flags = '--collection items --field no --format {YYYY}-{seq} --reset year --gapless';
    const codeIn = async (period) => {
      const words = ['audit', '--strict', ...flags.split(' '), '--period', period];
      return (await runNode(['dist/cli/main.js', ...words])).code;
    };
    expect(await Promise.all(['2025', '2026', '26'].map(codeIn))).toEqual([1, 0, 2]);
  });
});

describe('a tenant that changes its calendar', () => {
  const CALENDARS = [
    { reset: 'never' },
    { reset: 'year' },
    { reset: 'year', yearStart: '04-01' },
    { reset: 'month' },
  ];
  const changes = CALENDARS.flatMap((a) =>
    CALENDARS.flatMap((b) =>
      a === b ? [] : CALENDARS.flatMap((c) => (b === c ? [] : [[a, b, c]])),
    ),
  );

  test.each(['{seq}', '{YYYY}{MM}-{seq}'])(
    'to and fro has no gaps, with %s',
    async (format) => {
      const tenants = {};
      const Item = await invoicesWith(tenants, { index: false });
      const sequence = sequenceOf(Item);
      for (const step of [0, 1, 2]) {
        changes.forEach((all, org) => (tenants[org] = { ...all[step], format }));
        expect(await all(sequence.gaps())).toEqual([]);
        for (const date of ['2026-05-10', '2025-11-10', '2026-06-10', '2026-05-11'])
          await warningsOf(() => Item.insertMany(changes.map((_, org) => ({ org, at: date }))));
        expect(await all(sequence.gaps())).toEqual([]);
      }
    },
    60_000,
  );

  test.each([false, true])('still sees its real gaps (seeded between: %s)', async (seeds) => {
    const tenants = {};
    const Item = await invoicesWith(tenants, { gapless: 'auto' });
    for (const reset of ['never', 'year', 'never']) {
      tenants['a'] = { format: 'A-{seq}', reset };
      if (seeds) await sequenceOf(Item).seed();
      await warningsOf(() => issue(Item, 'a', '2026-01-01', '2026-01-02'));
    }
    expect((await sequenceOf(Item).audit()).gaps).toBe(0);
    await Item.deleteMany({ seq: [1, 3, 5] });
    expect(await runsOf(sequenceOf(Item))).toEqual([
      [null, 1, 1],
      [null, 5, 5],
      ['2026', 3, 3],
    ]);
  });

  test("sees a new year's gap although an earlier year has that number", async () => {
    const tenants = { a: { format: 'A-{seq}', reset: 'never' } };
    const Item = await invoicesWith(tenants);
    await issue(Item, 'a', '2025-01-01', '2025-01-02', '2025-01-03');
    tenants.a = { format: 'A-{YYYY}-{seq}', reset: 'year' };
    await issue(Item, 'a', '2026-01-01', '2026-01-02', '2026-01-03');
    await Item.deleteOne({ no: 'A-2026-2' });
    expect(await runsOf(sequenceOf(Item))).toEqual([['2026', 2, 2]]);
  });
});

describe('period', () => {
  test('stands in place of date', async () => {
    const { sequence } = await yearOfFive({ index: false });
    const period = '2024';
    await collection().insertMany(['2024-1', '2024-3', '2024-3', '2025-5'].map((no) => ({ no })));
    expect(await sequence.peek({ period })).toBe('2024-4');
    expect(await sequence.audit({ period })).toMatchObject({ total: 3, duplicates: 1, gaps: 1 });
    expect(await runsOf(sequence, { period })).toEqual([[period, 2, 2]]);
    expect(await runsOf(sequence, { period: '2025' })).toEqual([]);
    expect(await sequence.repair({ period, keepOldIn: 'old' })).toMatchObject({ renumbered: 1 });
    await sequence.restart({ period, at: 50 });
    expect(await all(sequence.list({ period }))).toMatchObject([{ period, last: 49 }]);
  });

  test.each([
    ['peek', { period: '2025-03' }, /"reset" doesn't give/],
    ['restart', { period: null }, /"reset" doesn't give/],
    ['audit', { period: 2025 }, /period/],
    ['audit', { period: '2025', date: at }, /one of them/],
    ['next', { period: '2025' }, /period/],
  ])('%s refuses %j', async (method, where, message) => {
    const { sequence } = await yearOfFive({});
    await expect(sequence[method](where)).rejects.toEqual(failure('INVALID_ARGUMENT', message));
  });

  test('must be in an imported entry under reset, though it may be null', async () => {
    const tenants = { plain: { reset: 'never' } };
    const sequence = sequenceOf(await invoicesWith(tenants));
    const entry = (org, more = {}) => ({ from: [{ scope: { org }, last: 41, ...more }] });
    await expect(sequence.importCounters(entry('a'))).rejects.toEqual(
      failure('INVALID_ARGUMENT', /entry 1.*"period" is missing/),
    );
    await sequence.importCounters(entry('a', { period: null }));
    await sequence.importCounters(entry('plain'));
    expect(await counters()).toEqual({
      'items.no|{"org":"a"}': 41,
      'items.no|{"org":"plain"}': 41,
    });
  });
});

test('audit counts the numbered documents that lack a scope path with no default', async () => {
  const paths = { tenant: String, kind: { type: String, default: 'main' } };
  const Item = await modelWith({ field: 'no', scope: ['tenant', 'kind'] }, paths);
  await collection().insertMany([{ no: 1 }, { no: 1, tenant: 'a' }, { no: 2, tenant: null }, {}]);
  expect((await sequenceOf(Item).audit()).unscoped).toBe(1);
});
