// A save that adds to an array or removes from it, while the array's stored lines get numbers.
import { Schema, Types } from 'mongoose';
import { collection, counters, justBefore, modelWith } from '../../support/database';
import { failure } from '../../support/values';

const _id = new Types.ObjectId();
const PATHS = { project: String, lines: [{ text: String, status: String }] };
const BY_PROJECT = { field: 'lines.no', scope: '$parent.project' };
const WHEN_SENT = { field: 'lines.no', when: ({ status }) => status === 'sent' };

/** Each change of the lines a and b, with the lines that it leaves. */
const CHANGES = [
  ['push', (lines) => lines.push({ text: 'c', status: 'sent' }), 'abc'],
  ['addToSet', (lines) => lines.addToSet({ text: 'c', status: 'sent' }), 'abc'],
  ['pull', (lines) => lines.pull(lines[0]._id), 'b'],
  ['deleteOne', (lines) => lines[1].deleteOne(), 'a'],
  ['$pop', (lines) => lines.$pop(), 'a'],
  ['$shift', (lines) => lines.$shift(), 'b'],
];

const line = (text, rest) => ({ _id: new Types.ObjectId(), text, ...rest });
const numberedFromOne = (texts) => [...texts].map((text, index) => `${text}${index + 1}`);

const METHODS = ['save', 'bulkSave'];
const saveWith = (method, order, options = {}) =>
  method === 'save' ? order.save(options) : order.constructor.bulkSave([order], options);

async function storedLines() {
  const { lines } = await collection().findOne({ _id });
  return lines.map(({ text, no }) => `${text}${no ?? ''}`);
}

async function loadedOrder(options, lines) {
  const Order = await modelWith(options, PATHS);
  await collection().insertOne({ _id, project: 'WEB', lines, __v: 0 });
  return { Order, order: await Order.findById(_id) };
}

describe.each([
  ['without gapless', {}],
  ["with gapless: 'auto'", { gapless: 'auto' }],
])('%s', (_, gapless) => {
  describe.each(CHANGES)('%s', (_, change, texts) => {
    test.each(METHODS)('%s refuses to renumber, and does it in a second step', async (method) => {
      const lines = [line('a', { no: 7 }), line('b', { no: 8 })];
      const { Order, order } = await loadedOrder({ ...BY_PROJECT, ...gapless }, lines);
      change(order.set({ project: 'API' }).lines);
      await expect(saveWith(method, order, { renumber: true })).rejects.toEqual(
        failure('UNSUPPORTED', /in two steps/),
      );
      expect([await storedLines(), await counters()]).toEqual([['a7', 'b8'], {}]);

      const again = await Order.findById(_id);
      change(again.lines);
      await saveWith(method, again);
      const moved = (await Order.findById(_id)).set({ project: 'API' });
      await saveWith(method, moved, { renumber: true });
      expect(await storedLines()).toEqual(numberedFromOne(texts));
    });

    test.each(METHODS)('%s numbers stored lines that are due', async (method) => {
      const lines = [line('a', { status: 'sent' }), line('b', { status: 'sent' })];
      const { order } = await loadedOrder({ ...WHEN_SENT, ...gapless }, lines);
      change(order.lines);
      await saveWith(method, order);
      expect(await storedLines()).toEqual(numberedFromOne(texts));
    });
  });
});

test.each(METHODS)('%s renumbers beside a push if the caller edits a line too', async (method) => {
  const { order } = await loadedOrder(BY_PROJECT, [line('a', { no: 7 })]);
  order.set({ project: 'API', 'lines.0.text': 'b' }).lines.push({ text: 'c' });
  await saveWith(method, order, { renumber: true });
  expect(await storedLines()).toEqual(['b1', 'c2']);
});

test.each(METHODS)(
  '%s pushes beside lines that keep their numbers or stay drafts',
  async (method) => {
    const lines = [line('a', { no: 7, status: 'sent' }), line('b')];
    const { order } = await loadedOrder({ ...BY_PROJECT, ...WHEN_SENT }, lines);
    order.set({ project: 'WEB' }).lines.push({ text: 'c', status: 'sent' });
    await saveWith(method, order, { renumber: true });
    expect(await storedLines()).toEqual(['a7', 'b', 'c8']);
  },
);

test('bulkSave refuses a push beside a line that is due only as it is stored', async () => {
  const { Order, order } = await loadedOrder(WHEN_SENT, [line('a')]);
  await collection().updateOne({ _id }, { $set: { 'lines.0.status': 'sent' } });
  order.lines.push({ text: 'b' });
  await expect(Order.bulkSave([order])).rejects.toEqual(failure('UNSUPPORTED', /save\(\)/));
  expect([await storedLines(), await counters()]).toEqual([['a'], {}]);
});

