// With `when`, a write that can't issue a draft sends few commands, reads little, and opens no transaction.
import { collection, commandsOf, modelWith, stored, workOf } from '../../support/database';
import { ascending, range, times } from '../../support/values';

const when = ({ status }) => status !== 'draft';
const PATHS = {
  status: String,
  org: String,
  key: String,
  hits: Number,
  until: Date,
  worker: Number,
  meta: { note: String },
  lines: [{ text: String }],
};
const [ISSUED, DRAFT] = ['sent', 'draft'].map((status) => ({ status, org: 'a', key: status }));

const namesOf = async (work) => (await commandsOf(work)).map(({ commandName }) => commandName);
const hasTransaction = (commands) => commands.some(({ command }) => command.startTransaction);

describe.each([false, 'auto'])('with gapless: %j', (gapless) => {
  const invoices = (options = {}) =>
    modelWith({ field: 'no', scope: 'org', when, gapless, ...options }, PATHS);
  const UPDATES = [
    { title: 'a' },
    { $inc: { hits: 1 } },
    { org: 'a', 'meta.note': 'a' },
    { $push: { lines: { text: 'a' } } },
    [{ $set: { hits: { $add: ['$hits', 1] } } }],
  ];
  const options = { updatePipeline: true };

  test('an update of a numbered document costs one command by _id, and two by another filter', async () => {
    const Item = await invoices();
    const { _id } = await Item.create(ISSUED);
    for (const update of [...UPDATES, { status: 'paid' }]) {
      for (const method of ['updateOne', 'findOneAndUpdate']) {
        for (const more of [options, { ...options, upsert: true }]) {
          expect(await namesOf(() => Item[method]({ _id }, update, more))).toHaveLength(1);
          expect(await namesOf(() => Item[method]({ key: 'sent' }, update, more))).toHaveLength(2);
        }
      }
    }
    expect(await namesOf(() => Item.replaceOne({ _id }, ISSUED))).toEqual(['update']);
  });

  test('an update that leaves a draft a draft costs at most three, and no transaction', async () => {
    const Item = await invoices();
    const { _id } = await Item.create(DRAFT);
    for (const update of [...UPDATES, DRAFT]) {
      const byId = await namesOf(() => Item.updateOne({ _id }, update, options));
      const byKey = await namesOf(() => Item.updateOne({ key: 'draft' }, update, options));
      expect([byId, byKey]).toEqual([
        ['update', 'find', 'update'],
        ['find', 'update'],
      ]);
    }
    expect(await namesOf(() => Item.replaceOne({ key: 'draft' }, DRAFT))).toHaveLength(2);
    const draft = await Item.findById(_id);
    expect(await namesOf(() => draft.set({ title: 'b' }).save())).toEqual(['find', 'update']);
    expect(await stored('no')).toEqual([undefined]);
  });

  test('updateMany and bulkWrite open no transaction for a draft that they leave a draft', async () => {
    const Item = await invoices();
    await Item.insertMany([...times(200, () => ISSUED), DRAFT]);
    const ids = await stored('_id');
    const operations = ids.map((_id) => ({
      updateOne: { filter: { _id }, update: { $inc: { hits: 1 } } },
    }));
    const many = await commandsOf(() => Item.updateMany({}, { $inc: { hits: 1 } }));
    const bulk = await commandsOf(() => Item.bulkWrite(operations));
    expect([hasTransaction(many), hasTransaction(bulk)]).toEqual([false, false]);
    expect([many.length, bulk.length]).toEqual([3, 3]);
    expect(new Set(await stored('hits'))).toEqual(new Set([2]));
  });

  test('an upsert that inserts a draft, and a draft line that is pushed or edited, open none', async () => {
    const Item = await modelWith(
      [
        { field: 'no', when, gapless },
        { field: 'lines.no', when, gapless },
      ],
      { ...PATHS, lines: [{ text: String, status: String }] },
    );
    const commands = await commandsOf(async () => {
      await Item.updateOne({ key: 'draft' }, DRAFT, { upsert: true });
      await Item.updateOne({}, { $push: { lines: { status: 'draft' } } });
      await Item.updateOne({}, { 'lines.$[].text': 'a' });
      await Item.updateMany({}, { 'lines.$[].text': 'b' });
    });
    expect(hasTransaction(commands)).toBe(false);
    await Item.updateOne({}, { 'lines.$[].status': 'sent' });
    expect(await collection().findOne()).toMatchObject({ lines: [{ text: 'b', no: 1 }] });
  });

  test('64 callers send 256 increments of one draft', async () => {
    const Item = await invoices();
    const { _id } = await Item.create(DRAFT);
    const increment = async () => {
      for (let round = 0; round < 4; round++) await Item.updateOne({ _id }, { $inc: { hits: 1 } });
    };
    const commands = await commandsOf(() => Promise.all(times(64, increment)));
    expect(commands.length).toBeLessThanOrEqual(4 * 256);
    expect(await stored('hits')).toEqual([256]);
  });

  test.each([
    ['numbered documents', ISSUED],
    ['drafts', DRAFT],
  ])('64 workers claim 500 %s with a sorted findOneAndUpdate', async (_, data) => {
    const Item = await invoices();
    await Item.insertMany(times(500, (hits) => ({ ...data, hits })));
    const claimed = [];
    async function work(worker) {
      for (;;) {
        const update = { worker, org: 'a' };
        const job = await Item.findOneAndUpdate({ worker: null }, update, { sort: { hits: 1 } });
        if (!job) return;
        claimed.push(job.hits);
      }
    }
    const commands = await commandsOf(() => Promise.all(times(64, work)));
    expect(ascending(claimed)).toEqual(range(0, 499));
    expect(commands.length).toBeLessThanOrEqual(3 * (500 + 64));
  });

  test('updateMany reads only its matches', async () => {
    const Item = await invoices();
    await collection().createIndex({ until: 1 });
    const expired = { ...ISSUED, until: new Date(0) };
    await Item.insertMany([...times(300, () => ISSUED), ...times(300, () => DRAFT), expired]);
    const { result, documents } = await workOf(() =>
      Item.updateMany({ until: { $lt: new Date() } }, { $unset: { until: 1 } }),
    );
    expect(result.modifiedCount).toBe(1);
    expect(documents).toBeLessThanOrEqual(2);
  });
});

test('64 workers that issue the drafts which they claim do not fight over one', async () => {
  const Item = await modelWith({ field: 'no', when }, PATHS);
  await Item.insertMany(times(200, (hits) => ({ ...DRAFT, hits })));
  const numbers = [];
  async function work() {
    const options = { sort: { hits: 1 }, returnDocument: 'after' };
    for (let job; (job = await Item.findOneAndUpdate(DRAFT, { status: 'sent' }, options));)
      numbers.push(job.no);
  }
  const commands = await commandsOf(() => Promise.all(times(64, work)), 'items');
  expect(ascending(numbers)).toEqual(range(1, 200));
  expect(commands.length).toBeLessThanOrEqual(5 * (200 + 64));
});

test('a nested path that when does not read can be counted up without a transaction', async () => {
  const Item = await modelWith(
    { field: 'no', gapless: 'auto', when: ({ meta }) => meta.isSent },
    { meta: { isSent: Boolean, hits: Number } },
  );
  await Item.create({ meta: { isSent: false } });
  expect(await namesOf(() => Item.updateOne({}, { $inc: { 'meta.hits': 1 } }))).toHaveLength(2);
  await Item.updateOne({}, { 'meta.isSent': true });
  expect(await stored('no')).toEqual([1]);
});
