import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import mongoose from 'mongoose';
import { autoIncrement } from '../../lib';

export const URI =
  process.env.TEST_MONGODB_URIS?.split(' ')[Number(process.env.JEST_WORKER_ID) - 1];
if (!URI) throw new Error('Run the tests with "npm test", which starts their MongoDB.');

export const COUNTERS = 'nextval_counters';
export const IS_MONGOOSE_8 = mongoose.version.startsWith('8.');

/** The current test's own database. */
export const db = { name: '', connection: undefined, commands: [], connections: [] };

// On Node 20, a storage that was used once slows every promise of this worker, in later files too.
const [storages, { run }] = [new Set<AsyncLocalStorage<unknown>>(), AsyncLocalStorage.prototype];
AsyncLocalStorage.prototype.run = function (...args) {
  storages.add(this);
  return run.apply(this, args);
};
afterAll(() => (AsyncLocalStorage.prototype.run = run));

beforeEach(async () => {
  Object.assign(db, { name: `test_${randomUUID().slice(0, 8)}`, commands: [], connections: [] });
  db.connection = await connect();
  db.connection.getClient().on('commandStarted', (event) => db.commands.push(event));
});

// The database stays until its server ends. Dropping it would slow every test.
afterEach(async () => {
  await admin({ configureFailPoint: 'failCommand', mode: 'off' });
  // A test that has failed may have left a transaction open, which would hold up an index for a minute.
  const rescue = setTimeout(() => admin({ killAllSessions: [] }).catch(() => {}), 1000);
  await Promise.allSettled(Object.values(db.connection.models).map((Model) => Model.init()));
  clearTimeout(rescue);
  await Promise.all(db.connections.map((connection) => connection.destroy()));
  for (const storage of storages) storage.disable();
});

/** Another client of the test's database, which shares no state in this process with the first. */
export function connect(options = {}, base = mongoose) {
  const connection = base.createConnection(URI, {
    dbName: db.name,
    appName: db.name,
    monitorCommands: true,
    // Streaming would open one more connection for each test.
    serverMonitoringMode: 'poll',
    ...options,
  });
  db.connections.push(connection);
  return connection.asPromise();
}

export function uriOfTest() {
  return URI.replace('/?', `/${db.name}?`);
}

export function schemaWith(options, paths = {}, schemaOptions = {}) {
  const schema = new mongoose.Schema({ title: String, ...paths }, schemaOptions);
  for (const sequence of [options].flat()) schema.plugin(autoIncrement, sequence);
  return schema;
}

export async function compile(schema, name = 'Item', connection = db.connection) {
  const Model = connection.model(name, schema);
  await Model.init();
  return Model;
}

/** The model `Item`, with one sequence or a list of them. */
export function modelWith(options, paths = {}, schemaOptions = {}) {
  return compile(schemaWith(options, paths, schemaOptions));
}

export function collection(name = 'items') {
  return db.connection.db.collection(name);
}

/** A path's stored values, in the order of insertion. */
export async function stored(path, name = 'items') {
  const documents = await collection(name).find().toArray();
  return documents.map((data) => path.split('.').reduce((value, key) => value?.[key], data));
}

export async function counters(name = COUNTERS) {
  const documents = await collection(name).find().toArray();
  return Object.fromEntries(documents.map(({ _id, last }) => [_id, last]));
}

/** The commands that `work` sends; with `name`, those to that collection. */
export async function commandsOf(work, name?) {
  db.commands = [];
  await work();
  return db.commands.filter(({ command, commandName }) => !name || command[commandName] === name);
}

/** The result of `work`, and how many documents and index keys its reads of a collection examined. */
export async function workOf(work, name = 'items') {
  await db.connection.db.command({ profile: 2 });
  const result = await work().finally(() => db.connection.db.command({ profile: 0 }));
  const reads = await collection('system.profile')
    .find({ ns: `${db.name}.${name}` })
    .toArray();
  await collection('system.profile').drop();
  const total = (key) => reads.reduce((sum, read) => sum + (read[key] ?? 0), 0);
  return { result, documents: total('docsExamined'), keys: total('keysExamined') };
}

export function admin(command) {
  return db.connection.db.admin().command(command);
}

/** Makes the server fail or hold up this test's next commands. */
export function failCommand(data, times = 1) {
  return admin({
    configureFailPoint: 'failCommand',
    mode: { times },
    data: { appName: db.name, ...data },
  });
}

/** Runs `action` once, just before the first call of the driver's method that `matches` accepts. */
export function justBefore(Model, method, matches, action) {
  const native = Model.collection;
  const original = native[method];
  native[method] = async (...args) => {
    if (matches(...args)) {
      delete native[method];
      await action();
    }
    return original.apply(native, args);
  };
}
