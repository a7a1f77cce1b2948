// A new subdocument counts by a path that its stored parent lacks, and that has a default.
import { Schema } from 'mongoose';
import { collection, compile, db, modelWith, schemaWith, stored } from '../support/database';
import { openGate } from '../support/gate';
import { ascending } from '../support/values';

const LINE = { sku: 'a' };
const PUSH = { $push: { lines: LINE } };
const withLine = async (loading) => {
  const doc = await loading;
  doc.lines.push(LINE);
  return doc;
};

const SAVES = {
  'a projected save': async (Item) => (await withLine(Item.findById(1, 'lines'))).save(),
  'a projected bulkSave': async (Item) =>
    Item.bulkSave([await withLine(Item.findById(1, 'lines'))]),
  'a save with pathsToSave': async (Item) =>
    (await withLine(Item.findById(1))).save({ pathsToSave: ['lines'] }),
};
const WAYS = {
  ...SAVES,
  'a save': async (Item) => (await withLine(Item.findById(1))).save(),
  updateOne: (Item) => Item.updateOne({ _id: 1 }, PUSH),
  findOneAndUpdate: (Item) => Item.findOneAndUpdate({ _id: 1 }, PUSH),
  'an upsert': (Item) => Item.updateOne({ _id: 1 }, PUSH, { upsert: true }),
  'an update that unsets it': (Item) =>
    Item.updateOne({ _id: 1 }, { ...PUSH, $unset: { branch: 1 } }),
  replaceOne: (Item) => Item.replaceOne({ _id: 1 }, { lines: [LINE] }),
  'a replacement in bulkWrite': (Item) =>
    Item.bulkWrite([{ replaceOne: { filter: { _id: 1 }, replacement: { lines: [LINE] } } }]),
};

describe.each([false, 'auto'])('with gapless: %s', (gapless) => {
  async function modelOn(connection = db.connection) {
    const schema = schemaWith(
      { field: 'lines.no', scope: '$parent.branch', updates: true, gapless },
      {
        _id: Number,
        branch: { type: String, default: 'main' },
        lines: [new Schema({ sku: String })],
      },
    );
    const Item = await compile(schema, 'Item', connection);
    await Item.create({ _id: 2, lines: [LINE] });
    await collection().insertOne({ _id: 1 as never, lines: [] });
    return Item;
  }
  const parent = () => collection().findOne({ _id: 1 as never });

  test.each(Object.entries(WAYS))('%s stores the default with the number', async (_, add) => {
    const Item = await modelOn();
    await add(Item);
    expect(await parent()).toMatchObject({ branch: 'main', lines: [{ no: 2 }] });
    const other = await Item.create({ _id: 3, branch: null, lines: [LINE] });
    expect(other.lines[0].no).toBe(1);
  });

  describe('while someone else sets the path', () => {
    let gate;
    beforeEach(async () => void (gate = await openGate()));
    afterEach(() => gate.close());

    /** The other writer comes after the read, and before the draw. */
    async function racedBy(branch) {
      const Item = await modelOn(gate.connection);
      gate.onCommand = async ({ name }) => {
        if (name !== 'findAndModify') return;
        gate.onCommand = undefined;
        await collection().updateOne({ _id: 1 as never }, { $set: { branch } });
      };
      return Item;
    }

    // A transaction that holds the read too is tried again.
    const retrying = ['updateOne', ...(gapless ? ['a projected bulkSave'] : [])];
    const failing = Object.entries(SAVES).filter(([name]) => !retrying.includes(name));

    test.each(failing)('%s fails, and leaves that value', async (_, add) => {
      await expect(add(await racedBy('east'))).rejects.toThrow(/No (matching )?document|bulkSave/);
      expect(await parent()).toMatchObject({ branch: 'east', lines: [] });
    });

    test.each(Object.entries(SAVES))('%s goes through if that is the default', async (_, add) => {
      await add(await racedBy('main'));
      expect(await parent()).toMatchObject({ branch: 'main', lines: [{ no: 2 }] });
    });

    test.each(retrying)('%s counts for that value', async (name) => {
      await WAYS[name](await racedBy('east'));
      expect(await parent()).toMatchObject({ branch: 'east', lines: [{ no: 1 }] });
    });
  });
});

test.each([
  [Schema.Types.Mixed, [{ a: 1 }, { a: 1, b: undefined }, { a: 1, b: {} }]],
  [Schema.Types.Decimal128, ['1E+3', '1000', '10.000E+2']],
])('scopes that are stored alike are one scope: %#', async (org, values) => {
  const Item = await modelWith({ field: 'no', scope: 'org', index: false }, { org });
  await Promise.all(values.map((value) => Item.create({ org: value })));
  expect(ascending(await stored('no'))).toEqual([1, 2, 3]);
});
