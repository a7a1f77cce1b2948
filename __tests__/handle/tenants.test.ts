// What a billing product does for one tenant, while the others go on.
import { sequenceOf } from '../../lib';
import {
  collection,
  compile,
  counters,
  db,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import { INVOICE, INVOICE_PATHS, invoicesWith, issue } from '../support/invoices';
import { all, failure } from '../support/values';

const AT = '2026-06-01';
const of = (org) => ({ scope: { org }, date: new Date(AT) });

test('a tenant moves in, changes its format, is refused a bad setting, moves on and is removed', async () => {
  const tenants = {};
  const settings = ({ org }) => {
    if (tenants[org] === 'gone') throw new Error('no such tenant');
    return tenants[org];
  };
  const schema = () => schemaWith({ ...INVOICE, gapless: 'auto', settings }, INVOICE_PATHS);
  const Item = await compile(schema());
  const elsewhere = db.connection.useDb(`${db.name}_2`);
  const Moved = await compile(schema(), 'Item', elsewhere);
  const [here, there] = [sequenceOf(Item), sequenceOf(Moved)];
  const neighbour = [];
  const neighbourIssues = async () => neighbour.push(...(await issue(Item, 'other', AT)));

  await neighbourIssues();
  await here.importCounters({ from: [{ scope: { org: 'a' }, period: '2026', last: 499 }] });
  expect(await issue(Item, 'a', AT)).toEqual(['INV-2026-500']);

  const format = 'A/{YY}/{seq:4}';
  expect(await here.format(501, { ...of('a'), settings: { format } })).toBe('A/26/0501');
  Object.assign(tenants, { a: { format } });
  expect(await issue(Item, 'a', AT, AT)).toEqual(['A/26/0501', 'A/26/0502']);
  await neighbourIssues();

  await expect(here.format(1, { ...of('a'), settings: { format: 'A/{sq}' } })).rejects.toEqual(
    failure('INVALID_OPTION', /\{sq\}/),
  );
  await Item.deleteOne({ seq: 502 });
  await Moved.collection.insertMany(await collection().find({ org: 'a' }).toArray());
  await there.importCounters({ from: here.list({ scope: { org: 'a' } }) });
  expect(await issue(Moved, 'a', AT)).toEqual(['A/26/0503']);
  expect(await all(there.list())).toEqual([
    { scope: { org: 'a' }, period: '2026', last: 503, first: 500 },
  ]);

  Object.assign(tenants, { a: 'gone' });
  await Item.deleteMany({ org: 'a' });
  for await (const { scope, period } of here.list({ scope: { org: 'a' } }))
    expect(await here.remove({ scope, period })).toBe(true);
  await neighbourIssues();
  expect(neighbour).toEqual(['INV-2026-1', 'INV-2026-2', 'INV-2026-3']);
  expect(await counters()).toEqual({ 'items.no|{"org":"other"}|2026': 3 });
  await elsewhere.dropDatabase();
});

test.each([
  [{ reset: 'month' }, /Give a "format" too/],
  [{ format: 'A-VERY-LONG-PREFIX-{seq}' }, /maxlength/],
  [{ timeZone: 'Mars/Olympus' }, /timeZone/],
  [{ colour: 'red' }, /colour/],
])('format refuses the settings %j, and never calls the option', async (settings, message) => {
  const asked = jest.fn();
  const sequence = sequenceOf(
    await invoicesWith({}, { settings: asked }, { no: { type: String, maxlength: 16 } }),
  );
  await expect(sequence.format(1, { ...of('a'), settings } as never)).rejects.toEqual(
    failure('INVALID_OPTION', message),
  );
  expect([await sequence.format(1, { ...of('a'), settings: null }), asked.mock.calls]).toEqual([
    'INV-2026-1',
    [],
  ]);
});

test('remove takes a period or a date, and not both', async () => {
  const sequence = sequenceOf(await invoicesWith({}));
  await expect(sequence.remove({ ...of('a'), period: '2026' })).rejects.toEqual(
    failure('INVALID_ARGUMENT', /Give one/),
  );
  expect(await sequence.remove({ scope: { org: 'a' }, period: '2026' })).toBe(false);
});

test('seed can be limited to some scopes', async () => {
  const Item = await modelWith(
    { field: 'no', scope: ['org', 'desk'] },
    { org: String, desk: Number },
  );
  await collection().insertMany([
    { org: 'a', desk: 1, no: 4 },
    { org: 'a', desk: 2, no: 5 },
    { org: 'b', desk: 1, no: 6 },
  ]);
  expect(await sequenceOf(Item).seed({ scope: { org: 'a' } })).toMatchObject({
    counters: 2,
    highest: 5,
  });
  expect(Object.values(await counters()).sort()).toEqual([4, 5]);
});

describe("one tenant's settings are not valid", () => {
  const BAD = failure('INVALID_OPTION', /settings of \{ org: 'bad' \}/);

  async function sequenceOver(...values) {
    const Item = await invoicesWith({ bad: { format: 'no number' } }, { index: false });
    await collection().insertMany(
      ['a', 'bad', 'c'].flatMap((org) => values.map((no) => ({ org, no, at: new Date(AT) }))),
    );
    return sequenceOf(Item);
  }

  test('audit counts it, and the others as usual', async () => {
    const result = await (await sequenceOver('INV-2026-1', 'INV-2026-1')).audit();
    expect(result).toMatchObject({ total: 4, duplicates: 2, invalidSettings: 1 });
    expect(result.samples.invalidSettings).toEqual([
      { scope: { org: 'bad' }, message: expect.stringContaining('{seq}') },
    ]);
    expect(
      (await sequenceOf(await compile(schemaWith({ field: 'id' }), 'Plain')).audit())
        .invalidSettings,
    ).toBe(0);
  });

  test('seed finishes the others', async () => {
    await expect((await sequenceOver('INV-2026-7')).seed()).rejects.toEqual(BAD);
    expect(Object.values(await counters())).toEqual([7, 7]);
  });

  test('backfill finishes the others', async () => {
    await expect((await sequenceOver(null)).backfill({ batchSize: 1 })).rejects.toEqual(BAD);
    expect(await stored('no')).toEqual(['INV-2026-1', null, 'INV-2026-1']);
  });

  test('repair finishes the others', async () => {
    await expect(
      (await sequenceOver('INV-2026-1', 'INV-2026-1')).repair({ keepOldIn: 'old' }),
    ).rejects.toEqual(BAD);
    expect(await collection().distinct('org', { no: 'INV-2026-2' })).toEqual(['a', 'c']);
  });

  test('gaps finishes the others', async () => {
    const [sequence, found] = [await sequenceOver('INV-2026-1', 'INV-2026-3'), []];
    const read = async () => {
      for await (const { scope } of sequence.gaps()) found.push(scope.org);
    };
    await expect(read()).rejects.toEqual(BAD);
    expect(found.sort()).toEqual(['a', 'c']);
  });
});
