// Settings for each tenant, fiscal years, format functions, and the handle's format and parse.
import { Schema } from 'mongoose';
import { sequenceOf } from '../../lib';
import {
  collection,
  commandsOf,
  compile,
  COUNTERS,
  counters,
  db,
  modelWith,
  stored,
  workOf,
} from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { all, failure, times } from '../support/values';

const BILLING = {
  field: 'no',
  numberField: 'seq',
  periodField: 'year',
  scope: 'tenant',
  dateField: 'at',
  format: 'INV-{YYYY}-{seq:5}',
  reset: 'year',
};
const PATHS = { tenant: String, at: Date };
const billing = (tenants, more = {}) =>
  modelWith({ ...BILLING, settings: async ({ tenant }) => tenants[tenant], ...more }, PATHS);
const issue = async (Item, tenant, at = '2026-06-01') => (await Item.create({ tenant, at })).no;
const dropCounters = () => collection(COUNTERS).deleteMany({});

describe('settings', () => {
  test('tenants number at once by their own patterns, over stored invoices and across their own new year', async () => {
    const Item = await billing({
      india: {
        format: 'INV/{FY:2}-{FY_END:2}/{seq:4}',
        yearStart: '04-01',
        timeZone: 'Asia/Kolkata',
      },
      sydney: { format: 'FY{FY_END}-{seq}', yearStart: '07-01', timeZone: 'Australia/Sydney' },
      running: { format: '{seq}', reset: 'never', timeZone: null },
      odd: { format: '$&.*($1)[{seq}]\\{YY}' },
    });
    await collection().insertMany([
      { tenant: 'india', no: 'INV/25-26/0041' },
      { tenant: 'odd', no: '$&.*($1)[8]\\26' },
      { tenant: 'odd', no: 'xx(1)[99]\\26' },
    ]);
    await sequenceOf(Item).restart({ at: 4812, scope: { tenant: 'running' } });
    const cases = [
      ['india', '2026-03-31T18:29Z', 'INV/25-26/0042'],
      ['india', '2026-03-31T18:30Z', 'INV/26-27/0001'],
      ['sydney', '2026-06-30T13:59Z', 'FY2026-1'],
      ['sydney', '2026-06-30T14:00Z', 'FY2027-1'],
      ['running', '2026-12-31', '4812'],
      ['running', '2027-01-01', '4813'],
      ['odd', '2026-01-01', '$&.*($1)[9]\\26'],
      ['unknown', '2026-01-01', 'INV-2026-00001'],
    ];
    expect(await Promise.all(cases.map(([tenant, at]) => issue(Item, tenant, at)))).toEqual(
      cases.map(([, , no]) => no),
    );
    expect(await sequenceOf(Item).audit()).toMatchObject({
      total: 11,
      unreadable: 1,
      duplicates: 0,
      behind: 0,
    });
  });

  test('a tenant that changes its prefix keeps counting, also without its counter', async () => {
    const tenants = { a: { format: 'OLD-{YYYY}-{seq}' } };
    const Item = await billing(tenants);
    await issue(Item, 'a');
    tenants.a = { format: 'NEW{seq}/{YY}' };
    await dropCounters();
    expect(await issue(Item, 'a')).toBe('NEW2/26');
    tenants.a = { format: 'Z-{YYYY}-{seq}' };
    expect([await issue(Item, 'a'), await sequenceOf(Item).audit()]).toMatchObject([
      'Z-2026-3',
      { unreadable: 0, gaps: 0 },
    ]);
  });

  test.each([
    [{ reset: 'never' }, {}],
    [{ reset: 'month' }, {}],
    [{ reset: 'year' }, { reset: 'month' }],
    [{ yearStart: '07-01' }, {}],
  ])('changing to %j from %j, and back, repeats no value', async (other, first) => {
    const format = '{YYYY}-{MM}-{seq}';
    const tenants = {};
    const Item = await billing(tenants, { index: false });
    const values = [];
    for (const [round, settings] of [first, other, first, other, first].entries()) {
      tenants['a'] = { format, ...settings };
      if (round === 1) await sequenceOf(Item).seed();
      values.push(
        await issue(Item, 'a'),
        ...(await Item.insertMany(times(2, () => ({ tenant: 'a', at: '2026-06-01' })))).map(
          ({ no }) => no,
        ),
      );
    }
    expect(new Set(values).size).toBe(15);
  });

  test.each([
    [{ format: 'INV' }, /settings of \{ tenant: 'bad' \}.*\{seq\} exactly once/],
    [{ format: `{seq}${'x'.repeat(200)}` }, /at most 200 characters/],
    [{ timeZone: 'Mars/Olympus' }, /IANA/],
    [{ step: 5 }, /"step" is not an option/],
    [{ yearStart: '04-01' }, /same text/],
    ['INV-{seq}', /Pass an object/],
  ])("%j fails only that tenant's write, and uses no number", async (bad, message) => {
    const Item = await billing({ bad });
    const [failed, good] = await Promise.allSettled([issue(Item, 'bad'), issue(Item, 'good')]);
    expect([failed.reason, good.value]).toEqual([
      failure('INVALID_OPTION', message),
      'INV-2026-00001',
    ]);
    expect(Object.keys(await counters())).toHaveLength(1);
  });

  test('are given the session, may be a subdocument, and have a time limit', async () => {
    const Tenant = await compile(
      new Schema({ numbering: new Schema({ format: String }) }),
      'Tenant',
    );
    const settings = ({ tenant }, { session }) =>
      tenant === 'slow'
        ? new Promise(() => {})
        : Tenant.findOne()
            .session(session)
            .then(({ numbering }) => numbering);
    const Item = await billing({}, { settings, timeoutMS: 3000 });
    await db.connection.transaction(async (session) => {
      await new Tenant({ numbering: { format: 'T{seq}' } }).save({ session });
      expect((await new Item({ tenant: 'a' }).save({ session })).no).toBe('T1');
    });
    await expect(issue(Item, 'slow')).rejects.toEqual(failure('TIMEOUT', /"settings"/));
  });

  test.each([
    ['insertMany', 10_000],
    ['bulkWrite, updateOne', 100],
    ['bulkSave', 100],
    ['save', 10],
  ])('are asked once for each scope in a write: %s of %d', async (name, count) => {
    const settings = jest.fn();
    const Item = await modelWith({ ...BILLING, settings }, { ...PATHS, key: String });
    await INSERT_PATHS[name](
      Item,
      times(count, (index) => ({ tenant: String(index % 10) })),
    );
    expect(settings).toHaveBeenCalledTimes(10);
  });

  test('seed and audit over 10,000 tenants with three patterns cost a few aggregations', async () => {
    const prefixOf = (tenant) => 'ABC'[tenant % 3];
    const sequence = sequenceOf(
      await billing(
        {},
        {
          settings: ({ tenant }) => ({ format: `${prefixOf(tenant)}{YY}-{seq}` }),
          timeoutMS: 120_000,
        },
      ),
    );
    await collection().insertMany(
      times(10_000, (tenant) => ({ tenant: String(tenant), no: `${prefixOf(tenant)}26-5` })),
    );
    let seeded, audited;
    const commands = await commandsOf(
      async () => ([seeded, audited] = [await sequence.seed(), await sequence.audit()]),
      'items',
    );
    expect([seeded, audited]).toMatchObject([
      { counters: 10_000, skipped: 0 },
      { total: 10_000, unreadable: 0, behind: 0 },
    ]);
    expect(commands.length).toBeLessThanOrEqual(27);
  });

  test('backfill, gaps, list and repair follow them', async () => {
    const sequence = sequenceOf(
      await billing({ a: { format: 'A{FY}-{seq}', yearStart: '07-01' } }, { index: false }),
    );
    const at = new Date('2026-03-01');
    const rows = [
      ['a', 'A2025-1'],
      ['a', 'A2025-3'],
      ['a', 'A2025-3'],
      ['a'],
      ['b'],
      ['b', 'void'],
    ];
    await collection().insertMany(rows.map(([tenant, no]) => ({ tenant, no, at })));
    await sequence.repair({ keepOldIn: 'old' });
    expect(await sequence.backfill()).toMatchObject({ numbered: 2, done: true });
    expect(await stored('no')).toEqual([
      'A2025-1',
      'A2025-3',
      'A2025-4',
      'A2025-5',
      'INV-2026-00001',
      'void',
    ]);
    expect([await stored('seq'), await stored('year')]).toEqual([
      [1, 3, 4, 5, 1, undefined],
      [...times(4, () => '2025'), '2026', undefined],
    ]);
    expect(await all(sequence.gaps({ from: 1 }))).toEqual([
      { scope: { tenant: 'a' }, period: '2025', from: 2, to: 2 },
    ]);
    expect((await all(sequence.list({ date: at }))).map(({ period }) => period)).toEqual([
      '2025',
      '2026',
    ]);
  });
});

