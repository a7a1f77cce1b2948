// Counters near their end, and steps that are too wide for an int64.
import { sequenceOf } from '../../lib';
import { counters, modelWith, stored } from '../support/database';
import { failure, range } from '../support/values';

describe('with a cache', () => {
  test('the last block is what remains before "end"', async () => {
    const sequence = sequenceOf(await modelWith({ field: 'no', cache: 5, end: 7 }));
    for (const expected of range(1, 7)) expect(await sequence.next()).toBe(expected);
    await expect(sequence.next()).rejects.toEqual(failure('EXHAUSTED'));
    expect(await counters()).toEqual({ 'items.no': 7 });
  });

  test('a request for more than remains takes nothing', async () => {
    const sequence = sequenceOf(await modelWith({ field: 'no', cache: 5, end: 7 }));
    await sequence.reserve(5);
    await expect(sequence.reserve(3)).rejects.toEqual(failure('EXHAUSTED'));
    expect(await sequence.reserve(2)).toEqual([6, 7]);
  });
});

test('a kept value that leaves no room for the rest of its batch moves no counter', async () => {
  const Item = await modelWith({ field: 'no', end: 10, explicit: 'keep' });
  await Item.create({});
  await expect(Item.insertMany([{ no: 10 }, {}])).rejects.toEqual(failure('EXHAUSTED'));
  await Item.create({});
  expect(await stored('no')).toEqual([1, 2]);
});

describe('with a step of 2^62', () => {
  const step = 2n ** 62n;
  const options = { field: 'no', type: 'bigint', start: -step, step };

  test('two values can be taken at once, although their distance fits no int64', async () => {
    const sequence = sequenceOf(await modelWith(options));
    expect(await sequence.next()).toBe(-step);
    expect(await sequence.reserve(2)).toEqual([0n, step]);
    await expect(sequence.next()).rejects.toEqual(failure('EXHAUSTED'));
  });

  test('a cycle wraps, although its length fits no int64', async () => {
    const sequence = sequenceOf(await modelWith({ ...options, end: step, cycle: true }));
    for (const expected of [-step, 0n, step, -step]) expect(await sequence.next()).toBe(expected);
  });
});
