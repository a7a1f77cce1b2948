// Writes, the handle and the routines find the same counter, whichever features choose it.
import { sequenceOf } from '../../lib';
import {
  collection,
  compile,
  counters,
  modelWith,
  schemaWith,
  stored,
  workOf,
} from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { dropCounters, INVOICE, INVOICE_PATHS, invoicesWith, issue } from '../support/invoices';
import { all, failure, times, warningsOf } from '../support/values';

const AT = '2026-06-01';
const PATHS = Object.entries(INSERT_PATHS);

test('seed and gaps read every model of a shared series by the settings of each tenant', async () => {
  const settings = () => ({ format: 'N-{seq}', reset: 'never' });
  const schema = () => schemaWith({ ...INVOICE, name: 'ledger', settings }, INVOICE_PATHS);
  const [Item, Other] = [await compile(schema()), await compile(schema(), 'Other')];
  for (const Model of [Item, Other, Item, Other, Other]) await issue(Model, 'a', AT);
  await issue(Other, 'b', AT);
  await dropCounters();
  expect(await sequenceOf(Item).seed()).toMatchObject({ counters: 2 });
  expect(await all(sequenceOf(Item).gaps({ from: 1 }))).toEqual([]);
  expect([await issue(Item, 'a', AT), await issue(Item, 'b', AT)]).toEqual([['N-6'], ['N-2']]);
});

test("restart refuses to go back over values in a tenant's own format", async () => {
  const Item = await invoicesWith({ a: { format: 'A/{YYYY}/{seq}' } });
  await issue(Item, 'a', AT, AT, AT);
  await expect(
    sequenceOf(Item).restart({ scope: { org: 'a' }, date: new Date(AT), at: 1 }),
  ).rejects.toEqual(failure('INVALID_ARGUMENT', /reach 3/));
});

describe('a discriminator with its own sequence on the same field', () => {
  async function family(base, own) {
    const Item = await modelWith({ field: 'no', format: 'INV-{seq}', ...base }, { status: String });
    const Credit = Item.discriminator(
      'Credit',
      schemaWith({ field: 'no', format: 'CN-{seq}', ...base, ...own }),
    );
    await Credit.init();
    return { Item, Credit };
  }
  const issued = { status: 'issued' };

  test.each([
    ['updateOne', (Item) => Item.updateOne({}, issued)],
    ['updateMany', (Item) => Item.updateMany({}, issued)],
    ['findOneAndUpdate', (Item) => Item.findOneAndUpdate({}, issued)],
    ['bulkWrite', (Item) => Item.bulkWrite([{ updateOne: { filter: {}, update: issued } }])],
    [
      'backfill',
      (Item) =>
        collection()
          .updateOne({}, { $set: issued })
          .then(() => sequenceOf(Item).backfill()),
    ],
  ])("is used by the base's %s", async (_, call) => {
    const { Item, Credit } = await family(
      { when: ({ status }) => status === 'issued', updates: true },
      { name: 'credits' },
    );
    await Credit.create({});
    await call(Item);
    expect(await stored('no')).toEqual(['CN-1']);
  });

  test('is no duplicate of the base for repair', async () => {
    const { Item, Credit } = await family({}, {});
    await collection().insertMany([{ no: 'INV-1' }, { no: 'CN-1', __t: 'Credit' }]);
    for (const Model of [Item, Credit]) await sequenceOf(Model).repair({ keepOldIn: 'old' });
    expect(await stored('no')).toEqual(['INV-1', 'CN-1']);
    expect(await sequenceOf(Item).audit()).toMatchObject({ duplicates: 0 });
  });
});

describe('a scope with a default', () => {
  const model = () =>
    modelWith(
      { field: 'no', scope: 'branch' },
      { key: String, branch: { type: String, default: 'main' } },
    );

  test.each(PATHS)('counts and stores the default in %s', async (_, insert) => {
    const Item = await model();
    await Item.create({});
    await insert(Item, [{ title: 'a' }]);
    expect([await stored('no'), await stored('branch')]).toEqual([
      [1, 2],
      ['main', 'main'],
    ]);
  });

  test.each(['save', 'bulkSave'])(
    'is stored when %s issues a projected draft that lacks it',
    async (method) => {
      const Item = await modelWith(
        { field: 'no', scope: 'branch', when: ({ title }) => title },
        { branch: { type: String, default: 'main' } },
      );
      await collection().insertOne({});
      const draft = (await Item.findOne().select('title')).set({ title: 'issued' });
      await (method === 'save' ? draft.save() : Item.bulkSave([draft]));
      expect(await collection().findOne()).toMatchObject({ no: 1, branch: 'main' });
    },
  );

  test.each(PATHS)('leaves an explicit null a scope of its own in %s', async (name, insert) => {
    const Item = await model();
    await Item.create({});
    await insert(Item, [{ title: 'a', branch: null }]);
    const branches = await stored('branch');
    // Mongoose 8 lets a default beat a null in an upsert's filter.
    if (!name.includes('filter')) expect(branches).toEqual(['main', null]);
    expect(await stored('no')).toEqual([1, branches[1] ? 2 : 1]);
  });
});

