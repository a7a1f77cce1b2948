import { sequenceOf } from '../../lib';
import { collection, counters, modelWith } from '../support/database';
import { inProcesses } from '../support/processes';
import { failure, range, times } from '../support/values';

const INT64_MAX = 2n ** 63n - 1n;

test.each([{}, { cache: 7 }])('end holds under concurrent processes, with %j', async (options) => {
  const results = await inProcesses(
    { end: 100, ...options },
    'saveAtOnce',
    times(3, () => times(60, () => ({}))),
  );
  const numbers = results.flat().filter((result) => result !== 'EXHAUSTED');
  expect(range(1, 100)).toEqual(expect.arrayContaining(numbers));
  expect(new Set(numbers).size).toBe(numbers.length);
  expect(await counters()).toEqual({ 'items.no': 100 });
  expect(numbers.length).toBeGreaterThanOrEqual(options.cache ? 100 - 2 * 6 : 100);
});

test.each([
  [{ start: 10, step: -4, end: 0 }, [10, 6, 2]],
  [{ start: 2 ** 53 - 2 }, [2 ** 53 - 2, 2 ** 53 - 1]],
  [{ type: 'bigint', start: INT64_MAX - 3n, step: 2 }, [INT64_MAX - 3n, INT64_MAX - 1n]],
  [{ type: 'bigint', start: -INT64_MAX, step: -1 }, [-INT64_MAX, -INT64_MAX - 1n]],
  [{ type: 'string', start: INT64_MAX - 1n }, ['9223372036854775806', '9223372036854775807']],
])('case %# is exact up to its end, and then EXHAUSTED', async (options, expected) => {
  const Item = await modelWith({ field: 'no', ...options });
  for (const value of expected) expect((await Item.create({})).no).toBe(value);
  await expect(Item.create({})).rejects.toEqual(failure('EXHAUSTED'));
  await expect(sequenceOf(Item).peek()).rejects.toEqual(failure('EXHAUSTED'));
});

test('a stored value beyond 2^53 exhausts a sequence of numbers', async () => {
  const Item = await modelWith({ field: 'no', type: 'number' });
  await collection().insertOne({ no: '9007199254740993' });
  await expect(Item.create({})).rejects.toEqual(failure('EXHAUSTED'));
});

test('a request that does not fit leaves room for one that does', async () => {
  const sequence = sequenceOf(await modelWith({ field: 'no', end: 3 }));
  const [big, small] = await Promise.allSettled([sequence.reserve(4), sequence.reserve(3)]);
  expect([big.reason, small.value]).toEqual([failure('EXHAUSTED'), [1, 2, 3]]);
});

test.each([
  [{ start: 1, end: 3 }, [1, 2, 3]],
  [{ start: 9, end: 0, step: -4 }, [9, 5, 1]],
  [{ start: 1, end: 3, cache: 2 }, [1, 2, 3]],
  [
    { type: 'bigint', start: INT64_MAX - 2n, end: INT64_MAX },
    [INT64_MAX - 2n, INT64_MAX - 1n, INT64_MAX],
  ],
])('cycle %# returns to the start, within one request too', async (options, lap) => {
  const sequence = sequenceOf(await modelWith({ field: 'no', cycle: true, ...options }));
  const values = [
    await sequence.next(),
    ...(await sequence.reserve(7)),
    await sequence.next(),
    await sequence.next(),
  ];
  expect(values).toEqual([...lap, ...lap, ...lap, lap[0]]);
});
