// A step before the increment fails. The call must fail too, and the next one must start afresh.
import { collection, failCommand, modelWith, stored } from '../support/database';
import { range } from '../support/values';

const INTERRUPTED = 11601;

test('a cached sequence passes the error on, and loses no number', async () => {
  const Item = await modelWith({ field: 'no', cache: 5 });
  await failCommand({ failCommands: ['findAndModify'], errorCode: INTERRUPTED });
  await expect(Item.create({})).rejects.toMatchObject({ code: INTERRUPTED });
  expect((await Item.create({})).no).toBe(1);
});

describe('under a collation', () => {
  const model = () =>
    modelWith({ field: 'no', scope: 'title' }, {}, { collation: { locale: 'en', strength: 2 } });

  test("a scope's spelling is looked up again after a failure", async () => {
    const Item = await model();
    await failCommand({ failCommands: ['create'], errorCode: INTERRUPTED });
    await expect(Item.create({ title: 'Acme' })).rejects.toMatchObject({ code: INTERRUPTED });
    await Item.create([{ title: 'Acme' }, { title: 'ACME' }], { ordered: true });
    expect(await stored('no')).toEqual([1, 2]);
  });
});

test('if seeding fails after a collision, the save shows the duplicate key, and the next one seeds', async () => {
  const Item = await modelWith({ field: 'no' });
  await Item.create({});
  await collection().insertMany(range(2, 50).map((no) => ({ no })));
  await failCommand({ failCommands: ['aggregate'], errorCode: INTERRUPTED }, 100);
  await expect(Item.create({})).rejects.toMatchObject({ code: 11000 });
  await failCommand({ failCommands: ['aggregate'], errorCode: INTERRUPTED }, 0);
  expect((await Item.create({})).no).toBe(51);
});
