// Moving in from a hand-written counter. In each case, the last document was deleted.
import { Schema, Types } from 'mongoose';
import { sequenceOf } from '../../lib';
import { collection, commandsOf, COUNTERS, counters, modelWith } from '../support/database';
import { invoicesWith, issue } from '../support/invoices';
import { failure, times } from '../support/values';

const AT = '2026-06-01';
const ORG = new Types.ObjectId();

test('one counter document for each tenant and year', async () => {
  const Item = await invoicesWith({ b: { format: 'B{YY}/{seq}' } });
  await collection().insertMany([
    { org: 'a', no: 'INV-2026-40' },
    { org: 'b', no: 'B26/9' },
  ]);
  await collection('old').insertMany([
    { org: 'a', year: 2026, seq: 41 },
    { org: 'a', year: 2025, seq: 7 },
    { org: 'b', year: 2026, seq: 3 },
  ]);
  const from = collection('old')
    .find()
    .map(({ org, year, seq }) => ({ scope: { org }, period: String(year), last: seq }));
  expect(await sequenceOf(Item).importCounters({ from })).toEqual({ imported: 3 });
  expect([await issue(Item, 'a', AT, '2025-06-01'), await issue(Item, 'b', AT)]).toEqual([
    ['INV-2026-42', 'INV-2025-8'],
    ['B26/10'],
  ]);
});

test("a counter on the tenant's document", async () => {
  const Item = await modelWith({ field: 'no', scope: 'org' }, { org: Schema.Types.ObjectId });
  await collection().insertOne({ org: ORG, no: 11 });
  await collection('orgs').insertOne({ _id: ORG, lastInvoice: 12 });
  const from = collection('orgs')
    .find()
    .map(({ _id, lastInvoice }) => ({ scope: { org: String(_id) }, last: lastInvoice }));
  await sequenceOf(Item).importCounters({ from });
  expect((await Item.create({ org: ORG })).no).toBe(13);
});

test("a key such as 'invoice_2026'", async () => {
  const Item = await modelWith(
    { field: 'no', format: '{YYYY}-{seq}', reset: 'year', dateField: 'at' },
    { at: Date },
  );
  await collection().insertOne({ no: '2026-98' });
  await collection('old').insertMany([
    { key: 'invoice_2026', seq: 99 },
    { key: 'quote_2026', seq: 500 },
  ]);
  const from = collection('old')
    .find({ key: /^invoice_/ })
    .map(({ key, seq }) => ({ period: key.split('_')[1], last: seq }));
  await sequenceOf(Item).importCounters({ from });
  expect((await Item.create({ at: AT })).no).toBe('2026-100');
});

test('a counter that holds the next number', async () => {
  const Item = await modelWith({ field: 'no' });
  await collection().insertOne({ no: 5 });
  await collection('old').insertOne({ next: 7 });
  await sequenceOf(Item).importCounters({
    from: collection('old')
      .find()
      .map(({ next }) => ({ last: next - 1 })),
  });
  expect((await Item.create({})).no).toBe(7);
});

test('a period of an earlier reset is imported under its own key, with no mark', async () => {
  const sequence = sequenceOf(await invoicesWith({}));
  await sequence.importCounters({
    from: ['2024-03', null].map((period) => ({ scope: { org: 'a' }, period, last: 5 })),
  });
  expect(await collection(COUNTERS).find().sort('_id').toArray()).toEqual([
    { _id: 'items.no|{"org":"a"}', last: 5, first: 6 },
    { _id: 'items.no|{"org":"a"}|2024-03', last: 5, first: 6 },
  ]);
});

test.each([
  [{ scope: { org: ORG }, last: 1.5 }, /"last"/],
  [{ scope: { org: ORG } }, /no counter/],
  [{ scope: { org: 'north' }, last: 1 }, /valid ObjectId/],
  [{ last: 1 }, /lacks "org"/],
  [{ scope: { org: ORG }, period: 2026, last: 1 }, /"period"/],
  [{ scope: { org: ORG }, last: 1, seq: 1 }, /"seq"/],
  [null, /no counter/],
])('the bad entry %j is refused with its position', async (bad, message) => {
  const sequence = sequenceOf(
    await modelWith({ field: 'no', scope: 'org' }, { org: Schema.Types.ObjectId }),
  );
  const error = await sequence
    .importCounters({ from: [{ scope: { org: ORG }, last: 1 }, bad] as never })
    .catch((thrown) => thrown);
  expect([error, error]).toEqual([
    failure('INVALID_ARGUMENT', /entry 2 /),
    failure('INVALID_ARGUMENT', message),
  ]);
});

test('entries are read as they are needed, share commands, and never lower a counter', async () => {
  const sequence = sequenceOf(await modelWith({ field: 'no', scope: 'org' }, { org: Number }));
  let storedAtLast;
  async function* entries(last) {
    yield* times(2999, (org) => ({ scope: { org }, last }));
    storedAtLast ??= await collection(COUNTERS).countDocuments();
  }
  expect(await sequence.importCounters({ from: entries(9), dryRun: true })).toEqual({
    imported: 2999,
  });
  expect(await counters()).toEqual({});
  storedAtLast = undefined;
  expect(
    (await commandsOf(() => sequence.importCounters({ from: entries(9) }))).length,
  ).toBeLessThanOrEqual(30);
  await sequence.importCounters({ from: entries(2) });
  expect([storedAtLast, await collection(COUNTERS).countDocuments({ last: 9 })]).toEqual([
    2000, 2999,
  ]);
});
