import { setTimeout as sleep } from 'node:timers/promises';
import mongoose from 'mongoose';
import { autoIncrement, sequenceOf } from '../../lib';
import {
  commandsOf,
  compile,
  connect,
  counters,
  db,
  failCommand,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import { DOCUMENT_PATHS, INSERT_PATHS } from '../support/insert-paths';
import { inProcesses } from '../support/processes';
import { ascending, barrier, errorOf, failure, range, times } from '../support/values';

const GAPLESS = { field: 'no', gapless: true };
const TRANSIENT = { errorCode: 112, errorLabels: ['TransientTransactionError'] };

const createIn = (Item) => (session) => new Item().save({ session });

async function abortAfter(work, connection = db.connection) {
  const aborted = connection.transaction(async (session) => {
    await work(session);
    throw new Error('abort');
  });
  await expect(aborted).rejects.toThrow('abort');
}

describe('gapless', () => {
  test('32 transactions from two processes, a quarter of them aborting, leave 1 to 24', async () => {
    await modelWith(GAPLESS);
    const aborts = times(16, (index) => index % 4 === 0);
    await inProcesses({ gapless: true }, 'transactions', [aborts, aborts]);
    expect(ascending(await stored('no'))).toEqual(range(1, 24));
  });

  describe.each(Object.entries(DOCUMENT_PATHS))('a document made outside, by %s', (_, insert) => {
    test.each(['no', '_id'])('draws a new %s after an abort', async (field) => {
      const Item = await modelWith({ field, gapless: true });
      const doc = new Item({ title: 'outside' });
      await abortAfter((session) => insert(Item, [doc], { session }));
      await db.connection.transaction(createIn(Item));
      await db.connection.transaction((session) => insert(Item, [doc], { session }));
      expect([await stored(field), await stored('title')]).toEqual([
        [1, 2],
        [undefined, 'outside'],
      ]);
    });

    test('draws a new number in a retry', async () => {
      const Item = await modelWith(GAPLESS);
      const doc = new Item({ title: 'outside' });
      let attempts = 0;
      await failCommand({ failCommands: ['commitTransaction'], ...TRANSIENT });
      await db.connection.transaction(async (session) => {
        if (++attempts === 2) await createIn(Item)(session);
        await insert(Item, [doc], { session });
      });
      expect([await stored('no'), await stored('title')]).toEqual([
        [1, 2],
        [undefined, 'outside'],
      ]);
    });
  });

  test('a session that is driven by hand works alike', async () => {
    const Item = await modelWith(GAPLESS);
    const [doc, session] = [new Item(), await db.connection.startSession()];
    session.startTransaction();
    await doc.save({ session });
    await session.abortTransaction();
    await expect(doc.save({ session })).rejects.toEqual(failure('TRANSACTION_REQUIRED'));
    session.startTransaction();
    await createIn(Item)(session);
    await doc.save({ session });
    await session.commitTransaction();
    await doc.set({ title: 'edited' }).save();
    await session.endSession();
    expect([await stored('no'), await stored('title')]).toEqual([
      [1, 2],
      [undefined, 'edited'],
    ]);
  });

  test('a save that a later hook fails leaves no gap, though the transaction commits', async () => {
    const schema = schemaWith(GAPLESS).pre('save', async function () {
      if (this.title === 'bad') throw new Error('refused');
    });
    const Item = await compile(schema);
    await db.connection.transaction(async (session) => {
      await expect(new Item({ title: 'bad' }).save({ session })).rejects.toThrow('refused');
      await createIn(Item)(session);
    });
    expect(await stored('no')).toEqual([1]);
  });

  test('next() draws in the transaction', async () => {
    const sequence = sequenceOf(await modelWith(GAPLESS));
    await expect(sequence.next()).rejects.toEqual(failure('TRANSACTION_REQUIRED'));
    await abortAfter(async (session) => {
      expect([await sequence.next({ session }), await sequence.peek({ session })]).toEqual([1, 2]);
    });
    expect(await sequence.transaction((session) => sequence.next({ session }))).toBe(1);
  });
});

describe('transaction()', () => {
  test("one process's callers cause no retries", async () => {
    const Item = await modelWith(GAPLESS);
    const work = jest.fn(createIn(Item));
    const documents = await Promise.all(times(32, () => sequenceOf(Item).transaction(work)));
    expect(documents.map(({ no }) => no)).toEqual(range(1, 32));
    expect(work).toHaveBeenCalledTimes(32);
  });

  test('another scope does not wait', async () => {
    const sequence = sequenceOf(await modelWith({ ...GAPLESS, scope: 'title' }));
    const second = barrier();
    const first = sequence.transaction(() => second.opened, { scope: { title: 'a' } });
    await sequence.transaction(async () => second.open('both ran'), { scope: { title: 'b' } });
    expect(await first).toBe('both ran');
  });

  test('passes its options on', async () => {
    const Item = await modelWith(GAPLESS);
    const run = () =>
      sequenceOf(Item).transaction(createIn(Item), {}, { readConcern: { level: 'snapshot' } });
    expect((await commandsOf(run))[0].command.readConcern.level).toBe('snapshot');
  });

  test('nesting never hangs, on one counter or on two in opposite orders', async () => {
    const [Item, Other] = [await modelWith(GAPLESS), await compile(schemaWith(GAPLESS), 'Other')];
    const nested = (Outer, Inner) =>
      sequenceOf(Outer).transaction(async (session) => {
        await createIn(Outer)(session);
        await sequenceOf(Inner).transaction(createIn(Inner));
      });
    await Promise.all([nested(Item, Other), nested(Other, Item), nested(Item, Item)]);
    expect([await stored('no'), await stored('no', 'others')]).toEqual([range(1, 4), [1, 2]]);
  });

  test('inside a transaction that it cannot see and that holds its counter, it ends in TIMEOUT', async () => {
    const Item = await modelWith({ ...GAPLESS, timeoutMS: 2000 });
    await db.connection.transaction(async (session) => {
      await createIn(Item)(session);
      await expect(sequenceOf(Item).transaction(createIn(Item))).rejects.toEqual(
        failure('TIMEOUT'),
      );
    });
    expect(await stored('no')).toEqual([1]);
  });
});

test('a wait for a counter ends in TIMEOUT under fake timers too', async () => {
  const Item = await modelWith({ ...GAPLESS, timeoutMS: 2000 });
  const [hasCounter, mayCommit] = [barrier(), barrier()];
  const holder = sequenceOf(Item).transaction(async (session) => {
    await createIn(Item)(session);
    hasCounter.open();
    await mayCommit.opened;
  });
  await hasCounter.opened;
  const fakeTimer = jest.spyOn(globalThis, 'setTimeout').mockImplementation(() => undefined);
  const waiting = errorOf(sequenceOf(Item).transaction(createIn(Item)));
  const error = await Promise.race([waiting, sleep(15_000, 'still waiting', { ref: false })]);
  fakeTimer.mockRestore();
  mayCommit.open();
  await holder;
  expect(error).toEqual(failure('TIMEOUT'));
  expect(await stored('no')).toEqual([1]);
});

test('a call that waits on a counter held by its own transaction ends in TIMEOUT', async () => {
  const Item = await modelWith({ ...GAPLESS, explicit: 'keep', timeoutMS: 2000 });
  await sequenceOf(Item).transaction(createIn(Item));
  await sequenceOf(Item).transaction(async (session) => {
    await createIn(Item)(session);
    await expect(Item.create({ no: 50 })).rejects.toEqual(failure('TIMEOUT', /transaction/));
  });
  expect(await stored('no')).toEqual([1, 2]);
});

test('without gapless, open transactions never conflict on a counter', async () => {
  const Item = await modelWith({ field: 'no' });
  const allSaved = barrier();
  let saved = 0;
  const work = jest.fn(async (session) => {
    await createIn(Item)(session);
    if (++saved === 8) allSaved.open();
    await allSaved.opened;
  });
  await Promise.all(times(8, () => db.connection.transaction(work)));
  expect(work).toHaveBeenCalledTimes(8);
  expect(ascending(await stored('no'))).toEqual(range(1, 8));
});

describe.each(Object.entries(INSERT_PATHS))('an ambient transaction, by %s', (_, insert) => {
  test.each([
    [true, 1],
    [false, 2],
  ])('with gapless: %s, the number after an abort is %d', async (gapless, expected) => {
    const base = new mongoose.Mongoose().set('transactionAsyncLocalStorage', true);
    const connection = await connect({}, base);
    const schema = new base.Schema({ title: String, key: String });
    const Item = await compile(
      schema.plugin(autoIncrement, { field: 'no', gapless }),
      'Item',
      connection,
    );
    await abortAfter(() => insert(Item, [{ title: 'a' }]), connection);
    await sequenceOf(Item).transaction(() => insert(Item, [{ title: 'b' }]));
    expect([await stored('no'), await counters()]).toEqual([[expected], { 'items.no': expected }]);
  });
});

test('a gapless draw that is still waiting when its transaction aborts draws nothing', async () => {
  const sequence = sequenceOf(await modelWith({ field: 'no', gapless: true }));
  const session = await db.connection.startSession();
  session.startTransaction();
  const next = sequence.next({ session }).catch((error) => error);
  await session.abortTransaction();
  expect(await next).toEqual(failure('TRANSACTION_REQUIRED'));
  await session.endSession();
  expect(await counters()).toEqual({});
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
