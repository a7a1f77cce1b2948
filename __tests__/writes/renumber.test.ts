// The call option `renumber`, which says what becomes of a number in another series.
import { Schema } from 'mongoose';
import { autoIncrement } from '../../lib';
import {
  collection,
  commandsOf,
  compile,
  counters,
  db,
  IS_MONGOOSE_8,
  modelWith,
  schemaWith,
  stored,
} from '../support/database';
import {
  BLIND_PATHS,
  EDIT_PATHS,
  READ_PATHS,
  SAVE_PATHS,
  UPDATE_PATHS,
} from '../support/edit-paths';
import { INVOICE, INVOICE_PATHS } from '../support/invoices';
import { _id, checker, outcomeOf, store, tickets, TICKETS } from '../support/outcomes';

const API = { project: 'API' };
const RENUMBER = { renumber: true };
const isIssued = ({ status }) => status !== 'draft';

describe('another scope', () => {
  test('gets its next number with true, and the old one with false', async () => {
    const check = checker(await tickets(), TICKETS);
    await check(READ_PATHS, API, RENUMBER, 'API 8');
    await check(EDIT_PATHS, API, { renumber: false }, 'API 4');
  });

  test.each(['reject', 'overwrite', 'keep'])(
    'with true ignores a given number under %s',
    async (explicit) => {
      const check = checker(await tickets(), TICKETS);
      await check(READ_PATHS, { ...API, no: 99 }, { ...RENUMBER, explicit }, 'API 8');
      await check(READ_PATHS, { no: 99 }, { ...RENUMBER, explicit }, 'WEB 4');
    },
  );

  test('with false still refuses another number', async () => {
    const check = checker(await tickets(), TICKETS);
    await check(EDIT_PATHS, { ...API, no: 99 }, { renumber: false }, 'EXPLICIT_VALUE');
  });

  test('renumbers once if the request is sent twice with the old number', async () => {
    const Ticket = await tickets();
    for (const edit of Object.values(READ_PATHS)) {
      await store(TICKETS);
      await edit(Ticket, _id, { ...API, no: 4 }, { renumber: true });
      await edit(Ticket, _id, { ...API, no: 4, title: 'again' }, { renumber: true });
      expect(await collection().findOne({ _id })).toMatchObject({ no: 8, title: 'again' });
      expect(Object.values(await counters())).toEqual([8]);
    }
  });
});

describe('a date', () => {
  const INVOICES = [
    { org: 'a', at: new Date('2026-05-04'), no: 'INV-2026-4', seq: 4, period: '2026' },
  ];
  const STAYS = 'INV-2026-4 4 2026';
  const nextYear = { at: new Date('2027-05-04') };
  const show = ({ no, seq, period }) => `${no} ${seq} ${period}`;
  const invoices = () => modelWith({ ...INVOICE, index: false }, INVOICE_PATHS);

  test('of another period gives a new number only with true', async () => {
    const check = checker(await invoices(), INVOICES, show);
    await check(EDIT_PATHS, nextYear, {}, STAYS);
    await check(EDIT_PATHS, nextYear, { renumber: false }, STAYS);
    await check(READ_PATHS, nextYear, RENUMBER, 'INV-2027-1 1 2027');
    await check(BLIND_PATHS, nextYear, RENUMBER, 'UNSUPPORTED');
  });

  test('that is blank, or of the same period, gives no new number', async () => {
    const check = checker(await invoices(), INVOICES, show);
    await check(READ_PATHS, { at: null }, RENUMBER, STAYS);
    await check(READ_PATHS, { at: new Date('2026-12-31') }, RENUMBER, STAYS);
  });

  test('that was changed earlier gives a new number only to a write that gives it', async () => {
    const check = checker(await invoices(), [{ ...INVOICES[0], ...nextYear }], show);
    await check(
      { ...SAVE_PATHS, ...UPDATE_PATHS, ...BLIND_PATHS },
      { title: 'a' },
      RENUMBER,
      STAYS,
    );
    await check(UPDATE_PATHS, nextYear, RENUMBER, 'INV-2027-1 1 2027');
  });
});

describe('with several sequences', () => {
  const DOCUMENTS = [{ project: 'WEB', no: 4, ref: 5 }];
  const twoSequences = () =>
    modelWith(
      ['no', 'ref'].map((field) => ({ field, scope: 'project', index: false })),
      { project: String },
    );
  const show = ({ no, ref }) => [no, ref];

  test('a field or a list is true for those, and false for the others', async () => {
    const check = checker(await twoSequences(), DOCUMENTS, show);
    await check(READ_PATHS, API, { renumber: 'ref' }, [4, 1]);
    await check(READ_PATHS, API, { renumber: ['no'] }, [1, 5]);
    await check(READ_PATHS, API, { renumber: ['no', 'ref'] }, [1, 1]);
    await check(READ_PATHS, { ...API, no: 9 }, { renumber: 'ref' }, 'EXPLICIT_VALUE');
  });

  test.each([['nope'], ['true'], [1], [['no', 'nope']], [{ no: true }]])(
    '%j is a wrong value',
    async (renumber) => {
      const check = checker(await twoSequences(), DOCUMENTS, show);
      await check(EDIT_PATHS, API, { renumber }, 'INVALID_ARGUMENT');
    },
  );
});

