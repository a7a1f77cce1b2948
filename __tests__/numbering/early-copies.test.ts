// A pre-save hook that copies the document before it has its number, as history plugins do.
import { Schema } from 'mongoose';
import { autoIncrement, sequenceOf } from '../../lib';
import { compile, schemaWith, stored } from '../support/database';
import { failure, warning, warningsOf } from '../support/values';

const PATHS = { lines: [{ text: String }], meta: new Schema({ note: String }), tags: [String] };
const data = () => ({ title: 'a', lines: [{ text: 'a' }], meta: { note: 'a' }, tags: ['a'] });

async function withHistory(options) {
  const copies = [];
  const schema = schemaWith({ field: 'no', ...options }, PATHS);
  schema.pre('save', function () {
    copies.push(this.toObject().no);
  });
  return { Item: await compile(schema), copies };
}

test("under gapless: 'auto' it is warned of once, and the fix gives the copy its number", async () => {
  const { Item, copies } = await withHistory({ gapless: 'auto' });
  const inTransaction = () =>
    sequenceOf(Item).transaction((session) => new Item(data()).save({ session }));
  expect(await warningsOf(inTransaction)).toEqual([]);
  expect(await warningsOf(() => Item.create([data(), data()]))).toEqual([
    warning('NEXTVAL_NUMBER_PENDING', /transaction\(\(session\)/),
  ]);
  expect(copies).toEqual([1, undefined, undefined]);
});

test('in bulkSave it is warned of', async () => {
  const { Item } = await withHistory({});
  expect(await warningsOf(() => Item.bulkSave([new Item(data())]))).toEqual([
    warning('NEXTVAL_NUMBER_PENDING', /bulkSave.*doc\.save\(\)/),
  ]);
});

test('a copy of a draft, or of a numbered document, lacks nothing', async () => {
  const { Item } = await withHistory({ gapless: 'auto', when: ({ title }) => title !== 'draft' });
  const [numbered] = await Item.insertMany([data()]);
  const saves = async () => {
    await Item.create({ title: 'draft' });
    await numbered.set({ title: 'b' }).save();
  };
  expect(await warningsOf(saves)).toEqual([]);
});

test("Mongoose's own copies are not warned of", async () => {
  const when = ({ title }) => title !== 'draft';
  const sequences = ['no', 'lines.no'].map((field) => ({ field, gapless: 'auto' }));
  const Item = await compile(
    schemaWith([{ ...sequences[0], when }, sequences[1]], PATHS, { timestamps: true }),
  );
  const saves = async () => {
    const [one, other] = await Item.create([1, 2].map(() => ({ ...data(), title: 'draft' })));
    one.lines.push({ text: 'b' });
    await one.set({ title: 'a', meta: { note: 'b' } }).save();
    other.lines.push({ text: 'b' });
    await Item.bulkSave([new Item(data()), other.set({ title: 'a' })]);
  };
  expect(await warningsOf(saves)).toEqual([]);
  expect((await stored('no')).sort()).toEqual([1, 2, 3]);
});

test('a history model that was made from a clone is told to use a schema without the plugin', async () => {
  const Item = await compile(schemaWith({ field: 'no' }));
  const History = await compile(Item.schema.clone(), 'History');
  await expect(History.create((await Item.create({})).toObject())).rejects.toEqual(
    failure('EXPLICIT_VALUE', /schema without the plugin/),
  );
});

test('so is a compiled model that embeds the schema', async () => {
  const schema = new Schema({ title: String });
  await compile(new Schema({ copy: schema }), 'History');
  expect(() => schema.plugin(autoIncrement, { field: 'no' })).toThrow(
    failure('INVALID_OPTION', /"History" only keeps copies.*schema without the plugin/),
  );
});