describe('under a collation', () => {
  const IGNORE_CASE = { collation: { locale: 'en', strength: 2 } };

  test('an import reaches the counter of the spelling that is in use', async () => {
    const Item = await modelWith({ field: 'no', scope: 'org' }, { org: String }, IGNORE_CASE);
    await Item.create({ org: 'Acme' });
    await collection('counters').insertOne({
      id: 'no',
      reference_value: { org: 'acme' },
      seq: 100,
    });
    expect(await sequenceOf(Item).importCounters({ from: 'mongoose-sequence' })).toEqual({
      imported: 1,
    });
    expect((await Item.create({ org: 'Acme' })).no).toBe(101);
    expect(await all(sequenceOf(Item).gaps({ scope: { org: 'ACME' } }))).toMatchObject([
      { from: 2, to: 100 },
    ]);
  });

  test('periods that run together are one series in every spelling', async () => {
    const Item = await invoicesWith(
      {},
      { settings: () => ({ format: 'A-{seq}' }) },
      {},
      IGNORE_CASE,
    );
    await Item.insertMany([
      { org: 'acme', at: '2026-03-01' },
      { org: 'Acme', at: '2025-03-01' },
    ]);
    await issue(Item, 'ACME', '2026-03-01', '2025-03-01');
    expect(await stored('no')).toEqual(['A-1', 'A-2', 'A-3', 'A-4']);
  });
});

test("repair leaves a pair that the application's partial index allows", async () => {
  const schema = schemaWith({ field: 'no' }, { deleted: Boolean });
  const Item = await compile(
    schema.index({ no: 1 }, { unique: true, partialFilterExpression: { deleted: false } }),
  );
  await collection().insertMany([
    { no: 1, deleted: true },
    { no: 1, deleted: false },
  ]);
  expect(await sequenceOf(Item).repair({ keepOldIn: 'old' })).toEqual({
    renumbered: 0,
    skipped: 0,
  });
  expect(await sequenceOf(Item).audit()).toMatchObject({ duplicates: 0 });
});

test.each([
  { format: 'N-{seq}', reset: 'never' },
  { format: 'A-{seq}' },
  { format: 'B-{YYYY}-{seq}' },
])(
  'repair leaves values that a tenant once repeated on purpose, after a change to %j',
  async (later) => {
    const tenants = { a: { format: 'Y-{seq}', reset: 'month' } };
    const Item = await invoicesWith(tenants);
    expect(await issue(Item, 'a', '2025-03-01', '2026-03-01', '2026-04-01')).toEqual([
      'Y-1',
      'Y-1',
      'Y-1',
    ]);
    Object.assign(tenants, { a: later });
    expect(await sequenceOf(Item).repair({ keepOldIn: 'old' })).toMatchObject({ renumbered: 0 });
  },
);

test("repair refuses to guess an old duplicate's period", async () => {
  const Item = await modelWith({ field: 'no', reset: 'year', periodField: 'year', index: false });
  await collection().insertMany([{ no: 1 }, { no: 1 }]);
  await expect(sequenceOf(Item).repair({ keepOldIn: 'old' })).rejects.toEqual(
    failure('UNSUPPORTED', /dateField/),
  );
  expect([await stored('no'), await counters()]).toEqual([[1, 1], {}]);
});

test('series that only the values show are seeded without a warning, in two passes', async () => {
  const Item = await modelWith(
    { field: 'no', scope: 'series', format: '{series}{seq:5}' },
    { series: String },
  );
  await collection().insertMany(
    times(500, (index) => ({ no: 'ABCDE'[index % 5] + String(index + 1).padStart(5, '0') })),
  );
  const warnings = await warningsOf(async () =>
    expect((await Item.create({ series: 'A' })).no).toBe('A00497'),
  );
  expect(warnings.map(({ code }) => code)).not.toContain('NEXTVAL_UNREADABLE_VALUE');
  const { result, documents } = await workOf(() => sequenceOf(Item).seed());
  expect([result.counters, result.skipped, documents]).toEqual([5, 0, 2 * 501]);
});
