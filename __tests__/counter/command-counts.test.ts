// Costs that must not grow with tenants or data, counted in commands, keys and documents.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { counterModel, sequenceOf } from '../../lib';
import {
  collection,
  commandsOf,
  COUNTERS,
  counters,
  db,
  failCommand,
  justBefore,
  modelWith,
  stored,
  workOf,
} from '../support/database';
import { failure, times } from '../support/values';

const SCOPED = { field: 'no', scope: 'tenant', timeoutMS: 120_000 };
const tenants = (count) => times(count, (tenant) => ({ tenant }));

describe('increments across counters', () => {
  test('insertMany over 10,000 new scopes costs at most 100 commands, and seeds each', async () => {
    const Item = await modelWith(SCOPED, { tenant: Number });
    await collection().insertOne({ tenant: 4321, no: 7 });
    expect(
      (await commandsOf(() => Item.insertMany(tenants(10_000), { lean: true }))).length,
    ).toBeLessThanOrEqual(100);
    expect((await stored('no')).slice(1)).toEqual(
      times(10_000, (tenant) => (tenant === 4321 ? 8 : 1)),
    );
  });

  test('concurrent saves over 64 tenants share their counter commands', async () => {
    const Item = await modelWith(SCOPED, { tenant: Number });
    await Item.insertMany(tenants(64));
    expect(
      await commandsOf(() => Promise.all(tenants(64).map((data) => Item.create(data))), COUNTERS),
    ).toHaveLength(2);
    expect((await stored('no')).slice(64)).toEqual(times(64, () => 2));
  });

  test('a counter that another process moves meanwhile, or that is damaged, affects no other', async () => {
    const Item = await modelWith({ ...SCOPED, index: false }, { tenant: Number });
    await Item.insertMany(tenants(10));
    const set = (tenant, last) =>
      collection(COUNTERS).updateOne({ _id: `items.no|{"tenant":${tenant}}` }, { $set: { last } });
    const saveAll = () =>
      Promise.all(
        tenants(10).map((data) =>
          Item.create(data).then(
            ({ no }) => no,
            ({ code }) => code,
          ),
        ),
      );
    justBefore(
      counterModel(db.connection),
      'bulkWrite',
      () => true,
      () => set(3, 50n),
    );
    expect(await saveAll()).toEqual([2, 2, 2, 51, 2, 2, 2, 2, 2, 2]);
    await set(0, 'abc');
    expect(await saveAll()).toEqual(['UNSUPPORTED', 3, 3, 52, 3, 3, 3, 3, 3, 3]);
  });

  test("many tenants' first saves of a day read no earlier day", async () => {
    const Item = await modelWith(
      { ...SCOPED, format: '{tenant}-{YY}{MM}{DD}-{seq}', reset: 'day', dateField: 'at' },
      { tenant: Number, at: Date },
    );
    const on = (at) => Item.insertMany(tenants(20).map((data) => ({ ...data, at })));
    await on('2026-01-01');
    expect((await workOf(() => on('2026-01-02'))).documents).toBe(0);
  });
});

describe('a cold start', () => {
  test.each([
    [{ field: 'no' }, {}, 3001],
    [{ field: '_id' }, {}, 3001],
    [{ field: 'no', step: -1, start: 5000 }, {}, 0],
    [SCOPED, { tenant: { type: Number, default: 7 } }, 3001],
  ])('with %j reads the end of the index', async (options, paths, next) => {
    const Item = await modelWith(options, paths);
    await collection().insertMany(
      [...times(3000, (index) => index + 1), 9999.5, '12'].map((no) => ({
        [options.field]: no,
        tenant: 7,
      })),
    );
    const { result, documents, keys } = await workOf(() => Item.create({}));
    expect([result[options.field], documents < 10, keys < 20]).toEqual([next, true, true]);
  });

  test('whose scan outlasts timeoutMS runs it once, to its end, so that later saves succeed', async () => {
    const Item = await modelWith({ field: 'no', timeoutMS: 400 });
    await collection().insertOne({ no: 41 });
    await failCommand(
      { failCommands: ['aggregate'], blockConnection: true, blockTimeMS: 1000 },
      100,
    );
    const commands = await commandsOf(async () => {
      for (let save = 0; save < 2; save++)
        await expect(Item.create({})).rejects.toEqual(failure('TIMEOUT'));
      while (!('items.no' in (await counters())));
    }, 'items');
    // One reads the highest number, and one the values that are text.
    expect([commands.length, (await Item.create({})).no]).toEqual([2, 42]);
  });
});

test('each increment is published, for each counter, failures too', async () => {
  const Item = await modelWith({ ...SCOPED, end: 3 }, { tenant: Number });
  const messages = [];
  const listen = (message) => messages.push(message);
  const message = (tenant, count, more) => ({
    name: 'items.no',
    key: `items.no|{"tenant":${tenant}}`,
    count,
    durationMS: expect.any(Number),
    ...more,
  });
  subscribe('mongoose-nextval:increment', listen);
  try {
    await Item.insertMany(tenants(10));
    await collection().insertMany(tenants(2));
    // One at a time, since two counters' increments may answer in either order.
    await sequenceOf(Item).backfill({ batchSize: 1, concurrency: 1 });
    await sequenceOf(Item)
      .reserve(2, { scope: { tenant: 0 } })
      .catch(() => {});
    await failCommand({ failCommands: ['findAndModify'], errorCode: 13 });
    await Item.create({ tenant: 0 }).catch(() => {});
  } finally {
    unsubscribe('mongoose-nextval:increment', listen);
  }
  expect(messages).toEqual([
    ...times(10, (tenant) => message(tenant, 1, { remaining: 2 })),
    ...times(2, (tenant) => message(tenant, 1, { remaining: 1 })),
    message(0, 2, { remaining: 1, error: failure('EXHAUSTED') }),
    message(0, 1, { error: expect.objectContaining({ code: 13 }) }),
  ]);
});

test('a warm save is one $inc and one insert', async () => {
  const Item = await modelWith({ field: 'id' });
  await Item.create({});
  const commands = await commandsOf(() => Item.create({}));
  expect(commands.map(({ commandName }) => commandName)).toEqual(['findAndModify', 'insert']);
  expect(commands[0].command.findAndModify).toBe(COUNTERS);
  expect(Object.keys(commands[0].command.update)).toEqual(['$inc']);
});

test('without seeding and the index, writes send no aggregation, pipeline or $expr', async () => {
  const Item = await modelWith(
    { field: 'no', explicit: 'keep', scope: 'org', autoSeed: false, index: false },
    { org: Number },
  );
  const commands = await commandsOf(async () => {
    for (const data of [{ org: 0 }, { org: 0 }, { org: 0, no: 7 }, { org: 1, no: 7 }])
      await Item.create(data);
    await Item.insertMany([{ org: 0, no: 20 }, { org: 0 }, { org: 2, no: 3 }, { org: 2 }]);
    await Item.insertMany(times(30, (org) => ({ org })));
  });
  expect((await stored('no')).slice(0, 12)).toEqual([1, 2, 7, 7, 20, 21, 3, 4, 22, 8, 5, 1]);
  for (const { commandName, command } of commands) {
    expect(['find', 'findAndModify', 'insert', 'update']).toContain(commandName);
    expect(JSON.stringify(command)).not.toContain('$expr');
    const updates = [command.update, ...(command.updates ?? []).map(({ u }) => u)];
    expect(updates.filter(Array.isArray)).toEqual([]);
  }
});
