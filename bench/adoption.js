// Backfill and seeding of a million documents, beside the scripts that people write for them.
const { sequenceOf } = require('..');
const { fill, freshModel, old, order, ours, requireNumbered } = require('./data');
const { concurrently, inTurns, LONG_ROUNDS, median, ratio, timed } = require('./measure');

const { release } = require('./release');

const MILLION = 1_000_000;
const seconds = (times) => `${(median(times) / 1000).toFixed(2)} s`;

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
  const onFreshData = (number) => async () => {
    const Model = await freshModel(ours());
    await fill(Model.collection, MILLION);
    const time = await timed(() => number(Model));
    await requireNumbered(Model.collection);
    await Model.collection.drop();
    return time;
  };
  const times = await inTurns(
    {
      script: onFreshData(cursorWithBulkWrite),
      ours: onFreshData((Model) => sequenceOf(Model).backfill()),
    },
    { rounds: LONG_ROUNDS, warmUps: 0 },
  );
  return [
    {
      work: 'Backfill of 1,000,000',
      subject: 'backfill()',
      measure: 'rate ÷ a cursor with bulkWrite',
      ...ratio(times.script, times.ours),
      absolute: seconds(times.ours),
      target: { min: 1.5 },
    },
  ];
}

async function seed() {
  const Model = await freshModel(ours(), { no: String });
  // In no order, as a sort is at its slowest on ascending input.
  await fill(Model.collection, MILLION, (index) => ({ no: String((index * 7919) % MILLION) }));
  const sort = { sort: { no: -1 }, collation: { locale: 'en', numericOrdering: true } };
  const times = await inTurns(
    {
      sort: () => timed(() => Model.collection.findOne({}, sort)),
      ours: () => timed(() => sequenceOf(Model).seed()),
    },
    { rounds: 7 },
  );
  await Model.collection.drop();
  return [
    {
      work: 'Seeding 1,000,000 string ids',
      subject: 'seed()',
      measure: 'time ÷ a numeric-collation sort',
      ...ratio(times.ours, times.sort),
      absolute: seconds(times.ours),
      target: { max: 2 },
    },
  ];
}

async function seedFormatted() {
  const options = { format: 'INV-{YYYY}-{seq:6}', reset: 'year' };
  const Model = await freshModel(ours(options), { no: String });
  const schema = new Model.base.Schema({});
  old(options)(schema);
  const Old = Model.db.model('Old', schema, Model.collection.collectionName);
  await fill(Model.collection, MILLION, (index) => ({
    no: `INV-${2020 + (index % 5)}-${String((index * 7919) % MILLION).padStart(6, '0')}`,
  }));
  const times = await inTurns(
    {
      old: () => timed(() => release().sequenceOf(Old).seed()),
      ours: () => timed(() => sequenceOf(Model).seed()),
    },
    { rounds: 3, warmUps: 0 },
  );
  const work = 'Seeding 1,000,000 formatted values';
  return [
    {
      work,
      subject: 'seed()',
      measure: 'time ÷ version 1.0',
      ...ratio(times.ours, times.old),
      absolute: seconds(times.ours),
      target: { max: 1.3 },
    },
  ];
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

module.exports = { backfill, seed, seedFormatted, newScope };
