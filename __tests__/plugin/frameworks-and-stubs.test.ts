// What frameworks and an application's own tests do around the plugin.
import { autoIncrement, sequenceOf } from '../../lib';
import { collection, compile, connect, modelWith, schemaWith, stored } from '../support/database';
import { failure, warningsOf } from '../support/values';

test('an application that is built twice gets its newer functions', async () => {
  const schema = schemaWith(
    { field: 'no', when: () => false },
    { no: { type: Number, required: true } },
  );
  const First = await compile(schema);
  const warnings = await warningsOf(() =>
    schema.plugin(autoIncrement, { field: 'no', when: () => true }),
  );
  const Second = await compile(schema, 'Item', await connect());
  expect([warnings, (await Second.create({})).no, (await First.create({})).no]).toEqual([[], 1, 2]);
  expect(() => schema.plugin(autoIncrement, { field: 'no', when: () => true, step: 2 })).toThrow(
    failure('INVALID_OPTION'),
  );
});

test('an application that is built twice gets its newer alsoRead function', async () => {
  const optionsWith = (alsoRead) => ({ field: 'no', format: 'N-{seq}', alsoRead });
  const schema = schemaWith(optionsWith(['A{seq}', () => null]));
  const readOld = (text) => (text === 'old' ? { number: 41 } : null);
  schema.plugin(autoIncrement, optionsWith(['A{seq}', readOld]));
  expect(() => schema.plugin(autoIncrement, optionsWith(['B{seq}', readOld]))).toThrow(
    failure('INVALID_OPTION', /has a sequence already/),
  );
  await collection().insertOne({ no: 'old' });
  const Item = await compile(schema);
  await warningsOf(() => Item.create({}));
  expect(await stored('no')).toEqual(['old', 'N-42']);
});

test('bulkSave works over a stub of bulkWrite', async () => {
  const Item = await modelWith({ field: 'no' });
  const stub = jest
    .spyOn(Item, 'bulkWrite')
    .mockResolvedValue({ insertedCount: 2, matchedCount: 0 });
  await Item.bulkSave([new Item(), new Item()]);
  expect([stub.mock.calls[0][0].length, await stored('no')]).toEqual([2, []]);
});

test('a stub on a handle reaches the code that asks for the handle again', async () => {
  const Item = await modelWith({ field: 'no' });
  const stub = jest.spyOn(sequenceOf(Item), 'next').mockResolvedValue(42);
  expect(await sequenceOf(Item, 'no').next()).toBe(42);
  stub.mockRestore();
  expect(await sequenceOf(Item).next()).toBe(1);
});

test("a function of the application may have the name of one of the plugin's, as after minifying", async () => {
  const required = function isRequiredOnceNumbered() {
    return true;
  };
  const Item = await modelWith({ field: 'no' }, { no: { type: Number, required } });
  expect((await Item.create({})).no).toBe(1);
});