describe('continues after its counters are dropped', () => {
  test('a plain queue number that restarts daily, without reading earlier days', async () => {
    const Item = await modelWith(
      { field: 'no', reset: 'day', periodField: 'day', dateField: 'at' },
      PATHS,
    );
    await Item.insertMany(times(50, () => ({ at: '2026-05-31' })));
    await collection().insertOne({ no: 4, at: new Date('2026-06-01') });
    const { result, documents } = await workOf(() => issue(Item));
    expect([result, documents < 5]).toEqual([5, true]);
    await dropCounters();
    expect([
      await issue(Item),
      await issue(Item, null, '2026-05-31'),
      await issue(Item, null, '2026-06-02'),
    ]).toEqual([6, 51, 1]);
    expect(await sequenceOf(Item).audit()).toMatchObject({ duplicates: 0, gaps: 0 });
    await expect(collection().insertOne({ no: 6, day: '2026-06-01' })).rejects.toMatchObject({
      code: 11000,
    });
  });

  test('an ISO 11649 payment reference', async () => {
    const format = ({ number }) =>
      `RF${String(98n - (BigInt(`${number}271500`) % 97n)).padStart(2, '0')}${number}`;
    const Item = await modelWith(
      { field: 'no', numberField: 'seq', start: 539007547034, format },
      PATHS,
    );
    expect(await issue(Item)).toBe('RF18539007547034');
    await dropCounters();
    expect(await issue(Item)).toBe('RF88539007547035');
    await expect(sequenceOf(Item).parse('RF18')).rejects.toEqual(failure('UNSUPPORTED'));
    await expect(sequenceOf(Item).restart({ at: 539007547035 })).rejects.toEqual(
      failure('INVALID_ARGUMENT'),
    );
    expect(await sequenceOf(Item).audit()).toMatchObject({
      unreadable: 0,
      duplicates: 0,
      behind: 0,
    });
  });

  test("an issue key with its project's prefix, through a rename", async () => {
    const Project = await compile(new Schema({ key: String }), 'Project');
    const project = await Project.create({ key: 'PROJ' });
    const settings = async (scope) => ({
      format: `${(await Project.findById(scope.project)).key}-{seq}`,
    });
    const Item = await modelWith(
      { field: 'no', numberField: 'seq', scope: 'project', start: 123, settings },
      { project: { type: Schema.Types.ObjectId, ref: 'Project' } },
    );
    await Item.create({ project });
    await project.set({ key: 'CORE' }).save();
    await dropCounters();
    await Item.create({ project });
    expect(await stored('no')).toEqual(['PROJ-123', 'CORE-124']);
  });
});

