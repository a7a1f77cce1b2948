// Writes that would change, erase or skip a number without giving the field a value.
import { Schema, Types } from 'mongoose';
import { compile, modelWith, schemaWith, stored } from '../support/database';
import { EDIT_PATHS, REPLACE_PATHS, SAVE_PATHS } from '../support/edit-paths';
import { INSERT_PATHS } from '../support/insert-paths';
import {
  _id,
  checker,
  outcomeOf,
  RAW_UPDATE_PATHS,
  store,
  tickets,
  TICKETS,
} from '../support/outcomes';

const UNSUPPORTED = 'UNSUPPORTED';
const REFUSED = expect.stringMatching(/^(UNSUPPORTED|EXPLICIT_VALUE)$/);
const KEEP = { explicit: 'keep' };
const PIPELINE = { updatePipeline: true };

describe('a pipeline that reshapes the document', () => {
  const replacement = { _id: '$_id', project: 'WEB', no: 999 };
  const STAGES = [
    [{ $replaceWith: replacement }, 'WEB 999'],
    [{ $replaceRoot: { newRoot: replacement } }, 'WEB 999'],
    [{ $project: { project: 1 } }, 'WEB none'],
  ];

  test.each(STAGES)("%j needs 'keep'", async (stage, kept) => {
    const check = checker(await tickets(), TICKETS);
    const update = [{ $set: { title: 'a' } }, stage];
    await check(RAW_UPDATE_PATHS, update, PIPELINE, UNSUPPORTED);
    await check(RAW_UPDATE_PATHS, update, { ...PIPELINE, explicit: 'overwrite' }, UNSUPPORTED);
    await check(RAW_UPDATE_PATHS, update, { ...PIPELINE, upsert: true }, UNSUPPORTED);
    await check(RAW_UPDATE_PATHS, update, { ...PIPELINE, ...KEEP }, kept);
  });

  test("passes under the plugin's 'keep'", async () => {
    const check = checker(await tickets(KEEP), TICKETS);
    await check(RAW_UPDATE_PATHS, [{ $replaceWith: replacement }], PIPELINE, 'WEB 999');
  });

  test('passes if it matches nothing', async () => {
    const others = [{ _id: new Types.ObjectId(), project: 'WEB', no: 4 }];
    const check = checker(await tickets(), others, (match) => match);
    await check(RAW_UPDATE_PATHS, [{ $project: { title: 1 } }], PIPELINE, null);
  });
});

describe('a change of the discriminator key', () => {
  const OVERWRITE = { overwriteDiscriminatorKey: true };
  const show = ({ kind, no }) => `${kind} ${no ?? 'none'}`;

  /** Only an invoice has a sequence. */
  async function kinds() {
    const Base = await compile(new Schema({ title: String }, { discriminatorKey: 'kind' }));
    const Invoice = Base.discriminator('Invoice', schemaWith({ field: 'no', index: false }));
    const Note = Base.discriminator('Note', new Schema({}));
    Base.discriminator('Memo', new Schema({}));
    return { Base, Invoice, Note };
  }

  // Mongoose itself refuses another key in the bulkWrite of a discriminator's model.
  const { updateOne, findOneAndUpdate, updateMany } = RAW_UPDATE_PATHS;
  const QUERY_PATHS = { updateOne, findOneAndUpdate, updateMany };

  test.each([
    ['Base', RAW_UPDATE_PATHS],
    ['Note', QUERY_PATHS],
  ])("through %s can't give a document a sequence", async (name, paths) => {
    const check = checker((await kinds())[name], [{ kind: 'Note' }], show);
    await check(paths, { kind: 'Invoice' }, OVERWRITE, UNSUPPORTED);
    await check(paths, [{ $set: { kind: 'Invoice' } }], { ...OVERWRITE, ...PIPELINE }, UNSUPPORTED);
    await check(paths, { kind: 'Invoice' }, { ...OVERWRITE, ...KEEP }, 'Invoice none');
    await check(paths, { kind: 'Memo' }, OVERWRITE, 'Memo none');
  });

  test.each([
    ['Base', RAW_UPDATE_PATHS],
    ['Invoice', QUERY_PATHS],
  ])("through %s can't take a sequence away", async (name, paths) => {
    const check = checker((await kinds())[name], [{ kind: 'Invoice', no: 4 }], show);
    await check(paths, { kind: 'Note' }, OVERWRITE, UNSUPPORTED);
    await check(paths, { $unset: { kind: 1 } }, OVERWRITE, UNSUPPORTED);
    await check(paths, { kind: 'Invoice', title: 'a' }, OVERWRITE, 'Invoice 4');
    await check(paths, { kind: 'Note' }, { ...OVERWRITE, ...KEEP }, 'Note 4');
  });

  test("can't bring a number along", async () => {
    const check = checker((await kinds()).Base, [{ kind: 'Note' }], show);
    await check(RAW_UPDATE_PATHS, { kind: 'Invoice', no: 9 }, OVERWRITE, REFUSED);
  });

  test('is refused in a replacement', async () => {
    const { Base } = await kinds();
    const paths = { ...REPLACE_PATHS };
    delete paths.overwrite;
    await checker(Base, [{ kind: 'Note' }], show)(
      paths,
      { kind: 'Invoice' },
      OVERWRITE,
      UNSUPPORTED,
    );
    const check = checker(Base, [{ kind: 'Invoice', no: 4 }], show);
    await check(paths, { kind: 'Note', no: undefined }, OVERWRITE, UNSUPPORTED);
    await check(paths, { kind: undefined, no: undefined }, {}, UNSUPPORTED);
    await check(paths, { title: 'a' }, {}, 'Invoice 4');
  });

  test('is refused in a save', async () => {
    const check = checker((await kinds()).Base, [{ title: 'a' }], show);
    await check(SAVE_PATHS, { kind: 'Invoice' }, {}, UNSUPPORTED);
    await check(SAVE_PATHS, { kind: 'Memo' }, {}, 'Memo none');
  });

  test('passes where both kinds have the sequence of their base', async () => {
    const Base = await tickets({}, {}, { discriminatorKey: 'kind' });
    for (const kind of ['Bug', 'Task']) Base.discriminator(kind, new Schema({}));
    const check = checker(Base, [{ kind: 'Bug', no: 4 }], show);
    await check(RAW_UPDATE_PATHS, { kind: 'Task' }, OVERWRITE, 'Task 4');
  });
});

