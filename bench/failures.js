// What a refused document or a held counter costs the other saves, with gapless: 'auto'.
const mongoose = require('mongoose');
const { freshModel, ours } = require('./data');
const { inTurns, median, rateRow, ratio, timed } = require('./measure');

const ROUNDS = { rounds: 7, warmUps: 2 };
const AUTO = { gapless: 'auto', timeoutMS: 60_000 };
const times = (length, make) => Array.from({ length }, (_, index) => make(index));

async function refused() {
  const Model = await freshModel(ours(AUTO), { key: { type: Number, unique: true } });
  await Model.insertMany(times(1000, (index) => ({ key: -1 - index })));
  let key = 0;
  /** Gives the time until the last good save has ended. */
  const saves = (isRefused) => async () => {
    const started = performance.now();
    const outcomes = await Promise.allSettled(
      times(1000, (index) =>
        Model.create({ key: isRefused(index) ? -index : key++ }).then(() => performance.now()),
      ),
    );
    if (outcomes.some(({ reason }, index) => (reason?.code === 11000) !== isRefused(index)))
      throw new Error('A save had the wrong outcome.');
    return Math.max(...outcomes.map(({ value = 0 }) => value)) - started;
  };
  const { none, half } = await inTurns(
    { none: saves(() => false), half: saves((index) => index % 2 === 1) },
    ROUNDS,
  );
  return [
    {
      work: '1,000 gapless saves, half refused',
      subject: 'the good saves',
      measure: 'time ÷ with none refused',
      ...ratio(half, none),
      absolute: `${median(half).toFixed(0)} ms`,
      target: { max: 10 },
    },
  ];
}

async function held() {
  const Model = await freshModel(ours({ ...AUTO, scope: 'tenant' }));
  await Model.insertMany(times(301, (tenant) => ({ tenant })));
  const other = await mongoose.createConnection(process.env.MONGODB_URI).asPromise();
  const saves = (isHeld) => async () => {
    const session = await other.startSession();
    session.startTransaction();
    const _id = `${Model.collection.name}.no|{"tenant":150}`;
    if (isHeld)
      await other.db
        .collection('nextval_counters')
        .updateOne({ _id }, { $set: { held: true } }, { session });
    let all;
    const time = await timed(() =>
      Promise.all((all = times(301, (tenant) => Model.create({ tenant }))).toSpliced(150, 1)),
    );
    await session.endSession();
    await Promise.all(all);
    return time;
  };
  const measured = await inTurns(
    { 'nothing held': saves(false), 'beside a held counter': saves(true) },
    { rounds: 31, warmUps: 3 },
  );
  await other.close();
  return [
    rateRow('300 tenants save at once', 300, measured, 'beside a held counter', 'nothing held', {
      min: 0.5,
    }),
  ];
}

module.exports = { refused, held };
