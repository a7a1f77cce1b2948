import fc from 'fast-check';
import { collection, compile, COUNTERS, db, schemaWith } from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { seeded } from '../support/values';

const PATHS = { key: String, tenant: String, title: { type: String, required: true } };

const step = fc.record({
  path: fc.constantFrom(...Object.keys(INSERT_PATHS)),
  tenants: fc.array(fc.constantFrom('a', 'b', null), { minLength: 1, maxLength: 4 }),
  kind: fc.constantFrom('insert', 'insert', 'explicit', 'invalid', 'abort', 'touch'),
  ahead: fc.integer({ min: 1, max: 9 }),
});

const settings = fc.record({
  start: fc.integer({ min: -5, max: 5 }),
  step: fc.constantFrom(1, 3, -2),
  type: fc.constantFrom('number', 'string'),
  gapless: fc.boolean(),
});

/** What the documentation promises, with no database. */
function expectation({ start, step, type, gapless }) {
  let issued = new Map();
  const documents = [];
  const valueOf = (number) => (type === 'string' ? String(number) : number);
  const draw = (tenant) => {
    const count = issued.get(tenant) ?? 0;
    issued.set(tenant, count + 1);
    return valueOf(start + count * step);
  };
  return {
    documents,
    insert: (rows) => documents.push(...rows.map((row) => ({ ...row, no: draw(row.tenant) }))),
    abort(rows) {
      const before = new Map(issued);
      for (const { tenant } of rows) draw(tenant);
      if (gapless) issued = before;
    },
    explicit(row, ahead) {
      const distance = (issued.get(row.tenant) ?? 0) * Math.abs(step) + ahead;
      issued.set(row.tenant, Math.floor(distance / Math.abs(step)) + 1);
      const explicit = { ...row, no: valueOf(start + Math.sign(step) * distance) };
      documents.push({ ...explicit });
      return explicit;
    },
  };
}

async function run(Item, expected, { path, tenants, kind, ahead }, index, session) {
  const rows = tenants.map((tenant, position) => ({ tenant, title: `${index}.${position}` }));
  const insert = (given) => INSERT_PATHS[path](Item, given, { session });
  if (kind === 'explicit') return insert([expected.explicit(rows[0], ahead)]);
  if (kind === 'invalid') {
    const name = ['save', 'insertMany', 'bulkSave', 'bulkWrite'][ahead % 4];
    return expect(INSERT_PATHS[name](Item, [{}, ...rows], { session })).rejects.toThrow(/required/);
  }
  if (kind === 'touch') {
    const { tenant, title } = expected.documents[ahead % expected.documents.length] ?? {};
    if (!title) return;
    await Item.replaceOne({ title }, { tenant, title }, { session, upsert: true });
    const update = { filter: { title }, update: { key: 'touched' }, upsert: true };
    await Item.bulkWrite([{ updateOne: update }], { session });
    return (await Item.findOne({ title }).session(session)).set({ key: 'saved' }).save();
  }
  expected[kind](rows);
  await insert(rows);
}

test('random mixes of paths, explicit values and failures give exactly the expected numbers', async () => {
  const property = fc.asyncProperty(
    settings,
    fc.array(step, { minLength: 5, maxLength: 25 }),
    async (options, steps) => {
      await Promise.all([collection().deleteMany({}), collection(COUNTERS).deleteMany({})]);
      db.connection.deleteModel(/Item/);
      const Item = await compile(
        schemaWith({ field: 'no', scope: 'tenant', explicit: 'keep', ...options }, PATHS),
      );
      const expected = expectation(options);
      const session = await db.connection.startSession();
      for (const [index, next] of steps.entries()) {
        const inTransaction = options.gapless || next.kind === 'abort';
        if (inTransaction) session.startTransaction();
        await run(Item, expected, next, index, session);
        if (inTransaction)
          await (next.kind === 'abort' ? session.abortTransaction() : session.commitTransaction());
      }
      await session.endSession();
      const projection = { _id: 0, tenant: 1, title: 1, no: 1 };
      expect(await collection().find({}, { projection }).toArray()).toEqual(expected.documents);
    },
  );
  await fc.assert(property, seeded(30));
});
