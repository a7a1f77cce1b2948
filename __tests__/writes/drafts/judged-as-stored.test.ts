// A draft is judged as it will be stored, and not by what a call has at hand.
import { Schema, Types } from 'mongoose';
import { counterModel } from '../../../lib';
import {
  admin,
  collection,
  commandsOf,
  compile,
  connect,
  counters,
  COUNTERS,
  db,
  failCommand,
  justBefore,
  modelWith,
  schemaWith,
  stored,
} from '../../support/database';
import { INSERT_PATHS } from '../../support/insert-paths';
import { INVOICE, INVOICE_PATHS } from '../../support/invoices';
import { range, times, warningsOf } from '../../support/values';

const DRAFTS = { field: 'no', when: (doc) => doc.status !== 'draft' };
const PATHS = { key: String, status: String, note: String, org: String };
const SAVES = [
  ['save', (doc, options = {}) => doc.save(options)],
  ['bulkSave', (doc, options = {}) => doc.constructor.bulkSave([doc], options)],
] as const;

test.each(SAVES)('%s of a projected draft numbers it only once it is issued', async (_, save) => {
  const Item = await modelWith(DRAFTS, PATHS);
  await Item.create({ status: 'draft' });
  await save((await Item.findOne().select('note')).set({ note: 'edited' }));
  expect(await stored('no')).toEqual([undefined]);
  await save((await Item.findOne().select('note')).set({ status: 'issued' }));
  expect(await stored('no')).toEqual([1]);
});

test('the edit of a projected document that is issued already leaves its counter alone', async () => {
  const Item = await modelWith(DRAFTS, PATHS);
  await Item.create({});
  const doc = await Item.findOne().select('note');
  expect(await commandsOf(() => doc.set({ note: 'edited' }).save(), COUNTERS)).toEqual([]);
});

test("when still gets the caller's modified paths and locals", async () => {
  const Item = await modelWith(
    {
      field: 'no',
      when: (doc) => doc.$locals.approved && doc.isModified('note') && doc.status === 'ready',
    },
    PATHS,
  );
  await Item.create({ status: 'ready' });
  const doc = await Item.findOne().select('note');
  doc.$locals.approved = true;
  await doc.set({ note: 'go' }).save();
  expect(await stored('no')).toEqual([1]);
});

describe.each([false, 'auto'])('with updates and gapless: %s', (gapless) => {
  const [filter, update] = [{ status: 'draft' }, { status: 'issued' }];
  const unnumbered = () => collection().countDocuments({ status: 'issued', no: null });

  test.each([
    ['updateMany', (Item) => Item.updateMany(filter, update)],
    ['bulkWrite', (Item) => Item.bulkWrite([{ updateMany: { filter, update } }])],
  ])(
    'a draft that is created while %s is on its way is numbered or left a draft',
    async (_, call) => {
      const Item = await modelWith({ ...DRAFTS, updates: true, gapless }, PATHS);
      for (const earlier of [0, 1]) {
        if (earlier) await Item.create(filter);
        const { count } = await failCommand({
          failCommands: ['update'],
          namespace: `${db.name}.items`,
          blockConnection: true,
          blockTimeMS: 300,
        });
        const issuing = call(Item).then(() => {});
        await admin({
          waitForFailPoint: 'failCommand',
          timesEntered: count + 1,
          maxTimeMS: 10_000,
        });
        await collection().insertOne({ ...filter });
        await issuing;
        expect(await unnumbered()).toBe(0);
      }
    },
  );

  test('under traffic and changes of settings, no text is stored twice and every issued document has a number', async () => {
    const choices = [
      {},
      { reset: 'month' },
      { format: 'I-{YYYY}{MM}-{seq}', reset: 'month' },
      { format: 'I-{YYYY}{MM}-{seq}' },
      { format: 'A-{seq}' },
    ];
    const tenants = {};
    const options = {
      ...INVOICE,
      ...DRAFTS,
      updates: true,
      gapless,
      index: false,
      timeoutMS: 60_000,
      settings: async ({ org }) => tenants[org],
    };
    // A second client shares nothing with the first, as another process would.
    const models = [
      await modelWith(options, INVOICE_PATHS),
      await compile(schemaWith(options, INVOICE_PATHS), 'Item', await connect()),
    ];
    const work = async (worker) => {
      for (const turn of range(1, 30)) {
        const [Item, org] = [models[worker % 2], `t${turn % 3}`];
        const at = new Date(Date.UTC(2025 + (turn % 2), worker % 3));
        if (turn % 4 === 0) tenants[org] = choices[(turn + worker) % choices.length];
        await Item.create({ org, at, status: (turn + worker) % 2 ? 'draft' : 'issued' });
        if (turn % 3 === worker % 3) await Item.updateMany({ org, ...filter }, update);
      }
    };
    await warningsOf(() => Promise.all(times(6, work)));
    const issued = await collection().find(update).toArray();
    const texts = issued.map(({ org, no }) => `${org} ${no}`);
    expect(issued.length).toBeGreaterThan(90);
    expect([
      await unnumbered(),
      texts.filter((text, index) => texts.indexOf(text) < index),
    ]).toEqual([0, []]);
  });
});

