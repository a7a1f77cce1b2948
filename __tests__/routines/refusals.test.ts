// Routines that can't do what they are asked, and so change nothing.
import { sequenceOf } from '../../lib';
import { collection, counters, COUNTERS, modelWith } from '../support/database';
import { failure } from '../support/values';

test("importCounters can't tell which period an old tool's counter is for", async () => {
  const Item = await modelWith({ field: 'no', format: '{YYYY}-{seq}', reset: 'year' });
  await expect(sequenceOf(Item).importCounters({ from: 'mongoose-sequence' })).rejects.toEqual(
    failure('UNSUPPORTED', /which period/),
  );
  expect(await counters()).toEqual({});
});

test('restart gives up on a counter that moves during each of its checks', async () => {
  const Item = await modelWith({ field: 'no' });
  await sequenceOf(Item).reserve(5);
  // Restart reads the stored values between its read of the counter and its write.
  const { aggregate } = Item.collection;
  Item.collection.aggregate = async (...args) => {
    await collection(COUNTERS).updateOne({}, { $inc: { last: 1 } });
    return aggregate.apply(Item.collection, args);
  };
  await expect(sequenceOf(Item).restart()).rejects.toEqual(
    failure('INVALID_ARGUMENT', /kept moving/),
  );
  expect((await counters())['items.no']).toBeGreaterThan(5);
});
