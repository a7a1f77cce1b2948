// The plugin refuses only what is wrong, at a known cost, and with Mongoose's ValidationError.
import mongoose from 'mongoose';
import { SequenceError } from '../../lib';
import { collection, commandsOf, justBefore, modelWith, stored } from '../support/database';
import { BLIND_PATHS, EDIT_PATHS, READ_PATHS, UPDATE_PATHS } from '../support/edit-paths';
import { INSERT_PATHS } from '../support/insert-paths';
import { INVOICE, INVOICE_PATHS } from '../support/invoices';
import {
  _id,
  checker,
  outcomeOf,
  projectAndNumber,
  store,
  tickets,
  TICKETS,
} from '../support/outcomes';
import { errorOf, times } from '../support/values';

const API = { project: 'API' };
const WEB = { project: 'WEB' };
const updateOne = (filter, update, upsert = false) => ({ updateOne: { filter, update, upsert } });

describe('an update of many documents', () => {
  const MANY_PATHS = {
    updateMany: (Model, _id, update) => Model.updateMany({}, update),
    bulkWrite: (Model, _id, update) => Model.bulkWrite([{ updateMany: { filter: {}, update } }]),
  };
  const show = ({ title }) => title;

  test('may repeat a number only if every match has it', async () => {
    const Ticket = await tickets();
    const beside = (other) => checker(Ticket, [{ ...WEB, no: 4 }, other], show);
    const update = { no: 4, title: 'written' };
    await beside({ ...API, no: 4 })(MANY_PATHS, update, {}, 'written');
    await beside({ ...API, no: 7 })(MANY_PATHS, update, {}, 'EXPLICIT_VALUE');
    await beside(API)(MANY_PATHS, update, {}, 'EXPLICIT_VALUE');
    await beside(API)(BLIND_PATHS, update, {}, 'written');
  });

  test('may repeat numberField and periodField only if every match has them', async () => {
    const Invoice = await modelWith({ ...INVOICE, index: false }, INVOICE_PATHS);
    const invoice = { org: 'a', no: 'INV-2026-4', seq: 4, period: '2026' };
    const check = checker(Invoice, [invoice, { ...invoice, no: 'INV-2026-5', seq: 5 }], show);
    await check(MANY_PATHS, { period: '2026', title: 'written' }, {}, 'written');
    await check(MANY_PATHS, { period: '2027' }, {}, 'EXPLICIT_VALUE');
    await check(MANY_PATHS, { seq: 4 }, {}, 'EXPLICIT_VALUE');
  });

  test('may give a scope unless a numbered match has another', async () => {
    const Ticket = await tickets();
    await checker(Ticket, [API, { ...WEB, no: 4 }])(MANY_PATHS, WEB, {}, 'WEB none');
    await checker(Ticket, [API, ...TICKETS])(MANY_PATHS, WEB, {}, 'SCOPE_CHANGED');
  });

  test('counts $inc as another value, even by 0', async () => {
    await checker(await tickets(), TICKETS)(MANY_PATHS, { $inc: { no: 0 } }, {}, 'EXPLICIT_VALUE');
  });
});

describe('commands', () => {
  const countOf = async (write) => (await commandsOf(write)).length;

  test.each(['updateOne', 'findOneAndUpdate', 'updateMany'])('of %s', async (method) => {
    const Ticket = await tickets();
    await store(TICKETS);
    const send = (filter, update) => countOf(() => Ticket[method](filter, update));
    expect({
      withoutScope: await send({ _id }, { title: 'a' }),
      scopeInFilter: await send({ _id, ...WEB }, WEB),
      repeated: await send({ _id }, WEB),
      noMatch: await send({ title: 'none' }, WEB),
    }).toEqual({
      withoutScope: 1,
      scopeInFilter: 1,
      repeated: method === 'updateMany' ? 2 : 1,
      noMatch: 2,
    });
  });

  test('of a bulkWrite of 1,000 operations', async () => {
    const Ticket = await tickets();
    await store(times(1000, (index) => ({ project: `P${index % 7}`, no: index + 1 })));
    const documents = await collection().find().toArray();
    const send = (operationFor) => countOf(() => Ticket.bulkWrite(documents.map(operationFor)));
    expect({
      withoutScope: await send(({ _id }) => updateOne({ _id }, { title: 'a' })),
      scopeInFilter: await send(({ _id, project }) => updateOne({ _id, project }, { project })),
      repeated: await send(({ _id, project }) => updateOne({ _id }, { project, title: 'b' })),
    }).toEqual({ withoutScope: 1, scopeInFilter: 1, repeated: 2 });
    expect(await collection().countDocuments({ title: 'b' })).toBe(1000);
  });
});

