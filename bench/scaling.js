// How the time and the memory of the routines grow with ten times the data.
const { execFile } = require('node:child_process');
const { monitorEventLoopDelay } = require('node:perf_hooks');
const { promisify } = require('node:util');
const mongoose = require('mongoose');
const { sequenceOf } = require('..');
const { fill, ours, requireNumbered } = require('./data');
const { drain, LONG_ROUNDS, ratio, timed } = require('./measure');

const COLLECTION = 'scaling';

/** Options reach a routine's process as JSON, so functions are named here. */
const FUNCTIONS = {
  'base 36': {
    numberField: 'seq',
    format: ({ number }) => `K-${number.toString(36)}`,
    alsoRead: [(text) => (text.startsWith('K-') ? { number: parseInt(text.slice(2), 36) } : null)],
  },
};

const ROUTINES = {
  'backfill()': (sequence) => sequence.backfill(),
  'automatic seeding': (sequence) => sequence.peek(),
  'seed()': (sequence) => sequence.seed(),
  'audit()': (sequence) => sequence.audit(),
  'backfill({ sort })': (sequence) => sequence.backfill({ sort: 'at' }),
  'gaps()': (sequence) => drain(sequence.gaps()),
  'repair()': (sequence) => sequence.repair({ keepOldIn: 'old' }),
};

/** In a process of its own, so that the peak memory is this routine's alone. */
async function runRoutine(uri, routine, options) {
  await mongoose.connect(uri);
  const given = JSON.parse(options);
  const schema = new mongoose.Schema({ tenant: Number }).plugin(
    ours({
      ...given,
      ...FUNCTIONS[given.format],
      counterCollection: 'scaling_counters',
      timeoutMS: 60_000,
    }),
  );
  const sequence = sequenceOf(mongoose.model('Order', schema, COLLECTION));
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  const time = await timed(() => ROUTINES[routine](sequence));
  const megabytes = process.resourceUsage().maxRSS / 1024;
  console.log(JSON.stringify({ time, megabytes, blocked: delays.max / 1e6 }));
  await mongoose.disconnect();
}

async function measureAt(routines, documents, extra, options) {
  const { db } = mongoose.connection;
  await fill(db.collection(COLLECTION), documents, extra);
  const results = {};
  for (const routine of routines) {
    // Seeding has the most to do where no counter exists.
    if (routine === 'seed()') await db.dropCollection('scaling_counters');
    // One document in a hundred takes the number of the next, which makes a duplicate and a gap.
    if (routine === 'gaps()' && !options.format)
      await db.collection(COLLECTION).updateMany({ no: { $mod: [100, 50] } }, { $inc: { no: 1 } });
    const args = [__filename, process.env.MONGODB_URI, routine, JSON.stringify(options)];
    results[routine] = JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
  }
  if (!options.format) await requireNumbered(db.collection(COLLECTION));
  await Promise.all([db.dropCollection(COLLECTION), db.dropCollection('scaling_counters')]);
  return results;
}

async function growth(work, routines, documents, extraAt, options = {}) {
  const at = (size) => measureAt(routines, size, extraAt(size), options);
  const rounds = [];
  while (rounds.length < LONG_ROUNDS)
    rounds.push({ small: await at(documents / 10), large: await at(documents) });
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
        target: { max: 12 },
      },
      {
        work,
        subject,
        measure: 'peak memory, MB',
        ...ratio(column('large', 'megabytes'), ones),
        target: { max: 250 },
      },
      {
        work,
        subject,
        measure: 'peak memory ÷ at a tenth',
        ...ratio(column('large', 'megabytes'), column('small', 'megabytes')),
      },
      ...(subject === 'automatic seeding'
        ? [
            {
              work,
              subject,
              measure: 'longest block, ms',
              ...ratio(column('large', 'blocked'), ones),
              target: { max: 100 },
            },
          ]
        : []),
    ];
  });
}

if (require.main === module) runRoutine(...process.argv.slice(2));

const BASIC = ['backfill()', 'seed()', 'audit()', 'gaps()', 'repair()'];
const shuffledDates = (size) => (index) => ({ at: new Date((index * 7919) % size) });

module.exports = {
  documents: () => growth('1,000,000 documents', BASIC, 1_000_000, shuffledDates),
  scopes: () =>
    growth(
      '100,000 scopes of 3',
      BASIC,
      300_000,
      (size) => (index) => ({ ...shuffledDates(size)(index), tenant: index % (size / 3) }),
      { scope: 'tenant' },
    ),
  sorting: () =>
    growth('1,000,000 documents, no index', ['backfill({ sort })'], 1_000_000, shuffledDates),
  farApart: () =>
    growth(
      '1,000,000 formatted values, far apart',
      ['automatic seeding', 'seed()', 'audit()', 'gaps()', 'repair()'],
      1_000_000,
      (size) => (index) => ({ no: `INV-${((index * 7919) % size) * 1_000_003}` }),
      { format: 'INV-{seq}' },
    ),
  alsoReadFunction: () =>
    growth(
      '200,000 values that a function reads',
      ['automatic seeding', 'seed()'],
      200_000,
      (size) => (index) => ({ no: `K-${(1 + ((index * 7919) % size)).toString(36)}` }),
      { format: 'base 36' },
    ),
};
