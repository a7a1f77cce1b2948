// gaps, repair, a sorted backfill, and filters on the routines.
import { sequenceOf } from '../../lib';
import {
  admin,
  collection,
  counters,
  db,
  justBefore,
  modelWith,
  stored,
} from '../support/database';
import { startWorker } from '../support/processes';
import { all, ascending, errorOf, failure, range, times } from '../support/values';

const model = (options = {}) =>
  modelWith(
    { field: 'no', index: false, ...options },
    { tenant: String, branch: Number, at: Date, lines: [{ text: String }] },
  );
const handle = async (options?) => sequenceOf(await model(options));
const store = (documents) =>
  collection().insertMany(
    documents.map((data, _id) => ({ _id, ...(typeof data === 'object' ? data : { no: data }) })),
  );
const YEARLY = { scope: 'tenant', format: 'A{YYYY}-{seq}', reset: 'year', dateField: 'at' };

describe('audit', () => {
  test('tells drafts from due documents, and gives the commonest shapes', async () => {
    const sequence = await handle({ format: 'INV-{seq}', when: (doc) => doc.title !== 'draft' });
    await store([{ title: 'draft' }, {}, 'C-12', 'C-47', 'X1', { no: true }]);
    expect(await sequence.audit()).toMatchObject({
      unnumbered: 2,
      due: 1,
      shapes: [
        { shape: 'C-99', count: 2, example: 'C-12' },
        { shape: '<bool>', count: 1 },
        { shape: 'X9', count: 1 },
      ],
    });
  });

  test('a value that needs {*} fills a gap, and duplicates only its own text', async () => {
    const sequence = await handle({ format: 'SI-{seq:4}', alsoRead: ['SI-{seq}-{*}'] });
    await store(['SI-0030', 'SI-0031-1', 'SI-0032', 'SI-0032-1', 'SI-0032-2', 'SI-0032-2']);
    expect(await sequence.audit()).toMatchObject({
      gaps: 0,
      lookalikes: 0,
      duplicates: 1,
      unreadable: 0,
    });
  });
});

test('audit, list and gaps take some of the scope paths, and a date', async () => {
  const sequence = await handle({ ...YEARLY, scope: ['tenant', 'branch'] });
  const rows = [
    ['a', 1, 'A2025-1'],
    ['a', 1, 'A2025-3'],
    ['a', 2, 'A2026-1'],
    ['b', 1, 'A2025-1'],
    ['b', 1, 'A2025-1'],
    ['b', 1, 'A2025-9'],
  ];
  await store(rows.map(([tenant, branch, no]) => ({ tenant, branch, no })));
  await sequence.seed();
  const [scope, date] = [{ tenant: 'a' }, new Date('2026-02-02')];
  expect(await sequence.audit({ scope })).toMatchObject({ total: 3, duplicates: 0, gaps: 1 });
  expect(await sequence.audit({ scope, date })).toMatchObject({ total: 1, gaps: 0 });
  expect((await all(sequence.list({ scope: { branch: '1' } }))).map(({ last }) => last)).toEqual([
    3, 9,
  ]);
  expect(await all(sequence.list({ date }))).toEqual([
    { scope: { tenant: 'a', branch: 2 }, period: '2026', last: 1, first: 2 },
  ]);
  expect(await all(sequence.gaps({ scope }))).toEqual([
    { scope: { tenant: 'a', branch: 1 }, period: '2025', from: 2, to: 2 },
  ]);
  for (const where of [{ tenant: 'a' }, { scope: { tenent: 'a' } }, 'a'])
    for (const call of [
      sequence.audit(where),
      all(sequence.list(where)),
      all(sequence.gaps(where)),
    ].map(errorOf))
      expect(await call).toEqual(failure('INVALID_ARGUMENT'));
});

test.each([
  [
    {},
    [3, 4, 4, '7', 'x', 9],
    11,
    undefined,
    [
      [5, 6],
      [8, 8],
      [10, 11],
    ],
  ],
  [
    {},
    [3, 9],
    9,
    1,
    [
      [1, 2],
      [4, 8],
    ],
  ],
  [{}, [3, 9], 9, 6, [[6, 8]]],
  [{}, ['x'], 2, 1, [[1, 2]]],
  [
    { start: 10, step: 10 },
    [10, 25, 50],
    60,
    undefined,
    [
      [20, 40],
      [60, 60],
    ],
  ],
  [
    { start: 0, step: -2 },
    [0, -6],
    -8,
    undefined,
    [
      [-2, -4],
      [-8, -8],
    ],
  ],
])(
  'gaps with %j, %j stored, the counter at %d and from %p',
  async (options, values, last, from, expected) => {
    const sequence = await handle(options);
    await store(values);
    await sequence.restart({ at: last + (options.step ?? 1), force: true });
    expect((await all(sequence.gaps({ from }))).map((gap) => [gap.from, gap.to])).toEqual(expected);
  },
);

