// Transactions that never start, that their caller ends, or that the server ends.
import mongoose from 'mongoose';
import { sequenceOf } from '../../lib';
import { compile, db, failCommand, modelWith, schemaWith, stored, URI } from '../support/database';
import { barrier, failure } from '../support/values';

describe('before the connection is open', () => {
  function unopened(options, bufferTimeoutMS) {
    const connection = mongoose.createConnection();
    db.connections.push(connection);
    connection.set('bufferTimeoutMS' as never, bufferTimeoutMS);
    const schema = schemaWith(
      { field: 'no', gapless: true, ...options },
      {},
      { autoIndex: false, autoCreate: false },
    );
    return connection.model('Item', schema);
  }

  test.each([
    ['Mongoose gives up first', { timeoutMS: 60_000 }, 50],
    ['the sequence gives up first', { timeoutMS: 50 }, 60_000],
  ])('the work does not run if %s', async (_, options, bufferTimeoutMS) => {
    const Item = unopened(options, bufferTimeoutMS);
    const work = jest.fn();
    await expect(sequenceOf(Item).transaction(work)).rejects.toEqual(failure('TIMEOUT'));
    await Item.db.openUri(URI, { dbName: db.name });
    await Item.countDocuments();
    expect(work).not.toHaveBeenCalled();
  });
});

test.each([
  ['commitTransaction', [1, 2]],
  ['abortTransaction', [1]],
])('the work may call %s itself', async (end, numbers) => {
  const Item = await modelWith({ field: 'no', gapless: true });
  const sequence = sequenceOf(Item);
  const result = await sequence.transaction(async (session) => {
    await Item.create([{}], { session });
    await session[end]();
    return 'ended';
  });
  await sequence.transaction((session) => Item.create([{}], { session }));
  expect([result, await stored('no')]).toEqual(['ended', numbers]);
});

test("a transaction times out behind one of this process's that doesn't end", async () => {
  const sequence = sequenceOf(await modelWith({ field: 'no', gapless: true, timeoutMS: 500 }));
  const [started, mayEnd] = [barrier(), barrier()];
  const first = sequence.transaction(() => {
    started.open();
    return mayEnd.opened;
  });
  await started.opened;
  const work = jest.fn();
  await expect(sequence.transaction(work)).rejects.toEqual(failure('TIMEOUT'));
  mayEnd.open();
  await first;
  expect(work).not.toHaveBeenCalled();
});

test('a transaction that the server keeps ending names the limit on its lifetime', async () => {
  const Item = await modelWith({ field: 'no', gapless: 'auto', timeoutMS: 1000 });
  const NO_SUCH_TRANSACTION = 251;
  await failCommand({ failCommands: ['insert'], errorCode: NO_SUCH_TRANSACTION }, 1000);
  await expect(Item.create({})).rejects.toEqual(
    failure('TIMEOUT', /transactionLifetimeLimitSeconds/),
  );
  expect(await stored('no')).toEqual([]);
});

test.each([
  ['gets no answer at first', { closeConnection: true }],
  ['is refused', { errorCode: 11601 }],
])('if the abort after an unconfirmed commit %s, the save still times out', async (_, fault) => {
  const Item = await modelWith({ field: 'no', gapless: 'auto', timeoutMS: 1000 });
  const failCommands = ['commitTransaction', 'abortTransaction'];
  await failCommand(
    { failCommands, errorLabels: ['UnknownTransactionCommitResult'], ...fault },
    10_000,
  );
  await expect(Item.create({})).rejects.toEqual(failure('TIMEOUT', /outcome is unknown/));
  expect(await stored('no')).toEqual([]);
});

test('a save that fails in a transaction keeps its own number, and the counter stays past it', async () => {
  const schema = schemaWith({ field: 'no', gapless: true, explicit: 'keep' });
  schema.pre('save', function () {
    if (this.title === 'bad') throw new Error('refused by a hook');
  });
  const Item = await compile(schema);
  const bad = new Item({ title: 'bad', no: 7 });
  await sequenceOf(Item).transaction(async (session) => {
    await expect(bad.save({ session })).rejects.toThrow('refused by a hook');
    await Item.create([{}], { session });
  });
  expect([bad.no, await stored('no')]).toEqual([7, [8]]);
});
