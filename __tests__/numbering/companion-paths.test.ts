// The field, numberField and periodField are one value.
import { sequenceOf } from '../../lib';
import { collection, modelWith, stored } from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { INVOICE, INVOICE_PATHS, issue } from '../support/invoices';
import { failure } from '../support/values';

test.each(Object.entries(INSERT_PATHS))(
  'in %s, a second sequence counts by the periodField of the first',
  async (_, insert) => {
    const first = { field: 'no', reset: 'year', dateField: 'at', periodField: 'year' };
    const Item = await modelWith([first, { field: 'ref', scope: 'year' }], {
      key: String,
      at: Date,
    });
    await insert(
      Item,
      ['2026', '2026', '2027'].map((year) => ({ title: year, at: new Date(year) })),
    );
    expect(await stored('ref')).toEqual([1, 2, 1]);
  },
);

const SAVES = [
  ['save', (doc) => doc.save()],
  ['bulkSave', (doc) => doc.constructor.bulkSave([doc])],
] as const;

test.each(SAVES)('overwriting with the same value keeps numberField in %s', async (_, save) => {
  const Item = await modelWith({
    field: 'no',
    numberField: 'seq',
    format: ({ number }) => `P${number * 7}`,
  });
  const doc = await Item.create({});
  await save(doc.overwrite({ no: doc.no }));
  expect([await stored('no'), await stored('seq')]).toEqual([['P7'], [1]]);
});

const EDITS = [
  ...SAVES.map(([name, save]) => [
    name,
    async (Item, change) => save((await Item.findOne()).set(change)),
  ]),
  ...['updateOne', 'findOneAndUpdate', 'replaceOne'].map((name) => [
    name,
    (Item, change) => Item[name]({}, change),
  ]),
  [
    'a pipeline',
    (Item, change) => Item.updateOne({}, [{ $set: change }], { updatePipeline: true }),
  ],
  ['bulkWrite', (Item, update) => Item.bulkWrite([{ updateOne: { filter: {}, update } }])],
];

test.each(EDITS)('a value of another period changes periodField in %s', async (_, edit) => {
  const Item = await modelWith({ ...INVOICE, explicit: 'keep' }, INVOICE_PATHS);
  await issue(Item, 'a', '2025-06-01');
  const at = new Date('2026-06-01');
  await edit(Item, {
    org: 'a',
    at,
    no: await sequenceOf(Item).next({ scope: { org: 'a' }, date: at }),
  });
  expect(await collection().findOne()).toMatchObject({ no: 'INV-2026-1', seq: 1, period: '2026' });
});

test.each(EDITS)('a value of another scope changes numberField in %s', async (_, edit) => {
  const Item = await modelWith(
    { field: 'no', explicit: 'keep', scope: 'p', format: '{p}-{seq}', numberField: 'seq' },
    { p: String },
  );
  await Item.create({ p: 'A', no: 'A-5' });
  const sequence = sequenceOf(Item);
  await edit(Item, { p: 'B', no: await sequence.next({ scope: { p: 'B' } }) });
  await sequence.seed();
  expect([await stored('seq'), await sequence.peek({ scope: { p: 'B' } })]).toEqual([[1], 'B-2']);
});

describe('two sequences that write one path', () => {
  const yearly = { reset: 'year', periodField: 'year' };
  const modelOf = async (one, other) =>
    modelWith([
      { field: 'a', ...one },
      { field: 'b', ...other },
    ]);

  test.each([
    [{ numberField: 'seq' }, { numberField: 'seq' }],
    [{}, { numberField: 'a' }],
    [yearly, { ...yearly, reset: 'month' }],
  ])('are refused with %j and %j', async (one, other) => {
    await expect(modelOf(one, other)).rejects.toEqual(failure('INVALID_OPTION', /path of its own/));
  });

  test('may write the same period', async () => {
    const { year } = await (await modelOf(yearly, yearly)).create({});
    expect(year).toBe(String(new Date().getUTCFullYear()));
  });
});