test('a format function that gives no text fails the write', async () => {
  const Item = await modelWith({ field: 'no', numberField: 'seq', format: async () => 'late' });
  await expect(Item.create({})).rejects.toEqual(failure('INVALID_OPTION', /"format" function/));
  expect(await stored('no')).toEqual([]);
});

test('a scope path that is named FY wins over the token', async () => {
  const Item = await modelWith({ field: 'no', scope: 'FY', format: '{FY}-{seq}' }, { FY: String });
  expect((await Item.create({ FY: 'x' })).no).toBe('x-1');
});

test('a replacement, a stale draft and a subdocument keep numberField with the field', async () => {
  const Item = await modelWith(
    [
      { ...BILLING, when: (doc) => doc.title },
      { field: 'lines.no', numberField: 'lines.seq', format: 'L{seq}' },
    ],
    { ...PATHS, lines: [{ text: String }] },
  );
  const draft = await Item.create({ at: '2026-01-01', lines: [{ text: 'a' }] });
  const stale = await Item.findOne();
  for (const copy of [draft, stale]) await copy.set({ title: 'issued' }).save();
  await Item.replaceOne({}, { title: 'replaced', lines: [{ _id: draft.lines[0]._id }] });
  expect([stale, await collection().findOne()]).toMatchObject(
    times(2, () => ({ seq: 1, year: '2026', lines: [{ no: 'L1', seq: 1 }] })),
  );
});

test.each([
  [' inv-2026-42', { value: 'INV-2026-00042', number: 42, period: '2026' }],
  ['INV 2019/0007', { value: 'INV-2019-00007', number: 7, period: '2019' }],
  ['42', { value: 'INV-2025-00042', number: 42, period: '2025' }],
  ['c12', { value: 'c12', number: 12, period: '2025' }],
  ['INV-2026-', null],
  ['9'.repeat(30), null],
  ['', null],
])('parse(%j) gives %j, and reads no documents', async (text, expected) => {
  const sequence = sequenceOf(await billing({}, { alsoRead: ['C{seq}'] }));
  const where = { scope: { tenant: 'a' }, date: new Date('2025-05-05') };
  expect(
    await commandsOf(async () => expect(await sequence.parse(text, where)).toEqual(expected)),
  ).toEqual([]);
  expect(await sequence.format(7, where)).toBe('INV-2025-00007');
});
