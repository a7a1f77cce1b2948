// Many callers, many instances, and a slow server.
import { counterModel } from '../../lib';
import {
  admin,
  justBefore,
  collection,
  commandsOf,
  compile,
  connect,
  COUNTERS,
  failCommand,
  modelWith,
  schemaWith,
  workOf,
} from '../support/database';
import { INVOICE, INVOICE_PATHS, invoicesWith, issue } from '../support/invoices';
import { ascending, errorOf, failure, range, times, warningsOf } from '../support/values';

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

describe.each([false, 'auto'])('1,000 tenants with their own settings, gapless: %s', (gapless) => {
  const ZONES = ['UTC', 'Asia/Tokyo', 'America/Lima'];
  const tenants = () =>
    times(1000, (org) => ({
      format: `T${org}-{YYYY}{MM}-{seq}`,
      reset: org % 2 ? 'year' : 'month',
      timeZone: ZONES[org % 3],
    }));
  const invoices = (at) => times(1000, (org) => ({ org: String(org), at }));
  const OPTIONS = { gapless, timeoutMS: 150_000 };

  test.each([
    ['one insertMany', (Item, rows) => Item.insertMany(rows)],
    ['1,000 saves', (Item, rows) => Promise.all(rows.map((row) => Item.create(row)))],
  ])('open a new year together in %s, and read no earlier one', async (name, insert) => {
    const Item = await invoicesWith(tenants(), OPTIONS);
    await Item.insertMany(invoices('2026-12-15'));
    await collection().insertOne({ org: '7', no: 'T7-202701-41' });
    let created, read;
    const commands = await commandsOf(async () => {
      const work = async () => (created = await insert(Item, invoices('2027-01-15')));
      read = (await workOf(work)).documents;
    });
    expect(created.map(({ no }) => no)).toEqual(
      times(1000, (org) => `T${org}-202701-${org === 7 ? 42 : 1}`),
    );
    const ownInserts = gapless || name === 'one insertMany' ? 1 : 1000;
    expect(commands.length - ownInserts).toBeLessThan(40);
    expect(read).toBeLessThan(5);
  });

  test('change their calendars together', async () => {
    const settings = tenants();
    const Item = await invoicesWith(settings, OPTIONS);
    await Item.insertMany(invoices('2026-12-15'));
    for (const own of settings) own.reset = own.reset === 'year' ? 'month' : 'year';
    const commands = await commandsOf(() => Item.insertMany(invoices('2026-12-16')));
    expect(await collection().countDocuments({ seq: 2 })).toBe(1000);
    expect(commands.length).toBeLessThan(100);
  });
});

test("one batch reads a scope's values by both its old settings and its new ones", async () => {
  const forms = [{ format: 'A{YYYY}-{seq}' }, { format: 'B{YYYY}{MM}-{seq}', reset: 'month' }];
  let calls = 0;
  const settings = ({ org }) => (org === 'a' ? forms[calls++ % 2] : {});
  const Item = await invoicesWith({}, { settings });
  await collection().insertMany(['A2024-4', 'B202703-8'].map((no) => ({ org: 'a', no })));
  const rows = [
    { org: 'a', at: '2024-03-15' },
    { org: 'a', at: '2027-03-15' },
    ...times(8, (org) => ({ org })),
  ];
  await warningsOf(() => Promise.all(rows.map((row) => Item.create(row))));
  expect(await collection().distinct('no', { org: 'a', seq: { $gt: 0 } })).toEqual([
    'A2024-5',
    'B202703-9',
  ]);
});

// The time limits leave a busy machine room for the 1,000 counters themselves.
describe('a slow server and a pool of 10', () => {
  const rows = times(1000, (org) => ({ org }));
  async function warm(timeoutMS) {
    const connection = await connect({ maxPoolSize: 10 });
    const schema = schemaWith({ field: 'no', scope: 'org', timeoutMS }, { org: Number });
    const Item = await compile(schema, 'Item', connection);
    await Item.insertMany(rows);
    const sent = [];
    connection.getClient().on('commandStarted', ({ commandName }) => sent.push(commandName));
    return { Item, sent };
  }

  test('a batch of counters waits for its one stalled command', async () => {
    const { Item, sent } = await warm(20_000);
    await failCommand({ failCommands: ['update'], blockConnection: true, blockTimeMS: 6000 });
    expect(new Set((await Item.insertMany(rows)).map(({ no }) => no))).toEqual(new Set([2]));
    expect(sent).toEqual(['find', 'update', 'insert']);
  });

  test('counters that go alone leave a connection free, and nothing queued after they fail', async () => {
    const { Item, sent } = await warm(10_000);
    // Another process moves them all after they were read.
    justBefore(
      counterModel(Item.db),
      'bulkWrite',
      () => true,
      () => collection(COUNTERS).updateMany({}, { $inc: { last: 1 } }),
    );
    const stall = { failCommands: ['findAndModify'], blockConnection: true, blockTimeMS: 10_500 };
    const { count } = await failCommand(stall, 100_000);
    let error;
    const failing = Item.insertMany(rows).catch((thrown) => (error = thrown));
    await admin({ waitForFailPoint: 'failCommand', timesEntered: count + 9, maxTimeMS: 20_000 });
    expect([await Item.countDocuments(), error]).toEqual([1000, undefined]);
    expect(await failing).toEqual(failure('TIMEOUT'));
    await Item.countDocuments();
    expect(sent.filter((name) => name === 'findAndModify').length).toBeLessThan(20);
  });
});

test('saves that come one by one gather while a slow server has many increments', async () => {
  const Item = await modelWith({ field: 'no', scope: 'title' });
  const titles = times(40, String);
  await Item.insertMany(titles.map((title) => ({ title })));
  await failCommand(
    { failCommands: ['findAndModify'], blockConnection: true, blockTimeMS: 2000 },
    8,
  );
  const commands = await commandsOf(async () => {
    const saves = [];
    for (const title of titles) {
      saves.push(Item.create({ title }));
      await new Promise((resolve) => setTimeout(resolve, 1));
    }
    expect((await Promise.all(saves)).map(({ no }) => no)).toEqual(titles.map(() => 2));
  }, COUNTERS);
  expect(commands.length).toBeLessThanOrEqual(24);
});