test.each([
  ...SAVES.map(([name, save]) => [
    name,
    async (Item, kind) =>
      save((await Item.findOne()).set({ kind, no: undefined }), { renumber: true }),
  ]),
  [
    'updateOne',
    (Item, kind) => Item.updateOne({}, { kind, $unset: { no: 1 } }, { renumber: true }),
  ],
])('a quote that %s renumbers as an invoice gets the number of one', async (_, change) => {
  const Item = await modelWith(
    { field: 'no', scope: 'kind', format: '{kind}-{seq}', when: () => true, updates: true },
    { kind: String },
  );
  await Item.create({ kind: 'Q' });
  await change(Item, 'I');
  expect(await stored('no')).toEqual(['I-1']);
});

test('a document that is emptied and stays in its scope keeps its number', async () => {
  const Item = await modelWith({ field: 'no', scope: 'kind', when: () => true }, { kind: String });
  await (await Item.create({ kind: 'Q' })).set({ no: undefined }).save();
  expect([await stored('no'), Object.values(await counters())]).toEqual([[1], [1]]);
});

test.each(Object.entries(INSERT_PATHS))(
  "in %s, when sees an earlier sequence's number",
  async (_, insert) => {
    const Item = await modelWith(
      [{ field: 'other' }, { field: 'no', when: (doc) => doc.other != null }],
      PATHS,
    );
    await insert(Item, [{ title: 'a' }, { title: 'b' }]);
    expect(await stored('no')).toEqual([1, 2]);
  },
);

describe.each([false, 'auto'])(
  'a sequence whose when and scope read an earlier one, with gapless: %s',
  (gapless) => {
    const first = {
      ...DRAFTS,
      gapless,
      reset: 'year',
      dateField: 'at',
      periodField: 'year',
      explicit: 'overwrite',
    };
    const model = () =>
      modelWith([first, { field: 'ref', gapless, scope: 'year', when: (doc) => doc.no != null }], {
        ...PATHS,
        at: Date,
      });

    test.each(SAVES)('follows it in the same %s of a stored draft', async (_, save) => {
      const Item = await model();
      await Item.create({ at: '2026-06-01' });
      await save(
        (await Item.create({ status: 'draft', at: '2026-06-01' })).set({ status: 'issued' }),
      );
      expect(await stored('ref')).toEqual([1, 2]);
    });

    test.each(Object.entries(INSERT_PATHS))(
      "doesn't see a value that %s drops",
      async (_, insert) => {
        await insert(await model(), [{ title: 'a', status: 'draft', no: 7 }]);
        expect(await stored('ref')).toEqual([undefined]);
      },
    );
  },
);

test('a gapless upsert in bulkWrite that only drops a value reserves nothing, and is not refused', async () => {
  const Item = await modelWith({ ...DRAFTS, gapless: 'auto', explicit: 'overwrite' }, PATHS, {
    collation: { locale: 'en', strength: 2 },
  });
  await INSERT_PATHS['bulkWrite, replaceOne'](Item, [{ status: 'draft', no: 7 }]);
  expect([await collection().countDocuments({ no: null }), await counters()]).toEqual([1, {}]);
});

test('one bulkWrite may insert a draft and then set the object around its number', async () => {
  const Item = await modelWith(
    { ...DRAFTS, field: 'meta.no' },
    { ...PATHS, meta: { note: String } },
  );
  await Item.bulkWrite([
    { insertOne: { document: { key: 'k', status: 'draft' } } },
    { updateOne: { filter: { key: 'k' }, update: { meta: { note: 'set' } } } },
  ]);
  expect(await stored('meta')).toEqual([{ note: 'set' }]);
});

