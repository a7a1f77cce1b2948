import mongoose, { Schema } from 'mongoose';
import { autoIncrement, sequenceOf } from '../../lib';
import {
  collection,
  commandsOf,
  compile,
  connect,
  COUNTERS,
  counters,
  db,
  failCommand,
  modelWith,
  schemaWith,
  stored,
  URI,
} from '../support/database';
import { failure } from '../support/values';

describe('new documents', () => {
  test('save, create and insertOne count from 1', async () => {
    const Item = await modelWith({ field: 'no' });
    const saved = await new Item().save();
    const created = await Item.create({});
    const inserted = await Item.insertOne({});
    expect([saved.no, created.no, inserted.no]).toEqual([1, 2, 3]);
    expect(await stored('no')).toEqual([1, 2, 3]);
  });

  test.each([
    [{ type: 'string' }, ['1', '2', '3']],
    [{ type: 'bigint' }, [1n, 2n, 3n]],
    [{ start: 1000, step: 10 }, [1000, 1010, 1020]],
    [{ start: 0 }, [0, 1, 2]],
    [{ start: -1 }, [-1, 0, 1]],
    [{ start: 3, step: -2 }, [3, 1, -1]],
  ])('%o gives %o', async (options, expected) => {
    const Item = await modelWith({ field: 'no', ...options });
    const items = await Item.create([{}, {}, {}]);
    expect(items.map(({ no }) => no)).toEqual(expected);
    expect((await Item.find()).map(({ no }) => no).sort()).toEqual([...expected].sort());
  });

  test.each([
    [String, '1'],
    [Number, 1],
    [BigInt, 1n],
  ])('the type follows a path declared as %p', async (type, expected) => {
    const Item = await modelWith({ field: 'no' }, { no: type });
    expect((await Item.create({})).no).toBe(expected);
  });

  test('validation off still numbers', async () => {
    const Item = await modelWith({ field: 'no' });
    expect((await new Item().save({ validateBeforeSave: false })).no).toBe(1);
  });

  test('failed validation and a bare validate() use no number', async () => {
    const Item = await modelWith({ field: 'no' }, { title: { type: String, required: true } });
    await expect(Item.create({})).rejects.toThrow('validation failed');
    await new Item({ title: 'a' }).validate();
    expect((await Item.create({ title: 'a' })).no).toBe(1);
  });

  test('hooks after the plugin see the value, and those before it do not', async () => {
    const seen = [];
    const schema = new Schema({ no: Number });
    schema.pre('save', function () {
      seen.push(this.no);
    });
    schema.plugin(autoIncrement, { field: 'no' });
    schema.pre('save', function () {
      seen.push(this.no);
    });
    await (await compile(schema)).create({});
    expect(seen).toEqual([undefined, 1]);
  });

  test('saved again after a failed write, a document keeps its number', async () => {
    const Item = await modelWith(
      { field: 'no', explicit: 'reject' },
      { title: { type: String, unique: true } },
    );
    await Item.create({ title: 'a' });
    const item = new Item({ title: 'a' });
    await expect(item.save()).rejects.toMatchObject({ code: 11000 });
    await item.set('title', 'b').save();
    expect(await stored('no')).toEqual([1, 2]);
  });

  test('saved again in another scope after a failed write, it draws there', async () => {
    const Item = await modelWith(
      { field: 'no', scope: 'tenant' },
      { tenant: String, title: { type: String, unique: true } },
    );
    await Item.create({ title: 'a', tenant: 'x' });
    const item = new Item({ title: 'a', tenant: 'x' });
    await expect(item.save()).rejects.toMatchObject({ code: 11000 });
    await item.set({ title: 'b', tenant: 'y' }).save();
    expect(await stored('no')).toEqual([1, 1]);
  });

  test('a counter that fails fails the save, and no document is written', async () => {
    const Item = await modelWith({ field: 'no' });
    await failCommand({ failCommands: ['findAndModify'], errorCode: 13 });
    await expect(Item.create({})).rejects.toMatchObject({ name: 'MongoServerError', code: 13 });
    expect(await stored('no')).toEqual([]);
    expect((await Item.create({})).no).toBe(1);
  });

  test('a counter that gives no answer ends in TIMEOUT', async () => {
    const Item = await modelWith({ field: 'no', timeoutMS: 100 });
    await failCommand({ failCommands: ['findAndModify'], blockConnection: true, blockTimeMS: 600 });
    await expect(Item.create({})).rejects.toEqual(failure('TIMEOUT', /items\.no.*seed\(\)/));
    expect(await stored('no')).toEqual([]);
  });
});

