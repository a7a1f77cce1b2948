import { sequenceOf } from '../../lib';
import { collection, counters, COUNTERS, db, modelWith } from '../support/database';

async function audit(options, documents, stored = {}) {
  const Item = await modelWith({ field: 'no', index: false, ...options }, { tenant: String });
  await collection().insertMany(documents.map((data, _id) => ({ _id, ...data })));
  for (const [_id, last] of Object.entries(stored))
    await collection(COUNTERS).insertOne({ _id, last });
  return sequenceOf(Item).audit();
}

const values = (...list) => list.map((no) => ({ no }));
const UNSCOPED = { scope: {}, period: null };

test('counts each kind of finding, with samples, and writes nothing', async () => {
  const documents = [...values(1, '0002', 2, 5, 'abc', null, ''), {}];
  const { samples, ...counts } = await audit({}, documents, { 'items.no': 4 });
  expect(counts).toEqual({
    total: 8,
    unnumbered: 3,
    due: 3,
    lookalikes: 0,
    shapes: [{ shape: 'abc', count: 1, example: 'abc' }],
    unreadable: 1,
    unscoped: 0,
    duplicates: 1,
    gaps: 2,
    behind: 1,
    invalidSettings: 0,
    index: 'none',
  });
  expect(samples).toEqual({
    invalidSettings: [],
    unnumbered: [5, 6, 7],
    unreadable: [4],
    lookalikes: [],
    duplicates: [{ ...UNSCOPED, value: '0002', ids: [1, 2] }],
    gaps: [{ ...UNSCOPED, missing: 2 }],
    behind: [{ ...UNSCOPED, last: 4, highest: 5 }],
  });
  expect(await counters()).toEqual({ 'items.no': 4 });
});

test('an empty collection has no findings', async () => {
  const result = await sequenceOf(await modelWith({ field: 'no' })).audit();
  expect(result).toMatchObject({ total: 0, duplicates: 0, gaps: 0, behind: 0 });
});

test.each([
  [{}, values(1, 2), { behind: 0 }],
  [{ autoSeed: false }, values(1, 2), { behind: 1 }],
  [{ start: 1000, step: 10 }, values(1000, 1015, 1030), { gaps: 2 }],
  [{ start: 0, step: -2 }, values(0, -2, -8), { gaps: 2 }],
  [
    { scope: 'tenant' },
    [{ no: 1, tenant: 'a' }, { no: 1, tenant: 'b' }, { no: 1 }, { no: 1, tenant: null }],
    { duplicates: 1 },
  ],
  [
    { format: '{YYYY}-{seq}', reset: 'year' },
    values('2025-1', '2025-3', '2026-1', '2026-01'),
    { duplicates: 1, gaps: 1 },
  ],
  [{ format: '{YYYY}-{seq}' }, values('2025-1', '2026-1', '2026-4'), { duplicates: 0, gaps: 2 }],
  [{ format: 'A{seq}' }, values('B1', 'B1'), { duplicates: 1, unreadable: 2 }],
])('with %j, %j gives %j', async (options, documents, expected) => {
  expect(await audit(options, documents)).toMatchObject(expected);
});

test('samples stay few', async () => {
  const documents = Array.from({ length: 3000 }, (_, index) => ({
    tenant: String(index >> 1),
    no: 1,
  }));
  const { duplicates, samples } = await audit({ scope: 'tenant' }, documents);
  expect([duplicates, samples.duplicates.length]).toEqual([1500, 10]);
});

describe('the audit of a gapless series', () => {
  test('shows that its last document is lost', async () => {
    const Item = await modelWith({ field: 'no', gapless: 'auto' });
    await Item.insertMany([{}, {}, {}]);
    await Item.deleteOne({ no: 3 });
    expect(await sequenceOf(Item).audit()).toMatchObject({ gaps: 1 });
  });

  test.each([
    ['before the documents are read', 'items', 'aggregate', 1, 3],
    ['after the documents are read', COUNTERS, 'find', 2, 1],
  ])("doesn't take a save %s for a gap", async (_, name, method, nth, total) => {
    const Item = await modelWith({ field: 'no', gapless: 'auto' });
    await Item.create({});
    const { Collection } = db.connection.base.mongo;
    const original = Collection.prototype[method];
    let calls = 0;
    const spy = jest.spyOn(Collection.prototype, method).mockImplementation(function (...args) {
      const cursor = original.apply(this, args);
      if (this.collectionName !== name || ++calls !== nth) return cursor;
      return Item.create([{}, {}]).then(() => cursor);
    });
    expect(await sequenceOf(Item).audit()).toMatchObject({ total, gaps: 0 });
    spy.mockRestore();
    expect(await counters()).toEqual({ 'items.no': 3 });
  });
});
