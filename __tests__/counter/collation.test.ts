import { sequenceOf } from '../../lib';
import { collection, compile, connect, COUNTERS, schemaWith, stored } from '../support/database';
import { ascending, range, times } from '../support/values';

const COLLATION = { locale: 'en', strength: 2 };

describe("under the schema's collation", () => {
  const schema = (collation = COLLATION) =>
    schemaWith({ field: 'no', scope: 'org', index: false }, { org: String }, { collation });

  test.each([false, true])('spellings of a scope count together (seeded: %s)', async (seeds) => {
    const Item = await compile(schema());
    await collection().insertMany(
      [
        ['Acme', 1],
        ['acme', 2],
        ['acme', 3],
      ].map(([org, no]) => ({ org, no })),
    );
    if (seeds) await sequenceOf(Item).seed();
    await Item.create({ org: 'acme' });
    await Item.insertMany([{ org: 'ACME' }, { org: 'Acme' }, { org: 'other' }, { org: 'ACME' }]);
    expect(await stored('no')).toEqual([1, 2, 3, 4, 5, 6, 1, 7]);
    expect(await sequenceOf(Item).peek({ scope: { org: 'aCME' } })).toBe(8);
    expect(await sequenceOf(Item).audit()).toMatchObject({ duplicates: 0, behind: 0 });
  });

  test('also those that only the server holds equal, when processes race', async () => {
    const models = [];
    for (let count = 0; count < 4; count++)
      models.push(await compile(schema({ locale: 'de', strength: 1 }), 'Item', await connect()));
    const spellings = ['straße', 'strasse', 'STRASSE', 'Straße'];
    await Promise.all(
      models.flatMap((Model, index) => times(5, () => Model.create({ org: spellings[index] }))),
    );
    expect(ascending(await stored('no'))).toEqual(range(1, 20));
  });

  test('the counters that 1.0 kept for each spelling all count', async () => {
    const Item = await compile(schema());
    await collection(COUNTERS).insertMany(
      [
        ['Acme', 1],
        ['acme', 9],
      ].map(([org, last]) => ({ _id: `items.no|{"org":"${org}"}`, last })),
    );
    expect((await Item.create({ org: 'Acme' })).no).toBe(10);
  });
});
