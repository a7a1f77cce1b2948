import { once } from 'node:events';
import mongoose from 'mongoose';
import { startMongod } from '../faults/cluster';
import { counterModel, sequenceOf } from '../../lib';
import { admin, compile, db, schemaWith } from '../support/database';
import { failure, times } from '../support/values';

const cleanups = [];
const start = (args?) => startMongod({ after: (cleanup) => cleanups.push(cleanup) }, args);
const SCOPED = { field: 'no', scope: 'title', timeoutMS: 60_000 };
const A = { title: 'a' };

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

function unopened() {
  const connection = mongoose.createConnection();
  cleanups.push(() => connection.destroy(true));
  return connection;
}

const open = ({ host }) => unopened().openUri(`mongodb://${host}/shop`);

function pauseJournal(server) {
  return server.admin({
    configureFailPoint: 'pauseJournalFlusherBeforeFlush',
    mode: 'alwaysOn',
  });
}

const outcomeOf = (promise) =>
  promise.then(
    () => 'acknowledged',
    ({ code, message }) => code ?? message,
  );

test('no counter write is acknowledged before it is in the journal', async () => {
  const server = await start();
  const connection = await open(server);
  // Only the writes that are meant to time out have the short limit. A busy machine needs longer.
  const Item = await compile(schemaWith({ ...SCOPED, timeoutMS: 1000 }), 'Item', connection);
  const Patient = connection.model('Patient', schemaWith(SCOPED), 'items');
  const many = times(100, (index) => ({ title: `many ${index}` }));
  await Patient.insertMany([...many, ...['a', 'b', 'c', 'd'].map((title) => ({ title }))]);
  await Item.collection.insertOne({ title: 'unseeded', no: 7 });
  const sequence = sequenceOf(Item);

  await pauseJournal(server);
  const outcomes = await Promise.all(
    [
      Item.create(A),
      Item.create({ title: 'new' }),
      Item.insertMany(many),
      sequence.seed(),
      sequence.restart({ at: 50, scope: { title: 'b' } }),
      sequence.restart({ at: 1, scope: { title: 'c' }, force: true }),
      sequence.remove({ scope: { title: 'd' } }),
    ].map(outcomeOf),
  );
  expect(outcomes).toEqual(Array(7).fill('TIMEOUT'));
});

/** Starts an increment, then connects, and records the write concern of each counter write. */
async function incrementBeforeConnecting(uri) {
  const connection = unopened();
  const Counter = counterModel(connection);
  const first = Counter.increment('a');
  await new Promise(setImmediate);
  const client = new mongoose.mongo.MongoClient(uri, { monitorCommands: true });
  const concerns = [];
  client.on('commandStarted', ({ command }) => {
    if (command.findAndModify ?? command.update) concerns.push(command.writeConcern);
  });
  connection.setClient(await client.connect());
  expect(await first).toBe(1);
  return { Counter, client, concerns };
}

test('a write that starts before connecting, or while the server is down, is durable too', async () => {
  const server = await start();
  const { version } = await server.admin({ buildInfo: 1 });
  const { Counter, client, concerns } = await incrementBeforeConnecting(
    `mongodb://${server.host}/shop?heartbeatFrequencyMS=500`,
  );
  await Promise.all([once(client, 'serverHeartbeatFailed'), server.kill()]);
  await new Promise(setImmediate);
  const [second] = await Promise.all([Counter.increment('a'), server.start()]);
  expect(second).toBe(2);
  const durable = version.startsWith('6.') ? { w: 'majority' } : { w: 1, j: true };
  expect(concerns).toEqual([durable, durable, durable]);
});

test('a direct connection to a member of a replica set is no standalone', async () => {
  const { me } = await admin({ hello: 1 });
  const { Counter, concerns } = await incrementBeforeConnecting(
    `mongodb://${me}/${db.name}?directConnection=true`,
  );
  await Counter.increment('a');
  expect(concerns).toEqual(Array(3).fill({ w: 'majority' }));
});

test('a server numbers documents, on 6.0 even with no journal', async () => {
  const { version } = await admin({ buildInfo: 1 });
  const server = await start(version.startsWith('6.0.') ? ['--nojournal'] : []);
  const Item = await compile(schemaWith({ field: 'no' }), 'Item', await open(server));
  expect((await Item.insertMany([A, A])).map(({ no }) => no)).toEqual([1, 2]);
});

test('a gapless sequence says that it needs a replica set', async () => {
  const connection = await open(await start());
  const Item = await compile(schemaWith({ field: 'no', gapless: true }), 'Item', connection);
  const save = (session) => new Item().save({ session });
  await expect(save()).rejects.toEqual(failure('TRANSACTION_REQUIRED', /replica set/));
  await expect(connection.transaction(save)).rejects.toEqual(failure('UNSUPPORTED', /replica set/));
  await expect(sequenceOf(Item).transaction(save)).rejects.toEqual(
    failure('UNSUPPORTED', /replica set/),
  );
});
