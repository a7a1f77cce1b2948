// Many callers, many instances, and a slow server.
import {
  collection,
  commandsOf,
  compile,
  connect,
  COUNTERS,
  failCommand,
  modelWith,
  schemaWith,
} from '../support/database';
import { INVOICE, INVOICE_PATHS, issue } from '../support/invoices';
import { ascending, errorOf, range, times } from '../support/values';

test("sixteen instances open one tenant's new year without undoing each other", async () => {
  let scans = 0;
  const instance = async () => {
    const connection = await connect();
    connection.getClient().on('commandStarted', ({ commandName }) => {
      if (commandName === 'aggregate') scans++;
    });
    const options = { ...INVOICE, settings: () => ({}), index: false };
    return compile(schemaWith(options, INVOICE_PATHS), 'Item', connection);
  };
  const models = await Promise.all(times(16, instance));
  await failCommand({ failCommands: ['update'], blockConnection: true, blockTimeMS: 10 }, 100_000);
  const issued = await Promise.all(
    models.map((Item) => issue(Item, 'a', ...times(5, () => '2027-01-01'))),
  );
  expect(issued.flat().sort()).toEqual(
    range(1, 80)
      .map((seq) => `INV-2027-${seq}`)
      .sort(),
  );
  expect(scans).toBeLessThanOrEqual(2 * 16);
});

test('an answer that shows a counter to be exhausted serves all who wait', async () => {
  const Item = await modelWith({ field: 'no', end: 100 });
  let outcomes;
  const commands = await commandsOf(async () => {
    outcomes = await Promise.allSettled(times(2000, () => Item.create({})));
  }, COUNTERS);
  expect(ascending(outcomes.flatMap(({ value }) => value?.no ?? []))).toEqual(range(1, 100));
  expect(outcomes.filter(({ reason }) => reason?.code === 'EXHAUSTED')).toHaveLength(1900);
  expect(commands.length).toBeLessThan(20);
});

test.each([
  ['findOneAndUpdate', (Item, options) => Item.findOneAndUpdate({}, { title: 'issued' }, options)],
  ['updateMany', (Item, options) => Item.updateMany({}, { title: 'issued' }, options)],
  ['replaceOne', (Item, options) => Item.replaceOne({}, { title: 'issued' }, options)],
  [
    'bulkWrite',
    (Item, options) => Item.bulkWrite([{ replaceOne: { filter: {}, replacement: {} } }], options),
  ],
])("the look-ups before %s keep the caller's time limit", async (_, write) => {
  const Item = await modelWith({ field: 'no', when: ({ title }) => title === 'issued' });
  await Item.create({ title: 'draft' });
  const commands = await commandsOf(() => write(Item, { maxTimeMS: 4321 }), 'items');
  const firstWrite = commands.findIndex(({ command }) => command.update);
  const limits = commands.slice(0, firstWrite).map(({ command }) => command.maxTimeMS);
  expect(new Set(limits)).toEqual(new Set([4321]));
});

test.each([
  ['save', (Item) => Item.create({})],
  ['insertMany', (Item) => Item.insertMany([{}])],
])('with promoteValues: false, %s catches up a counter that is behind', async (_, insert) => {
  const connection = await connect({ promoteValues: false });
  const Item = await compile(schemaWith({ field: 'no' }), 'Item', connection);
  await Item.create({});
  await collection().insertMany(range(2, 30).map((no) => ({ no })));
  await errorOf(insert(Item));
  await insert(Item);
  expect(await collection().countDocuments({ no: 31 })).toBe(1);
});
