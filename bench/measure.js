/** How long `work` takes, in milliseconds. */
async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

/**
 * Runs the contestants in turn, each round starting with another, so that a drifting machine
 * favours none. Each gives its time; the result has a list of times for each.
 */
async function inTurns(contestants, { rounds, warmUps = 1 }) {
  const entries = Object.entries(contestants).filter(([, run]) => run);
  const times = Object.fromEntries(entries.map(([name]) => [name, []]));
  for (let round = 0; round < warmUps + rounds; round++) {
    for (let turn = 0; turn < entries.length; turn++) {
      const [name, run] = entries[(round + turn) % entries.length];
      const time = await run();
      if (round >= warmUps) times[name].push(time);
    }
  }
  return times;
}

function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/** The median, lowest and highest of the ratios within each round. */
function ratio(numerators, denominators) {
  const ratios = numerators.map((value, round) => value / denominators[round]);
  return { median: median(ratios), low: Math.min(...ratios), high: Math.max(...ratios) };
}

/** For a figure that is counted, and has no spread. */
const exactly = (count) => ({ median: count, low: count, high: count });

/** Makes `count` calls of `task`, from `callers` loops at once. */
async function concurrently(callers, count, task) {
  let next = 0;
  const loop = async () => {
    while (next < count) await task(next++);
  };
  await Promise.all(Array.from({ length: callers }, loop));
}

/** The row for `subject`'s rate as a share of another contestant's. Each time is for `count` documents. */
function rateRow(work, count, times, subject, against, target) {
  const absolute = `${Math.round((1000 * count) / median(times[subject]))}/s`;
  return {
    work,
    subject,
    measure: `rate ÷ ${against}`,
    ...ratio(times[against], times[subject]),
    absolute,
    target,
  };
}

async function drain(iterable) {
  for await (const item of iterable) void item;
}

/** For the cases that take minutes a round. */
const LONG_ROUNDS = Number(process.env.LONG_ROUNDS ?? 3);

module.exports = {
  LONG_ROUNDS,
  exactly,
  rateRow,
  timed,
  inTurns,
  median,
  ratio,
  concurrently,
  drain,
};
