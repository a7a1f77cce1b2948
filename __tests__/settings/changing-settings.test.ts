// Settings that give half of a pair, and settings that change.
import { sequenceOf } from '../../lib';
import {
  admin,
  collection,
  commandsOf,
  compile,
  connect,
  counters,
  COUNTERS,
  failCommand,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import { INVOICE, INVOICE_PATHS, invoicesWith, issue } from '../support/invoices';
import { all, failure, times, warning, warningsOf } from '../support/values';

const DATES = ['2026-01-10', '2026-02-10', '2027-01-10', '2026-01-20'];
const MONTHLY = { format: 'I-{YYYY}{MM}-{seq}', reset: 'month' };

describe.each([false, 'auto'])('with gapless: %s', (gapless) => {
  test.each([
    [{}, { format: 'A-{seq}' }, ['A-1', 'A-2', 'A-3', 'A-4']],
    [MONTHLY, { format: 'A-{YYYY}-{seq}' }, ['A-2026-1', 'A-2026-2', 'A-2027-1', 'A-2026-3']],
    [{}, { reset: 'month' }, ['INV-2026-1', 'INV-2026-2', 'INV-2027-1', 'INV-2026-3']],
    [{}, { format: 'A-{seq}', reset: 'year' }, ['A-1', 'A-2', 'A-1', 'A-3']],
    [{}, MONTHLY, ['I-202601-1', 'I-202602-1', 'I-202701-1', 'I-202601-2']],
  ])('the options %j and the settings %j give %j', async (options, settings, expected) => {
    const Item = await invoicesWith({ one: settings, many: settings }, { ...options, gapless });
    const warnings = await warningsOf(async () => {
      expect(await issue(Item, 'one', ...DATES)).toEqual(expected);
      const many = await Item.insertMany(DATES.map((at) => ({ org: 'many', at })));
      expect(many.map(({ no }) => no)).toEqual(expected);
    });
    expect(warnings).toEqual('format' in settings ? [] : [warning('NEXTVAL_HIDDEN_RESET')]);
    expect(await sequenceOf(Item).audit()).toMatchObject({ duplicates: 0, gaps: 0, behind: 0 });
    expect(await all(sequenceOf(Item).gaps({ from: 1 }))).toEqual([]);
  });
});

test('periods that run together share one counter and its restart, and keep their periodField', async () => {
  const Item = await invoicesWith({ a: { format: 'A-{seq}' } });
  await sequenceOf(Item).restart({ scope: { org: 'a' }, date: new Date('2026-06-01'), at: 500 });
  expect(await issue(Item, 'a', '2027-01-01', '2026-12-31')).toEqual(['A-500', 'A-501']);
  expect(await stored('period')).toEqual(['2027', '2026']);
  expect(await counters()).toEqual({ 'items.no|{"org":"a"}': 501 });
  const [{ scope, period }] = await all(sequenceOf(Item).list({ date: new Date('2027-01-01') }));
  expect(await sequenceOf(Item).peek({ scope, period })).toBe('A-502');
});

test.each([
  ['a wider', {}, MONTHLY, 'I-202601-3'],
  ['a narrower', MONTHLY, {}, 'INV-2026-3'],
])(
  'a damaged counter of %s calendar stops the next one until seed() has run',
  async (_, before, after, next) => {
    const tenants = { a: before };
    const Item = await invoicesWith(tenants);
    await issue(Item, 'a', '2026-01-10', '2026-01-11');
    await collection(COUNTERS).updateMany({}, { $set: { last: 'two' } });
    tenants.a = after;
    await expect(issue(Item, 'a', '2026-01-12')).rejects.toEqual(
      failure('UNSUPPORTED', /holds 'two'.*seed\(\)/),
    );
    // A seeding that leaves it damaged still ends.
    await sequenceOf(Item).seed({ scope: { org: 'a' } });
    await sequenceOf(Item).seed();
    expect(await issue(Item, 'a', '2026-01-12')).toEqual([next]);
  },
);

test('dates that alternate around New Year cost such a tenant two commands for a save', async () => {
  const Item = await invoicesWith({ a: { format: 'A-{seq}' } });
  await issue(Item, 'a', '2026-12-31');
  const commands = await commandsOf(() => issue(Item, 'a', '2027-01-01', '2026-12-31'));
  expect(commands.map(({ commandName }) => commandName)).toEqual(
    times(2, () => ['findAndModify', 'insert']).flat(),
  );
});

test("where periods run together, a shared series is read by each model's own format", async () => {
  const shared = { name: 'ledger', settings: () => ({ reset: 'month' }) };
  const Item = await invoicesWith({}, shared);
  const Credit = await compile(
    schemaWith({ ...INVOICE, ...shared, format: 'CN-{YYYY}-{seq}' }, INVOICE_PATHS),
    'Credit',
  );
  await warningsOf(async () => {
    expect(await issue(Credit, 'a', '2026-01-10')).toEqual(['CN-2026-1']);
    await expect(
      sequenceOf(Item).restart({ scope: { org: 'a' }, date: new Date('2026-02-10') }),
    ).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    expect(await issue(Credit, 'a', '2026-02-10')).toEqual(['CN-2026-2']);
    expect(await issue(Item, 'a', '2026-03-10')).toEqual(['INV-2026-3']);
    expect(await sequenceOf(Item).audit()).toMatchObject({ gaps: 0, duplicates: 0, behind: 0 });
  });
});

test('generated values skip past a kept one of another period of the series', async () => {
  const Item = await invoicesWith({ a: { format: 'A-{seq}' } }, { explicit: 'keep' });
  await Item.insertMany([
    { org: 'a', at: '2026-06-01' },
    { org: 'a', at: '2027-06-01', no: 'A-1' },
  ]);
  expect(await stored('no')).toEqual(['A-2', 'A-1']);
});

test('audit and repair find a text that 1.1 stored in two periods', async () => {
  const Item = await invoicesWith({ a: { format: 'A-{seq}' } });
  await collection().insertMany(
    ['2025', '2026'].map((period) => ({
      org: 'a',
      no: 'A-1',
      seq: 1,
      period,
      at: new Date(period),
    })),
  );
  expect(await sequenceOf(Item).audit()).toMatchObject({ duplicates: 1 });
  await sequenceOf(Item).repair({ keepOldIn: 'old' });
  expect(await stored('no')).toEqual(['A-1', 'A-2']);
});

test.each([
  ['year', 'month', '2026-01-10'],
  ['month', 'year', '2026-01-10'],
])(
  'a change of reset from %s to %s while an insert is on its way gives another text',
  async (from, to, at) => {
    const tenants = { a: { reset: from } };
    const Item = await invoicesWith(tenants, MONTHLY);
    await issue(Item, 'a', at);
    const { count } = await failCommand({
      failCommands: ['insert'],
      blockConnection: true,
      blockTimeMS: 1000,
    });
    const slow = issue(Item, 'a', at);
    await admin({ waitForFailPoint: 'failCommand', timesEntered: count + 1, maxTimeMS: 10_000 });
    tenants.a = { reset: to };
    expect([await issue(Item, 'a', at), await slow]).toEqual([['I-202601-3'], ['I-202601-2']]);
    if (to === 'month') expect(await issue(Item, 'a', '2026-03-01')).toEqual(['I-202603-1']);
  },
);

test('two clients that backdate their documents never repeat a text', async () => {
  const options = { ...INVOICE, settings: () => ({ format: 'A-{seq}' }) };
  const models = [
    await modelWith(options, INVOICE_PATHS),
    await compile(schemaWith(options, INVOICE_PATHS), 'Item', await connect()),
  ];
  await Promise.all(
    times(6, (worker) =>
      issue(
        models[worker % 2],
        'a',
        ...times(15, (turn) => `${2024 + ((worker + turn) % 3)}-06-01`),
      ),
    ),
  );
  expect(new Set(await stored('no')).size).toBe(90);
});

test('a month starts past the values of the fiscal year that held it', async () => {
  const tenants = {};
  const format = ({ date, number }) => `${date.toISOString().slice(0, 7)}/${number}`;
  const Item = await invoicesWith(tenants, { format, yearStart: '04-01' });
  await issue(Item, 'a', '2026-01-10');
  Object.assign(tenants, { a: { reset: 'month' } });
  expect(await issue(Item, 'a', '2026-01-20')).toEqual(['2026-01/2']);
});

test("overwrite leaves a value from before the tenant's reset without a period", async () => {
  const tenants = {};
  const Item = await invoicesWith(tenants, { format: 'INV-{seq}', reset: undefined });
  const doc = await Item.create({ org: 'a', at: '2026-01-10' });
  Object.assign(tenants, { a: { format: 'INV-{seq}', reset: 'year' } });
  await doc.overwrite({ org: 'a', at: doc.at, no: doc.no }).save();
  expect([await stored('no'), await stored('seq'), await stored('period')]).toEqual([
    ['INV-1'],
    [1],
    [undefined],
  ]);
});

test('gaps judges a number in the period that it was issued in', async () => {
  const tenants = {};
  const Item = await invoicesWith(tenants);
  await issue(Item, 'a', '2026-01-10', '2026-02-10', '2026-03-10');
  Object.assign(tenants, { a: MONTHLY });
  await Item.deleteOne({ seq: 2 });
  const gap = { scope: { org: 'a' }, period: '2026', from: 2, to: 2 };
  expect([
    await all(sequenceOf(Item).gaps()),
    await all(sequenceOf(Item).gaps({ from: 1 })),
  ]).toEqual([[gap], [gap]]);
  expect(await sequenceOf(Item).audit()).toMatchObject({ gaps: 1 });
});
