import { collection, counters, db, justBefore, modelWith, stored } from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { failure } from '../support/values';

const model = (options = {}, paths = {}) =>
  modelWith(
    { field: 'no', when: (doc) => doc.issued, ...options },
    { issued: Boolean, tenant: String, ...paths },
  );

describe.each(['save', 'bulkSave'])('%s', (name) => {
  const save = (doc, options?) => INSERT_PATHS[name](doc.constructor, [doc], options);

  test.each([{}, { no: { type: Number, required: true, immutable: true } }])(
    'numbers a draft when it is issued, and once (declaration %#)',
    async (paths) => {
      const Item = await model({}, paths);
      const [first, second] = await Item.create([{}, {}], { ordered: true });
      await save(first.set({ title: 'still a draft' }));
      await save(second.set({ issued: true }));
      await save(first.set({ issued: true }));
      await save(first.set({ title: 'edited' }));
      expect([await stored('no'), first.no]).toEqual([[2, 1], 2]);
      expect(await stored('title')).toEqual(['edited', undefined]);
    },
  );

  test('a stale copy adopts the stored number', async () => {
    const Item = await model();
    const draft = await Item.create({});
    const stale = await Item.findOne();
    await save(draft.set({ issued: true }));
    await save(stale.set({ issued: true, title: 'late' }));
    expect([stale.no, await stored('title'), await counters()]).toEqual([
      1,
      ['late'],
      { 'items.no': 1 },
    ]);
  });

  test('the loser of a true race fails and changes nothing', async () => {
    const Item = await model();
    const loser = await Item.create({});
    const winner = await Item.findOne();
    const win = () => winner.set({ issued: true, title: 'winner' }).save();
    justBefore(Item, name === 'save' ? 'updateOne' : 'bulkWrite', () => true, win);
    await expect(save(loser.set({ issued: true, title: 'loser' }))).rejects.toThrow();
    expect([await stored('no'), await stored('title')]).toEqual([[2], ['winner']]);
    await save(loser);
    expect([await stored('no'), loser.no]).toEqual([[2], 2]);
  });

  test('a copy that was loaded without its number or its scope is not misnumbered', async () => {
    const Item = await model({ scope: 'tenant' });
    await Item.create([{ tenant: 'a', issued: true }, { tenant: 'a' }], { ordered: true });
    for (const doc of await Item.find().select('issued'))
      await save(doc.set({ issued: true, title: 'saved' }));
    expect(await stored('no')).toEqual([1, 2]);
  });

  test('a draft that is issued in an aborted transaction draws anew', async () => {
    const Item = await model({ gapless: true });
    const draft = (await Item.create({})).set({ issued: true });
    const aborted = db.connection.transaction(async (session) => {
      await save(draft, { session });
      throw new Error('abort');
    });
    await expect(aborted).rejects.toThrow('abort');
    await db.connection.transaction((session) => new Item({ issued: true }).save({ session }));
    await db.connection.transaction((session) => save(draft, { session }));
    expect([await stored('no'), await stored('issued')]).toEqual([
      [2, 1],
      [true, true],
    ]);
  });
});

test('with updates: false, an update query does not number a stored draft', async () => {
  const Item = await model({ updates: false });
  await Item.create({});
  await Item.updateOne({}, { issued: true }, { upsert: true });
  expect(await stored('no')).toEqual([undefined]);
});

test('a deleted draft uses no number', async () => {
  const draft = await (await model()).create({});
  await collection().deleteMany({});
  await expect(draft.set({ issued: true }).save()).rejects.toMatchObject({
    name: 'DocumentNotFoundError',
  });
  expect(await counters()).toEqual({});
});

test('an async condition is refused', async () => {
  const Item = await model({ when: async () => false });
  await expect(Item.create({})).rejects.toEqual(failure('INVALID_OPTION', /promise/));
});

test('a condition that returns a query is refused, and the query is not run', async () => {
  const Item = await model({ when: () => Item.updateOne({}, { tenant: 'changed' }) });
  await collection().insertOne({ tenant: 'a' });
  await expect(Item.create({})).rejects.toEqual(failure('INVALID_OPTION', /promise/));
  expect([await stored('tenant'), await counters()]).toEqual([['a'], {}]);
});

test.each([
  ['throws', () => JSON.parse('{'), /"when" threw/],
  ['is async', async () => JSON.parse('{'), /"when" returned a promise/],
])('a condition that %s is named when a required number is removed', async (_, when, message) => {
  const Item = await model({ when }, { no: { type: Number, required: true } });
  await collection().insertOne({ no: 1 });
  const item = await Item.findOne();
  await expect(item.set({ no: undefined }).save({ explicit: 'keep' })).rejects.toThrow(message);
  expect(await stored('no')).toEqual([1]);
});