describe('numbered lines', () => {
  const [first, second] = [1, 2].map((no) => ({ _id: new Types.ObjectId(), no }));
  const orders = (options = {}) =>
    modelWith({ field: 'lines.no', ...options }, { lines: [{ text: String }] });
  const show = ({ lines }) => lines.map((line) => line?.no ?? 'none');

  test("a path past the end needs 'keep'", async () => {
    const check = checker(await orders(), [{ lines: [first] }], show);
    await check(RAW_UPDATE_PATHS, { 'lines.1.text': 'b' }, {}, UNSUPPORTED);
    await check(RAW_UPDATE_PATHS, { 'lines.5.text': 'b' }, { explicit: 'overwrite' }, UNSUPPORTED);
    await check(RAW_UPDATE_PATHS, { 'lines.1.text': 'b' }, KEEP, [1, 'none']);
    await check(RAW_UPDATE_PATHS, { 'lines.0.text': 'b' }, {}, [1]);
    await check(RAW_UPDATE_PATHS, { $unset: { 'lines.1.text': 1 } }, {}, [1]);
  });

  test('updates: false leaves that alone', async () => {
    const check = checker(await orders({ updates: false }), [{ lines: [first] }], show);
    await check(RAW_UPDATE_PATHS, { 'lines.1.text': 'b' }, {}, [1, 'none']);
  });

  test("'lines.$' can't be set to an object with another line's _id", async () => {
    const Order = await orders();
    await store([{ lines: [first, second] }]);
    const update = () =>
      Order.updateOne({ 'lines._id': first._id }, { 'lines.$': { _id: second._id } });
    expect(await outcomeOf(update, show)).toEqual(REFUSED);
  });

  test('a zero before the position hides no number', async () => {
    const check = checker(await orders(), [{ lines: [first, second] }], (data) =>
      show(data).join(),
    );
    const paths = { ...SAVE_PATHS, ...RAW_UPDATE_PATHS };
    await check(paths, { 'lines.01.no': 9 }, {}, REFUSED);
    const refusedOrKept = expect.stringMatching(/^(UNSUPPORTED|EXPLICIT_VALUE|1,2)$/);
    await check(paths, { 'lines.01.no': null }, {}, refusedOrKept);
  });
});

test("a path of a missing subdocument needs 'keep'", async () => {
  const Order = await modelWith(
    { field: 'receipt.no' },
    { receipt: new Schema({ total: Number }) },
  );
  const show = ({ receipt }) => [receipt.total, receipt.no];
  const check = checker(Order, [{}], show);
  await check(RAW_UPDATE_PATHS, { 'receipt.total': 5 }, {}, UNSUPPORTED);
  await check(RAW_UPDATE_PATHS, { $inc: { 'receipt.total': 5 } }, {}, UNSUPPORTED);
  await check(RAW_UPDATE_PATHS, [{ $set: { 'receipt.total': 5 } }], PIPELINE, UNSUPPORTED);
  await check(RAW_UPDATE_PATHS, { 'receipt.total': 5 }, KEEP, [5, undefined]);
  await check(SAVE_PATHS, { 'receipt.total': 5 }, {}, [5, 1]);
  await checker(Order, [{ receipt: { no: 4 } }], show)(
    RAW_UPDATE_PATHS,
    { 'receipt.total': 5 },
    {},
    [5, 4],
  );
});

test.each([[[]], [[{ no: 9 }]]])(
  'the array %j in place of the object around a number never erases it',
  async (meta) => {
    const Item = await modelWith({ field: 'meta.no', index: false }, { meta: { note: String } });
    for (const edit of Object.values(EDIT_PATHS)) {
      await store([{ meta: { no: 4 } }]);
      await outcomeOf(() => edit(Item, _id, { meta }));
      expect(await stored('meta')).toEqual([{ no: 4 }]);
    }
  },
);

test("a draft's body can't store numberField", async () => {
  const Item = await modelWith(
    {
      field: 'no',
      format: 'N-{seq}',
      numberField: 'seq',
      index: false,
      when: ({ status }) => status !== 'draft',
    },
    { status: String, key: String },
  );
  const body = { title: 'a', status: 'draft', seq: 900 };
  const check = checker(Item, [{ status: 'draft' }], ({ seq }) => `stored ${seq}`);
  await check(EDIT_PATHS, body, {}, expect.stringMatching(/^(EXPLICIT_VALUE|stored undefined)$/));
  const storing = [];
  for (const [name, insert] of Object.entries(INSERT_PATHS)) {
    await store([{}]);
    await outcomeOf(() => insert(Item, [{ ...body }]));
    if ((await stored('seq')).includes(900)) storing.push(name);
  }
  expect(storing).toEqual([]);
});
