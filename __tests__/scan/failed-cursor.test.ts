import { sequenceOf } from '../../lib';
import { collection, failCommand, modelWith } from '../support/database';
import { range } from '../support/values';

test('a scan whose second batch fails throws, and gives no partial report', async () => {
  const Item = await modelWith({ field: 'no', index: false });
  await collection().insertMany(range(1, 10_001).map((no) => ({ no })));
  await failCommand({ failCommands: ['getMore'], errorCode: 11601 });
  await expect(sequenceOf(Item).audit()).rejects.toMatchObject({ code: 11601 });
});