describe('repair', () => {
  const OLD = { keepOldIn: 'legacy.no' };

  test('keeps the first by sort, and renumbers the others in their own period', async () => {
    const sequence = await handle(YEARLY);
    const at = (day) => new Date(`2026-01-0${day}`);
    await store([
      { no: 'A2025-1', at: at(3) },
      { no: 'A2025-01', at: at(1) },
      { no: 'A2025-1' },
      { no: 'A2025-5' },
      { no: 'A2025-1', tenant: 'b' },
    ]);
    const seen = [];
    expect(await sequence.repair({ ...OLD, sort: 'at', dryRun: true })).toEqual({
      renumbered: 2,
      skipped: 0,
    });
    expect(await counters()).toEqual({});
    expect(
      await sequence.repair({ ...OLD, sort: 'at', onProgress: (progress) => seen.push(progress) }),
    ).toEqual({ renumbered: 2, skipped: 0 });
    expect(await stored('no')).toEqual(['A2025-6', 'A2025-01', 'A2025-7', 'A2025-5', 'A2025-1']);
    expect(await stored('legacy')).toEqual([
      { no: 'A2025-1' },
      undefined,
      { no: 'A2025-1' },
      undefined,
      undefined,
    ]);
    expect(seen).toEqual([0, 2].map((renumbered) => ({ renumbered, skipped: 0, total: 2 })));
  });

  test('skips a document that has an old value, or that changes just before the write', async () => {
    const Item = await model();
    await store([1, { no: 1, legacy: { no: 'mine' } }, { no: 1, legacy: 'text' }, 1]);
    justBefore(
      Item,
      'updateMany',
      () => true,
      () => collection().updateOne({ _id: 3 }, { $set: { no: 50 } }),
    );
    expect(await sequenceOf(Item).repair(OLD)).toEqual({ renumbered: 0, skipped: 3 });
    expect([await stored('no'), await stored('legacy')]).toEqual([
      [1, 1, 1, 50],
      [undefined, { no: 'mine' }, 'text', undefined],
    ]);
  });

  test('stays within its filter', async () => {
    const sequence = await handle({ scope: 'tenant' });
    await store(['a', 'a', 'b', 'b'].map((tenant) => ({ tenant, no: 1 })));
    await sequence.repair({ ...OLD, scope: { tenant: 'b' } });
    expect([await stored('no'), await counters()]).toEqual([
      [1, 1, 1, 2],
      { 'items.no|{"tenant":"b"}': 2 },
    ]);
  });

  test.each([
    [{}, {}, 'INVALID_ARGUMENT'],
    [{ scope: 'tenant' }, { keepOldIn: 'tenant' }, 'INVALID_ARGUMENT'],
    [{ cycle: true, end: 5 }, OLD, 'UNSUPPORTED'],
    [{ field: '_id' }, OLD, 'UNSUPPORTED'],
    [{ field: 'lines.no' }, OLD, 'UNSUPPORTED'],
  ])('%j with %j fails with %s', async (options, args, code) => {
    await expect((await handle(options)).repair(args)).rejects.toEqual(failure(code));
  });
});

describe('backfill with sort', () => {
  test('follows that path, then _id, with missing values last, and resumes', async () => {
    const sequence = await handle({ when: (doc) => doc.title !== 'draft' });
    await store([
      {},
      { at: new Date(9) },
      { at: null },
      { at: new Date(1) },
      { at: new Date(1) },
      { at: new Date(0), title: 'draft' },
    ]);
    const totals = [];
    let result = await sequence.backfill({
      sort: 'at',
      batchSize: 2,
      timeBudgetMS: 0,
      onProgress: ({ total }) => totals.push(total),
    });
    expect([result.done, typeof result.resumeFrom, totals]).toEqual([false, 'string', [5, 5]]);
    while (!result.done)
      result = await sequence.backfill({
        sort: 'at',
        batchSize: 2,
        timeBudgetMS: 0,
        from: result.resumeFrom,
      });
    expect(await stored('no')).toEqual([4, 3, 5, 1, 2, undefined]);
  });

  test.each([{ to: 3 }, { from: 3 }, { from: 'abc' }])('refuses %j', async (bound) => {
    await expect((await handle()).backfill({ sort: 'at', ...bound })).rejects.toEqual(
      failure('INVALID_ARGUMENT', /sort/),
    );
  });
});

describe.each([false, true])(
  'killed midway and run again beside live saves, with gapless: %s',
  (gapless) => {
    async function killAndRerun(routine, options) {
      const Item = await model({ gapless });
      const worker = await startWorker({ gapless });
      await worker.run('killedIn', [routine, options]);
      expect(await worker.exited).toEqual([null, 'SIGKILL']);
      // The server would hold the dead process's transaction for a minute.
      const open = await db.connection
        .getClient()
        .db('admin')
        .aggregate([
          { $currentOp: { idleSessions: true } },
          { $match: { transaction: { $exists: true } } },
        ])
        .toArray();
      if (open.length > 0) await admin({ killSessions: open.map(({ lsid }) => ({ id: lsid.id })) });
      // Its last write may still be running, and would mix its numbers into the next run's.
      const isWriting = async () =>
        (await admin({ currentOp: 1, ns: `${db.name}.items` })).inprog.some(
          ({ op }) => op === 'update',
        );
      while (await isWriting());
      let isDone = false;
      const sequence = sequenceOf(Item);
      const rerun = sequence[routine](options).finally(() => (isDone = true));
      while (!isDone) await sequenceOf(Item).transaction((session) => new Item().save({ session }));
      await rerun;
      const numbers = ascending(await stored('no'));
      expect(new Set(numbers).size).toBe(numbers.length);
      if (gapless) expect(numbers).toEqual(range(1, numbers.length));
    }

    test('repair leaves no duplicate and loses no old value', async () => {
      await store(times(4500, (index) => 1 + (index % 100)));
      await killAndRerun('repair', { keepOldIn: 'old' });
      const documents = (await collection().find().toArray()).slice(0, 4500);
      expect(documents.map(({ no, old }) => old ?? no)).toEqual(
        times(4500, (index) => 1 + (index % 100)),
      );
    });

    test('a sorted backfill numbers each document once, in order', async () => {
      await store(times(600, (index) => ({ at: new Date(1000 - index) })));
      await killAndRerun('backfill', { sort: 'at', batchSize: 100 });
      const numbers = (await stored('no')).slice(0, 600).reverse();
      expect([numbers.includes(undefined), numbers]).toEqual([false, ascending(numbers)]);
    });
  },
);