describe('stored documents', () => {
  test('saving one changes no number and sends no counter command', async () => {
    const Item = await modelWith({ field: 'no', scope: 'tenant' }, { tenant: String });
    const created = await Item.create({ tenant: 'a' });
    const copies = [created, await Item.findOne(), await Item.findOne().select('title')];
    const commands = await commandsOf(async () => {
      for (const [index, copy] of copies.entries()) await copy.set('title', `${index}`).save();
    }, COUNTERS);
    expect(commands).toEqual([]);
    expect(await stored('no')).toEqual([1]);
  });

  test('one without a number stays without', async () => {
    const Item = await modelWith({ field: 'no' });
    await collection().insertOne({ title: 'old' });
    await (await Item.findOne()).set('title', 'edited').save();
    expect(await stored('no')).toEqual([undefined]);
  });

  test('saving one with another value moves the counter past it', async () => {
    const Item = await modelWith({ field: 'no', explicit: 'keep' });
    await (await Item.create({})).set('no', 50).save();
    expect((await Item.create({})).no).toBe(51);
  });

  test.each([undefined, 'tenant'])(
    'with renumber: false, it takes its number to another scope, whose counter passes it (select: %s)',
    async (select) => {
      const Item = await modelWith(
        { field: 'no', explicit: 'keep', scope: 'tenant' },
        { tenant: String },
      );
      await Item.create([{ tenant: 'a', no: 7 }, { tenant: 'b' }]);
      await (
        await Item.findOne({ tenant: 'a' }, select)
      )
        .set('tenant', 'b')
        .save({ renumber: false });
      await Item.create({ tenant: 'b' });
      expect((await stored('no')).sort()).toEqual([1, 7, 8]);
    },
  );
});

describe('explicit values', () => {
  test("'keep' keeps it, and goes on from the next step past it", async () => {
    const Item = await modelWith({ field: 'no', explicit: 'keep', start: 1000, step: 10 });
    for (const no of [1234, undefined, 5, undefined]) await Item.create({ no });
    expect(await stored('no')).toEqual([1234, 1240, 5, 1250]);
  });

  test("0 is a value; null and '' are not", async () => {
    const Item = await modelWith({ field: 'no', explicit: 'keep', type: 'string' });
    for (const no of [0, null, '']) await Item.create({ no });
    expect(await stored('no')).toEqual(['0', '1', '2']);
  });

  test('an unreadable one is kept and moves nothing', async () => {
    const Item = await modelWith({ field: 'no', explicit: 'keep', type: 'string' });
    for (const no of ['legacy', undefined]) await Item.create({ no });
    expect(await stored('no')).toEqual(['legacy', '1']);
  });

  test('a low one does not stop a new counter from being seeded', async () => {
    const Item = await modelWith({ field: 'no', explicit: 'keep' });
    await collection().insertOne({ no: 90 });
    for (const no of [3, undefined]) await Item.create({ no });
    expect(await stored('no')).toEqual([90, 3, 91]);
  });

  test("'overwrite' replaces it, and 'reject' refuses it", async () => {
    const Item = await modelWith([
      { field: 'a', explicit: 'overwrite' },
      { field: 'b', explicit: 'reject' },
    ]);
    expect((await Item.create({ a: 99 })).a).toBe(1);
    await expect(Item.create({ b: 0 })).rejects.toEqual(failure('EXPLICIT_VALUE', /items\.b/));
    expect(await stored('b')).toEqual([1]);
  });
});

