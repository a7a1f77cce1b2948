import { sequenceOf } from '../../lib';
import { BlockCache } from '../../lib/counter/cache';
import { counterOf } from '../../lib/counter/counter';
import { findSequence } from '../../lib/handle/sequence-of';
import {
  commandsOf,
  compile,
  connect,
  counters,
  COUNTERS,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import { inProcesses } from '../support/processes';
import { ascending, failure, range, times } from '../support/values';

test('with cache: 1000, 10,000 saves cost about 10 counter commands', async () => {
  const Item = await modelWith({ field: 'no', cache: 1000 });
  const saveAll = async () => {
    for (let round = 0; round < 125; round++) await Promise.all(times(80, () => Item.create({})));
  };
  // The first two find that the counter doesn't exist yet.
  expect(await commandsOf(saveAll, COUNTERS)).toHaveLength(12);
  expect(ascending(await stored('no'))).toEqual(range(1, 10_000));
});

test('two processes never share a value', async () => {
  const results = await inProcesses(
    { cache: 30 },
    'saveAtOnce',
    times(2, () => times(500, () => ({}))),
  );
  expect(new Set(results.flat()).size).toBe(1000);
});

test('at most 10,000 blocks are kept, and the least recently used one goes', async () => {
  const sequence = findSequence(
    await modelWith({ field: 'no', scope: 'title', cache: 5, autoSeed: false }),
    'no',
  );
  const all = times(10_050, (title) =>
    counterOf(sequence, { scope: [String(title)], period: null }),
  );
  // Which blocks stay is decided in memory, so each counter starts at 0 without being stored.
  const blocks = new BlockCache();
  for (let from = 0; from < all.length; from += 50) {
    for (const counter of [all[0], ...all.slice(from || 1, from + 50)])
      await blocks.draw({ counter, count: 1 }, async () => 0n);
  }
  const isKept = (counter) => blocks.peek(counter) !== undefined;
  expect(all.filter(isKept)).toHaveLength(10_000);
  expect([all[0], all[1], all.at(-1)].map(isKept)).toEqual([true, false, true]);
});

test('an explicit value is rejected by default; kept, this process skips it', async () => {
  await expect((await modelWith({ field: 'no', cache: 10 })).create({ no: 5 })).rejects.toEqual(
    failure('EXPLICIT_VALUE'),
  );
  const Kept = await compile(schemaWith({ field: 'no', cache: 10, explicit: 'keep' }), 'Kept');
  await Kept.create([{}, { no: 5 }, {}, { no: 30 }, {}], { ordered: true });
  expect(await stored('no', 'kepts')).toEqual([1, 5, 6, 30, 31]);
});

test("restart reaches this process's block, and not another's", async () => {
  const options = { field: 'no', cache: 10 };
  const [here, there] = [
    await modelWith(options),
    await compile(schemaWith(options), 'Item', await connect()),
  ].map((Model) => sequenceOf(Model));
  expect([await here.next(), await there.next(), await here.peek()]).toEqual([1, 11, 2]);
  await here.restart({ at: 100 });
  expect([await here.next(), await there.next(), await counters()]).toEqual([
    100,
    12,
    { 'items.no': 109 },
  ]);
});

test("what is left of a block is not joined to one that follows another process's", async () => {
  const options = { field: 'no', cache: 5 };
  const here = sequenceOf(await modelWith(options));
  const there = sequenceOf(await compile(schemaWith(options), 'Item', await connect()));
  expect([await here.reserve(3), await there.reserve(5)]).toEqual([range(1, 3), range(6, 10)]);
  expect(await here.reserve(4)).toEqual(range(11, 14));
});

test('what is left of a block is used where the next one continues it', async () => {
  const sequence = sequenceOf(await modelWith({ field: 'no', cache: 5 }));
  expect([await sequence.reserve(3), await sequence.reserve(4)]).toEqual([
    range(1, 3),
    range(4, 7),
  ]);
});
