// JavaScript sorts the numeric keys of an object that it reads. To the server, that is another value.
import { Schema } from 'mongoose';
import { modelWith, stored } from '../../support/database';
import { READ_PATHS } from '../../support/edit-paths';
import { range, times } from '../../support/values';

const SIZE = 150;

async function storeDrafts(size = SIZE, lineOptions = {}) {
  const Item = await modelWith(
    { field: 'lines.no', when: ({ status }) => status !== 'draft' },
    { lines: [new Schema({ status: String, stock: { type: Map, of: Number } }, lineOptions)] },
  );
  const stock = () => new Map().set('10', 1).set('2', 1);
  const order = await Item.create({
    lines: times(size, () => ({ status: 'draft', stock: stock() })),
  });
  return { Item, order };
}

// A pipeline can't set a numbered array at all.
const PATHS = Object.entries(READ_PATHS).filter(([name]) => name !== 'a pipeline');

describe('many draft lines with numeric keys that are stored out of order', () => {
  test.each(PATHS)('are set whole by %s', async (_, edit) => {
    const { Item, order } = await storeDrafts();
    await edit(Item, order._id, { lines: order.lines.map(({ _id }) => ({ _id, status: 'sent' })) });
    const [lines] = await stored('lines');
    expect(lines.map(({ no }) => no)).toEqual(range(1, SIZE));
  });

  test.each([
    ['an update', (Item) => Item.updateOne({}, { 'lines.$[].status': 'sent' })],
    [
      'a save',
      (_, order) => {
        for (const line of order.lines) line.status = 'sent';
        return order.save();
      },
    ],
  ])('are issued by %s', async (_, issue) => {
    const { Item, order } = await storeDrafts();
    await issue(Item, order);
    const [lines] = await stored('lines');
    expect(lines.map(({ no }) => no)).toEqual(range(1, SIZE));
  });
});

test('an update issues such a line that has no _id', async () => {
  const { Item } = await storeDrafts(2, { _id: false });
  await Item.updateOne({}, { 'lines.1.status': 'sent' });
  expect([await stored('lines.0.no'), await stored('lines.1.no')]).toEqual([[undefined], [1]]);
});
