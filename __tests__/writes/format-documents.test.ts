// What a format function sees as `doc` where a stored document gets its number.
import { collection, counters, modelWith, stored } from '../support/database';
import { READ_PATHS } from '../support/edit-paths';
import { failure } from '../support/values';

const PATHS = { org: String, status: String, kind: String, hits: Number, tags: [String] };
const when = ({ status }) => status !== 'draft';

function letters(options = {}, format = ({ doc, number }) => `${doc.kind}-${doc.title}-${number}`) {
  return modelWith({ field: 'no', numberField: 'seq', scope: 'org', format, ...options }, PATHS);
}

describe.each([false, 'auto'])('with gapless: %j', (gapless) => {
  test.each(Object.entries(READ_PATHS))(
    '%s shows the stored paths and its own changes',
    async (_, edit) => {
      const Item = await letters({ when, gapless });
      const { _id } = await Item.create({ org: 'a', status: 'draft', kind: 'SK', title: 'old' });
      await edit(Item, _id, { status: 'sent', title: 'issued' });
      expect(await stored('no')).toEqual(['SK-issued-1']);
      await edit(Item, _id, { org: 'b', title: 'moved' }, { renumber: true });
      expect(await stored('no')).toEqual(['SK-moved-1']);
    },
  );

  test.each([{ when }, {}])(
    'a stale or partial copy shows what is stored, with %j',
    async (options) => {
      const Item = await letters({ gapless, ...options });
      const [one, other] = await Item.create(
        ['a', 'b'].map((org) => ({ org, kind: 'SK', title: 'a' })),
      );
      const partial = await Item.findById(other._id, 'org');
      await collection().updateMany({}, { $set: { kind: 'ND' } });
      await one.set({ org: 'c' }).save({ renumber: true });
      await partial.set({ org: 'd' }).save({ renumber: true });
      expect(await stored('no')).toEqual(['ND-a-1', 'ND-a-1']);
    },
  );
});

test('a stale copy that issues its draft shows what is stored', async () => {
  const Item = await letters({ when });
  const draft = await Item.create({ status: 'draft', kind: 'SK', title: 'a' });
  await collection().updateOne({}, { $set: { kind: 'ND' } });
  expect((await draft.set({ status: 'sent' }).save()).no).toBe('ND-a-1');
});

test.each([
  ['hits', { $inc: { hits: 1 } }],
  ['tags', { 'tags.$[]': 'b' }],
])(
  'an update that renumbers and computes "%s" fails only if the function reads that',
  async (path, update) => {
    const Item = await letters(
      { gapless: 'auto' },
      ({ doc, number }) => `${doc[doc.kind]}-${number}`,
    );
    const data = { org: 'a', title: 't', hits: 1, tags: ['a'] };
    const [reading, other] = await Item.insertMany([
      { ...data, kind: path },
      { ...data, kind: 'title' },
    ]);
    const move = ({ _id }) => Item.updateOne({ _id }, { org: 'b', ...update }, { renumber: true });
    await expect(move(reading)).rejects.toEqual(
      failure('UNSUPPORTED', new RegExp(`computes "${path}"`)),
    );
    expect(Object.values(await counters())).toEqual([2]);
    await move(other);
    expect((await stored('no'))[1]).toBe('t-1');
  },
);