describe('a document that changes just before the write', () => {
  const change = { ...WEB, title: 'written' };
  const METHODS = {
    updateOne: 'updateOne',
    findOneAndUpdate: 'findOneAndUpdate',
    'an upsert': 'updateOne',
    'a pipeline': 'updateOne',
    bulkWrite: 'bulkWrite',
    'bulkWrite, by a range': 'bulkWrite',
    'bulkWrite, replaceOne': 'bulkWrite',
    save: 'updateOne',
    bulkSave: 'bulkWrite',
  };

  /** Sends `change` to a ticket of APP without a number, which another program changes first. */
  async function race(name, method, $set) {
    const Ticket = await tickets();
    await store([{ project: 'APP' }]);
    justBefore(Ticket, method, Boolean, () => collection().updateOne({ _id }, { $set }));
    const error = await errorOf(EDIT_PATHS[name](Ticket, _id, change));
    return { error, documents: await collection().find().toArray() };
  }

  test.each(Object.entries(METHODS))(
    'keeps its new number and scope, and %s fails',
    async (name, method) => {
      const { error, documents } = await race(name, method, { ...API, no: 8 });
      expect(documents).toEqual([{ _id, ...API, no: 8 }]);
      expect(error).toBeDefined();
    },
  );

  test.each(Object.entries(METHODS))(
    'is written by %s if the scope then fits, or the call fails',
    async (name, method) => {
      const { error, documents } = await race(name, method, { ...WEB, no: 8 });
      expect(documents.map(projectAndNumber)).toEqual(['WEB 8']);
      expect(documents[0].title).toBe(error ? undefined : 'written');
    },
  );

  test.each([
    [change, { ...API, no: 8 }],
    [{ no: 4, title: 'written' }, { no: 8 }],
  ])('is left out by updateMany of %j', async (update, $set) => {
    const Ticket = await tickets();
    await store([TICKETS[0], TICKETS[0]]);
    justBefore(Ticket, 'updateMany', Boolean, () => collection().updateOne({ _id }, { $set }));
    expect(await Ticket.updateMany({}, update)).toMatchObject({ matchedCount: 1 });
    expect(await collection().findOne({ _id })).toEqual({ _id, ...TICKETS[0], ...$set });
    expect(await stored('title')).toEqual([undefined, 'written']);
  });

  test('is not brought back to its old scope by a stale copy', async () => {
    const Ticket = await tickets();
    await store(TICKETS);
    const stale = await Ticket.findById(_id);
    await Ticket.updateOne({ _id }, API, { renumber: true });
    stale.markModified('project');
    await errorOf(stale.save());
    expect(projectAndNumber(await Ticket.findById(_id))).toBe('API 8');
  });
});

