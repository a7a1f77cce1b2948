// What `{ field }` alone costs, and what it leaves alone.
import mongoose from 'mongoose';
import { counterModel, sequenceOf } from '../../lib';
import {
  collection,
  commandsOf,
  compile,
  COUNTERS,
  counters,
  db,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { range, times } from '../support/values';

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

test.each(Object.entries(INSERT_PATHS))(
  "%s leaves the caller's session unpatched",
  async (_, insert) => {
    const Item = await modelWith({ field: 'no' }, { key: String });
    const session = await db.connection.startSession();
    const methods = () => Object.keys(session).filter((key) => typeof session[key] === 'function');
    const before = methods();
    await session.withTransaction(() => insert(Item, [{ title: 'a' }], { session }));
    expect(methods()).toEqual(before);
    await session.endSession();
    expect(await stored('no')).toEqual([1]);
  },
);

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

test('increments up and down that race to create a counter all count', async () => {
  const Counter = counterModel(db.connection);
  const names = range(1, 20).map(String);
  await Promise.all(names.flatMap((name) => [5, -1].map((by) => Counter.increment(name, { by }))));
  expect(await counters()).toEqual(Object.fromEntries(names.map((name) => [name, 4])));
});

describe('a counter that is behind, where a later hook may have seen the number,', () => {
  async function behind(extend) {
    const schema = schemaWith({ field: 'no' }).pre('save', function () {});
    extend(schema);
    const Item = await compile(schema);
    await Item.create({});
    await collection().insertMany([{ no: 2 }, { no: 3 }]);
    return Item;
  }

  test("catches up although the application's handler replaces the error", async () => {
    const Item = await behind((schema) =>
      schema.post('save', { errorHandler: true }, async () => Promise.reject(new Error('Taken'))),
    );
    const item = new Item();
    await expect(item.save()).rejects.toThrow('Taken');
    expect((await item.save()).no).toBe(4);
  });

  test('catches up in a save that skips post hooks', async () => {
    const item = new (await behind(() => {}))();
    await expect(item.save({ middleware: { post: false } })).rejects.toMatchObject({ code: 11000 });
    expect((await item.save()).no).toBe(4);
  });
});

test("a duplicate key in a post hook doesn't take the number from a stored document", async () => {
  const schema = schemaWith({ field: 'no' });
  schema.post('save', (item) => collection().insertOne({ no: item.no }));
  const item = new (await compile(schema))();
  await expect(item.save()).rejects.toMatchObject({ code: 11000 });
  expect(item.no).toBe(1);
});
