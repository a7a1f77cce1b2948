// What counts as a change of a stored number's scope.
import { Schema, Types } from 'mongoose';
import { collection, compile, modelWith, schemaWith } from '../support/database';
import {
  BLIND_PATHS,
  EDIT_PATHS,
  READ_PATHS,
  SAVE_PATHS,
  UPDATE_PATHS,
} from '../support/edit-paths';
import {
  _id,
  checker,
  outcomeOf,
  RAW_UPDATE_PATHS,
  store,
  tickets,
  TICKETS,
} from '../support/outcomes';

const CHANGED = 'SCOPE_CHANGED';
const API = { project: 'API' };

// Mongoose casts no value in a pipeline, and a pipeline knows no array positions.
const CASTING_PATHS = Object.fromEntries(
  Object.entries(EDIT_PATHS).filter(([name]) => name !== 'a pipeline'),
);

test.each(['reject', 'overwrite', 'keep'])(
  'another value is a change under %s',
  async (explicit) => {
    const check = checker(await tickets({ explicit }), TICKETS);
    await check(EDIT_PATHS, API, {}, CHANGED);
    await check(EDIT_PATHS, { ...API, no: 4 }, {}, CHANGED);
    await check(EDIT_PATHS, { project: 'WEB', title: 'a' }, {}, 'WEB 4');
  },
);

test('to leave the scope out of a replacement, unset it or make it null is a change', async () => {
  const check = checker(await tickets(), TICKETS);
  await check(EDIT_PATHS, { project: undefined }, {}, CHANGED);
  await check(EDIT_PATHS, { project: null }, {}, CHANGED);
});

test('to fill in a missing scope is a change, and null is the same as missing', async () => {
  const check = checker(await tickets(), [{ no: 4 }]);
  await check(EDIT_PATHS, API, {}, CHANGED);
  await check(EDIT_PATHS, API, { renumber: false }, 'API 4');
  await check(EDIT_PATHS, { project: null }, {}, 'none 4');
});

test('a value that only the server knows is a change', async () => {
  const check = checker(await tickets({}, { project: Number, hits: Number }), [
    { project: 1, hits: 2, no: 4 },
  ]);
  for (const update of [
    { $inc: { project: 1 } },
    { $rename: { hits: 'project' } },
    { $rename: { project: 'hits' } },
    [{ $set: { project: '$hits' } }],
  ])
    await check(RAW_UPDATE_PATHS, update, { updatePipeline: true }, CHANGED);
});

test('an object around the scope path counts by the value in it', async () => {
  const Ticket = await tickets({ scope: 'place.desk' }, { place: { desk: String, note: String } });
  const check = checker(Ticket, [{ place: { desk: 'a' }, no: 4 }], ({ place }) => place);
  const place = { desk: 'a', note: 'x' };
  await check(EDIT_PATHS, { place }, {}, place);
  await check(EDIT_PATHS, { place: { desk: 'b' } }, {}, CHANGED);
  await check(CASTING_PATHS, { place: { note: 'x' } }, {}, CHANGED);
});

test('a value that is equal after casting is no change', async () => {
  const org = new Types.ObjectId();
  const Ticket = await tickets(
    { scope: ['org', 'floor', 'project'] },
    { org: Schema.Types.ObjectId, floor: Number, project: { type: String, uppercase: true } },
  );
  const check = checker(Ticket, [{ org, floor: 2, project: 'WEB', no: 4 }]);
  await check(CASTING_PATHS, { org: String(org), floor: '2', project: 'web' }, {}, 'WEB 4');
  await check(CASTING_PATHS, { org: String(org), floor: '3' }, {}, CHANGED);
});

test('a value that is equal under the collation is no change', async () => {
  const check = checker(
    await tickets({}, {}, { collation: { locale: 'en', strength: 2 } }),
    TICKETS,
  );
  await check(EDIT_PATHS, { project: 'web' }, {}, 'web 4');
  await check(READ_PATHS, { project: 'web' }, { renumber: true }, 'web 4');
  await check(EDIT_PATHS, { project: 'wéb' }, {}, CHANGED);
});

test("a call's own collation doesn't hide a change", async () => {
  const check = checker(await tickets(), TICKETS);
  const { updateOne, findOneAndUpdate, updateMany, replaceOne } = EDIT_PATHS;
  const collation = { locale: 'en', strength: 2 };
  await check(
    { updateOne, findOneAndUpdate, updateMany, replaceOne },
    { project: 'web' },
    { collation },
    CHANGED,
  );
});

describe('a default', () => {
  test('that is constant is what a missing path counted for', async () => {
    const Ticket = await tickets({}, { project: { type: String, default: 'WEB' } });
    const check = checker(Ticket, [{ no: 4 }]);
    await check(EDIT_PATHS, { project: 'WEB' }, {}, 'WEB 4');
    await check(SAVE_PATHS, { title: 'a' }, {}, 'WEB 4');
    await check(EDIT_PATHS, API, {}, CHANGED);
  });

  test('that Mongoose fills in from a function is no change', async () => {
    const Ticket = await tickets({}, { project: { type: String, default: () => 'WEB' } });
    await checker(Ticket, [{ no: 4 }])(SAVE_PATHS, { title: 'a' }, {}, 'WEB 4');
  });

  test("doesn't excuse a replacement that leaves another value out", async () => {
    const Ticket = await tickets({}, { project: { type: String, default: 'API' } });
    await checker(Ticket, TICKETS)(EDIT_PATHS, { project: undefined }, {}, CHANGED);
  });
});