test('an update takes its number from the cached block', async () => {
  const Item = await modelWith({ ...DRAFTS, updates: true, cache: 100 }, PATHS);
  await Item.create([{}, { status: 'draft' }], { ordered: true });
  await Item.updateOne({ status: 'draft' }, { status: 'issued' });
  await Item.create({});
  expect(await stored('no')).toEqual([1, 2, 3]);
});

describe.each([false, 'auto'])('with gapless: %s', (gapless) => {
  test.each(SAVES)(
    '%s numbers an earlier item that is due beside one that it pushes',
    async (_, save) => {
      const Item = await modelWith(
        { ...DRAFTS, field: 'items.no', gapless },
        { items: [{ status: String }] },
      );
      await collection().insertOne({ items: [{ _id: new Types.ObjectId(), status: 'issued' }] });
      const doc = await Item.findOne();
      doc.items.push({ status: 'issued' });
      await save(doc);
      expect((await stored('items'))[0].map(({ no }) => no)).toEqual([1, 2]);
    },
  );
});

describe('updates of subdocuments', () => {
  test('$push numbers an embedded discriminator', async () => {
    const schema = new Schema({ events: [new Schema({}, { discriminatorKey: 'kind' })] });
    schema.path('events').discriminator('Refund', schemaWith({ field: 'no', updates: true }));
    const Item = await compile(schema);
    await Item.create({ events: [{ kind: 'Refund' }] });
    await Item.updateOne({}, { $push: { events: { kind: 'Refund' } } });
    expect((await stored('events'))[0].map(({ no }) => no)).toEqual([1, 2]);
  });

  describe.each([false, 'auto'])('with gapless: %s', (gapless) => {
    test.each([
      [{ $addToSet: { items: { status: 'issued' } } }, [undefined, 1]],
      [{ $set: { items: [{ status: 'issued' }] } }, [1]],
      [{ $set: { 'items.$.status': 'issued' } }, [1]],
      [{ $set: { 'items.0.status': 'issued' } }, [1]],
      [{ $set: { 'items.$[].status': 'issued' } }, [1]],
      [{ $set: { 'items.$.note': 'edited' } }, [undefined]],
      [{ $addToSet: { items: { status: 'draft' } } }, [undefined, undefined]],
    ])('%j leaves the numbers %j', async (update, numbers) => {
      const Item = await modelWith(
        { ...DRAFTS, field: 'items.no', gapless },
        { items: [{ status: String, note: String }] },
      );
      await Item.create({ items: [{ status: 'draft' }] });
      const { items } = await Item.findOneAndUpdate({ 'items.status': 'draft' }, update, {
        returnDocument: 'after',
      });
      expect([...items].map(({ no }) => no)).toEqual(numbers);
      expect((await stored('items'))[0].map(({ no }) => no)).toEqual(numbers);
    });

    test('updateMany numbers the subdocuments that it makes due', async () => {
      const Item = await modelWith(
        { ...DRAFTS, field: 'items.no', scope: '$parent._id', gapless },
        { items: [{ status: String }] },
      );
      const items = [{ status: 'draft' }, {}, { status: 'draft' }];
      await Item.insertMany([{ items }, { items }]);
      await Item.updateMany({}, { 'items.$[].status': 'issued' });
      expect((await stored('items')).map((all) => all.map(({ no }) => no))).toEqual([
        [2, 1, 3],
        [2, 1, 3],
      ]);
    });
  });
});

test.each(['save', 'bulkSave'])(
  'a draft that moves to another scope while %s issues it is not numbered in the old one',
  async (name) => {
    const Item = await modelWith(
      { field: 'no', scope: 'tenant', when: (doc) => doc.title === 'issued' },
      { tenant: String },
    );
    const draft = await Item.create({ tenant: 'a' });
    justBefore(
      counterModel(db.connection),
      'findOneAndUpdate',
      () => true,
      () => collection().updateOne({}, { $set: { tenant: 'b' } }),
    );
    await expect(INSERT_PATHS[name](Item, [draft.set({ title: 'issued' })])).rejects.toThrow();
    expect([await stored('tenant'), await stored('no')]).toEqual([['b'], [undefined]]);
  },
);
