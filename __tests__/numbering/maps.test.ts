// Subdocuments in a Map share one counter.
import { Schema } from 'mongoose';
import { sequenceOf } from '../../lib';
import { collection, compile, counters, modelWith, schemaWith, stored } from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { all } from '../support/values';

const mapOf = (of) => ({ type: Map, of });
const withMap = (options = {}, paths = {}) =>
  compile(
    new Schema({
      key: String,
      title: String,
      org: String,
      m: mapOf(schemaWith({ field: 'no', ...options }, paths)),
    }),
  );
const numbersIn = (map) => Object.values(map).map(({ no }) => no);

test.each(Object.entries(INSERT_PATHS).filter(([name]) => !/pipeline|filter/.test(name)))(
  '%s counts past the values under all keys',
  async (_, insert) => {
    const Item = await withMap();
    await collection().insertMany([
      { m: { x: { no: 4 }, y: { no: 10 } } },
      { m: null },
      { m: 'damaged' },
      {},
    ]);
    await insert(Item, [{ m: { 7: { title: 'a' }, b: { title: 'b' }, c: { title: 'c' } } }]);
    expect(numbersIn((await stored('m')).at(-1))).toEqual([11, 12, 13]);
    expect(await counters()).toEqual({ 'items.m.$*.no': 13 });
  },
);

test('a stored document keeps its numbers, and a new key gets the next', async () => {
  const Item = await withMap({ name: 'shared' });
  await Item.create({ m: { a: {}, b: {} } });
  const item = await Item.findOne();
  item.m.get('a').title = 'edited';
  item.m.set('c', {});
  await item.save();
  await Item.updateOne({}, { 'm.d': { title: 'd' }, 'm.b.title': 'edited' });
  expect(numbersIn((await stored('m'))[0])).toEqual([1, 2, 3, 4]);
});

test("scopes and periods are seeded from the subdocument's and the parent's paths", async () => {
  const options = {
    scope: ['$parent.org', 'kind'],
    format: '{YYYY}-{seq}',
    reset: 'year',
    dateField: 'at',
  };
  const Item = await withMap(options, { kind: String, at: Date });
  await collection().insertMany([
    {
      org: 'north',
      m: {
        x: { kind: 'a', no: '2026-4' },
        y: { kind: 'b', no: '2026-8' },
        z: { kind: 'a', no: '2025-50' },
      },
    },
    { org: 'south', m: { x: { kind: 'a', no: '2026-90' } } },
  ]);
  const at = '2026-06-01';
  await Item.create({ org: 'north', m: { p: { kind: 'a', at }, q: { kind: 'b', at } } });
  expect(numbersIn((await stored('m'))[2])).toEqual(['2026-5', '2026-9']);
});

test('the routines read all keys', async () => {
  const Item = await withMap({ when: ({ title }) => title });
  await collection().insertMany([
    { m: { a: { no: 1 }, b: { no: 4 } } },
    { m: { c: { no: 4 }, d: { title: 'due' }, e: {} } },
  ]);
  const items = sequenceOf(Item, 'm.$*.no');
  expect(await items.audit()).toMatchObject({
    total: 5,
    unnumbered: 2,
    due: 1,
    duplicates: 1,
    gaps: 2,
  });
  expect(await all(items.gaps())).toMatchObject([{ from: 2, to: 3 }]);
  expect(await items.seed()).toMatchObject({ highest: 4 });
});

test('maps of arrays, maps in arrays, and recursive schemas in maps count the same way', async () => {
  const node = schemaWith({ field: 'no' });
  node.add({ children: [node] });
  const Item = await compile(
    new Schema({
      lists: mapOf([schemaWith({ field: 'no' })]),
      rows: [new Schema({ m: mapOf(schemaWith({ field: 'no' })) })],
      trees: mapOf(node),
    }),
  );
  await collection().insertOne({
    lists: { x: [{ no: 10 }] },
    rows: [{ m: { x: { no: 20 } } }],
    trees: { x: { no: 30, children: [{ no: 40 }] } },
  });
  await Item.create({
    lists: { a: [{}], b: [{}] },
    rows: [{ m: { a: {} } }, { m: { b: {} } }],
    trees: { a: { children: [{}] }, b: { children: [{}] } },
  });
  expect(await counters()).toEqual({
    'items.lists.$*.no': 12,
    'items.rows.m.$*.no': 22,
    'items.trees.$*.no': 32,
    'items.trees.$*.children.no': 42,
  });
});

test('an update query issues a draft under one key', async () => {
  const Item = await withMap({ when: ({ title }) => title });
  await Item.create({ m: { a: { title: 'a' }, b: {}, c: {} } });
  await Item.updateOne({}, { 'm.b.title': 'b' });
  expect(numbersIn((await stored('m'))[0])).toEqual([1, 2, undefined]);
  await Item.updateMany({}, { 'm.c.title': 'c' });
  expect(numbersIn((await stored('m'))[0])).toEqual([1, 2, 3]);
});

test('an update may create no entry by naming its path, also where the keys are numbers', async () => {
  const Item = await modelWith([], { byFloor: { type: Map, of: schemaWith({ field: 'no' }) } });
  await Item.create({ byFloor: { 5: {} } });
  const update = { 'byFloor.1.title': 'a', 'byFloor.5.title': 'a' };
  await expect(Item.updateOne({}, update)).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  expect(await stored('byFloor.1')).toEqual([undefined]);
});