test('a document without a number changes its scope freely', async () => {
  const Ticket = await tickets({ when: ({ status }) => status !== 'draft' });
  const check = checker(Ticket, [{ project: 'WEB', status: 'draft' }, TICKETS[1]]);
  await check(EDIT_PATHS, API, {}, 'API none');
  await check(EDIT_PATHS, { ...API, status: 'sent' }, {}, 'API 8');
});

test("so does a write that stores another number under 'keep'", async () => {
  const check = checker(await tickets(), TICKETS);
  await check(EDIT_PATHS, { ...API, no: 20 }, { explicit: 'keep' }, 'API 20');
  await check(EDIT_PATHS, { ...API, no: 20 }, { explicit: 'overwrite' }, CHANGED);
});

test('a save that loaded neither the scope nor the number is judged by the stored ones', async () => {
  const Ticket = await tickets();
  await store(TICKETS);
  const saveWith = (project) => async () =>
    (await Ticket.findById(_id, 'title')).set({ project }).save();
  expect(await outcomeOf(saveWith('API'))).toBe(CHANGED);
  expect(await outcomeOf(saveWith('WEB'))).toBe('WEB 4');
});

describe('a $parent path', () => {
  const orders = () =>
    tickets({ field: 'lines.no', scope: '$parent.project' }, { lines: [{ text: String }] });
  const ORDERS = [{ project: 'WEB', lines: [{ _id, no: 4 }] }];
  const show = ({ project, lines }) => [project, ...lines.map(({ no }) => no)];

  test("can't change while a subdocument has a number", async () => {
    const Order = await orders();
    const check = checker(Order, ORDERS, show);
    await check(EDIT_PATHS, API, {}, CHANGED);
    await check(EDIT_PATHS, { project: 'WEB' }, {}, ['WEB', 4]);
    await check(EDIT_PATHS, API, { renumber: false }, ['API', 4]);
    await check(READ_PATHS, { ...API, lines: [] }, {}, ['API']);
    await checker(Order, [{ project: 'WEB', lines: [] }], show)(EDIT_PATHS, API, {}, ['API']);
  });

  test.each(['project', 'title', 'project lines.text'])(
    'is guarded in a save that loaded only "%s"',
    async (select) => {
      const Order = await orders();
      await store(ORDERS);
      const load = async () => (await Order.findById(_id, select)).set(API);
      expect(await outcomeOf(async () => (await load()).save(), show)).toBe(CHANGED);
      expect(await outcomeOf(async () => Order.bulkSave([await load()]), show)).toBe(CHANGED);
      expect(await outcomeOf(async () => (await load()).save({ renumber: false }), show)).toEqual([
        'API',
        4,
      ]);
    },
  );

  test("may be the parent's number, which the plugin writes later", async () => {
    const Order = await modelWith(
      [
        { field: 'no', index: false, when: ({ status }) => status !== 'draft' },
        { field: 'lines.no', scope: '$parent.no' },
      ],
      { status: String, lines: [{ text: String }] },
    );
    const check = checker(
      Order,
      [{ status: 'draft', lines: [{ _id, no: 4 }] }],
      ({ no, lines }) => [no, lines[0].no],
    );
    await check({ ...SAVE_PATHS, ...UPDATE_PATHS, ...BLIND_PATHS }, { status: 'sent' }, {}, [1, 4]);
  });
});

