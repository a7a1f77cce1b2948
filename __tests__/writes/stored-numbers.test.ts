// What each write path does to a number that is stored.
import fc from 'fast-check';
import { Schema } from 'mongoose';
import { sequenceOf } from '../../lib';
import {
  collection,
  commandsOf,
  compile,
  counters,
  justBefore,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import {
  BLIND_PATHS,
  EDIT_PATHS,
  READ_PATHS,
  REPLACE_PATHS,
  SAVE_PATHS,
  UPDATE_PATHS,
} from '../support/edit-paths';
import { INSERT_PATHS } from '../support/insert-paths';
import { INVOICE, INVOICE_PATHS } from '../support/invoices';
import { errorOf, failure, seeded } from '../support/values';

const MODES = ['reject', 'overwrite', 'keep'];
const REFUSED = 'EXPLICIT_VALUE';
const UNSUPPORTED = 'UNSUPPORTED';
const SCOPE_CHANGED = 'SCOPE_CHANGED';
const UNSETTING_PATHS = Object.entries({ ...SAVE_PATHS, ...UPDATE_PATHS });

const at = new Date('2026-05-04');
const nextYear = new Date('2027-05-04');
const STORED = { no: 'INV-2026-4', seq: 4, period: '2026' };
const STAYS = 'INV-2026-4 4 2026';
const GOES = '';
const isIssued = ({ status }) => status !== 'draft';

const inEveryMode = (outcome) => MODES.map(() => outcome);

/** The same way of editing, with `renumber` among the call's options. */
function withRenumber(edit, renumber) {
  return (Model, _id, change, options = {}) => edit(Model, _id, change, { ...options, renumber });
}

function invoices(options = {}, paths = {}) {
  return modelWith({ ...INVOICE, index: false, ...options }, { ...INVOICE_PATHS, ...paths });
}

/** For each mode: the three paths after the change, or the error's code. Each starts from the same stored document. */
async function outcomes(Item, edit, change, data = STORED) {
  const results = [];
  for (const explicit of MODES) {
    await Promise.all([collection().deleteMany({}), collection('nextval_counters').deleteMany({})]);
    const { insertedId } = await collection().insertOne({ org: 'a', at, ...data });
    const before = await collection().findOne();
    const error = await errorOf(
      edit(Item, insertedId, { title: 'edited', ...change }, { explicit }),
    );
    const after = await collection().findOne();
    if (error) expect([after, await counters()]).toEqual([before, {}]);
    else expect(after.title).toBe('edited');
    results.push(
      error ? (error.code ?? error) : [after.no, after.seq, after.period].join(' ').trim(),
    );
  }
  return results;
}

describe.each(Object.entries(READ_PATHS))('%s', (_, edit) => {
  test('nothing, a blank and the stored value leave the number, and move no counter', async () => {
    const Item = await invoices({}, { no: { type: String, required: true } });
    for (const change of [
      {},
      { no: null },
      { no: '' },
      STORED,
      { no: '', seq: null, period: '' },
    ]) {
      expect(await outcomes(Item, edit, change)).toEqual([STAYS, STAYS, STAYS]);
      expect(await counters()).toEqual({});
    }
  });

  test('another value is refused, ignored or kept with its other paths', async () => {
    const Item = await invoices();
    expect(await outcomes(Item, edit, { no: 'INV-2025-9' })).toEqual([
      REFUSED,
      STAYS,
      'INV-2025-9 9 2025',
    ]);
    expect(await counters()).toEqual({ 'items.no|{"org":"a"}|2025': 9 });
  });

  test('numberField and periodField change only with the field', async () => {
    const Item = await invoices();
    for (const change of [{ seq: 9 }, { period: '2020' }, { ...STORED, seq: 9 }])
      expect(await outcomes(Item, edit, change)).toEqual([REFUSED, STAYS, REFUSED]);
    expect(await outcomes(Item, edit, { seq: undefined })).toEqual([STAYS, STAYS, STAYS]);
    expect(await outcomes(Item, edit, { seq: 4 }, { no: STORED.no })).toEqual([
      REFUSED,
      STORED.no,
      'INV-2026-4 4',
    ]);
  });

  test('the stored value, as Mongoose loads it and a form sends it back, stays as it is stored', async () => {
    const Item = await modelWith({ field: 'no', index: false }, { no: Number });
    const { insertedId } = await collection().insertOne({ no: '0042' });
    await edit(Item, insertedId, { no: 42, title: 'edited' });
    expect([await stored('no'), await stored('title')]).toEqual([['0042'], ['edited']]);
  });

  test('an old document and a draft follow explicit, as a new one does', async () => {
    const change = { no: 'INV-2026-9' };
    const expected = [REFUSED, 'INV-2026-1 1 2026', 'INV-2026-9 9 2026'];
    expect(await outcomes(await invoices(), edit, change, {})).toEqual(expected);
    const schema = schemaWith({ ...INVOICE, index: false, when: isIssued }, INVOICE_PATHS);
    const Draft = await compile(schema, 'item');
    const draft = { status: 'draft' };
    expect(await outcomes(Draft, edit, { ...change, status: 'issued' }, draft)).toEqual(expected);
    expect(await outcomes(Draft, edit, change, draft)).toEqual([REFUSED, GOES, expected[2]]);
  });
});

describe.each(UNSETTING_PATHS)('an unset in %s', (_, edit) => {
  const no = undefined;

  test('gives no new number beside another scope or period', async () => {
    const Item = await invoices();
    expect(await outcomes(Item, edit, { no, org: 'b' })).toEqual(inEveryMode(SCOPE_CHANGED));
    expect(await outcomes(Item, edit, { no, at: nextYear })).toEqual(inEveryMode(STAYS));
  });

  test('is harmless beside renumber', async () => {
    const Item = await invoices();
    const renumber = withRenumber(edit, 'no');
    const [inScope, inYear] = ['INV-2026-1 1 2026', 'INV-2027-1 1 2027'];
    expect(await outcomes(Item, renumber, { no, org: 'b' })).toEqual([inScope, inScope, inScope]);
    expect(await outcomes(Item, renumber, { no, at: nextYear })).toEqual([inYear, inYear, inYear]);
  });

  test('leaves a gapless number, unless the call passes renumber', async () => {
    const Item = await invoices({ gapless: 'auto', when: isIssued });
    const change = { no, at: nextYear };
    expect(await outcomes(Item, edit, change)).toEqual(inEveryMode(STAYS));
    expect(await outcomes(Item, withRenumber(edit, true), change)).toEqual(
      inEveryMode('INV-2027-1 1 2027'),
    );
  });

  test('leaves the number beside a scope or a date of the same counter', async () => {
    const Item = await invoices();
    for (const change of [
      { org: 'a' },
      { at },
      { at: new Date('2026-12-31') },
      { org: 'a', at: null },
    ])
      expect(await outcomes(Item, edit, { no, ...change })).toEqual([STAYS, STAYS, STAYS]);
  });

  test("alone, or beside a blank date, removes the number only under 'keep'", async () => {
    const Item = await invoices();
    for (const change of [{ no }, { no, at: null }])
      expect(await outcomes(Item, edit, change)).toEqual([STAYS, STAYS, GOES]);
  });

  test('alone, with when', async () => {
    const Item = await invoices({ when: isIssued });
    expect(await outcomes(Item, edit, { no })).toEqual([STAYS, STAYS, STAYS]);
    expect(await outcomes(Item, edit, { no, status: 'draft' })).toEqual([STAYS, STAYS, GOES]);
  });

  test('with renumber gives an issue the key of another project, once for a repeated form', async () => {
    const Item = await modelWith(
      { field: 'no', scope: 'project', format: '{project}-{seq}' },
      { project: String },
    );
    const { _id } = await Item.create({ project: 'WEB' });
    for (let click = 0; click < 2; click++)
      await edit(Item, _id, { project: 'API', no }, { renumber: true });
    expect([await stored('no'), Object.values(await counters())]).toEqual([['API-1'], [1, 1]]);
  });
});

test.each(Object.entries(REPLACE_PATHS))(
  '%s that leaves the number out keeps it, and takes it along under renumber: false',
  async (_, edit) => {
    const change = { no: undefined, seq: undefined, period: undefined, org: 'b' };
    expect(await outcomes(await invoices(), withRenumber(edit, false), change)).toEqual([
      STAYS,
      STAYS,
      STAYS,
    ]);
  },
);

test.each(Object.entries(EDIT_PATHS))('an immutable number stays in %s', async (_, edit) => {
  const Item = await modelWith({ field: 'no' }, { no: { type: Number, immutable: true } });
  expect(await outcomes(Item, edit, { no: 51 }, { no: 1 })).toEqual(['1', '1', '1']);
});

describe.each(Object.entries(BLIND_PATHS))('in %s, which loads no match,', (_, edit) => {
  test('a blank and the stored value leave the number, and another value is refused', async () => {
    const Item = await invoices();
    expect(await outcomes(Item, edit, { no: '', seq: null })).toEqual([STAYS, STAYS, STAYS]);
    expect(await outcomes(Item, edit, STORED)).toEqual([STAYS, STAYS, STAYS]);
    expect(await outcomes(Item, edit, { seq: 4 })).toEqual([STAYS, STAYS, STAYS]);
    expect(await outcomes(Item, edit, { seq: 9 })).toEqual([REFUSED, STAYS, REFUSED]);
  });

  test('a kept value needs its other two paths', async () => {
    const Item = await invoices();
    const change = { no: 'INV-2026-9', seq: 9 };
    expect(await outcomes(Item, edit, change)).toEqual([REFUSED, STAYS, UNSUPPORTED]);
    expect(await outcomes(Item, edit, { ...change, period: '2026' })).toEqual([
      REFUSED,
      STAYS,
      'INV-2026-9 9 2026',
    ]);
    expect(Object.values(await counters())).toEqual([9]);
  });

  test("another scope is refused, and an unset alone removes the number only under 'keep'", async () => {
    const Item = await invoices();
    const change = { no: undefined, org: 'b' };
    expect(await outcomes(Item, edit, change)).toEqual(inEveryMode(SCOPE_CHANGED));
    expect(await outcomes(Item, withRenumber(edit, true), change)).toEqual(
      inEveryMode(UNSUPPORTED),
    );
    expect(await outcomes(Item, edit, { no: undefined })).toEqual([STAYS, STAYS, GOES]);
  });

  test("an old document that is given a value under 'overwrite' gets a generated one", async () => {
    const [, overwritten] = await outcomes(await invoices(), edit, { no: 'INV-2026-9' }, {});
    expect(overwritten).toBe('INV-2026-1 1 2026');
  });
});

test.each([
  [{ $inc: { no: 1 } }, '5'],
  [{ $mul: { no: 2 } }, '8'],
  [{ $max: { no: 9 } }, '9'],
  [{ $rename: { no: 'hits' } }, ''],
  [{ $rename: { hits: 'no' } }, '7'],
  [[{ $set: { no: { $add: ['$no', 1] } } }], '5'],
  [[{ $addFields: { no: '$hits' } }], '7'],
])('%j is another value', async (update, kept) => {
  const Item = await modelWith({ field: 'no' }, { hits: Number });
  const edit = (Model, _id, $set, options) =>
    Model.updateOne({ _id }, Array.isArray(update) ? [...update, { $set }] : { ...update, $set }, {
      ...options,
      updatePipeline: true,
    });
  expect(await outcomes(Item, edit, {}, { no: 4, hits: 7 })).toEqual([REFUSED, '4', kept]);
});

describe.each(
  Object.entries({
    ...SAVE_PATHS,
    updateOne: UPDATE_PATHS.updateOne,
    bulkWrite: UPDATE_PATHS.bulkWrite,
  }),
)('an object around a path, in %s,', (_, edit) => {
  test.each([{ note: 'x' }, null, undefined])(
    'keeps numberField when it is set to %j',
    async (meta) => {
      const Item = await modelWith(
        { field: 'no', numberField: 'meta.seq' },
        { meta: { note: String } },
      );
      await edit(Item, (await Item.create({ meta: { note: 'old' } }))._id, { meta });
      expect(await stored('meta')).toEqual([{ ...meta, seq: 1 }]);
    },
  );

  test('is refused with another value in it', async () => {
    const Item = await modelWith({ field: 'meta.no' }, { meta: { note: String } });
    const { _id } = await Item.create({});
    await edit(Item, _id, { meta: { no: 1, note: 'x' } });
    await expect(edit(Item, _id, { meta: { no: 2 } })).rejects.toEqual(failure(REFUSED));
    expect(await stored('meta')).toEqual([{ no: 1, note: 'x' }]);
  });
});

describe('a change of scope with renumber: false', () => {
  test.each(Object.entries(READ_PATHS))("in %s doesn't count WEB-50 for API", async (_, edit) => {
    const Item = await modelWith(
      { field: 'no', scope: 'project', format: '{project}-{seq}', numberField: 'seq', start: 50 },
      { project: String },
    );
    await edit(
      Item,
      (await Item.create({ project: 'WEB' }))._id,
      { project: 'API' },
      { renumber: false },
    );
    const [keys, api] = [sequenceOf(Item), { scope: { project: 'API' } }];
    expect([await stored('no'), await stored('seq'), await keys.peek(api)]).toEqual([
      ['WEB-50'],
      [50],
      'API-50',
    ]);
    await keys.seed();
    expect([await keys.next(api), (await keys.audit()).behind]).toEqual(['API-50', 0]);
  });
});

describe('the invoice guide', () => {
  const guide = () =>
    invoices({ when: ({ status }) => status === 'issued', gapless: 'auto', index: true });

  test.each([{ no: '' }, { no: null }, { $unset: { no: 1 } }])(
    'a form with %j that is posted twice issues one number',
    async (blank) => {
      const Item = await guide();
      const { _id } = await Item.create({ org: 'a', at });
      for (let click = 0; click < 2; click++) {
        const issued = await Item.findByIdAndUpdate(
          _id,
          { status: 'issued', ...blank },
          { returnDocument: 'after' },
        );
        expect(issued.no).toBe('INV-2026-1');
      }
      expect([await stored('seq'), Object.values(await counters())]).toEqual([[1], [1]]);
    },
  );

  test('an invoice that is saved as a draft and issued again keeps its number', async () => {
    const invoice = await (await guide()).create({ org: 'a', at, status: 'issued' });
    await invoice.set({ status: 'draft', no: undefined }).save();
    await invoice.set({ status: 'issued' }).save();
    expect([await stored('no'), Object.values(await counters())]).toEqual([['INV-2026-1'], [1]]);
  });

  test('a DTO without the number, and with a date in another year, leaves the number', async () => {
    const invoice = await (await guide()).create({ org: 'a', at, status: 'issued' });
    await Object.assign(invoice, { no: undefined, at: nextYear }).save();
    expect([await stored('no'), await stored('at')]).toEqual([['INV-2026-1'], [nextYear]]);
  });
});

describe('a new document', () => {
  test.each(Object.entries(INSERT_PATHS))(
    'brings no value to %s, unless the call keeps it',
    async (_, insert) => {
      const Item = await modelWith({ field: 'no' }, { key: String });
      for (const no of [Number.MAX_SAFE_INTEGER, Date.now(), 4.5, 0])
        await expect(insert(Item, [{ title: 'a', no }])).rejects.toEqual(
          failure(REFUSED, /Item\.create\(\[data\], \{ explicit: 'keep' \}\)\. See docs/),
        );
      await insert(Item, [{ title: 'a', no: 99 }], { explicit: 'overwrite' });
      const commands = await commandsOf(() =>
        insert(Item, [{ title: 'a', no: 7 }], { explicit: 'keep' }),
      );
      await insert(Item, [{ title: 'a' }]);
      expect(await stored('no')).toEqual([1, 7, 8]);
      expect(JSON.stringify(commands.map(({ command }) => command))).not.toContain('explicit');
      await expect(insert(Item, [{ title: 'a' }], { explicit: 'kept' })).rejects.toEqual(
        failure('INVALID_ARGUMENT', /"explicit".*'keep'/),
      );
    },
  );

  test("is restored with its value under 'overwrite', and saves of one shared transaction each follow their own option", async () => {
    const Item = await modelWith({ field: 'no', explicit: 'overwrite', gapless: 'auto' });
    await Item.insertMany([{ no: 7 }, { no: 12 }, { no: 40 }], { explicit: 'keep' });
    await Promise.all([new Item({ no: 1 }).save(), new Item({ no: 2 }).save({ explicit: 'keep' })]);
    expect((await stored('no')).sort((a, b) => a - b)).toEqual([2, 7, 12, 40, 41]);
  });

  test('that is a clone, or whose kept value was refused before, is refused', async () => {
    const Item = await modelWith({ field: 'no' });
    const { _id, ...clone } = (await Item.create({})).toObject();
    await expect(Item.create(clone)).rejects.toEqual(failure(REFUSED));
    const again = new Item({ _id, no: 5 });
    await expect(again.save({ explicit: 'keep' })).rejects.toMatchObject({ code: 11000 });
    await expect(again.save()).rejects.toEqual(failure(REFUSED));
  });

  test("that embeds another model's document is told to use a schema without the plugin", async () => {
    const order = await (await modelWith({ field: 'no' })).create({});
    const Parcel = await compile(new Schema({ order: order.schema }), 'Parcel');
    await expect(Parcel.create({ order: order.toObject() })).rejects.toEqual(
      failure(REFUSED, /schema without the plugin/),
    );
  });
});

test('required refuses only an unset that is to remove the number', async () => {
  const Item = await modelWith({ field: 'no' }, { no: { type: Number, required: true } });
  const item = await Item.create({});
  const [validated, keeping] = [{ runValidators: true }, { runValidators: true, explicit: 'keep' }];
  await Item.updateOne({}, { no: null, title: 'a' }, validated);
  await expect(Item.updateOne({}, { $unset: { no: 1 } }, keeping)).rejects.toThrow(
    /`no` is required/,
  );
  await expect(item.set({ no: undefined }).save({ explicit: 'keep' })).rejects.toThrow(
    /`no` is required/,
  );
  expect([await stored('no'), await stored('title')]).toEqual([[1], ['a']]);
});

describe('a draft that someone issues between the read and the write', () => {
  const drafts = () =>
    modelWith({ field: 'meta.no', when: isIssued }, { status: String, meta: { note: String } });
  const issue = () => collection().updateOne({}, { $set: { 'meta.no': 7 } });

  test.each([
    ['save', 'updateOne'],
    ['bulkSave', 'bulkWrite'],
    ['updateOne', 'updateOne'],
    ['bulkWrite', 'bulkWrite'],
    ['updateMany', 'updateMany'],
  ])('keeps its number through %s', async (name, method) => {
    const Item = await drafts();
    const { _id } = await Item.create({ status: 'draft' });
    justBefore(Item, method, Boolean, issue);
    await errorOf(EDIT_PATHS[name](Item, _id, { meta: { note: 'x' } }));
    expect(await stored('meta.no')).toEqual([7]);
  });
});

describe('operations of one bulkWrite on the same document', () => {
  const set = (change, upsert = false) => ({
    updateOne: { filter: { key: 'k' }, update: change, upsert },
  });

  test("may repeat its number, and under 'keep' change it in turn", async () => {
    const Item = await modelWith({ field: 'no' }, { key: String });
    await Item.bulkWrite([set({ no: 5 }, true), set({ no: 6 }, true)], { explicit: 'keep' });
    await Item.bulkWrite([set({ no: 6, title: 'a' }), set({ no: 6, title: 'b' })]);
    await Item.bulkWrite([set({ no: 8 }), set({ no: 6 })], { explicit: 'keep' });
    expect([await stored('no'), await stored('title')]).toEqual([[6], ['b']]);
  });

  test('are refused where one brings a value for a number that an earlier one draws', async () => {
    const Item = await modelWith({ field: 'no' }, { key: String });
    await expect(
      Item.bulkWrite([{ insertOne: { document: { key: 'k' } } }, set({ no: 9 })]),
    ).rejects.toEqual(failure(UNSUPPORTED, /separate calls/));
    expect(await stored('no')).toEqual([]);
  });
});

test('an update costs one command, and one more if it repeats the number', async () => {
  const Item = await modelWith(
    { ...INVOICE },
    { ...INVOICE_PATHS, lines: [schemaWith({ field: 'no' })] },
  );
  const { _id, no, seq } = await Item.create({ org: 'a', at, lines: [{}] });
  const namesFor = async (edit, change) =>
    (await commandsOf(() => edit(Item, _id, change))).map(({ commandName }) => commandName);
  const costlier = [];
  for (const [name, edit] of Object.entries({ ...UPDATE_PATHS, ...BLIND_PATHS }))
    for (const change of [{ title: 'a', at }, { no: '' }, { 'lines.0.title': 'a' }]) {
      const names = await namesFor(edit, change);
      if (names.length !== 1) costlier.push(`${name}, ${Object.keys(change)}: ${names}`);
    }
  // These must ask first whether each match has that line, or the server would create one without a number.
  expect(costlier).toEqual(
    ['bulkWrite', ...Object.keys(BLIND_PATHS)].map((name) => `${name}, lines.0.title: find,update`),
  );
  for (const edit of Object.values(UPDATE_PATHS))
    expect(await namesFor(edit, { no, seq, title: 'b' })).toHaveLength(2);
});

test('by default, no request body changes a stored number, or moves the counter except by a draw', async () => {
  const Item = await modelWith({ field: 'id' }, { hits: Number, meta: Schema.Types.Mixed });
  const value = fc.oneof(
    fc.constantFrom(null, '', 0, 1, 2, '1', 'id', '$hits', Number.MAX_SAFE_INTEGER),
    fc.jsonValue({ maxDepth: 1 }),
  );
  const fields = fc.dictionary(
    fc.constantFrom('id', 'id', 'id.x', 'id.0', 'title', 'hits', 'meta'),
    value,
    { maxKeys: 3, noNullPrototype: true },
  );
  const operators = fc.dictionary(
    fc.constantFrom(
      ...'$set $set $unset $inc $mul $min $max $rename $currentDate $push $addToSet $pull $setOnInsert'.split(
        ' ',
      ),
    ),
    fields,
    { maxKeys: 2, noNullPrototype: true },
  );
  const body = fc.oneof(
    fields,
    fields,
    operators,
    fc.tuple(fields, operators).map((parts) => Object.assign({}, ...parts)),
  );
  const WRITES = {
    create: (_id, json) => Item.create(json),
    'set and save': async (_id, json) => (await Item.findById(_id)).set(json).save(),
    findByIdAndUpdate: (_id, json) => Item.findByIdAndUpdate(_id, json),
    replaceOne: (_id, json) => Item.replaceOne({ _id }, json),
    'bulkWrite, insertOne': (_id, document) => Item.bulkWrite([{ insertOne: { document } }]),
    'bulkWrite, updateOne': (_id, update) =>
      Item.bulkWrite([{ updateOne: { filter: { _id }, update, upsert: true } }]),
    'bulkWrite, updateMany': (_id, update) =>
      Item.bulkWrite([{ updateMany: { filter: {}, update } }]),
    'bulkWrite, replaceOne': (_id, replacement) =>
      Item.bulkWrite([{ replaceOne: { filter: { _id }, replacement } }]),
  };
  const ids = (await Item.insertMany([{ hits: 5 }, { hits: 6 }])).map(({ _id }) => _id);
  const met = new Set();
  const property = fc.asyncProperty(
    fc.constantFrom(...Object.keys(WRITES)),
    fc.constantFrom(...ids),
    body,
    async (name, _id, json) => {
      const error = await errorOf(
        (async () => WRITES[name](_id, JSON.parse(JSON.stringify(json))))(),
      );
      met.add(`${name}: ${error?.code === REFUSED ? 'refused' : error ? 'failed' : 'stored'}`);
      const numbers = await stored('id');
      expect([numbers, await counters()]).toEqual([
        numbers.map((_, index) => index + 1),
        { 'items.id': numbers.length },
      ]);
    },
  );
  await fc.assert(property, { ...seeded(600), includeErrorInReport: true });
  expect([...met]).toEqual(
    expect.arrayContaining(
      Object.keys(WRITES).flatMap((name) => [`${name}: refused`, `${name}: stored`]),
    ),
  );
});

test('an unset alone leaves the number and its scope, although that path has a default', async () => {
  const Item = await modelWith(
    { field: 'no', scope: 'tenant' },
    { tenant: { type: String, default: 'main' } },
  );
  const loaded = await Item.findById((await Item.create({ tenant: 'north' }))._id);
  await loaded.set('no', undefined).save();
  expect([await stored('no'), await stored('tenant')]).toEqual([[1], ['north']]);
});

test("a value that 'overwrite' drops from a draft makes no later sequence due", async () => {
  const Item = await modelWith([
    { field: 'no', explicit: 'overwrite', when: ({ title }) => title === 'issued' },
    { field: 'ref', when: ({ no }) => Boolean(no) },
  ]);
  const { _id } = await Item.create({ title: 'draft' });
  await (await Item.findById(_id)).overwrite({ title: 'draft', no: 7 }).save();
  expect(await Item.findById(_id, { _id: 0, __v: 0 }).lean()).toEqual({ title: 'draft' });
});

test.each([null, ''])(
  'a bulkSave that gives %j keeps the number when it runs again in a transaction',
  async (no) => {
    const options = { gapless: 'auto', when: () => true };
    const Item = await modelWith(
      [
        { field: 'no', ...options },
        { field: 'lines.no', ...options },
      ],
      { lines: [{ text: String }] },
    );
    const { _id } = await Item.create({});
    await collection().updateOne({ _id }, { $push: { lines: { _id } } });
    await Item.bulkSave([(await Item.findById(_id)).set({ no, title: 'changed' })]);
    expect(await collection().findOne()).toMatchObject({ no: 1, lines: [{ no: 1 }] });
  },
);

test("a bulkSave that runs again in a transaction still drops what 'overwrite' drops", async () => {
  const Item = await modelWith([
    { field: 'no', explicit: 'overwrite', when: () => false },
    { field: 'ref', gapless: 'auto', when: ({ title }) => title === 'issued' },
  ]);
  const loaded = await Item.findById((await Item.create({}))._id);
  await Item.bulkSave([loaded.set({ no: 7, title: 'issued' })]);
  const projection = { _id: 0, no: 1, ref: 1 };
  expect(await collection().findOne({}, { projection })).toEqual({ ref: 1 });
});
