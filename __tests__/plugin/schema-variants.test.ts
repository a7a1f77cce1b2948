// What applications do to their schemas and models, crossed with every insert path.
import mongoose, { Schema } from 'mongoose';
import { autoIncrement, sequenceOf } from '../../lib';
import { collection, compile, connect, db, schemaWith, stored } from '../support/database';
import { DOCUMENT_PATHS, INSERT_PATHS } from '../support/insert-paths';

const NO = { field: 'no' };
const plain = () => new Schema({ title: String, key: String });
const numbered = () => schemaWith(NO, { key: String });
const after = (change) => () => {
  const schema = numbered();
  change(schema);
  return compile(schema);
};

async function inOwnMongoose(setUp) {
  const base = new mongoose.Mongoose();
  const connection = await connect({}, base);
  const schema = setUp(new base.Schema({ title: String, key: String }), base, connection);
  return compile(schema, 'Item', connection);
}

const HABITS = {
  'assigned statics': after((schema) => (schema.statics = { hello: () => 'hello' })),
  'assigned methods': after((schema) => (schema.methods = { hello: () => 'hello' })),
  'assigned query helpers': after((schema) => (schema.query = {})),
  'a static named init': after((schema) =>
    schema.static('init', async function () {
      await this.createIndexes();
    }),
  ),
  'a toObject method that copies': after((schema) =>
    schema.method('toObject', function (options) {
      return { ...mongoose.Document.prototype.toObject.call(this, options) };
    }),
  ),
  loadClass: after((schema) =>
    schema.loadClass(
      class {
        static hello() {}
        greet() {}
      },
    ),
  ),
  'a model class': () => compile(numbered(), class Item extends mongoose.Model {}),
  'a subclass of the model': async () => {
    const Item = await compile(numbered());
    return class extends Item {};
  },
  "a tenant plugin's subclass, whose db is a wrapper": async () => {
    const Item = await compile(numbered());
    const wrapper = Object.create(Item.db, { model: { value: (name) => Item.db.model(name) } });
    return Object.defineProperty(class extends Item {}, 'db', { value: wrapper });
  },
  'a clone with assigned statics': () =>
    compile(Object.assign(numbered().clone(), { statics: {} })),
  'a clone of a compiled schema': async () =>
    compile((await compile(numbered(), 'First')).schema.clone()),
  'a schema that it was added to': () =>
    compile(Object.assign(plain().add(numbered()), { statics: {} })),
  recompileSchema: async () => {
    const Item = await compile(numbered());
    Item.recompileSchema();
    return Item;
  },
  'a global plugin': () =>
    inOwnMongoose((schema, base) => base.plugin(autoIncrement, NO) && schema),
  'a connection plugin': () =>
    inOwnMongoose((schema, _, connection) => connection.plugin(autoIncrement, NO) && schema),
  'a global plugin that assigns statics': () =>
    inOwnMongoose((schema, base) => {
      base.set('cloneSchemas', true).plugin((other) => (other.statics = {}));
      return schema.plugin(autoIncrement, NO);
    }),
};

describe.each(Object.entries(HABITS))('%s', (_, make) => {
  test('numbers by every path, and has its index', async () => {
    const Item = await make();
    const expected = [];
    for (const [title, insert] of Object.entries(INSERT_PATHS)) {
      await insert(Item, [{ title }]);
      expected.push({ title, no: expected.length + 1 });
    }
    expect(await collection().find().toArray()).toMatchObject(expected);
    expect((await collection().indexes()).map(({ name }) => name)).toEqual(['_id_', 'nextval_no']);
  });
});

test.each([
  ['a numbered Number', { field: '_id' }, {}, {}],
  ['a numbered String', { field: '_id', format: 'U{seq}' }, {}, {}],
  ['a numbered BigInt', { field: '_id', type: 'bigint' }, {}, {}],
  ['a String', NO, { _id: String }, { _id: 'ann' }],
  ['an ObjectId', NO, {}, {}],
  ['a Date', NO, { _id: Date }, { _id: new Date(0) }],
  ['a UUID', NO, { _id: Schema.Types.UUID }, { _id: '09190f70-3d30-11e5-8814-0f4df9a59c41' }],
])(
  'a document whose _id is %s serves as a reference, by every path',
  async (_, options, paths, data) => {
    const User = await compile(schemaWith(options, paths), 'User');
    const author = await User.create(data);
    const reference = { type: User.schema.path('_id').instance, ref: 'User' };
    const posts = (name, sequences) =>
      compile(schemaWith(sequences, { key: String, author: reference }), name);
    const [Item, Plain] = [await posts('Item', NO), await posts('Plain', [])];
    // Mongoose itself can't cast some of these, so a failure must only be the same one.
    for (const [title, insert] of Object.entries(INSERT_PATHS).filter(
      ([name]) => !/lean|pipeline/.test(name),
    )) {
      const outcomeOn = (Model) =>
        insert(Model, [{ title, author }]).then(
          () => 'stored',
          ({ name }) => name,
        );
      expect(await outcomeOn(Item)).toBe(await outcomeOn(Plain));
    }
    expect(await stored('author')).toEqual(await stored('author', 'plains'));
    expect(await stored('no')).not.toContain(undefined);
  },
);

