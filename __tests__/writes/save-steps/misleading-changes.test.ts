// Saves of stored documents that Mongoose reports in misleading ways.
import { Schema } from 'mongoose';
import {
  collection,
  commandsOf,
  compile,
  counters,
  db,
  failCommand,
  modelWith,
  schemaWith,
  stored,
} from '../../support/database';
import { INSERT_PATHS } from '../../support/insert-paths';
import { failure, times } from '../../support/values';

const DRAFTS = { field: 'no', when: (doc) => doc.status === 'issued' };

describe.each(['save', 'bulkSave'])('%s', (name) => {
  const save = (doc, options = {}) => INSERT_PATHS[name](doc.constructor, [doc], options);
  const orders = (options = {}, no: object = Number) =>
    modelWith({ field: 'receipt.no', ...options }, { receipt: new Schema({ total: Number, no }) });

  test.each([Number, { type: Number, required: true }])(
    'numbers a subdocument that is set on a stored document, and keeps that number (%#)',
    async (no) => {
      const order = await (await orders({}, no)).create({});
      await save(order.set({ receipt: { total: 5 } }));
      order.receipt = { total: 6 };
      await save(order);
      expect(await stored('receipt')).toMatchObject([{ total: 6, no: 1 }]);
    },
  );

  test('applies explicit to it', async () => {
    const order = await (await orders({ explicit: 'reject' })).create({});
    order.receipt = { total: 5, no: 777 };
    await expect(save(order)).rejects.toEqual(failure('EXPLICIT_VALUE'));
  });

  test('numbers what map.set() adds', async () => {
    const Item = await compile(
      new Schema({ byName: { type: Map, of: schemaWith({ field: 'no', explicit: 'overwrite' }) } }),
    );
    const item = await Item.create({ byName: {} });
    item.byName.set('a', { title: 'a', no: 777 });
    await save(item);
    expect(await stored('byName.a.no')).toEqual([1]);
  });

  test('overwrite() and setting the object around a number keep it; an unset needs keep in the call', async () => {
    const Item = await modelWith([{ field: 'no', explicit: 'keep' }, { field: 'meta.no' }], {
      meta: { by: String },
    });
    const item = await Item.create({});
    await save(item.overwrite({ title: 'a' }));
    item.meta = { by: 'b' };
    await save(item);
    expect([await stored('no'), await stored('meta')]).toEqual([[1], [{ by: 'b', no: 1 }]]);
    await save(item.set('no', undefined));
    expect(await stored('no')).toEqual([1]);
    await save(item.set('no', undefined), { explicit: 'keep' });
    expect(await stored('no')).toEqual([undefined]);
  });

  test('a draft that is given a value follows explicit', async () => {
    const issue = async (options, model) => {
      const draft = await (
        await compile(schemaWith({ ...DRAFTS, ...options }, { status: String }), model)
      ).create({});
      await save(draft.set({ status: 'issued', no: 777 }));
      return (await stored('no', draft.collection.name))[0];
    };
    expect(await issue({ explicit: 'overwrite' }, 'Overwritten')).toBe(1);
    await expect(issue({ explicit: 'reject' }, 'Rejected')).rejects.toEqual(
      failure('EXPLICIT_VALUE'),
    );
    await expect(issue({ cache: 5 }, 'Cached')).rejects.toEqual(failure('EXPLICIT_VALUE'));
    expect(await issue({ explicit: 'keep' }, 'Kept')).toBe(777);
  });
});

test('pathsToSave stores the number of a draft that it issues, and draws none for one that it does not', async () => {
  const Item = await modelWith({ ...DRAFTS, gapless: true }, { status: String });
  const [first, second] = await Item.create([{}, {}], { ordered: true });
  await db.connection.transaction(async (session) => {
    await first.set({ status: 'issued', title: 'a' }).save({ session, pathsToSave: ['title'] });
    await second.set({ status: 'issued' }).save({ session, pathsToSave: ['status'] });
  });
  expect([await stored('no'), await counters()]).toEqual([[undefined, 1], { 'items.no': 1 }]);
});

describe('after a commit that ends in an error', () => {
  async function commitFailing(Item, data) {
    const [doc, session] = [new Item(), await db.connection.startSession()];
    session.startTransaction();
    await doc.save({ session });
    await failCommand({ failCommands: ['commitTransaction'], ...data });
    await expect(session.commitTransaction()).rejects.toThrow();
    return { doc, session };
  }
  const TIMED_OUT = {
    writeConcernError: { code: 64, errmsg: 'timed out', errInfo: { wtimeout: true } },
  };

  test.each(['no', '_id'])('and did commit, saving again is an update (%s)', async (field) => {
    const { doc, session } = await commitFailing(
      await modelWith({ field, gapless: true }),
      TIMED_OUT,
    );
    const commands = await commandsOf(() =>
      session.withTransaction(() => doc.set({ title: 'edited' }).save({ session })),
    );
    await session.endSession();
    expect(commands.map(({ commandName }) => commandName)).not.toContain('insert');
    expect([await stored(field), await stored('title')]).toEqual([[1], ['edited']]);
  });

  test('and did not commit, saving again inserts', async () => {
    const { doc, session } = await commitFailing(await modelWith({ field: 'no', gapless: true }), {
      errorCode: 8,
    });
    await session.withTransaction(() => doc.set({ title: 'edited' }).save({ session }));
    await session.endSession();
    expect([await stored('no'), await stored('title')]).toEqual([[1], ['edited']]);
  });

  test('with an unknown result, a stored _id that may be another document is refused', async () => {
    const Item = await modelWith({ field: '_id', gapless: true });
    const { doc, session } = await commitFailing(Item, { errorCode: 8 });
    await session.withTransaction(() => new Item({ title: 'other' }).save({ session }));
    await expect(doc.set({ title: 'edited' }).save()).rejects.toEqual(
      failure('UNSUPPORTED', /unknown/),
    );
    await session.endSession();
    expect(await collection().find().toArray()).toMatchObject([{ _id: 1, title: 'other' }]);
  });
});

test('a bulkWrite keeps the numbers of documents that together pass 100 MB', async () => {
  const Item = await modelWith({ field: 'meta.no' }, { key: Number, meta: { note: String } });
  const title = 'x'.repeat(550_000);
  const documents = await Item.insertMany(times(200, (key) => ({ key, title })));
  for (const path of ['_id', 'key']) {
    const operations = documents.map((doc) => ({
      updateOne: { filter: { [path]: doc[path] }, update: { meta: { note: path } } },
    }));
    const commands = await commandsOf(() => Item.bulkWrite(operations), 'items');
    expect(commands.map(({ commandName }) => commandName)).toEqual([
      ...(path === 'key' ? ['aggregate'] : []),
      'find',
      'update',
    ]);
    expect(await collection().distinct('meta')).toEqual(
      expect.arrayContaining(times(200, (index) => ({ note: path, no: index + 1 }))),
    );
  }
});
