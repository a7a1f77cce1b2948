// Scope values of rare types, and dates and texts that are out of bounds.
import { Schema, Types } from 'mongoose';
import { sequenceOf } from '../../lib';
import { collection, modelWith, stored } from '../support/database';
import { all, failure } from '../support/values';

const { Decimal128 } = Types;
const byOrg = (type, options = {}) =>
  modelWith({ field: 'no', scope: 'org', ...options }, { org: type });

test.each([
  ['infinities', Infinity, -Infinity],
  ['NaN and null', NaN, null],
  ['infinite decimals', Decimal128.fromString('Infinity'), Decimal128.fromString('-Infinity')],
  ['byte arrays', new Uint8Array([1]), new Uint8Array([2])],
  ['objects that hold lists', { path: ['a', 'b'] }, { path: ['b', 'a'] }],
])('%s are separate scopes, which seeding finds again', async (_, one, other) => {
  const Item = await byOrg(Schema.Types.Mixed);
  await collection().insertOne({ org: one, no: 7 });
  await Item.insertMany([{ org: one }, { org: other }, { org: one }]);
  expect(await stored('no')).toEqual([7, 8, 1, 9]);
  const sequence = sequenceOf(Item);
  const listed = await all(sequence.list());
  expect(listed).toHaveLength(2);
  for (const { scope, last } of listed) expect(await sequence.peek({ scope })).toBe(last + 1);
});

test('a regular expression as a scope is a value, and matches no other scope', async () => {
  const Item = await byOrg(Schema.Types.Mixed);
  await collection().insertMany([
    { org: /a/, no: 7 },
    { org: 'a', no: 50 },
  ]);
  await Item.insertMany([{ org: /a/ }, { org: /a/i }]);
  expect(await stored('no')).toEqual([7, 50, 8, 1]);
});

test("a stored scope value that the schema can't cast is a scope of its own", async () => {
  const Item = await byOrg(Number);
  await collection().insertMany([
    { org: 'none', no: 7 },
    { org: 1, no: 2 },
  ]);
  await sequenceOf(Item).seed();
  expect(await all(sequenceOf(Item).list())).toMatchObject([
    { scope: { org: 'none' }, last: 7 },
    { scope: { org: 1 }, last: 2 },
  ]);
});

test('a String scope finds the documents that store it as an ObjectId', async () => {
  const Item = await byOrg(String);
  const org = new Types.ObjectId();
  await collection().insertOne({ org, no: 7 });
  expect((await Item.create({ org: String(org) })).no).toBe(8);
});

test("a value that shows a scope which the schema can't cast counts for that text", async () => {
  const Item = await byOrg(Boolean, { format: '{org}-{seq}' });
  await collection().insertOne({ no: 'maybe-7' });
  await sequenceOf(Item).seed();
  expect(await all(sequenceOf(Item).list())).toMatchObject([{ scope: { org: 'maybe' }, last: 7 }]);
});

test.each(['0000-12-31T12:00Z', '+010000-01-01T12:00Z'])('the date %s is refused', async (at) => {
  const options = { field: 'no', format: '{YYYY}-{seq}', reset: 'year', dateField: 'at' };
  const Item = await modelWith(options, { at: Date });
  await expect(Item.create({ at: new Date(at) })).rejects.toEqual(
    failure('INVALID_ARGUMENT', /years 1 to 9999/),
  );
});

test('a text of more than 256 characters is not read loosely', async () => {
  const sequence = sequenceOf(await modelWith({ field: 'no', format: 'A-{seq}' }));
  const [long, tooLong] = [254, 255].map((dashes) => `a${'-'.repeat(dashes)}7`);
  expect(await sequence.parse(long)).toMatchObject({ value: 'A-7' });
  expect(await sequence.parse(tooLong)).toBeNull();
  await collection().insertMany([{ no: long }, { no: tooLong }]);
  expect(await sequence.audit()).toMatchObject({ total: 2, unreadable: 1 });
});