describe('fields', () => {
  test.each([
    ['a new schema', () => schemaWith({ field: 'id' })],
    ['a clone', () => schemaWith({ field: 'id' }).clone()],
    [
      'a schema that was compiled before',
      () =>
        db.connection
          .model('Plain', new Schema({}))
          .schema.clone()
          .plugin(autoIncrement, { field: 'id' }),
    ],
    ['a schema that it was added to', () => new Schema({}).add(schemaWith({ field: 'id' }))],
  ])('id hides the virtual, on %s', async (_, make) => {
    const item = await (await compile(make())).create({});
    expect([
      item.id,
      item.toJSON({ virtuals: true }).id,
      item.toObject({ getters: true }).id,
    ]).toEqual([1, 1, 1]);
  });

  test.each([{}, { _id: Number }, { _id: { type: Number, required: true } }])(
    '_id, declared in way %#',
    async (paths) => {
      const Item = await modelWith({ field: '_id' }, paths);
      await Item.create([{}, {}]);
      expect((await Item.findById(2))._id).toBe(2);
    },
  );

  test('a nested path', async () => {
    const Item = await modelWith({ field: 'meta.no' }, { meta: { by: String } });
    await Item.create({ meta: { by: 'a' } });
    await Item.create({});
    expect(await stored('meta')).toEqual([{ by: 'a', no: 1 }, { no: 2 }]);
  });

  test('required, immutable and unique keep working', async () => {
    const no = { type: Number, required: [true, 'no is needed'], immutable: true, unique: true };
    const Item = await modelWith({ field: 'no', explicit: 'keep' }, { no, other: Number });
    const item = await Item.create({});
    await item.set('no', 5).save();
    expect(await stored('no')).toEqual([1]);
    await expect(Item.create({ no: 1 })).rejects.toMatchObject({ code: 11000 });
    await collection().insertOne({ title: 'old' });
    await expect((await Item.findOne({ title: 'old' })).validate()).rejects.toThrow('no is needed');
  });

  test('two sequences count apart, and one can be scoped by the other', async () => {
    const Item = await modelWith([
      { field: 'a', start: 5 },
      { field: 'b', scope: 'a', format: '{a}.{seq}' },
    ]);
    await Item.create({});
    await Item.insertMany([{}]);
    expect(await stored('b')).toEqual(['5.1', '6.1']);
  });
});

describe('scopes', () => {
  test('each combination counts on its own; missing and null are one scope', async () => {
    const Item = await modelWith(
      { field: 'no', scope: ['a', 'b.c'] },
      { a: String, b: { c: Number } },
    );
    const rows = [
      { a: 'x', b: { c: 1 } },
      { a: 'x', b: { c: 2 } },
      { a: 'x', b: { c: '1' } },
      {},
      { a: null },
      { a: 'null' },
      { a: '' },
    ];
    for (const row of rows) await Item.create(row);
    expect(await stored('no')).toEqual([1, 1, 2, 1, 2, 1, 1]);
  });

  test('a hex string, an ObjectId and a populated document are one scope', async () => {
    const Tenant = await compile(new Schema({}), 'Tenant');
    const Item = await modelWith(
      { field: 'no', scope: 'tenant' },
      { tenant: { type: Schema.Types.ObjectId, ref: 'Tenant' } },
    );
    const tenant = await Tenant.create({});
    for (const value of [tenant.id, tenant._id, tenant]) await Item.create({ tenant: value });
    await Item.insertMany([{ tenant: tenant.id }], { lean: true });
    expect(await stored('no')).toEqual([1, 2, 3, 4]);
    expect(await sequenceOf(Item).next({ scope: { tenant } })).toBe(5);
  });

  test('a scope that a later hook changes fails the save', async () => {
    const schema = schemaWith({ field: 'no', scope: 'tenant' }, { tenant: String });
    schema.pre('save', function () {
      this.set('tenant', 'late');
    });
    await expect((await compile(schema)).create({})).rejects.toEqual(
      failure('UNSUPPORTED', /Register the plugin after/),
    );
    expect(await stored('no')).toEqual([]);
  });
});

