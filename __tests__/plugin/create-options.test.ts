// Mongoose takes the options of `create` for a second document, unless the first is in an array.
import { collection, modelWith, stored } from '../support/database';
import { failure } from '../support/values';

test.each([{ explicit: 'keep' }, { renumber: true }, { explicit: 'keep', ordered: true }])(
  'create(data, %j) without the array stores nothing, and shows the array',
  async (options) => {
    const Item = await modelWith({ field: 'no' });
    await expect(Item.create({ no: 7 }, options)).rejects.toEqual(
      failure('INVALID_ARGUMENT', /Item\.create\(\[data\], options\)/),
    );
    expect(await collection().countDocuments()).toBe(0);
  },
);

test('two documents are still two documents, also where the schema has a path named explicit', async () => {
  const Item = await modelWith({ field: 'no' }, { explicit: Boolean });
  await Item.create({ title: 'a' }, { explicit: true });
  expect((await stored('no')).sort()).toEqual([1, 2]);
});
