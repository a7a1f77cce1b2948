import { collection, counters, db, IS_MONGOOSE_8, modelWith, stored } from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { failure } from '../support/values';

const PATHS = { key: String, tenant: String };
const three = () => [{ title: 'a' }, { title: 'b' }, { title: 'c' }];

describe.each(Object.entries(INSERT_PATHS))('%s', (name, insert) => {
  test.each([
    ['numbers', { field: 'no' }, {}, [1, 2, 3]],
    ['strings', { field: 'id', type: 'string' }, {}, ['1', '2', '3']],
    ['_id', { field: '_id' }, {}, [1, 2, 3]],
    ['a nested path', { field: 'meta.no', start: 10, step: -2 }, {}, [10, 8, 6]],
    ['a required path', { field: 'no' }, { no: { type: Number, required: true } }, [1, 2, 3]],
    ['an immutable path', { field: 'no' }, { no: { type: Number, immutable: true } }, [1, 2, 3]],
    ['a cache', { field: 'no', cache: 2 }, {}, [1, 2, 3]],
    ['gapless: auto', { field: 'no', gapless: 'auto' }, {}, [1, 2, 3]],
    ['a cycle', { field: 'no', end: 2, cycle: true }, {}, [1, 2, 1]],
  ])('%s', async (_, options, paths, expected) => {
    const rows = three();
    await insert(await modelWith(options, { ...PATHS, ...paths }), rows);
    expect(await stored(options.field)).toEqual(expected);
    expect(await stored('title')).toEqual(['a', 'b', 'c']);
    expect(rows[0]).not.toHaveProperty(options.field);
  });

  test('gapless: auto on _id', async () => {
    const inserting = insert(await modelWith({ field: '_id', gapless: 'auto' }, PATHS), three());
    // Such an upsert would have to reserve its _id, and a match would leave a gap.
    const isRefused = /^bulkWrite, (update|replace)/.test(name);
    if (isRefused) await expect(inserting).rejects.toEqual(failure('UNSUPPORTED'));
    else await inserting;
    expect(await stored('_id')).toEqual(isRefused ? [] : [1, 2, 3]);
  });

  test('bigints beyond 2^53', async () => {
    const start = 2n ** 60n;
    const Item = await modelWith({ field: 'no', type: 'bigint', start }, PATHS);
    await insert(Item, [{ title: 'a' }, { title: 'b' }]);
    expect((await Item.find()).map(({ no }) => no)).toEqual([start, start + 1n]);
  });

  test('a scope, a format and a period', async () => {
    const Item = await modelWith(
      {
        field: 'no',
        scope: 'tenant',
        format: '{tenant}{YY}-{seq:2}',
        reset: 'year',
        dateField: 'at',
      },
      { ...PATHS, at: Date },
    );
    const rows = [
      ['A', 2025],
      ['B', 2025],
      ['A', 2026],
      ['A', 2025],
    ].map(([tenant, year]) => ({
      title: 't',
      tenant,
      at: new Date(`${year}-06-01`),
    }));
    await insert(Item, rows);
    expect(await stored('no')).toEqual(['A25-01', 'B25-01', 'A26-01', 'A25-02']);
  });

  const PARTS = {
    field: 'no',
    numberField: 'seq',
    periodField: 'year',
    reset: 'year',
    dateField: 'at',
  };
  const dated = (...days) => days.map((day) => ({ title: 't', tenant: 'a', at: new Date(day) }));
  test.each([
    [
      'a fiscal year',
      { format: '{FY:2}-{FY_END}/{seq}', yearStart: '04-01' },
      ['25-2026/1', '26-2027/1', '25-2026/2'],
    ],
    ['a plain number with a period', { yearStart: '04-01' }, [1, 1, 2]],
    [
      'a format function',
      { yearStart: '04-01', format: ({ number, period }) => `${period}#${number}` },
      ['2025#1', '2026#1', '2025#2'],
    ],
    [
      'settings',
      {
        scope: 'tenant',
        settings: async ({ tenant }) => ({ format: `${tenant}{FY}-{seq}`, yearStart: '04-01' }),
      },
      ['a2025-1', 'a2026-1', 'a2025-2'],
    ],
    ['updates', { yearStart: '04-01', when: (doc) => doc.title === 't', updates: true }, [1, 1, 2]],
  ])('%s, with numberField and periodField', async (_, options, expected) => {
    await insert(
      await modelWith({ ...PARTS, ...options }, { ...PATHS, at: Date }),
      dated('2026-03-31', '2026-04-01', '2025-04-01'),
    );
    expect([await stored('no'), await stored('seq'), await stored('year')]).toEqual([
      expected,
      [1, 1, 2],
      ['2025', '2026', '2025'],
    ]);
  });

  test('an explicit value fills numberField and periodField, or brings its number', async () => {
    const Item = await modelWith(
      { ...PARTS, explicit: 'keep', format: '{YYYY}-{seq}' },
      { ...PATHS, at: Date },
    );
    const [row] = dated('2026-01-01');
    await insert(Item, [
      { ...row, no: '2025-7' },
      { ...row, no: 'old', seq: 40 },
    ]);
    await expect(insert(Item, [{ ...row, no: 'older' }])).rejects.toEqual(
      failure('INVALID_ARGUMENT', /"seq"/),
    );
    await insert(Item, [row]);
    expect([await stored('seq'), await stored('year')]).toEqual([
      [7, 40, 41],
      ['2025', '2026', '2026'],
    ]);
  });

  test.each([
    ['keep', [7, 8]],
    ['overwrite', [1, 2]],
  ])('an explicit value, with %s', async (explicit, expected) => {
    const Item = await modelWith({ field: 'no', explicit }, PATHS);
    await insert(Item, [{ title: 'a', no: 7 }, { title: 'b' }]);
    expect(await stored('no')).toEqual(expected);
  });

  test('an explicit value, with reject', async () => {
    const Item = await modelWith({ field: 'no', explicit: 'reject' }, PATHS);
    await expect(insert(Item, [{ title: 'a', no: 7 }])).rejects.toEqual(failure('EXPLICIT_VALUE'));
    expect([await stored('no'), await counters()]).toEqual([[], {}]);
  });

  test('when', async () => {
    const Item = await modelWith({ field: 'no', when: (doc) => doc.title !== 'b' }, PATHS);
    await insert(Item, three());
    expect(await stored('no')).toEqual([1, undefined, 2]);
  });

  test('a collection that holds data, up to the end', async () => {
    const Item = await modelWith({ field: 'no', type: 'number', end: 42 }, PATHS);
    await collection().insertOne({ no: '41' });
    await insert(Item, [{ title: 'a' }]);
    await expect(insert(Item, [{ title: 'b' }])).rejects.toEqual(failure('EXHAUSTED'));
    expect(await stored('no')).toEqual(['41', 42]);
  });

  test.each([
    [false, [2]],
    [true, [1]],
    ['auto', [1]],
  ])('a session that aborts and one that commits, with gapless: %s', async (gapless, expected) => {
    const Item = await modelWith({ field: 'no', gapless }, PATHS);
    const aborted = db.connection.transaction(async (session) => {
      await insert(Item, [{ title: 'a' }], { session });
      throw new Error('abort');
    });
    await expect(aborted).rejects.toThrow('abort');
    await db.connection.transaction((session) => insert(Item, [{ title: 'b' }], { session }));
    expect(await stored('no')).toEqual(expected);
  });

  test('gapless without a transaction', async () => {
    const Item = await modelWith({ field: 'no', gapless: true }, PATHS);
    await expect(insert(Item, [{ title: 'a' }])).rejects.toEqual(failure('TRANSACTION_REQUIRED'));
    expect([await stored('no'), await counters()]).toEqual([[], {}]);
  });
});

test.each(['save', 'insertMany', 'bulkSave', 'bulkWrite', 'updateOne', 'replaceOne'])(
  '%s with middleware: false is not numbered, where Mongoose has that option',
  async (name) => {
    const Item = await modelWith({ field: 'no' }, { key: String });
    await INSERT_PATHS[name](Item, [{ title: 'a' }], { middleware: false });
    expect(await stored('no')).toEqual([IS_MONGOOSE_8 ? 1 : undefined]);
  },
);
