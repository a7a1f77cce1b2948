// Midnight on New Year: each of 8 processes saves an invoice for each of 1,000 tenants.
const { fork } = require('node:child_process');
const { once } = require('node:events');
const mongoose = require('mongoose');
const { modelNamed, ours } = require('./data');
const { concurrently, exactly, LONG_ROUNDS, median, ratio, timed } = require('./measure');

const [PROCESSES, CALLERS, TENANTS] = [8, 64, 1000];
const KINDS = { 'not gapless': false, "gapless: 'auto'": 'auto' };
/** Each process meets the tenants in an order of its own. */
const STRIDES = [1, 3, 7, 11, 13, 17, 19, 23];

async function newYear() {
  const children = STRIDES.slice(0, PROCESSES).map((stride) => fork(__filename, [stride]));
  await Promise.all(children.map((child) => once(child, 'message')));
  const rows = [];
  for (const subject of Object.keys(KINDS)) {
    let failed = 0;
    const round = (at) =>
      timed(() =>
        Promise.all(
          children.map(async (child) => {
            child.send({ subject, at });
            const [failures] = await once(child, 'message');
            failed += failures;
          }),
        ),
      );
    // The old year, in which the processes and the database are still cold.
    await round('2026-12-31');
    const failedCold = failed;
    const [first, next] = [[], []];
    for (let year = 2027; year < 2027 + LONG_ROUNDS; year++) {
      first.push(await round(`${year}-01-01`));
      next.push(await round(`${year}-01-02`));
    }
    const work = `New Year: ${PROCESSES} processes, ${TENANTS} formats`;
    const absolute = `${(median(first) / 1000).toFixed(1)} s`;
    rows.push(
      {
        work,
        subject,
        measure: 'first round ÷ the next',
        ...ratio(first, next),
        absolute,
        target: { max: 5 },
      },
      {
        work,
        subject,
        measure: 'failed saves',
        ...exactly(failed - failedCold),
        target: { max: 0 },
      },
      {
        work,
        subject,
        measure: 'failed saves at the cold start',
        ...exactly(failedCold),
        target: { max: 0 },
      },
    );
  }
  for (const child of children) child.disconnect();
  return rows;
}

async function serveParent(stride) {
  await mongoose.connect(process.env.MONGODB_URI);
  const models = {};
  for (const [subject, gapless] of Object.entries(KINDS)) {
    const plugin = ours({
      scope: 'tenant',
      format: 'INV-{YYYY}-{seq:5}',
      reset: 'year',
      dateField: 'at',
      numberField: 'seq',
      periodField: 'period',
      settings: ({ tenant }) => ({ format: `T${tenant}-{YYYY}-{seq:5}` }),
      gapless,
      index: true,
    });
    models[subject] = await modelNamed(`invoices_${gapless}`, plugin, { no: String, at: Date });
  }
  process.on('message', async ({ subject, at }) => {
    let failures = 0;
    await concurrently(CALLERS, TENANTS, (index) =>
      models[subject]
        .create({ tenant: ((index + stride) * stride) % TENANTS, at })
        .catch(() => failures++),
    );
    process.send(failures);
  });
  process.once('disconnect', () => mongoose.disconnect());
  process.send('ready');
}

if (require.main === module) serveParent(Number(process.argv[2]));

module.exports = { newYear };
