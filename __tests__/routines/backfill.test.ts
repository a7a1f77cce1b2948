import { Types } from 'mongoose';
import { sequenceOf } from '../../lib';
import {
  collection,
  commandsOf,
  counters,
  db,
  justBefore,
  modelWith,
  stored,
} from '../support/database';
import { inProcesses, startWorker } from '../support/processes';
import { failure, range, times } from '../support/values';

const handle = async (options = {}, paths = {}) =>
  sequenceOf(await modelWith({ field: 'no', ...options }, { tenant: String, at: Date, ...paths }));
const fill = (count, make = () => ({})) =>
  collection().insertMany(times(count, (_id) => ({ _id, ...make(_id) })));

describe('backfill', () => {
  test('goes in _id order across types, after the stored values, and writes only the field', async () => {
    const sequence = await handle({ type: 'number' });
    const ids = [-1, 2.5, 10, '$a', 'b', { a: 1 }, new Types.ObjectId(), true, new Date(0)];
    const blanks = [{}, { no: null }, { no: '' }];
    await collection().insertMany([
      ...ids.map((_id, index) => ({ _id, title: 't', ...blanks[index % 3] })).reverse(),
      { _id: 0, no: 0 },
      { _id: 3, no: '40' },
      { _id: 4, no: 'abc' },
    ]);
    expect(await sequence.backfill({ batchSize: 2 })).toEqual({
      numbered: 9,
      done: true,
      resumeFrom: null,
    });
    expect(await collection().find({ title: 't' }).sort({ _id: 1 }).toArray()).toEqual(
      ids.map((_id, index) => ({ _id, title: 't', no: 41 + index })),
    );
    expect((await stored('no')).slice(-3)).toEqual([0, '40', 'abc']);
    expect((await sequence.backfill()).numbered).toBe(0);
  });

  test.each([
    ['_id order', undefined, (index) => index + 1],
    ['the opposite order', 'at', (index) => 150 - index],
    ['no order of _id', 'title', (index) => ((index * 37) % 150) + 1],
  ])('gives each document of a large batch its own number, in %s', async (_, sort, numberOf) => {
    const sequence = await handle({ scope: 'tenant', numberField: 'seq' });
    const kinds = [(nth) => nth, (nth) => `$${100 + nth}`, (nth) => new Date(nth)];
    const documents = times(150, (index) => ({
      _id: kinds[Math.floor(index / 50)](index),
      at: new Date(-index),
      title: String(100 + ((index * 37) % 150)),
      tenant: 'a',
    }));
    await collection().insertMany(documents);
    await sequence.backfill({ sort });
    expect(await collection().find().sort({ _id: 1 }).toArray()).toEqual(
      documents.map((data, index) => ({ ...data, no: numberOf(index), seq: numberOf(index) })),
    );
  });

  test.each([{}, { gapless: true }, { cache: 50 }])(
    'honours scope, format, reset and when, with %j',
    async (more) => {
      const sequence = await handle({
        scope: 'tenant',
        format: '${tenant}{YYYY}-{seq}',
        reset: 'year',
        dateField: 'at',
        timeZone: 'Asia/Tokyo',
        when: (doc) => doc.get('title') !== 'draft',
        ...more,
      });
      const rows = [
        ['a', '2025-12-31T14:00Z'],
        ['a', '2025-12-31T15:00Z'],
        ['b', '2025-01-01'],
        ['a', '2025-01-01', 'draft'],
        ['a', '2025-01-01'],
      ];
      await fill(5, (index) => ({
        tenant: rows[index][0],
        at: new Date(rows[index][1]),
        title: rows[index][2],
      }));
      expect((await sequence.backfill({ batchSize: 2 })).numbered).toBe(4);
      expect(await stored('no')).toEqual([
        '$a2025-1',
        '$a2026-1',
        '$b2025-1',
        undefined,
        '$a2025-2',
      ]);
    },
  );

  test('a nested field, bigints and a negative step', async () => {
    const sequence = await handle({ field: 'meta.no', type: 'bigint', start: -5, step: -5 });
    await fill(4, (index) => [{}, { meta: null }, { meta: 'text' }, { meta: { a: 1 } }][index]);
    await sequence.backfill();
    expect(await stored('meta')).toEqual([{ no: -5 }, { no: -10 }, 'text', { a: 1, no: -15 }]);
  });

  test('filter, from and to narrow it, and a dry run writes nothing', async () => {
    const sequence = await handle({}, { size: Number });
    await fill(8, (index) => ({ size: index % 2, undeclared: index }));
    const options = { filter: { size: '1', undeclared: { $ne: 3 } }, from: 1, to: 7 };
    expect((await sequence.backfill({ ...options, dryRun: true })).numbered).toBe(2);
    expect((await sequence.backfill({ dryRun: true })).numbered).toBe(8);
    expect(await counters()).toEqual({});
    await sequence.backfill(options);
    expect(await stored('no')).toEqual([
      undefined,
      1,
      undefined,
      undefined,
      undefined,
      2,
      undefined,
      undefined,
    ]);
  });

  test('out of time, repeated calls finish with no gap, and without rescanning', async () => {
    const sequence = await handle();
    await collection().insertMany(times(500, () => ({})));
    let result = await sequence.backfill({ batchSize: 50, timeBudgetMS: 0 });
    await db.connection.db.command({ profile: 2 });
    for (let call = 2; call <= 10; call++) {
      expect(result).toMatchObject({ numbered: 50, done: false });
      const from = JSON.parse(JSON.stringify(result.resumeFrom));
      result = await sequence.backfill({ batchSize: 50, timeBudgetMS: 0, from });
    }
    await db.connection.db.command({ profile: 0 });
    const examined = await collection('system.profile').distinct('docsExamined');
    expect(Math.max(...examined)).toBe(50);
    expect([result.done, await stored('no')]).toEqual([true, range(1, 500)]);
  });

  test('reports progress, and stops on a signal', async () => {
    const [sequence, controller, seen] = [await handle(), new AbortController(), []];
    await fill(30);
    const onProgress = (progress) => seen.push(progress) === 3 && controller.abort();
    const result = await sequence.backfill({
      batchSize: 10,
      concurrency: 1,
      onProgress,
      signal: controller.signal,
    });
    expect(result).toEqual({ numbered: 20, done: false, resumeFrom: 20 });
    expect(seen).toEqual([0, 10, 20].map((numbered) => ({ numbered, total: 30 })));
  });

  test.each([1, 3])(
    'operations in flight never exceed concurrency %d, plus one read',
    async (concurrency) => {
      const sequence = await handle({ scope: 'tenant' });
      await fill(3000, (index) => ({ tenant: String(index % 70) }));
      let [inFlight, most] = [0, 0];
      db.connection
        .getClient()
        .on('commandStarted', () => (most = Math.max(most, ++inFlight)))
        .on('commandSucceeded', () => inFlight--);
      await sequence.backfill({ batchSize: 100, concurrency });
      expect(most).toBeLessThanOrEqual(concurrency + 1);
      expect(await stored('no')).toEqual(times(3000, (index) => 1 + Math.floor(index / 70)));
    },
  );

  test('many small scopes cost a few commands for each batch', async () => {
    const sequence = await handle({ scope: 'tenant', timeoutMS: 120_000 });
    await fill(3000, (index) => ({ tenant: String(index >> 1) }));
    expect((await commandsOf(() => sequence.backfill())).length).toBeLessThan(25);
    expect(await stored('no')).toEqual(times(3000, (index) => 1 + (index % 2)));
  });

  test('a document that is numbered or moved just before the write is not misnumbered', async () => {
    const Item = await modelWith({ field: 'no', scope: 'tenant' }, { tenant: String });
    await fill(3, () => ({ tenant: 'a' }));
    justBefore(
      Item,
      'updateMany',
      () => true,
      async () => {
        await collection().updateOne({ _id: 0 }, { $set: { no: 99 } });
        await collection().updateOne({ _id: 2 }, { $set: { tenant: 'b' } });
      },
    );
    expect((await sequenceOf(Item).backfill()).numbered).toBe(2);
    expect(await stored('no')).toEqual([99, 2, 1]);
  });

  test.each([
    [{ field: '_id' }, {}, 'UNSUPPORTED'],
    [{ field: 'lines.no' }, {}, 'UNSUPPORTED'],
    [{ format: '{YYYY}{seq}', reset: 'year' }, {}, 'UNSUPPORTED'],
    [{}, { batchSize: 10_001 }, 'INVALID_ARGUMENT'],
    [{}, { from: 'not an id' }, 'INVALID_ARGUMENT'],
    [{ end: 1 }, {}, 'EXHAUSTED'],
  ])('%j with %j fails with %s, and numbers nothing', async (options, args, code) => {
    const sequence = await handle(options, { lines: [{ text: String }] });
    await fill(2);
    await expect(sequence.backfill(args)).rejects.toEqual(failure(code));
    expect(await stored('no')).toEqual([undefined, undefined]);
  });
});

