import { collection, compile, modelWith, schemaWith } from '../support/database';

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
