import { takeBatch } from '../../lib/seams/cursors';
import { collection, connect } from '../support/database';
import { times } from '../support/values';

async function batchesOf(cursor) {
  const batches = [];
  while (await cursor.hasNext()) batches.push(takeBatch(cursor));
  return batches;
}

beforeEach(async () => {
  await collection().insertMany(
    times(5, (_id) => ({ _id, no: 2n ** 60n, at: { day: new Date(0) } })),
  );
});

test.each([{}, { useBigInt64: true }, { promoteValues: false }])(
  'with %j, a reply is decoded at once into what the driver gives one by one',
  async (options) => {
    const items = (await connect(options)).db.collection('items');
    const cursor = items.aggregate([], { batchSize: 2 });
    const oneByOne = jest.spyOn(cursor, 'readBufferedDocuments');
    const [a, b, c, d, e] = await items.find().toArray();
    expect(await batchesOf(cursor)).toStrictEqual([[a, b], [c, d], [e]]);
    expect(oneByOne).not.toHaveBeenCalled();
  },
);

test('no document comes twice if the cursor was read before', async () => {
  const cursor = collection().find({}, { batchSize: 3, projection: { _id: 1 } });
  await cursor.next();
  expect(await batchesOf(cursor)).toEqual([
    [{ _id: 1 }, { _id: 2 }],
    [{ _id: 3 }, { _id: 4 }],
  ]);
});
