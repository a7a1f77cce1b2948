import { sequenceOf } from '../../lib';
import {
  collection,
  compile,
  connect,
  db,
  failCommand,
  modelWith,
  schemaWith,
} from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { runNode } from '../support/processes';
import { warning, warningsOf } from '../support/values';

const indexNames = async () => (await collection().indexes()).map(({ name }) => name);

test.each([5, '5'])('%p collides within a scope, and look-ups of it use the index', async (no) => {
  await modelWith({ field: 'no', scope: 'tenant' }, { tenant: String });
  await collection().insertMany([
    { tenant: 'a', no },
    { tenant: 'b', no },
  ]);
  await expect(collection().insertOne({ tenant: 'a', no })).rejects.toMatchObject({ code: 11000 });
  const { queryPlanner } = await collection().find({ tenant: 'a', no }).explain();
  expect(JSON.stringify(queryPlanner.winningPlan)).toContain('nextval_tenant_no');
});

test('unnumbered documents never collide', async () => {
  await modelWith({ field: 'no' });
  const blanks = [{}, {}, { no: null }, { no: null }, { no: '' }, { no: '' }];
  expect((await collection().insertMany(blanks)).insertedCount).toBe(6);
});

test.each([
  [{ field: 'no', index: false }, {}, []],
  [{ field: '_id' }, {}, []],
  [{ field: 'no', cycle: true, end: 5 }, {}, []],
  [{ field: 'lines.no' }, { lines: [{ text: String }] }, []],
  [{ field: 'no' }, { no: { type: Number, unique: true } }, ['no_1']],
  [{ field: 'no' }, { no: { type: Number, index: true } }, ['no_1', 'nextval_no']],
])('case %#: %j has the right indexes', async (options, paths, expected) => {
  await modelWith(options, paths);
  expect(await indexNames()).toEqual(['_id_', ...expected]);
});

test('an index that is declared after the plugin counts too', async () => {
  const schema = schemaWith({ field: 'no', scope: 'tenant' }, { tenant: String });
  await compile(schema.index({ tenant: 1, no: -1 }, { unique: true }));
  expect(await indexNames()).toEqual(['_id_', 'tenant_1_no_-1']);
});

test('syncIndexes leaves it in place', async () => {
  const Item = await modelWith({ field: 'no' });
  expect(await Item.syncIndexes()).toEqual([]);
  expect(await indexNames()).toEqual(['_id_', 'nextval_no']);
});

const indexStateOf = async (Model) => (await sequenceOf(Model).audit()).index;

test('a build that fails warns once, with the command that mends it, and audit shows it', async () => {
  await collection().insertMany([{ no: 1 }, { no: 1 }]);
  let Item;
  const warnings = await warningsOf(async () => {
    Item = db.connection.model('Item', schemaWith({ field: 'no' }));
    await expect(Item.init()).rejects.toMatchObject({ code: 11000 });
    await expect(Item.createIndexes()).rejects.toMatchObject({ code: 11000 });
  });
  expect(warnings).toEqual([warning('NEXTVAL_NO_INDEX', /E11000.*mongoose-nextval index/)]);
  expect(await indexStateOf(Item)).toBe('missing');
  await sequenceOf(Item).repair({ keepOldIn: 'old' });
  await Item.createIndexes();
  expect(await indexStateOf(Item)).toBe('ok');
});

test('audit shows an index that secondaryPreferred kept from being built', async () => {
  const connection = await connect({ readPreference: 'secondaryPreferred' });
  expect(await indexStateOf(await compile(schemaWith({ field: 'no' }), 'Item', connection))).toBe(
    'missing',
  );
});

test.each(['create', 'insertMany', 'updateOne', 'bulkWrite'])(
  'an index from before a scope was added is named in the error of %s, and audit shows it',
  async (name) => {
    await (await modelWith({ field: 'no' })).create({});
    const Item = await compile(
      schemaWith({ field: 'no', scope: 'title' }, { key: String }),
      'item',
    );
    await expect(INSERT_PATHS[name](Item, [{ title: 'new' }])).rejects.toMatchObject({
      code: 11000,
      message: expect.stringMatching(/lacks "title".*item\.collection\.dropIndex\('nextval_no'\)/),
    });
    expect(await indexStateOf(Item)).toBe('stale');
    await collection().dropIndex('nextval_no');
    expect(await indexStateOf(Item)).toBe('ok');
  },
);

test('a time-series collection, which can have no unique index, gets none', async () => {
  const Item = await modelWith({ field: 'no' }, { at: Date }, { timeseries: { timeField: 'at' } });
  expect((await Item.create({ at: new Date() })).no).toBe(1);
  await collection().drop();
});

test('a script that disconnects while the index is being built gets no warning', async () => {
  await failCommand({ failCommands: ['createIndexes'], blockConnection: true, blockTimeMS: 500 });
  const script = `
    const mongoose = require('mongoose');
    const { autoIncrement } = require('./dist');
    const schema = new mongoose.Schema({});
    for (const field of ['a', 'b']) schema.plugin(autoIncrement, { field });
    const Item = mongoose.model('Item', schema);
    Item.once('index-single-start', () => setTimeout(() => mongoose.disconnect(), 100));
    Item.on('index-single-done', (error) => error && console.log(error.name));
    mongoose.connect(process.env.MONGODB_URI, { appName: '${db.name}' });`;
  expect(await runNode(['-e', script])).toEqual({
    code: 0,
    stdout: expect.stringMatching(/Error/),
    stderr: '',
  });
});
