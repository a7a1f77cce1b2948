// Each test takes away a private part of Mongoose that lib/seams uses. The write must then fail.
import mongoose, { Schema } from 'mongoose';
import { autoIncrement, sequenceOf } from '../../lib';
import { compile, connect, counters, db, modelWith, schemaWith, stored } from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { failure } from '../support/values';

const CHANGED = failure('UNSUPPORTED', /Mongoose \d.* has changed.*Upgrade/);
const model = (options = {}) => modelWith({ field: 'no', ...options }, { key: String });
const SAVE_KEY = (Model) =>
  Object.getOwnPropertySymbols(Model.prototype).find(
    ({ description }) => description === 'mongoose#Model#collection',
  );
const bypass = (owner, key, value) =>
  Object.defineProperty(owner, key, { get: () => value, set() {} });

afterEach(() => jest.restoreAllMocks());

test.each(Object.entries(INSERT_PATHS))(
  '%s fails if it reaches the collection another way',
  async (_, insert) => {
    const Item = await model();
    await insert(Item, [{ title: 'seen' }]);
    bypass(Item, '$__collection', Item.collection);
    bypass(Item.Query.prototype, 'mongooseCollection', Item.collection);
    bypass(Item.prototype, SAVE_KEY(Item), Item.collection);
    await expect(insert(Item, [{ title: 'unseen' }])).rejects.toEqual(CHANGED);
  },
);

describe('compiling', () => {
  /** Compiles as a Mongoose would that changes each new model in this way. */
  async function compileChanged(change) {
    const schema = schemaWith({ field: 'no' });
    const { _applyQueryMiddleware: original } = mongoose.Model;
    jest.spyOn(mongoose.Model, '_applyQueryMiddleware').mockImplementation(function () {
      change(this);
      return original.call(this);
    });
    return compile(schema);
  }

  test.each([
    ['$__collection', (Model) => delete Model.$__collection],
    [
      'mongooseCollection',
      (Model) => bypass(Model.Query.prototype, 'mongooseCollection', undefined),
    ],
    ["save's collection", (Model) => delete Model.prototype[SAVE_KEY(Model)]],
    ['buildBulkWriteOperations', (Model) => (Model.buildBulkWriteOperations = undefined)],
  ])('fails without %s', async (_, change) => {
    await expect(compileChanged(change)).rejects.toEqual(CHANGED);
  });

  test.each([
    ['Model.compile', (schema) => (schema.base = { ...mongoose, version: '9', Model: {} })],
    ["the schema's list of hooks", (schema) => (schema.s.hooks.execPreSync = undefined)],
  ])('the plugin fails without %s', (_, change) => {
    const schema = new Schema({});
    change(schema);
    expect(() => schema.plugin(autoIncrement, { field: 'id' })).toThrow(CHANGED);
  });

  test.each(Object.entries(INSERT_PATHS))(
    'if Model.compile is passed by, %s writes nothing',
    async (_, insert) => {
      const schema = schemaWith({ field: 'no' }, { key: String });
      const hidden = jest.spyOn(schema.s.hooks, 'execPreSync').mockImplementation(() => {});
      const Item = await compile(schema);
      hidden.mockRestore();
      await expect(insert(Item, [{ title: 'a' }])).rejects.toEqual(CHANGED);
      expect(await stored('no')).toEqual([]);
    },
  );
});

test('insertMany writes nothing if its objects come from documents in another way', async () => {
  const Item = await model();
  for (const method of ['toObject', '$toObject', '$__toObjectShallow'])
    delete Item.prototype[method];
  await expect(Item.insertMany([{}])).rejects.toEqual(CHANGED);
  expect(await stored('no')).toEqual([]);
});

test('without the options of the running save, it fails', async () => {
  const Item = await model();
  const doc = new Item();
  bypass(doc.$__, 'saving', undefined);
  await expect(doc.save()).rejects.toEqual(CHANGED);
});

test("without the driver's topology, the server is asked what it is", async () => {
  const Item = await model();
  const client = db.connection.getClient();
  const withoutTopology = new Proxy(client, {
    get: (_, key) => (key === 'topology' ? undefined : client[key]?.bind?.(client)),
  });
  jest.spyOn(db.connection, 'getClient').mockReturnValue(withoutTopology);
  expect(await sequenceOf(Item).next()).toBe(1);
  expect(db.commands.at(-1).command.writeConcern).toEqual({ w: 'majority' });
});

test('without the ambient session, a gapless save fails', async () => {
  const base = new mongoose.Mongoose().set('transactionAsyncLocalStorage', true);
  const connection = await connect({}, base);
  const Item = await compile(
    new base.Schema({}).plugin(autoIncrement, { field: 'id', gapless: true }),
    'Item',
    connection,
  );
  jest.spyOn(base.transactionAsyncLocalStorage, 'getStore').mockReturnValue(undefined);
  await expect(connection.transaction(() => Item.create({}))).rejects.toEqual(
    failure('TRANSACTION_REQUIRED'),
  );
  expect(await counters()).toEqual({});
});

test("without a transaction's identity, a gapless draw fails", async () => {
  const sequence = sequenceOf(await model({ gapless: true }));
  const session = { inTransaction: () => true };
  await expect(sequence.next({ session })).rejects.toEqual(CHANGED);
});