describe('split', () => {
  test('covers everything in about equal ranges, across types, and seeds', async () => {
    const sequence = await handle();
    await collection().insertMany([
      ...times(50, (_id) => ({ _id })),
      ...times(50, () => ({})),
      { no: 7 },
    ]);
    const ranges = await sequence.split(4);
    expect(await counters()).toEqual({ 'items.no': 7 });
    const counts = [];
    for (const bounds of ranges) counts.push((await sequence.backfill(bounds)).numbered);
    expect(counts).toEqual([25, 25, 25, 25]);
  });

  test('gives no more ranges than documents, and at least one', async () => {
    const sequence = await handle();
    expect(await sequence.split(4)).toHaveLength(1);
    await fill(2);
    expect(await sequence.split(4)).toHaveLength(2);
  });
});

describe.each([{}, { scope: 'tenant' }])(
  'every document ends with one number, with %j',
  (options) => {
    const COUNT = 3000;
    const job = (bounds = {}) => JSON.stringify({ batchSize: 50, ...bounds });
    let sequence, before;

    beforeEach(async () => {
      // Without the index, only the counters stand between these tests and a duplicate.
      sequence = await handle({ ...options, index: false });
      const rows = times(COUNT, (index) => ({
        title: `t${index}`,
        tenant: String(index % 7),
        ...(index % 100 === 0 && { no: index }),
      }));
      await collection().insertMany(rows);
      before = rows;
    });

    afterEach(async () => {
      const after = await collection().find().toArray();
      expect(after.slice(0, COUNT)).toEqual(
        before.map((row) => ({ no: expect.any(Number), ...row })),
      );
      expect(new Set(after.map(({ tenant, no }) => `${options.scope && tenant} ${no}`)).size).toBe(
        after.length,
      );
    });

    test('killed midway and run again', async () => {
      const worker = await startWorker(options);
      await worker.run('backfillUntilKilled', 1000);
      expect(await worker.exited).toEqual([null, 'SIGKILL']);
      const { numbered } = await sequence.backfill();
      expect(numbered).toBeGreaterThan(1000);
      expect(numbered).toBeLessThan(2000);
    });

    test('as four processes over split ranges', async () => {
      const results = await inProcesses(options, 'backfill', (await sequence.split(4)).map(job));
      expect(results.map(({ numbered }) => numbered)).toEqual([742, 743, 742, 743]);
    });

    test('twice at once over one range', async () => {
      const [first, second] = await inProcesses(options, 'backfill', [job(), job()]);
      expect(first.numbered + second.numbered).toBe(2970);
    });

    test('beside live saves', async () => {
      const worker = await startWorker(options);
      let result;
      const backfill = worker.run('backfill', job()).then((outcome) => (result = outcome));
      while (!result)
        await Promise.all(times(7, (tenant) => db.connection.model('Item').create({ tenant })));
      expect((await backfill).numbered).toBe(2970);
    });
  },
);
