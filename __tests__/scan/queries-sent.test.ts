// What a scan asks of the server.
import { sequenceOf } from '../../lib';
import {
  collection,
  commandsOf,
  compile,
  COUNTERS,
  counters,
  modelWith,
  schemaWith,
  workOf,
} from '../support/database';
import { invoicesWith, issue } from '../support/invoices';
import { all, times, warningsOf } from '../support/values';

describe('values that show a scope which their documents lack', () => {
  async function recalls(center) {
    const options = {
      field: 'no',
      scope: 'center',
      format: '{center}-{seq:4}-{YYYY}',
      reset: 'year',
    };
    const Item = await modelWith(options, { center });
    const values = times(
      400,
      (index) => `F-${String(index).padStart(4, '0')}-${2000 + (index % 20)}`,
    );
    await collection().insertMany([...values, 'f-1220-2014'].map((no) => ({ no })));
    return sequenceOf(Item);
  }

  test('are read twice by seed, and count for each spelling', async () => {
    const sequence = await recalls(String);
    expect((await workOf(() => sequence.seed())).documents).toBeLessThanOrEqual(2 * 401);
    expect(await counters()).toMatchObject({
      'items.no|{"center":"F"}|2014': 1220,
      'items.no|{"center":"f"}|2014': 1220,
    });
  });

  test('give one counter for each year on an uppercase path', async () => {
    expect(await (await recalls({ type: String, uppercase: true })).seed()).toMatchObject({
      counters: 20,
    });
    expect((await counters())['items.no|{"center":"F"}|2014']).toBe(1220);
  });
});

describe('under a collation', () => {
  const collated = (options = {}) =>
    modelWith(
      { field: 'no', scope: 'tenant', index: false, ...options },
      { tenant: String },
      { collation: { locale: 'de', strength: 1 } },
    );

  test("a new scope's first save reads a few of many counters", async () => {
    const Item = await collated();
    await collection(COUNTERS).insertMany(
      times(2000, (tenant) => ({ _id: `items.no|{"tenant":"t${tenant}"}`, last: 5 })),
    );
    const { result, keys, documents } = await workOf(
      () => Item.create({ tenant: 'new' }),
      COUNTERS,
    );
    expect([result.no, keys + documents < 10]).toEqual([1, true]);
    expect((await Item.create({ tenant: 'T7' })).no).toBe(6);
  });

  test('new scopes share one scan, and each finds all its spellings', async () => {
    const Item = await collated();
    await collection().insertMany([
      { tenant: 'Straße 7', no: 4 },
      { tenant: 'STRASSE 7', no: 9 },
    ]);
    let created;
    const scans = await commandsOf(async () => {
      created = await Item.insertMany(times(50, (index) => ({ tenant: `strasse ${index}` })));
    }, 'items');
    expect(created.map(({ no }) => no)).toEqual(times(50, (index) => (index === 7 ? 10 : 1)));
    expect(scans.map(({ commandName }) => commandName)).toEqual(['aggregate', 'insert']);
  });

  test('audit takes spellings for one scope, and for one value, however far apart they are', async () => {
    const sequence = sequenceOf(await collated({ format: 'A-{seq}' }));
    await collection().insertMany([
      { tenant: 'Straße', no: 'A-1' },
      ...times(1500, (index) => ({ tenant: `t${index}`, no: 'A-1' })),
      { tenant: 'STRASSE', no: 'a-1' },
    ]);
    expect(await sequence.audit()).toMatchObject({ duplicates: 1, lookalikes: 0 });
    expect(await sequence.audit({ scope: { tenant: 'strasse' } })).toMatchObject({ total: 2 });
  });
});

test('a time zone that only Node knows works, since the server reads no date', async () => {
  const timeZone = Intl.supportedValuesOf('timeZone').find((zone) => zone.endsWith('Coyhaique'));
  const Item = await invoicesWith({ a: { timeZone: timeZone ?? 'America/Santiago' } });
  const commands = await commandsOf(async () =>
    expect(await issue(Item, 'a', '2026-01-01T02:00Z')).toEqual(['INV-2025-1']),
  );
  expect(JSON.stringify(commands.map(({ command }) => command.pipeline))).not.toMatch(/America/);
});

test.each([{}, { format: '{tenant}-{seq}', scope: 'tenant' }])(
  'with %j, nothing sends what automatic encryption or DocumentDB refuse',
  async (options) => {
    const shared = { field: 'no', name: 'ledger', index: false, ...options };
    const Item = await modelWith(shared, { tenant: String });
    await compile(schemaWith(shared, { tenant: String }), 'Note');
    await collection().insertMany([1, 1, 'a-3', 'a-3', 'void', null].map((no) => ({ no })));
    const sequence = sequenceOf(Item);
    const commands = await commandsOf(() =>
      warningsOf(async () => {
        await Item.create({ tenant: 'a' });
        await Promise.all([sequence.seed(), sequence.audit(), all(sequence.gaps())]);
        expect(await sequence.repair({ keepOldIn: 'old' })).toMatchObject({ renumbered: 2 });
        await sequence.backfill();
      }),
    );
    expect(JSON.stringify(commands.map(({ command }) => command))).not.toMatch(
      /\$(unionWith|facet|setWindowFields|regexMatch|regexFind)/,
    );
  },
);
