// Backfill, seeding and the reports beside version 2.0, and beside the script that people write for it.
const { fill, freshModel, order, ours, packageOf, requireNumbered } = require('./data');
const { concurrently, drain, inTurns, median, ratio, timed } = require('./measure');

const MILLION = 1_000_000;
const seconds = (times) => `${(median(times) / 1000).toFixed(2)} s`;

const VERSIONS = { 'mongoose-nextval': undefined, 'version 2.0': '2.0' };
const forEachVersion = (make) =>
  Object.fromEntries(Object.entries(VERSIONS).map(([name, version]) => [name, make(version)]));

/** Times a routine of each version on one collection. */
function routines({ base, db, collection }, options, routine = (sequence) => sequence.seed()) {
  return forEachVersion((version) => {
    const schema = new base.Schema({ no: String, tenant: Number }).plugin(ours(options, version));
    // Two versions can't share the models of one connection.
    const Model = db.useDb(db.name).model('Order', schema, collection.name);
    return () => timed(() => routine(packageOf(version).sequenceOf(Model)));
  });
}

/** A row for each of these versions. Only today's code has a target. */
function rowsFor(work, times, against, target, subjects = ['mongoose-nextval']) {
  return subjects.map((subject) => ({
    work,
    subject,
    measure: `rate ÷ ${against}`,
    ...ratio(times[against], times[subject]),
    absolute: seconds(times[subject]),
    target: VERSIONS[subject] ? undefined : target,
  }));
}

async function cursorWithBulkWrite({ collection }) {
  let [no, updates] = [0, []];
  for await (const { _id } of collection.find(
    { no: null },
    { projection: { _id: 1 }, batchSize: 20_000 },
  )) {
    updates.push({ updateOne: { filter: { _id }, update: { $set: { no: ++no } } } });
    if (updates.length < 20_000) continue;
    await collection.bulkWrite(updates, { ordered: false });
    updates = [];
  }
  if (updates.length > 0) await collection.bulkWrite(updates, { ordered: false });
}

async function backfill() {
  const onFreshData = (number, version) => async () => {
    const Model = await freshModel(ours({}, version));
    await fill(Model.collection, MILLION / 10);
    const time = await timed(() => number(Model));
    await requireNumbered(Model.collection);
    await Model.collection.drop();
    Model.db.deleteModel(Model.modelName);
    return time;
  };
  const times = await inTurns(
    {
      'a cursor with bulkWrite': onFreshData(cursorWithBulkWrite),
      ...forEachVersion((version) =>
        onFreshData((Model) => packageOf(version).sequenceOf(Model).backfill(), version),
      ),
    },
    { rounds: 3, warmUps: 0 },
  );
  return rowsFor(
    'Backfill of 100,000',
    times,
    'a cursor with bulkWrite',
    { min: 2.3 },
    Object.keys(VERSIONS),
  );
}

async function seed() {
  const Model = await freshModel();
  // In no order, as a sort is at its slowest on ascending input.
  await fill(Model.collection, MILLION / 5, (index) => ({ no: String((index * 7919) % MILLION) }));
  const times = await inTurns(routines(Model, {}), { rounds: 15 });
  await Model.collection.drop();
  return rowsFor('Seeding 200,000 string ids', times, 'version 2.0', { min: 1 });
}

async function formatted() {
  const options = { scope: 'tenant', format: 'INV-{YYYY}-{seq:6}', reset: 'year' };
  const Model = await freshModel();
  await fill(Model.collection, MILLION / 5, (index) => ({
    tenant: index % 40,
    no: `INV-${2020 + Math.floor(index / 40_000)}-${String(1 + (Math.floor(index / 40) % 1000)).padStart(6, '0')}`,
  }));
  const rows = [];
  for (const [name, routine] of [
    ['seed', (sequence) => sequence.seed()],
    ['audit', (sequence) => sequence.audit()],
    ['gaps', (sequence) => drain(sequence.gaps())],
  ]) {
    const times = await inTurns(routines(Model, options, routine), { rounds: 9 });
    rows.push(
      ...rowsFor(`${name}() of 200,000 formatted values`, times, 'version 2.0', { min: 1 }),
    );
  }
  return rows;
}

async function seedWithoutScope() {
  const seedingOf = async (hasPath, version) => {
    const plugin = ours({ scope: 'series', format: '{series}{seq:5}' }, version);
    const Model = await freshModel(plugin, { no: String, series: String });
    await fill(Model.collection, 50_000, (index) => {
      const series = 'ABCDE'[index % 5];
      return { no: series + String(index).padStart(5, '0'), ...(hasPath && { series }) };
    });
    return () => timed(() => packageOf(version).sequenceOf(Model).seed());
  };
  const contestants = { 'with the path': await seedingOf(true) };
  for (const [name, version] of Object.entries(VERSIONS))
    contestants[name] = await seedingOf(false, version);
  const times = await inTurns(contestants, { rounds: 5 });
  const work = 'Seeding 50,000 documents that lack the scope path';
  return rowsFor(work, times, 'with the path', { min: 0.8 }, Object.keys(VERSIONS));
}

async function newScope() {
  let tenant = 1000;
  const firstSaves = async (size) => {
    const Model = await freshModel(ours({ scope: 'tenant', index: true }));
    await fill(Model.collection, size, (no) => ({ tenant: no % 1000, no }));
    return () =>
      timed(() =>
        concurrently(1, 100, (index) => Model.create({ ...order(index), tenant: tenant++ })),
      );
  };
  const times = await inTurns(
    { small: await firstSaves(MILLION / 10), large: await firstSaves(MILLION) },
    { rounds: 9 },
  );
  return [
    {
      work: 'First save in a new scope',
      subject: 'at 1,000,000 documents',
      measure: 'time ÷ at 100,000',
      ...ratio(times.large, times.small),
      absolute: `${(median(times.large) / 100).toFixed(1)} ms`,
      target: { max: 1.2 },
    },
  ];
}

module.exports = { backfill, seed, formatted, seedWithoutScope, newScope };