test("a model's schema that is also embedded is numbered there, and leaves the parent its index", async () => {
  const Line = await compile(schemaWith(NO), 'Line');
  const Item = await compile(schemaWith(NO, { key: String, line: Line.schema }));
  const paths = Object.entries(INSERT_PATHS).filter(([name]) => !/pipeline|filter/.test(name));
  for (const [title, insert] of paths) await insert(Item, [{ title, line: { title } }]);
  expect(await stored('line.no')).toEqual(paths.map((_, index) => index + 1));
  expect((await collection().indexes()).map(({ key }) => key)).toEqual([{ _id: 1 }, { no: 1 }]);
});

test.each(Object.entries(DOCUMENT_PATHS))(
  '%s numbers subdocuments in maps, embedded discriminators and recursive schemas',
  async (_, insert) => {
    const event = new Schema({}, { discriminatorKey: 'kind' });
    const node = schemaWith(NO);
    node.add({ children: [node] });
    const schema = new Schema({
      byName: { type: Map, of: schemaWith(NO) },
      events: [event],
      tree: node,
    });
    schema.path('events').discriminator('Click', schemaWith(NO));
    const tree = { title: 'a', children: [{ title: 'b' }, { title: 'c' }] };
    const events = [{ kind: 'Click' }, {}, { kind: 'Click' }];
    await insert(await compile(schema), [{ byName: { a: { title: 'a' } }, events, tree }]);
    const [data] = await collection().find().toArray();
    const numbers = [data.byName.a, ...data.events, data.tree, ...data.tree.children].map(
      ({ no }) => no,
    );
    expect(numbers).toEqual([1, 1, undefined, 2, 1, 1, 2]);
    expect(tree.children[0]).toEqual({ title: 'b' });
  },
);

test('a discriminator without its base hooks still shares the sequence', async () => {
  const Item = await compile(numbered());
  const Book = Item.discriminator('Book', new Schema({}), { mergeHooks: false });
  await Book.create({});
  await Book.insertMany([{}]);
  expect(await stored('no')).toEqual([1, 2]);
});

test('a model that moves to another connection counts there', async () => {
  const Item = await compile(numbered());
  await Item.create({});
  const other = db.connection.useDb(`${db.name}_moved`);
  Item.useConnection(other);
  expect([(await Item.create({})).no, (await Item.insertMany([{}]))[0].no]).toEqual([1, 2]);
  await other.dropDatabase();
});

test.each(Object.entries(INSERT_PATHS))(
  '%s numbers discriminators that are classes',
  async (_, insert) => {
    class Vehicle extends mongoose.Model {}
    class Car extends Vehicle {}
    class Van extends mongoose.Model {}
    await compile(schemaWith({ field: 'no' }, { key: String }), Vehicle as never);
    for (const kind of [Car, Van])
      await Vehicle.discriminator(kind as never, new mongoose.Schema({})).init();
    for (const Model of [Vehicle, Car, Van]) await insert(Model, [{ title: 'a' }]);
    expect(await stored('no', 'vehicles')).toEqual([1, 2, 3]);
    expect(await sequenceOf(Car).next()).toBe(4);
  },
);

test('toJSONSchema() has a required field as it would without the plugin', async () => {
  const paths = {
    no: { type: Number, required: true },
    maybe: { type: Number, required: () => true },
  };
  const schema = schemaWith([NO, { field: 'maybe' }], paths);
  const plain = new Schema({ title: String, ...paths });
  const expected = plain.toJSONSchema();
  expect(expected.required).toContain('no');
  for (const one of [schema, schema.clone().clone()]) expect(one.toJSONSchema()).toEqual(expected);
  for (const one of [schema, plain]) one.path('no').required(false);
  expect(schema.toJSONSchema()).toEqual(plain.toJSONSchema());
});