describe('a batch', () => {
  const key = 'k';
  const REFUSED = /^(UNSUPPORTED|SCOPE_CHANGED)$/;

  test.each([
    ['inserts', { insertOne: { document: { key, ...WEB } } }],
    ['upserts', updateOne({ key }, WEB, true)],
  ])("can't change the scope of a document that it %s", async (_, first) => {
    const Ticket = await tickets();
    await store(TICKETS);
    for (const second of [
      updateOne({ key }, API),
      updateOne({ key: /k/ }, API),
      { updateMany: { filter: { key }, update: API } },
      { replaceOne: { filter: { key }, replacement: { key, ...API } } },
    ])
      expect(await outcomeOf(() => Ticket.bulkWrite([first, second]))).toMatch(REFUSED);
    await Ticket.bulkWrite([first, updateOne({ key }, { ...WEB, title: 'written' })]);
    expect(await collection().findOne({ key })).toMatchObject({ no: 5, title: 'written' });
  });

  test("can't change the scope of a draft that it issues", async () => {
    const Ticket = await tickets({ when: ({ status }) => status !== 'draft' });
    await store([{ ...WEB, status: 'draft' }]);
    const operations = [updateOne({ _id }, { status: 'sent' }), updateOne({ _id }, API)];
    expect(await outcomeOf(() => Ticket.bulkWrite(operations))).toMatch(REFUSED);
  });

  test.each([true, false])(
    'writes nothing if one operation changes a scope (ordered: %s)',
    async (ordered) => {
      const Ticket = await tickets();
      await store(TICKETS);
      const operations = [{ insertOne: { document: API } }, updateOne({ _id }, API)];
      expect(await outcomeOf(() => Ticket.bulkWrite(operations, { ordered }))).toBe(
        'SCOPE_CHANGED',
      );
    },
  );
});

describe('the error', () => {
  function expectValidationError(error, code, path) {
    expect(error).toBeInstanceOf(mongoose.Error.ValidationError);
    expect(error).toBeInstanceOf(SequenceError);
    expect(error).toMatchObject({ name: 'ValidationError', code });
    expect(Object.keys(error.errors)).toEqual([path]);
    expect(error.errors[path]).toBeInstanceOf(mongoose.Error.ValidatorError);
    expect(error.errors[path].path).toBe(path);
    expect(error.errors[path].message).not.toMatch(/explicit|renumber/);
    expect(error.message + JSON.stringify(error)).not.toMatch(/SECRET|4711/);
  }

  test('of each edit is a ValidationError that shows no stored value', async () => {
    const Ticket = await tickets();
    await store([{ project: 'SECRET', no: 4711 }]);
    for (const edit of Object.values(EDIT_PATHS)) {
      const forNumber = await errorOf(edit(Ticket, _id, { no: 9 }));
      expectValidationError(forNumber, 'EXPLICIT_VALUE', 'no');
      expect(forNumber.message).toMatch(/'overwrite'.*(import|correct)/s);
      const forScope = await errorOf(edit(Ticket, _id, API));
      expectValidationError(forScope, 'SCOPE_CHANGED', 'project');
      expect(forScope.message).toContain('renumber');
    }
  });

  test('of each insert is one too', async () => {
    const Ticket = await tickets();
    for (const insert of Object.values(INSERT_PATHS))
      expectValidationError(
        await errorOf(insert(Ticket, [{ title: 'a', no: 9 }])),
        'EXPLICIT_VALUE',
        'no',
      );
  });

  test("names a subdocument's number, and a $parent path as the document has it", async () => {
    const Order = await tickets(
      { field: 'lines.no', scope: '$parent.project' },
      { lines: [{ text: String }] },
    );
    await store([{ project: 'SECRET', lines: [{ _id, no: 4711 }] }]);
    for (const edit of Object.values(READ_PATHS)) {
      const lines = [{ _id, no: 9 }];
      expectValidationError(
        await errorOf(edit(Order, _id, { lines })),
        'EXPLICIT_VALUE',
        'lines.no',
      );
      expectValidationError(await errorOf(edit(Order, _id, API)), 'SCOPE_CHANGED', 'project');
    }
  });

  test('of another kind is no ValidationError', async () => {
    const Ticket = await tickets();
    const error = await errorOf(UPDATE_PATHS.updateOne(Ticket, _id, API, { renumber: 1 }));
    expect(error).toBeInstanceOf(SequenceError);
    expect(error).not.toBeInstanceOf(mongoose.Error.ValidationError);
  });
});