describe.each(METHODS)('a pull in %s', (method) => {
  test('leaves the number of a line that was issued after the copy was loaded', async () => {
    const { Order, order } = await loadedOrder(WHEN_SENT, [line('a'), line('b')]);
    await Order.updateOne({ _id }, { 'lines.1.status': 'sent' });
    order.lines.pull(order.lines[0]._id);
    await saveWith(method, order);
    expect(await storedLines()).toEqual(['b1']);
  });

  test("can't take a line that was added since into a new scope", async () => {
    const { Order, order } = await loadedOrder(BY_PROJECT, [line('a', { no: 7 })]);
    await Order.updateOne({ _id }, { $push: { lines: { text: 'z' } } });
    order.set({ project: 'API' }).lines.pull(order.lines[0]._id);
    await expect(saveWith(method, order)).rejects.toEqual(failure('SCOPE_CHANGED'));
    expect(await storedLines()).toEqual(['a7', 'z8']);
  });
});

describe.each(CHANGES.slice(0, 3))('%s together with an edit', (_, change) => {
  test("doesn't erase the number of a line that is issued at that moment", async () => {
    const { Order, order } = await loadedOrder(WHEN_SENT, [line('a'), line('b'), line('d')]);
    change(order.lines);
    order.lines.find(({ text }) => text === 'd').set({ text: 'e' });
    const issue = { $set: { 'lines.1.status': 'sent', 'lines.1.no': 50 } };
    const issueB = () => collection().updateOne({ _id }, issue);
    justBefore(Order, 'updateOne', () => true, issueB);
    await expect(order.save()).rejects.toMatchObject({ name: 'VersionError' });
    expect(await storedLines()).toEqual(['a', 'b50', 'd']);
  });

  test("doesn't erase a number that an old line got after the copy was loaded", async () => {
    const { order } = await loadedOrder({ field: 'lines.no' }, [line('a'), line('b'), line('d')]);
    await collection().updateOne({ _id }, { $set: { 'lines.1.no': 50 } });
    change(order.lines);
    order.lines.find(({ text }) => text === 'd').set({ text: 'e' });
    await order.save();
    expect(await storedLines()).toEqual(expect.arrayContaining(['b50', 'e']));
  });
});

async function orderWithoutIds(texts) {
  const lines = [new Schema({ text: String, status: String }, { _id: false })];
  const Order = await modelWith({ ...BY_PROJECT, ...WHEN_SENT }, { project: String, lines });
  const given = [...texts].map((text) => ({ text, status: text === 'b' ? 'draft' : 'sent' }));
  await Order.create({ _id, project: 'WEB', lines: given });
  return { Order, order: await Order.findById(_id) };
}

describe.each(METHODS)('lines without an _id in %s', (method) => {
  const pushToFront = ({ lines }) => lines.push({ $each: [{ text: 'z' }], $position: 0 });

  test.each([
    [undefined, 'SCOPE_CHANGED'],
    [true, 'UNSUPPORTED'],
  ])(
    "can't change their scope beside a push or a pull, with renumber: %s",
    async (renumber, code) => {
      const { Order, order } = await orderWithoutIds('ab');
      const other = await Order.findById(_id);
      pushToFront(order.set({ project: 'API' }));
      await expect(saveWith(method, order, { renumber })).rejects.toEqual(failure(code));

      await Order.updateOne({ _id }, { 'lines.1.status': 'sent' });
      other.set({ project: 'API' }).lines.pull(other.lines[0]);
      await expect(saveWith(method, other, { renumber })).rejects.toEqual(failure(code));
      expect(await storedLines()).toEqual(['a1', 'b2']);
    },
  );

  test("aren't taken for their neighbours after a push to the front", async () => {
    const { order } = await orderWithoutIds('bac');
    pushToFront(order);
    await saveWith(method, order);
    expect(Array.from(order.lines, ({ no }) => no)).toEqual([undefined, undefined, 1, 2]);
    expect(await storedLines()).toEqual(['z', 'b', 'a1', 'c2']);
  });
});

test('a save that appends and edits knows a line without an _id by its position', async () => {
  const { Order, order } = await orderWithoutIds('ab');
  await Order.updateOne({ _id }, { 'lines.1.status': 'sent' });
  order.set('lines.0.text', 'c').lines.push({ text: 'z' });
  await order.save();
  expect(await storedLines()).toEqual(['c1', 'b2', 'z']);
});