test('it is no option of the plugin', () => {
  expect(() => schemaWith({ field: 'no', renumber: true })).toThrow(
    expect.objectContaining({ code: 'INVALID_OPTION' }),
  );
});

test('a hook before the plugin may set it', async () => {
  const schema = new Schema({ project: String });
  // Mongoose 8 passes `next` before the options, and only to a hook that declares a parameter.
  schema.pre('save', async (first, second) => {
    const options = IS_MONGOOSE_8 ? second : first;
    options.renumber = true;
  });
  schema.pre(['updateOne', 'findOneAndUpdate', 'replaceOne', 'findOneAndReplace'], function () {
    this.setOptions({ renumber: true });
  });
  schema.plugin(autoIncrement, { field: 'no', scope: 'project', index: false });
  const { save, updateOne, findOneAndUpdate, replaceOne, findOneAndReplace } = READ_PATHS;
  const check = checker(await compile(schema), TICKETS);
  await check(
    { save, updateOne, findOneAndUpdate, replaceOne, findOneAndReplace },
    API,
    {},
    'API 8',
  );
});

test('the server never sees it', async () => {
  const Ticket = await tickets();
  const events = await commandsOf(async () => {
    const check = checker(Ticket, TICKETS);
    await check(READ_PATHS, API, RENUMBER, 'API 8');
    await check(BLIND_PATHS, API, { renumber: false }, 'API 4');
    await Ticket.create([API], RENUMBER);
    await Ticket.insertMany([API], RENUMBER);
  });
  expect(JSON.stringify(events.map(({ command }) => command))).not.toContain('renumber');
});

test('a later save of the same document has forgotten it', async () => {
  const Ticket = await tickets();
  const ticket = await Ticket.create({ project: 'WEB' });
  await ticket.set(API).save({ renumber: true });
  expect(await outcomeOf(() => ticket.set({ project: 'APP' }).save())).toBe('SCOPE_CHANGED');
});

describe('gapless', () => {
  test("'auto' gives the next number, and leaves a gap in the old series", async () => {
    const Ticket = await tickets({ gapless: 'auto' });
    for (const edit of Object.values(READ_PATHS)) {
      await store([{ project: 'APP', no: 1 }]);
      const ticket = await Ticket.create({ project: 'WEB' });
      await edit(Ticket, ticket._id, API, { renumber: true });
      await Ticket.insertMany([{ project: 'WEB' }, API]);
      expect(await stored('no')).toEqual([1, 1, 2, 2]);
    }
  });

  test('true takes the new number back when the transaction is aborted', async () => {
    const Ticket = await tickets({ gapless: true });
    for (const edit of Object.values(READ_PATHS)) {
      await store(TICKETS);
      const session = await db.connection.startSession();
      session.startTransaction();
      await edit(Ticket, _id, API, { renumber: true, session });
      expect(await collection().findOne({ _id }, { session })).toMatchObject({ ...API, no: 8 });
      await session.abortTransaction();
      await session.endSession();
      await db.connection.transaction((session) => Ticket.create([API], { session }));
      expect(await stored('no')).toEqual([4, 7, 8]);
    }
  });
});

test('the document becomes a draft if when is false', async () => {
  const check = checker(await tickets({ when: isIssued }), TICKETS);
  await check(READ_PATHS, { ...API, status: 'paid' }, RENUMBER, 'API 8');
  await check(READ_PATHS, { ...API, status: 'draft' }, RENUMBER, 'API none');
  await check(READ_PATHS, { project: 'WEB', status: 'draft' }, RENUMBER, 'WEB 4');
});

describe('UNSUPPORTED', () => {
  test('in updateMany and in bulk without an equality filter, only where it would renumber', async () => {
    const check = checker(await tickets(), TICKETS);
    await check(BLIND_PATHS, API, RENUMBER, 'UNSUPPORTED');
    await check(BLIND_PATHS, { title: 'a' }, RENUMBER, 'WEB 4');
    await check(BLIND_PATHS, { project: 'WEB' }, RENUMBER, 'WEB 4');
  });

  test('for an immutable number', async () => {
    const check = checker(await tickets({}, { no: { type: Number, immutable: true } }), TICKETS);
    await check(EDIT_PATHS, API, RENUMBER, 'UNSUPPORTED');
    await check(EDIT_PATHS, API, { renumber: false }, 'API 4');
    await check(READ_PATHS, { project: 'WEB' }, RENUMBER, 'WEB 4');
  });

  test('for subdocuments whose $parent path an update query changes, which a save renumbers', async () => {
    const Order = await tickets(
      { field: 'lines.no', scope: '$parent.project' },
      { lines: [{ text: String }] },
    );
    const orders = [
      { project: 'WEB', lines: [{ _id, no: 4 }] },
      { ...API, lines: [{ no: 7 }] },
    ];
    const check = checker(Order, orders, ({ lines }) => lines[0].no);
    await check({ ...UPDATE_PATHS, ...BLIND_PATHS }, API, RENUMBER, 'UNSUPPORTED');
    await check(SAVE_PATHS, API, RENUMBER, 8);
    await check(SAVE_PATHS, API, { renumber: 'lines.no' }, 8);
  });
});
