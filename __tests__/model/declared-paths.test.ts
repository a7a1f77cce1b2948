// How the schema declares the paths that a sequence writes and reads.
import { Schema } from 'mongoose';
import { autoIncrement } from '../../lib';
import { collection, compile, modelWith, schemaWith, stored } from '../support/database';
import { failure } from '../support/values';

test('"numberField" must be beside the field', () => {
  const options = { field: 'items.no', format: 'A{seq}', numberField: 'seq' };
  expect(() => schemaWith(options, { items: [{ text: String }] })).toThrow(
    failure('INVALID_OPTION', /"numberField" must be in the same document/),
  );
});

test('a Mixed field gets numbers', async () => {
  const Item = await modelWith({ field: 'no' }, { no: Schema.Types.Mixed });
  await Item.insertMany([{}, {}]);
  expect(await stored('no')).toEqual([1, 2]);
});

test.each([
  ['scope', { scope: '$parent.title' }],
  ['dateField', { dateField: '$parent.at', reset: 'year', format: '{YYYY}-{seq}' }],
])('"%s" can\'t name a parent outside a subdocument', async (option, options) => {
  await expect(async () => modelWith({ field: 'no', ...options }, { at: Date })).rejects.toEqual(
    failure('INVALID_OPTION', new RegExp(`"${option}" names .* not in a subdocument`)),
  );
});

test("a scope can't be a virtual", async () => {
  const schema = new Schema({});
  schema.virtual('org').get(() => 'north');
  await expect(async () =>
    compile(schema.plugin(autoIncrement, { field: 'no', scope: 'org' })),
  ).rejects.toEqual(failure('INVALID_OPTION', /"org", which is not stored/));
});

test('with strict: false, a scope need not be declared', async () => {
  const Item = await modelWith({ field: 'no', scope: 'org' }, {}, { strict: false });
  await collection().insertOne({ org: 'north', no: 7 });
  await Item.insertMany([{ org: 'north' }, { org: 'south' }]);
  expect(await stored('no')).toEqual([7, 8, 1]);
});
