import fc from 'fast-check';
import mongoose, { Schema } from 'mongoose';
import { counterModel, sequenceOf } from '../../lib';
import { counterKey, parseKey } from '../../lib/counter/key';
import {
  collection,
  commandsOf,
  compile,
  connect,
  COUNTERS,
  counters,
  db,
  failCommand,
  justBefore,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import { inProcesses, runNode } from '../support/processes';
import { all, ascending, barrier, failure, range, seeded, times } from '../support/values';

describe('the Counter model', () => {
  test('increments on its own', async () => {
    const Counter = counterModel(db.connection);
    expect(await Counter.increment('item_id')).toBe(1);
    expect(await Counter.increment('item_id', { by: 10 })).toBe(11);
    expect(await Counter.increment('item_id', { by: -2 })).toBe(9);
    expect((await Counter.findById('item_id')).last).toBe(9n);
  });

  test('is one for each connection and collection', async () => {
    expect(counterModel(db.connection)).toBe(counterModel(db.connection, COUNTERS));
    expect(counterModel(db.connection)).not.toBe(counterModel(db.connection, 'other'));
    expect(counterModel(db.connection)).not.toBe(counterModel(await connect()));
    expect(counterModel().db).toBe(mongoose.connection);
  });

  test("shares a model's counter, and seeds it", async () => {
    const Item = await modelWith({ field: 'no', name: 'item_id' });
    await collection().insertOne({ no: 40 });
    expect(await counterModel(db.connection).increment('item_id')).toBe(41);
    expect((await Item.create({})).no).toBe(42);
  });

  test('joins a session that it is given', async () => {
    const Counter = counterModel(db.connection);
    await Counter.increment('a');
    const aborted = db.connection.transaction(async (session) => {
      throw new Error(`drew ${await Counter.increment('a', { session })}`);
    });
    await expect(aborted).rejects.toThrow('drew 2');
    expect(await Counter.increment('a')).toBe(2);
  });

  test.each([[''], [{ $gt: '' }], ['a', { by: 0 }], ['a', { by: 1.5 }], ['a', { step: 2 }]])(
    'refuses increment(%j, %j)',
    async (...args) => {
      await expect(counterModel(db.connection).increment(...args)).rejects.toEqual(
        failure('INVALID_ARGUMENT'),
      );
    },
  );

  test('importing the package registers no model and loads no command-line package', async () => {
    const script = `require('mongoose-nextval');
      console.log(require('mongoose').modelNames(), Object.keys(require.cache).filter((file) => /commander|cli-progress/.test(file)))`;
    expect((await runNode(['-e', script])).stdout).toBe('[] []\n');
  });
});

describe('format version 1', () => {
  const oid = new mongoose.Types.ObjectId('0123456789abcdef01234567');
  const uuid = '09190f70-3d30-11e5-8814-0f4df9a59c41';

  // These keys are stored data. A change here needs a migration.
  test.each([
    [String, 'a"|$é', '"a\\"|$é"'],
    [String, null, 'null'],
    [Number, 1.5, '1.5'],
    [Boolean, true, 'true'],
    [BigInt, 5n, '5'],
    [BigInt, 2n ** 60n, '{"$numberLong":"1152921504606846976"}'],
    [Schema.Types.ObjectId, oid, '{"$oid":"0123456789abcdef01234567"}'],
    [Schema.Types.Decimal128, '1.50', '{"$numberDecimal":"1.5"}'],
    [Date, new Date(0), '{"$date":"1970-01-01T00:00:00.000Z"}'],
    [Schema.Types.UUID, uuid, '{"$binary":{"base64":"CRkPcD0wEeWIFA9N+aWcQQ==","subType":"04"}}'],
    [Buffer, Buffer.from('a'), '{"$binary":{"base64":"YQ==","subType":"00"}}'],
    [Schema.Types.Mixed, { a: 1 }, '{"$object":{"a":1}}'],
  ])('scope %#: one key for every path, for seeding and for list()', async (type, tenant, json) => {
    const Item = await modelWith({ field: 'no', scope: 'tenant' }, { tenant: type });
    const sequence = sequenceOf(Item);
    await Item.create({ tenant });
    await Item.insertMany([{ tenant }]);
    await Item.updateOne({ title: 'a', tenant }, { title: 'a' }, { upsert: true });
    const expected = { [`items.no|{"tenant":${json}}`]: 3 };
    expect(await counters()).toEqual(expected);

    await collection(COUNTERS).drop();
    expect(await sequence.peek({ scope: { tenant } })).toBe(4);
    await sequence.seed();
    expect(await counters()).toEqual(expected);
    const [{ scope }] = await all(sequence.list());
    expect(await sequence.next({ scope })).toBe(4);
  });

  test('a stored counter opens, and stays an int64', async () => {
    const _id = 'a%7Cb%25|{"branch":2,"tenant":"x"}|2026-03';
    await collection(COUNTERS).insertOne({ _id, last: 41 });
    const Item = await modelWith(
      {
        field: 'no',
        name: 'a|b%',
        scope: ['tenant', 'branch'],
        format: '{YY}{MM}-{seq}',
        reset: 'month',
        dateField: 'at',
      },
      { tenant: String, branch: Number, at: Date },
    );
    expect((await Item.create({ tenant: 'x', branch: 2, at: '2026-03-05' })).no).toBe('2603-42');
    expect(
      await collection(COUNTERS)
        .find({ last: { $type: 'long' } })
        .toArray(),
    ).toEqual([{ _id, last: 42 }]);
  });

  test('a key gives back its name, scope and period, whatever they hold', () => {
    const text = fc.string({ unit: fc.constantFrom(...'|%{}":,\\7C2\n') });
    const value = fc.oneof(
      text,
      fc.integer(),
      fc.constant(null),
      fc.record({ $oid: text }, { noNullPrototype: true }),
    );
    fc.assert(
      fc.property(text, value, fc.constantFrom(null, '2026', '2026-01'), (name, tenant, period) => {
        const key = counterKey(name, ['tenant'], { scope: [tenant], period });
        expect(decodeURIComponent(key.split('|')[0])).toBe(name);
        expect(parseKey(key, (json) => json)).toEqual({ scope: { tenant }, period });
      }),
      seeded(500),
    );
  });
});

describe('shared increments', () => {
  test('a lone save costs one counter command, with majority write concern', async () => {
    const Item = await modelWith({ field: 'no' });
    await Item.create({});
    const commands = await commandsOf(() => Item.create({}));
    expect(commands.map(({ commandName }) => commandName)).toEqual(['findAndModify', 'insert']);
    expect(commands[0].command.writeConcern).toEqual({ w: 'majority' });
  });

  test('500 concurrent saves cost at most 25, and waste no value', async () => {
    const Item = await modelWith({ field: 'no' });
    const items = times(500, () => new Item());
    const commands = await commandsOf(
      () => Promise.all(items.map((item) => item.save())),
      COUNTERS,
    );
    expect(commands.length).toBeLessThanOrEqual(25);
    expect(items.map(({ no }) => no)).toEqual(range(1, 500));
    expect(await counters()).toEqual({ 'items.no': 500 });
  });

  test('a failure reaches only those who waited for that increment', async () => {
    const sequence = sequenceOf(await modelWith({ field: 'no' }));
    await sequence.next();
    await failCommand({ failCommands: ['findAndModify'], errorCode: 13 });
    const [sent, release] = [barrier(), barrier()];
    justBefore(
      counterModel(db.connection),
      'findOneAndUpdate',
      () => true,
      () => (sent.open(), release.opened),
    );
    const first = Promise.allSettled([sequence.next(), sequence.next()]);
    await sent.opened;
    const second = Promise.all([sequence.next(), sequence.reserve(2)]);
    release.open();
    expect((await first).map(({ reason }) => reason.code)).toEqual([13, 13]);
    expect(await second).toEqual([2, [3, 4]]);
  });

  test('a dropped connection is retried, a bounded number of times', async () => {
    const Item = await modelWith({ field: 'no' });
    await failCommand({ failCommands: ['findAndModify'], closeConnection: true }, 2);
    expect((await Item.create({})).no).toBe(1);
    await failCommand({ failCommands: ['findAndModify'], closeConnection: true }, 100);
    await expect(Item.create({})).rejects.toMatchObject({ name: 'MongoNetworkError' });
  });

  test('a value that no majority acknowledged is never used', async () => {
    const Item = await modelWith({ field: 'no' });
    await Item.create({});
    await failCommand({
      failCommands: ['findAndModify'],
      writeConcernError: { code: 64, errmsg: 'waiting for replication timed out' },
    });
    await expect(Item.create({})).rejects.toMatchObject({ code: 64 });
    await Item.create({});
    expect(await stored('no')).toEqual([1, 3]);
  });

  test('four cold processes leave exactly 1 to 40 in each of 50 new scopes', async () => {
    const documents = times(500, (index) => ({ tenant: `t${index % 50}` }));
    await inProcesses(
      { scope: 'tenant', timeoutMS: 120_000 },
      'saveAtOnce',
      times(4, () => documents),
    );
    const scopes = await all(
      collection().aggregate([{ $group: { _id: '$tenant', numbers: { $push: '$no' } } }]),
    );
    expect(scopes.map(({ numbers }) => ascending(numbers))).toEqual(times(50, () => range(1, 40)));
  });
});

test("the plugin's reads see the latest write, whatever the connection's read concern", async () => {
  const connection = await connect({ w: 1, readConcernLevel: 'majority' });
  const Item = await compile(
    schemaWith({ field: 'no', when: (doc) => doc.title }),
    'Item',
    connection,
  );
  await Item.create({ title: 'first' });
  const levels = [];
  connection
    .getClient()
    .on('commandStarted', ({ command }) => command.find && levels.push(command.readConcern.level));
  await (await Item.create({})).set({ title: 'issued' }).save();
  expect([await stored('no'), levels]).toEqual([[1, 2], ['local']]);
});

test('increments up and down that race to create a counter all count', async () => {
  const Counter = counterModel(db.connection);
  const names = range(1, 20).map(String);
  await Promise.all(names.flatMap((name) => [5, -1].map((by) => Counter.increment(name, { by }))));
  expect(await counters()).toEqual(Object.fromEntries(names.map((name) => [name, 4])));
});