describe("a subdocument's own scope", () => {
  const line = () => schemaWith({ field: 'no', scope: 'shelf' }, { shelf: String });
  const numbered = { _id, shelf: 'a', no: 4 };
  const unnumbered = { _id: new Types.ObjectId(), shelf: 'b' };
  const show = ({ lines }) => lines.map(({ shelf, no }) => `${shelf} ${no ?? 'none'}`);
  const orders = () => compile(new Schema({ title: String, lines: [line()] }));
  const ORDERS = [{ lines: [numbered, unnumbered] }];

  test('by its position', async () => {
    const check = checker(await orders(), ORDERS, show);
    await check(CASTING_PATHS, { 'lines.0.shelf': 'c' }, {}, CHANGED);
    await check(CASTING_PATHS, { 'lines.0.shelf': 'a' }, {}, expect.arrayContaining(['a 4']));
    await check(
      CASTING_PATHS,
      { 'lines.0.shelf': 'c' },
      { renumber: false },
      expect.arrayContaining(['c 4']),
    );
    await check(RAW_UPDATE_PATHS, { 'lines.1.shelf': 'c' }, {}, ['a 4', 'c none']);
  });

  test('in a whole array or a whole element', async () => {
    const check = checker(await orders(), [{ lines: [numbered] }], show);
    const changed = { _id, shelf: 'c' };
    await check(READ_PATHS, { lines: [changed] }, {}, CHANGED);
    await check(READ_PATHS, { lines: [changed] }, { renumber: true }, ['c 1']);
    await check(
      { updateOne: UPDATE_PATHS.updateOne, ...SAVE_PATHS },
      { 'lines.0': changed },
      {},
      CHANGED,
    );
  });

  test('through $[] and arrayFilters', async () => {
    const check = checker(await orders(), ORDERS, show);
    const only = (line) => ({ arrayFilters: [{ 'one._id': line._id }] });
    await check(RAW_UPDATE_PATHS, { 'lines.$[].shelf': 'b' }, {}, CHANGED);
    await check(RAW_UPDATE_PATHS, { 'lines.$[].shelf': 'a' }, {}, ['a 4', 'a none']);
    await check(RAW_UPDATE_PATHS, { 'lines.$[one].shelf': 'c' }, only(numbered), CHANGED);
    await check(RAW_UPDATE_PATHS, { 'lines.$[one].shelf': 'c' }, only(unnumbered), [
      'a 4',
      'c none',
    ]);
  });

  test.each(['updateOne', 'updateMany'])('through $ in %s', async (method) => {
    const Order = await orders();
    await store([{ lines: [numbered, { ...unnumbered, no: 1 }] }]);
    const setShelf = (shelf) => () =>
      Order[method]({ 'lines._id': _id }, { 'lines.$.shelf': shelf });
    expect(await outcomeOf(setShelf('b'), show)).toBe(CHANGED);
    expect(await outcomeOf(setShelf('a'), show)).toEqual(['a 4', 'b 1']);
  });

  test('in a Map', async () => {
    const Order = await compile(new Schema({ byName: { type: Map, of: line() } }));
    const check = checker(Order, [{ byName: { x: numbered } }], ({ byName }) =>
      show({ lines: [byName.x] }),
    );
    await check({ ...UPDATE_PATHS, ...BLIND_PATHS }, { 'byName.x.shelf': 'c' }, {}, CHANGED);
    await check(EDIT_PATHS, { 'byName.x.shelf': 'a' }, {}, ['a 4']);
    // Early versions of Mongoose 8 record no change for `set('byName.x.shelf', 'c')`.
    const order = Order.hydrate({ _id: new Types.ObjectId(), byName: { x: numbered } });
    if (!order.set('byName.x.shelf', 'c').isModified()) return;
    await check(SAVE_PATHS, { 'byName.x.shelf': 'c' }, {}, CHANGED);
    await check(SAVE_PATHS, { 'byName.x.shelf': 'c' }, { renumber: true }, ['c 1']);
  });

  test('in an embedded discriminator', async () => {
    const schema = new Schema({
      project: String,
      lines: [new Schema({}, { discriminatorKey: 'kind' })],
    });
    const refund = schemaWith(
      { field: 'no', scope: ['shelf', '$parent.project'] },
      { shelf: String },
    );
    schema.path('lines').discriminator('Refund', refund);
    const Order = await compile(schema);
    const check = checker(
      Order,
      [{ project: 'WEB', lines: [{ ...numbered, kind: 'Refund' }] }],
      show,
    );
    await check(EDIT_PATHS, API, {}, CHANGED);
    await check(SAVE_PATHS, { 'lines.0.shelf': 'c' }, {}, CHANGED);
    const update = () => Order.updateOne({ 'lines.kind': 'Refund' }, { 'lines.$.shelf': 'c' });
    expect(await outcomeOf(update, show)).toBe(CHANGED);
    expect(await collection().countDocuments({ 'lines.shelf': 'a' })).toBe(1);
  });
});

describe('removing a number', () => {
  const QUERY_PATHS = { ...UPDATE_PATHS, ...BLIND_PATHS };
  const KEEP = { explicit: 'keep' };

  test("takes an unset and 'keep', and no scope in the same write", async () => {
    const check = checker(await tickets(), TICKETS);
    await check(EDIT_PATHS, { no: undefined, title: 'a' }, {}, 'WEB 4');
    await check({ ...SAVE_PATHS, ...QUERY_PATHS }, { no: undefined }, KEEP, 'WEB none');
    await check(QUERY_PATHS, { no: undefined, project: 'WEB' }, KEEP, 'WEB 4');
    await check(EDIT_PATHS, { no: undefined, ...API }, { ...KEEP, renumber: false }, 'API 4');
  });

  test("the plugin's 'keep' is enough for $unset, but not for undefined on a document", async () => {
    const Ticket = await tickets(KEEP);
    const check = checker(Ticket, TICKETS);
    await check(QUERY_PATHS, { no: undefined }, {}, 'WEB none');
    await check(SAVE_PATHS, { no: undefined }, KEEP, 'WEB none');
    await check(SAVE_PATHS, { no: undefined }, {}, 'WEB 4');
    const ticket = await Ticket.findById(_id);
    await Object.assign(ticket, { no: undefined, title: 'a' }).save();
    expect(ticket.no).toBe(4);
    expect(await collection().findOne({ _id })).toMatchObject({ no: 4, title: 'a' });
  });
});
