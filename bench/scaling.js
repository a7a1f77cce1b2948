// How the time and the memory of the routines grow with ten times the data.
const { execFile } = require('node:child_process');
const { promisify } = require('node:util');
const mongoose = require('mongoose');
const { sequenceOf } = require('..');
const { fill, ours, requireNumbered } = require('./data');
const { LONG_ROUNDS, ratio, timed } = require('./measure');

const COLLECTION = 'scaling';

async function drain(iterable) {
  for await (const item of iterable) void item;
}

const ROUTINES = {
  'backfill()': (sequence) => sequence.backfill(),
  'seed()': (sequence) => sequence.seed(),
  'audit()': (sequence) => sequence.audit(),
  'backfill({ sort })': (sequence) => sequence.backfill({ sort: 'at' }),
  'gaps()': (sequence) => drain(sequence.gaps()),
  'repair()': (sequence) => sequence.repair({ keepOldIn: 'old' }),
  // A routine may grow as this does. Beyond 100 MB, the server sorts and groups on disk.
  'a plain sort': () =>
    drain(
      mongoose.connection.db
        .collection(COLLECTION)
        .aggregate([{ $sort: { at: 1 } }, { $project: { _id: 1 } }], {
          allowDiskUse: true,
          // As the routines read. With replies of 16 MB, the client takes longer than the sort.
          batchSize: 1000,
        }),
    ),
};

/** In a process of its own, so that the peak memory is this routine's alone. */
async function runRoutine(uri, routine, scope) {
  await mongoose.connect(uri);
  const schema = new mongoose.Schema({ tenant: Number }).plugin(
    ours({ scope, counterCollection: 'scaling_counters' }),
  );
  const sequence = sequenceOf(mongoose.model('Order', schema, COLLECTION));
  const time = await timed(() => ROUTINES[routine](sequence));
  console.log(JSON.stringify({ time, megabytes: process.resourceUsage().maxRSS / 1024 }));
  await mongoose.disconnect();
}

async function measureAt(routines, documents, extra, isScoped) {
  const { db } = mongoose.connection;
  await fill(db.collection(COLLECTION), documents, extra);
  const results = {};
  for (const routine of routines) {
    // Seeding has the most to do where no counter exists.
    if (routine === 'seed()') await db.dropCollection('scaling_counters');
    // One document in a hundred takes the number of the next, which makes a duplicate and a gap.
    if (routine === 'gaps()')
      await db.collection(COLLECTION).updateMany({ no: { $mod: [100, 50] } }, { $inc: { no: 1 } });
    const args = [__filename, process.env.MONGODB_URI, routine, ...(isScoped ? ['tenant'] : [])];
    results[routine] = JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
  }
  await requireNumbered(db.collection(COLLECTION));
  await Promise.all([db.dropCollection(COLLECTION), db.dropCollection('scaling_counters')]);
  return results;
}

async function growth(work, routines, documents, extraAt, isScoped) {
  const at = (size) => measureAt(routines, size, extraAt(size), isScoped);
  const rounds = [];
  while (rounds.length < LONG_ROUNDS)
    rounds.push({ small: await at(documents / 10), large: await at(documents) });
  const sortTimes = (size) => rounds.map((round) => round[size]['a plain sort'].time);
  const sortGrowth = ratio(sortTimes('large'), sortTimes('small')).median;
  return routines.flatMap((subject) => {
    const column = (size, figure) => rounds.map((round) => round[size][subject][figure]);
    const [times, ones] = [column('large', 'time'), rounds.map(() => 1)];
    const absolute = `${(ratio(times, ones).median / 1000).toFixed(1)} s`;
    return [
      {
        work,
        subject,
        measure: 'time ÷ at a tenth',
        ...ratio(times, column('small', 'time')),
        absolute,
        target:
          subject === 'a plain sort' ? undefined : { max: Math.max(13, Math.round(sortGrowth)) },
      },
      {
        work,
        subject,
        measure: 'peak memory, MB',
        ...ratio(column('large', 'megabytes'), ones),
        target: { max: 200 },
      },
    ];
  });
}

if (require.main === module) runRoutine(...process.argv.slice(2));

const BASIC = ['a plain sort', 'backfill()', 'seed()', 'audit()'];
const shuffledDates = (size) => (index) => ({ at: new Date((index * 7919) % size) });

module.exports = {
  documents: () => growth('1,000,000 documents', BASIC, 1_000_000, shuffledDates),
  scopes: () =>
    growth(
      '100,000 scopes of 3',
      BASIC,
      300_000,
      (size) => (index) => ({ ...shuffledDates(size)(index), tenant: index % (size / 3) }),
      true,
    ),
  sorting: () =>
    growth(
      '1,000,000 documents, no index',
      ['a plain sort', 'backfill({ sort })', 'gaps()', 'repair()'],
      1_000_000,
      shuffledDates,
    ),
};
