// The order of reports, and what they say of unusual data.
import { Schema, Types } from 'mongoose';
import { sequenceOf } from '../../lib';
import { collection, compile, modelWith, schemaWith } from '../support/database';
import { invoicesWith, issue } from '../support/invoices';
import { all, times } from '../support/values';

const IGNORING_CASE = { collation: { locale: 'en', strength: 2 } };

describe('gaps', () => {
  const decimal = (text) => Types.Decimal128.fromString(text);

  test.each([
    ['text under a collation', String, ['a', 'B', 'c'], IGNORING_CASE],
    ['decimals', Schema.Types.Decimal128, ['2.5', '9.5', '10.5'].map(decimal), {}],
    ['binary data', Buffer, [[1], [9], [255]].map((bytes) => Buffer.from(bytes)), {}],
  ])('sorts scopes as the server does: %s', async (_, type, orgs, schemaOptions) => {
    const Item = await modelWith({ field: 'no', scope: 'org' }, { org: type }, schemaOptions);
    // The first scope lacks 2, the second 3 and the third 4.
    const documents = orgs.flatMap((org, at) => [1, 3].map((no) => ({ org, no: no + at })));
    await collection().insertMany(documents.reverse());
    expect(await all(sequenceOf(Item).gaps())).toMatchObject([
      { from: 2 },
      { from: 3 },
      { from: 4 },
    ]);
  });

  test('finds none in a scope whose numbers are all between its steps', async () => {
    const Item = await modelWith({ field: 'no', start: 10, step: 10 });
    await collection().insertMany([{ no: 15 }, { no: 45 }]);
    expect(await all(sequenceOf(Item).gaps())).toEqual([]);
  });

  describe('after a tenant has changed from years to months', () => {
    const MONTHLY = { format: 'I-{YYYY}{MM}-{seq}', reset: 'month' };

    test("a month's numbers begin after those that the year issued in it", async () => {
      const tenants = {};
      const Item = await invoicesWith(tenants);
      await issue(Item, 'a', '2026-01-10', '2026-02-10');
      Object.assign(tenants, { a: MONTHLY });
      expect(await issue(Item, 'a', '2026-02-11', '2026-02-12')).toEqual([
        'I-202602-3',
        'I-202602-4',
      ]);
      await Item.deleteOne({ seq: 3 });
      expect(await all(sequenceOf(Item).gaps({ from: 1 }))).toEqual([
        { scope: { org: 'a' }, period: '2026-02', from: 3, to: 3 },
      ]);
    });

    test('missing numbers on both sides of the change are one run', async () => {
      const tenants = {};
      const Item = await invoicesWith(tenants);
      await issue(Item, 'a', '2026-02-09', '2026-02-10');
      Object.assign(tenants, { a: MONTHLY });
      await issue(Item, 'a', '2026-02-11', '2026-02-12');
      await Item.deleteMany({ seq: { $in: [2, 3] } });
      expect(await all(sequenceOf(Item).gaps({ from: 1 }))).toContainEqual({
        scope: { org: 'a' },
        period: '2026-02',
        from: 2,
        to: 3,
      });
    });
  });
});

describe('audit', () => {
  test('names the shape of a list', async () => {
    const Item = await modelWith({ field: 'no' });
    await collection().insertOne({ no: ['a', 'b'] });
    expect((await sequenceOf(Item).audit()).shapes).toEqual([
      { shape: '<array>', count: 1, example: ['a', 'b'] },
    ]);
  });

  test('keeps the commonest shape among more than 10,000 others', async () => {
    const Item = await modelWith({ field: 'no', index: false });
    const letters = (number) => String(number).replace(/\d/g, (digit) => 'abcdefghij'[digit]);
    await collection().insertMany([
      ...times(2, () => ({ no: 'x-1' })),
      ...times(10_001, (index) => ({ no: letters(index) })),
      { no: 'x-2' },
    ]);
    const { unreadable, shapes } = await sequenceOf(Item).audit();
    expect([unreadable, shapes[0]]).toEqual([10_004, { shape: 'x-9', count: 3, example: 'x-1' }]);
  });

  test('counts as due only what the filter selects', async () => {
    const options = { field: 'no', scope: 'org', when: (doc) => doc.status === 'issued' };
    const Item = await modelWith(options, { org: { type: String, default: 'a' }, status: String });
    await collection().insertMany([
      { org: 'a', status: 'issued' },
      { org: 'a', status: 'draft' },
      { org: null, status: 'issued' },
      { org: 'b', status: 'issued' },
    ]);
    expect(await sequenceOf(Item).audit({ scope: { org: 'a' } })).toMatchObject({
      unnumbered: 2,
      due: 1,
    });
  });

  test('under a collation, a value is a duplicate of one in another case, and not of one without its date', async () => {
    const options = {
      field: 'no',
      format: 'INV-{YYYY}-{seq}',
      alsoRead: 'OLD-{seq}',
      index: false,
    };
    const Item = await modelWith(options, {}, IGNORING_CASE);
    await collection().insertMany(['INV-2026-1', 'inv-2026-1', 'OLD-1'].map((no) => ({ no })));
    expect((await sequenceOf(Item).audit()).samples.duplicates).toMatchObject([
      { value: 'INV-2026-1', ids: [expect.anything(), expect.anything()] },
    ]);
  });

  test("doesn't take one discriminator's index for another's", async () => {
    const Item = await compile(new Schema({}, { autoIndex: false }));
    const [Invoice, Quote] = ['Invoice', 'Quote'].map((name) =>
      Item.discriminator(name, schemaWith({ field: 'no', name }, {}, { autoIndex: false })),
    );
    await Invoice.createIndexes();
    expect(await sequenceOf(Invoice).audit()).toMatchObject({ index: 'ok' });
    expect(await sequenceOf(Quote).audit()).toMatchObject({ index: 'missing' });
  });
});
