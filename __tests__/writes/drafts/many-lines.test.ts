// Past 100 unnumbered lines, a write guards them with one condition for all, and not one for each.
import { Schema } from 'mongoose';
import { autoIncrement } from '../../../lib';
import { collection, justBefore, modelWith, stored } from '../../support/database';
import { READ_PATHS } from '../../support/edit-paths';
import { ascending, errorOf, range, times } from '../../support/values';

const SIZE = 150;
const when = ({ status }) => status === 'sent';

// A pipeline can't set a numbered array at all.
const PATHS = Object.entries(READ_PATHS).filter(([name]) => name !== 'a pipeline');

async function storeLines(options, text) {
  const Item = await modelWith(
    { field: 'lines.no', ...options },
    { lines: [{ status: String, text: String }] },
  );
  const order = new Item({ lines: times(SIZE, () => ({ text })) }).toObject();
  await collection().insertOne({ ...order, __v: 0 });
  return { Item, order };
}

describe.each([
  ['drafts', { when }],
  ['lines that are older than the plugin', {}],
])("%s that fill more than half of MongoDB's 16 MB", (_, options) => {
  test.each(PATHS)('are set whole by %s', async (_, edit) => {
    const { Item, order } = await storeLines(options, 'x'.repeat(65_000));
    const sent = order.lines.map((line) => ({ ...line, status: 'sent' }));
    await edit(Item, order._id, { lines: sent });
    const [lines] = await stored('lines');
    expect(lines.map(({ no }) => no)).toEqual(range(1, SIZE));
  });
});

// The server refuses `$expr` in an upsert, so these can't compare a column.
test.each([
  ['replaceOne', (Item, filter, body) => Item.replaceOne(filter, body, { upsert: true })],
  [
    'bulkWrite, updateOne',
    (Item, filter, update) => Item.bulkWrite([{ updateOne: { filter, update, upsert: true } }]),
  ],
  [
    'bulkWrite, replaceOne',
    (Item, filter, replacement) =>
      Item.bulkWrite([{ replaceOne: { filter, replacement, upsert: true } }]),
  ],
])('an upsert by %s issues all lines of its match', async (_, upsert) => {
  const { Item, order } = await storeLines({ when }, 'a');
  const sent = order.lines.map((line) => ({ ...line, status: 'sent' }));
  await upsert(Item, { _id: order._id }, { lines: sent });
  const [lines] = await stored('lines');
  expect(lines.map(({ no }) => no)).toEqual(range(1, SIZE));
});

test('an upsert in a bulkWrite fails if another call numbers one of its lines first', async () => {
  const { Item, order } = await storeLines({ when }, 'a');
  const issueOne = () => collection().updateOne({}, { $set: { 'lines.5.no': 999 } });
  justBefore(Item, 'bulkWrite', Boolean, issueOne);
  const updateOne = { filter: { _id: order._id }, update: { lines: order.lines }, upsert: true };
  await expect(Item.bulkWrite([{ updateOne }])).rejects.toMatchObject({ code: 11000 });
  expect(await stored('lines.5.no')).toEqual([999]);
});

test("a save of all lines doesn't fail because another call edits a line's text", async () => {
  const { Item } = await storeLines({ when }, 'old');
  const order = await Item.findOne();
  order.lines = order.lines.map(({ _id }) => ({ _id, text: 'new' }));
  const edit = jest.fn(() => collection().updateOne({}, { $set: { 'lines.1.text': 'other' } }));
  justBefore(Item, 'updateOne', Boolean, edit);
  await order.save();
  expect([edit.mock.calls.length, await stored('lines.1.text')]).toEqual([1, ['new']]);
});

const part = () => new Schema({ status: String, text: String });

describe.each([
  {
    name: 'an array in each line',
    field: 'lines.parts.no',
    paths: () => ({ lines: [{ parts: [part()] }] }),
    linesWith: (draft) => [null, { parts: null }, ...times(SIZE, () => ({ parts: [draft()] }))],
    oneDraft: 'lines.5.parts.0',
  },
  {
    name: 'a subdocument in each line',
    field: 'lines.part.no',
    paths: () => ({ lines: [{ part: part() }] }),
    linesWith: (draft) => [null, {}, ...times(SIZE, () => ({ part: draft() }))],
    oneDraft: 'lines.5.part',
  },
  {
    name: 'a Map with numeric keys',
    field: 'no',
    paths: (plugIn) => ({ lines: { type: Map, of: plugIn(part()) } }),
    linesWith: (draft) => new Map(times(SIZE, (index) => [String(SIZE - index), draft()])),
    oneDraft: 'lines.5',
  },
])('a save that issues many drafts in $name', ({ field, paths, linesWith, oneDraft }) => {
  async function issueAll() {
    const options = { field, when };
    const plugIn = (schema) => schema.plugin(autoIncrement, options);
    const Item = await modelWith(field === 'no' ? [] : options, paths(plugIn));
    await Item.create({ lines: linesWith(() => ({ status: 'draft' })) });
    const order = await Item.findOne();
    const drafts = order.$getAllSubdocs().filter(({ status }) => status === 'draft');
    for (const draft of drafts) draft.status = 'sent';
    return { Item, order };
  }

  test('numbers them', async () => {
    const { Item, order } = await issueAll();
    await order.save();
    const numbers = (await Item.findOne()).$getAllSubdocs().flatMap(({ no }) => no ?? []);
    expect(ascending(numbers)).toEqual(range(1, SIZE));
  });

  test('fails if another call numbers one of them first', async () => {
    const { Item, order } = await issueAll();
    const issueOne = () => collection().updateOne({}, { $set: { [`${oneDraft}.no`]: 999 } });
    justBefore(Item, 'updateOne', Boolean, issueOne);
    const error = await errorOf(order.save());
    expect(error?.name).toMatch(/VersionError|DocumentNotFoundError/);
    expect(await stored(`${oneDraft}.no`)).toEqual([999]);
  });
});