describe('models and connections', () => {
  test("discriminators share their base's sequence, on every path", async () => {
    const Item = await modelWith({ field: 'id' });
    const Book = Item.discriminator('Book', new Schema({ isbn: String }));
    const Film = Item.discriminator('Film', schemaWith({ field: 'id' }));
    await Item.create({});
    expect((await Book.create({})).toJSON({ virtuals: true }).id).toBe(2);
    await Film.create({});
    await Book.insertMany([{}]);
    await Item.insertMany([{ __t: 'Film' }]);
    await Book.updateOne({ isbn: 'x' }, { title: 't' }, { upsert: true });
    expect(await stored('id')).toEqual([1, 2, 3, 4, 5, 6]);
  });

  test('a sequence on one discriminator numbers only its documents, through the base too', async () => {
    const Item = await compile(new Schema({ title: String }));
    const Book = Item.discriminator('Book', schemaWith({ field: 'no' }));
    await Book.init();
    await Book.create({});
    await Item.insertMany([{}, { __t: 'Book' }]);
    await Item.insertMany([{ __t: 'Book' }], { lean: true });
    await Item.bulkWrite([{ insertOne: { document: { __t: 'Book' } } }]);
    await Item.updateOne({ __t: 'Book', title: 'new' }, { title: 'new' }, { upsert: true });
    await Item.bulkSave([new Book(), new Item()]);
    expect(await stored('no')).toEqual([1, undefined, 2, 3, 4, 5, 6, undefined]);
  });

  test('one schema counts in the database of the model that saves', async () => {
    const schema = schemaWith({ field: 'no' });
    const others = [db.connection.useDb(`${db.name}_a`), await connect({ dbName: `${db.name}_b` })];
    const models = await Promise.all(
      [db.connection, ...others].map((connection) => compile(schema, 'Item', connection)),
    );
    for (const expected of [1, 2]) {
      const items = await Promise.all(models.map((Model) => Model.create({})));
      expect(items.map(({ no }) => no)).toEqual([expected, expected, expected]);
    }
    await Promise.all(others.map((connection) => connection.dropDatabase()));
  });

  test('a model that is looked up on another connection counts there', async () => {
    const base = new mongoose.Mongoose();
    base.model('Item', new base.Schema({}).plugin(autoIncrement, { field: 'no' }));
    const Item = (await connect({}, base)).model('Item', base.model('Item').schema);
    await Item.create({});
    await Item.insertMany([{}]);
    expect(await counters()).toEqual({ 'items.no': 2 });
  });

  test('one model for two collections has a counter for each', async () => {
    const Item = await modelWith({ field: 'no' });
    const Archive = db.connection.model('Item', undefined, 'archive');
    await Item.create({});
    await Archive.create({});
    await Archive.insertMany([{}]);
    await Archive.updateOne({ title: 'a' }, { title: 'a' }, { upsert: true });
    expect(await counters()).toEqual({ 'items.no': 1, 'archive.no': 3 });
  });

  test('writes made before connecting wait for the connection', async () => {
    const connection = mongoose.createConnection();
    db.connections.push(connection);
    const Item = connection.model('Item', schemaWith({ field: 'no' }));
    await collection().insertOne({ no: 10 });
    const writes = [
      Item.create({}),
      Item.insertMany([{}]),
      Item.updateOne({ title: 'a' }, { title: 'a' }, { upsert: true }).exec(),
      sequenceOf(Item).seed(),
    ];
    await new Promise(setImmediate);
    await connection.openUri(URI, { dbName: db.name });
    await Promise.all([...writes, Item.init()]);
    expect((await stored('no')).sort()).toEqual([10, 11, 12, 13]);
  });

  test('a schema that is evaluated twice goes on counting', async () => {
    await (await modelWith({ field: 'no' })).create({});
    db.connection.deleteModel('Item');
    expect((await (await modelWith({ field: 'no' })).create({})).no).toBe(2);
  });

  test('a dropped database starts again', async () => {
    const Item = await modelWith({ field: 'no' });
    await Item.create([{}, {}]);
    await db.connection.dropDatabase();
    expect((await Item.create({})).no).toBe(1);
  });

  test('as a global plugin, beside sanitizeFilter and a model named Counter', async () => {
    const base = new mongoose.Mongoose({ sanitizeFilter: true });
    base.plugin(autoIncrement, { field: 'no' });
    const connection = await connect({}, base);
    const Item = await compile(new base.Schema({}), 'Item', connection);
    const Counter = await compile(new base.Schema({}), 'Counter', connection);
    await Promise.all([Item.create([{}, {}]), Counter.create({})]);
    await sequenceOf(Item).seed();
    expect(await collection(COUNTERS).find().sort('_id').toArray()).toEqual([
      { _id: 'counters.no', last: 1, first: 1 },
      { _id: 'items.no', last: 2, first: 1 },
    ]);
  });

  test('name and counterCollection say where the counter is', async () => {
    await (await modelWith({ field: 'no', name: 'tickets', counterCollection: 'seqs' })).create({});
    expect(await counters('seqs')).toEqual({ tickets: 1 });
  });
});
