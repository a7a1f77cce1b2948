// How the plugin gets along with the rest of an application.
import { AsyncLocalStorage } from 'node:async_hooks';
import mongoose, { Schema } from 'mongoose';
import { autoIncrement, counterModel, sequenceOf } from '../../lib';
import {
  collection,
  compile,
  connect,
  counters,
  db,
  justBefore,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import { runNode } from '../support/processes';
import { failure, times } from '../support/values';

test('applied after compiling, to the schema or to one that it embeds, it fails', async () => {
  const line = new Schema({});
  const Item = await compile(new Schema({ lines: [line] }));
  for (const schema of [Item.schema, line])
    expect(() => schema.plugin(autoIncrement, { field: 'no' })).toThrow(
      failure('INVALID_OPTION', /"Item".*before mongoose.model\('Item'/),
    );
  expect(() => sequenceOf(Item)).toThrow(failure('INVALID_ARGUMENT', /before compiling/));
});

test('two models with one name need the same scope', async () => {
  const named = (scope) => schemaWith({ field: 'no', name: 'ledger', scope }, { org: String });
  await compile(named(['org', 'title']));
  await compile(named(['title', 'org']), 'Same');
  expect(() => db.connection.model('Other', named('org'))).toThrow(
    failure('INVALID_OPTION', /"Item" has this "name".*scope: \[ 'org', 'title' \]/),
  );
  await compile(named('org'), 'Other', await connect());
});

test("a discriminator's sequence may count by the paths of its base", async () => {
  const Base = await compile(new Schema({ org: String, at: Date }));
  const options = {
    field: 'no',
    scope: 'org',
    dateField: 'at',
    format: '{org}{YY}-{seq}',
    reset: 'year',
  };
  const Kind = Base.discriminator('Kind', schemaWith(options));
  await Kind.create(
    ['a', 'a', 'b'].map((org) => ({ org, at: '2026-06-01' })),
    { ordered: true },
  );
  expect(await stored('no')).toEqual(['a26-1', 'a26-2', 'b26-1']);
});

test('after recompileSchema(), a scope that a later hook changes still fails the save', async () => {
  const schema = schemaWith({ field: 'no', scope: 'title' }).pre('save', function () {
    this.title = 'late';
  });
  const Item = await compile(schema);
  Item.recompileSchema();
  await expect(Item.create({})).rejects.toEqual(failure('UNSUPPORTED', /later pre-save hook/));
});

describe.each(['global', 'connection'])('a %s plugin that sets the scope in pre-save', (kind) => {
  async function modelOf(
    paths,
    addsPath,
    hook = function () {
      this.tenant ??= this.title;
    },
  ) {
    const base = new mongoose.Mongoose();
    const connection = await connect({}, base);
    (kind === 'global' ? base : connection).plugin((schema) => {
      if (addsPath) schema.add({ tenant: String });
      if (hook) schema.pre('save', hook);
    });
    const schema = new base.Schema({ title: String, seen: Number, ...paths });
    schema.plugin(autoIncrement, { field: 'no', scope: 'tenant' }).pre('save', function () {
      if (this.title === undefined) this.seen = this.no;
    });
    return compile(schema, 'Item', connection);
  }

  test.each([
    ['the plugin', {}],
    ['the schema', { tenant: String }],
  ])('counts for each tenant, where %s declares the path', async (_, paths) => {
    const Item = await modelOf(paths, !paths.tenant);
    await Item.create([{ title: 'a' }, { title: 'b' }, { tenant: 'a' }], { ordered: true });
    expect([await stored('no'), (await stored('seen'))[2]]).toEqual([[1, 1, 2], 2]);
    expect(Object.keys(await counters())).toHaveLength(2);
  });

  test('a path that no plugin declares is refused when the model is compiled', async () => {
    await expect(modelOf({}, false)).rejects.toEqual(
      failure('INVALID_OPTION', /"tenant".*Declare/),
    );
  });

  test('without such a hook, later hooks see the value of a document that has no scope', async () => {
    expect((await (await modelOf({}, true, null)).create({})).seen).toBe(1);
  });
});

test('every command and reply can be logged with JSON.stringify', async () => {
  const base = new mongoose.Mongoose().set('debug', (...args) => JSON.stringify(args));
  const connection = await connect({}, base);
  for (const name of ['commandStarted', 'commandSucceeded'])
    connection.getClient().on(name, ({ command, reply }) => JSON.stringify([command, reply]));
  const schema = new base.Schema({ title: String }).plugin(autoIncrement, {
    field: 'no',
    scope: 'title',
    step: 2,
  });
  const Item = await compile(schema, 'Item', connection);
  const [sequence, where] = [sequenceOf(Item), { scope: { title: null } }];
  await Item.create([{}, { no: 7 }], { ordered: true, explicit: 'keep' });
  await collection().insertMany([{ title: 'a' }, { title: 'b' }]);
  await sequence.backfill();
  await sequence.restart({ at: 99, ...where });
  await sequence.restart({ at: 9, ...where });
  expect(await sequence.audit()).toMatchObject({ total: 4, unnumbered: 0 });
  expect([await sequence.next(where), await counterModel(connection).increment('a')]).toEqual([
    9, 1,
  ]);
});

test.each(['before', 'after'])(
  'fake timers that are enabled %s it is loaded stop nothing',
  async (order) => {
    const script = `
    const { mock } = require('node:test');
    const mongoose = require('mongoose');
    mongoose.connect(process.env.MONGODB_URI).then(async () => {
      const fake = () => mock.timers.enable();
      if (${order === 'before'}) fake();
      const Item = mongoose.model('Item', new mongoose.Schema({}).plugin(require('mongoose-nextval').autoIncrement, { field: 'id' }));
      if (${order === 'after'}) fake();
      const first = await Item.create({});
      mock.timers.reset();
      console.log(first.id, (await Item.create({})).id);
      await Item.init();
      await mongoose.disconnect();
    });`;
    expect((await runNode(['--no-warnings', '-e', script])).stdout).toBe('1 2\n');
  },
);

test("createCollection() gives the driver's collection", async () => {
  const Item = await modelWith({ field: 'no' });
  const native = await Item.createCollection();
  await native.insertMany([{ title: 'a' }]);
  await native.updateOne({ title: 'b' }, { $set: { title: 'b' } }, { upsert: true });
  expect([native === Item.collection, await stored('no')]).toEqual([true, [undefined, undefined]]);
});

test('a path named toObject works as far as it does without the plugin', async () => {
  const outcomes = async (name, sequences) => {
    const Model = await compile(
      schemaWith(sequences, { toObject: String }, { suppressReservedKeysWarning: true }),
      name,
    );
    const writes = [
      Model.create({ toObject: 'a' }),
      Model.insertMany([{ toObject: 'b' }], { lean: true }),
    ];
    return (await Promise.allSettled(writes)).map(({ status }) => status);
  };
  expect(await outcomes('Item', { field: 'no' })).toEqual(await outcomes('Plain', []));
  expect(await stored('no')).toContain(1);
});

test('an increment runs in the async context of a request that waits for it', async () => {
  const sequence = sequenceOf(await modelWith({ field: 'no' }));
  await sequence.next();
  const [trace, traced] = [new AsyncLocalStorage(), []];
  const request = (id) => trace.run(id, () => sequence.next());
  const later = [];
  // Each request arrives while the increment before it is in flight, so the counter is never idle.
  const onIncrement = () => {
    traced.push(trace.getStore());
    if (traced.length < 4) later.push(request(traced.length));
    return false;
  };
  justBefore(counterModel(db.connection), 'findOneAndUpdate', onIncrement, () => {});
  await request(0);
  for (const promise of later) await promise;
  expect(traced).toEqual([0, 1, 2, 3]);
});

test('saving a deep recursive schema never asks isDirectModified about a dotted path', async () => {
  const node = schemaWith({ field: 'no' });
  node.add({ children: [node] });
  const Item = await compile(new Schema({ tree: node }));
  const doc = await Item.create({
    tree: times(18, () => 0).reduce((child) => ({ children: [child] }), {}),
  });
  // On some versions of Mongoose, that takes twice as long for each level.
  const asked = jest.spyOn(mongoose.Document.prototype, 'isDirectModified');
  await doc.set('tree.title', 'edited').save();
  const dotted = asked.mock.calls.filter(([path]) => path?.includes('children.'));
  asked.mockRestore();
  expect([dotted, Object.values(await counters())]).toEqual([[], times(19, () => 1)]);
});

test('a write that a hook skips is no error', async () => {
  const skipping = (schema) =>
    schema.pre(['save', 'updateOne'], async () => {
      throw mongoose.skipMiddlewareFunction({ skipped: true });
    });
  const Item = await compile(skipping(schemaWith({ field: 'no' })));
  const Plain = await compile(skipping(schemaWith([])), 'Plain');
  expect(await Item.updateOne({}, { title: 'a' }, { upsert: true })).toEqual({ skipped: true });
  // Not every Mongoose can skip a save.
  const [own, plain] = await Promise.allSettled([Item.create({}), Plain.create({})]);
  expect([own.status, own.reason]).toEqual([plain.status, plain.reason]);
});
