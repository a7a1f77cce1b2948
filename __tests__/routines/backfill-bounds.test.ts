// Where a backfill begins, and what it does when it is stopped or a read fails.
import { sequenceOf } from '../../lib';
import { collection, failCommand, justBefore, modelWith, stored } from '../support/database';
import { range, times } from '../support/values';

const INTERRUPTED = 11601;

async function unnumbered(documents) {
  const Item = await modelWith({ field: 'no' });
  await collection().insertMany(documents);
  return Item;
}

describe('bounds', () => {
  test.each([
    ['ObjectIds', () => ({})],
    ['text', (index) => ({ _id: `id ${index}` })],
  ])("split's ranges of %s work after a trip through JSON", async (_, make) => {
    const sequence = sequenceOf(await unnumbered(times(6, make)));
    const ranges = JSON.parse(JSON.stringify(await sequence.split(2)));
    for (const part of ranges) expect(await sequence.backfill(part)).toMatchObject({ numbered: 3 });
    expect(await stored('no')).toEqual(range(1, 6));
  });

  test('any text will do in an empty collection', async () => {
    const sequence = sequenceOf(await modelWith({ field: 'no' }));
    expect(await sequence.backfill({ from: 'a' })).toMatchObject({ numbered: 0, done: true });
  });

  test('split gives fewer ranges if documents are deleted meanwhile', async () => {
    const Item = await unnumbered(times(6, () => ({})));
    const isSkip = (_, options) => options?.skip > 0;
    justBefore(Item, 'findOne', isSkip, () => collection().deleteMany({}));
    expect(await sequenceOf(Item).split(3)).toEqual([{ from: expect.anything() }]);
  });
});

test('a dry run with "sort" counts, and writes nothing', async () => {
  const Item = await unnumbered([{ title: 'b' }, { title: 'c', no: 5 }, { title: 'a' }]);
  const result = await sequenceOf(Item).backfill({ sort: 'title', dryRun: true });
  expect(result).toMatchObject({ numbered: 2, done: true });
  expect(await stored('no')).toEqual([undefined, 5, undefined]);
});

test('a backfill that is stopped before it has seeded says to start again', async () => {
  const Item = await unnumbered([{}]);
  const result = await sequenceOf(Item).backfill({ signal: AbortSignal.abort() });
  expect(result).toEqual({ numbered: 0, done: false, resumeFrom: null });
  expect(await stored('no')).toEqual([undefined]);
});

test('a backfill that runs out of time while it fills "numberField" goes on at the next call', async () => {
  const sequence = sequenceOf(
    await modelWith({ field: 'no', format: 'A{seq}', numberField: 'seq' }),
  );
  await collection().insertMany(range(1, 1001).map((number) => ({ no: `A${number}` })));
  expect(await sequence.backfill({ timeBudgetMS: 0 })).toMatchObject({ done: false });
  expect(await collection().countDocuments({ seq: null })).toBe(1);
  await sequence.backfill({ timeBudgetMS: 0 });
  expect(await stored('seq')).toEqual(range(1, 1001));
});

describe('a failed read is thrown, and nothing is numbered', () => {
  test('while seeding', async () => {
    const Item = await unnumbered([{}]);
    await failCommand({ failCommands: ['aggregate'], errorCode: INTERRUPTED });
    await expect(sequenceOf(Item).backfill()).rejects.toMatchObject({ code: INTERRUPTED });
    expect(await stored('no')).toEqual([undefined]);
  });

  test('while reading a page', async () => {
    const sequence = sequenceOf(await unnumbered([{}]));
    const [whole] = await sequence.split(1);
    await failCommand({ failCommands: ['find'], errorCode: INTERRUPTED });
    await expect(sequence.backfill(whole)).rejects.toMatchObject({ code: INTERRUPTED });
    expect(await stored('no')).toEqual([undefined]);
  });
});
