// Models that share a sequence's name, and count by different periods.
import { sequenceOf } from '../../lib';
import { collection, compile, schemaWith } from '../support/database';
import { INVOICE, INVOICE_PATHS, invoicesWith, issue } from '../support/invoices';

test('a model with another "reset" has other counters, so its values are not read', async () => {
  const Item = await compile(schemaWith({ field: 'no', name: 'ledger' }));
  const yearly = { field: 'no', name: 'ledger', format: '{YYYY}-{seq}', reset: 'year' };
  await compile(schemaWith(yearly), 'Credit');
  await collection().insertOne({ no: 3 });
  await collection('credits').insertOne({ no: '2026-50' });
  expect((await Item.create({})).no).toBe(4);
  expect(await sequenceOf(Item).audit()).toMatchObject({ total: 2, gaps: 0, behind: 0 });
});

test('a model with another "reset" is not read for a tenant with settings either', async () => {
  const Item = await invoicesWith({}, { name: 'ledger' });
  const monthly = { ...INVOICE, name: 'ledger', format: 'CN-{YYYY}{MM}-{seq}', reset: 'month' };
  await compile(schemaWith(monthly, INVOICE_PATHS), 'Credit');
  await collection('credits').insertOne({ org: 'a', no: 'CN-202601-50', seq: 50 });
  expect(await issue(Item, 'a', '2026-01-10')).toEqual(['INV-2026-1']);
});

describe("where a tenant's periods run together", () => {
  const tenants = { a: { reset: 'month' } };
  const credits = (options) =>
    compile(schemaWith({ ...INVOICE, name: 'ledger', ...options }, INVOICE_PATHS), 'Credit');
  const at = new Date('2026-01-10');

  beforeEach(() => jest.spyOn(process, 'emitWarning').mockImplementation(() => {}));
  afterEach(() => jest.restoreAllMocks());

  test('a model without "settings" is read by its own options', async () => {
    const Item = await invoicesWith(tenants, { name: 'ledger' });
    await credits({ format: 'CN-{YYYY}-{seq}' });
    await collection('credits').insertOne({ org: 'a', at, no: 'CN-2026-7' });
    expect(await issue(Item, 'a', '2026-02-10')).toEqual(['INV-2026-8']);
  });
});

test('a model that a tenant\'s format doesn\'t fit is read by its "numberField"', async () => {
  const tenants = { a: { format: 'A-{YYYY}{MM}-{seq}', reset: 'month' } };
  const Item = await invoicesWith(tenants, { name: 'ledger' });
  const numbers = { ...INVOICE, name: 'ledger', format: undefined, type: 'number' };
  await compile(schemaWith({ ...numbers, settings: () => ({}) }, INVOICE_PATHS), 'Credit');
  const at = new Date('2026-02-01');
  await collection('credits').insertOne({ org: 'a', at, no: 7, seq: 7, period: '2026-02' });
  expect(await issue(Item, 'a', '2026-02-10')).toEqual(['A-202602-8']);
});
