// A number and its document are in one transaction, whatever becomes of the session.
import mongoose from 'mongoose';
import { sequenceOf } from '../../lib';
import { compile, connect, counters, schemaWith, stored } from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { failure } from '../support/values';

describe('inside an ambient transaction, session: undefined', () => {
  async function ambient(gapless) {
    const base = new mongoose.Mongoose().set('transactionAsyncLocalStorage', true);
    const connection = await connect({}, base);
    const schema = new base.Schema({}).add(schemaWith({ field: 'no', gapless }, { key: String }));
    const Item = await compile(schema, 'Item', connection);
    const thenAbort = (work) =>
      connection.transaction(async () => {
        await work();
        throw new Error('abort');
      });
    return { Item, thenAbort };
  }

  test.each(Object.entries(INSERT_PATHS))(
    'leaves it for the number and the document alike, in %s',
    async (_, insert) => {
      const { Item, thenAbort } = await ambient('auto');
      await Item.create({});
      await expect(
        thenAbort(() => insert(Item, [{ title: 'a' }], { session: undefined })),
      ).rejects.toThrow('abort');
      const numbers = await stored('no');
      await Item.create({});
      expect([await stored('no'), await counters()]).toEqual([
        [...numbers, numbers.length + 1],
        { 'items.no': numbers.length + 1 },
      ]);
    },
  );

  test('is no transaction for gapless: true, in a save and in next()', async () => {
    const { Item, thenAbort } = await ambient(true);
    for (const call of [
      () => new Item().save({ session: undefined }),
      () => sequenceOf(Item).next({ session: undefined }),
    ])
      await expect(thenAbort(call)).rejects.toEqual(failure('TRANSACTION_REQUIRED'));
    expect(await stored('no')).toEqual([]);
  });
});

test.each(['create', 'insertMany'])(
  '%s is stored or fails if the driver aborts its transaction, as it does on close()',
  async (method) => {
    const Item = await compile(schemaWith({ field: 'no', gapless: 'auto' }));
    const native = Item.collection;
    const name = method === 'create' ? 'insertOne' : method;
    const send = native[name].bind(native);
    native[name] = async (data, options) => {
      const result = await send(data, options);
      await options.session.endSession();
      return result;
    };
    await expect(Item[method]([{}])).rejects.toThrow(/abort|ended/);
    expect(await stored('no')).toEqual([]);
  },
);

test('a save that leaves out a pushed line stores it with its number, or not at all', async () => {
  const Item = await compile(
    schemaWith({ field: 'lines.no' }, { state: String, lines: [{ text: String }] }),
  );
  const item = await Item.create({ lines: [{}] });
  item.lines.push({ text: 'pushed' });
  await item.set({ state: 'open' }).save({ pathsToSave: ['state'] });
  const [lines] = await stored('lines');
  expect(lines.map(({ no }) => no)).toEqual([1, 2].slice(0, lines.length));
});
