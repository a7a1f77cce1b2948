/**
 * Sends the increments that a queue has gathered, and chooses the way.
 *
 * - A single counter tries `incrementIfReady`, which is one command. If the counter is not ready
 *   for that, it goes on to `seedAndIncrement`.
 * - Many counters go through `seedAndIncrement` together. Any that this could not serve are then
 *   sent singly.
 */
import { declaredOf, type Sequence } from '../model/sequence';
import { groupBy, concurrencyLimiter } from '../support/batches';
import { codeOf } from '../support/driver';
import { getOrCreate } from '../support/maps';
import { sleep } from '../support/timers';
import { runCommand, type Command, type CounterTransaction } from './command';
import { isReady } from './compare-and-set';
import { perClient, type CounterRequest } from './counter';
import { incrementIfReady } from './increment-if-ready';
import { incrementChannel, publish } from './monitoring';
import { CounterQueue, MIN_COUNTERS_IN_BATCH, type PendingIncrement } from './queue';
import { seedAndIncrement } from './seed-and-increment';
import { readCounters, type StoredCounters } from './store';

/**
 * The unit of the random pause that spreads out processes which keep moving each other's counter.
 */
const JITTER_MS = 10;
const DEFAULT_POOL_SIZE = 100;

/** Gives the queue for draws outside any transaction. Each attempt of a transaction has its own. */
export const queueOf = perClient(() => new CounterQueue(increment));

type Limiter = ReturnType<typeof concurrencyLimiter>;

const poolLimiters = new WeakMap<Sequence, Limiter>();

/**
 * Lets a sequence's increments use all but one of the pool's connections. Further increments wait
 * here, and not in the driver's queue. There they would keep the application's own commands
 * waiting, and be sent even after their callers have timed out.
 */
function poolLimiterOf(sequence: Sequence): Limiter {
  return getOrCreate(poolLimiters, declaredOf(sequence), () => {
    const poolSize = sequence.connection.getClient()?.options?.maxPoolSize || DEFAULT_POOL_SIZE;
    return concurrencyLimiter(Math.max(1, poolSize - 1));
  });
}

/**
 * Sends increments of one sequence, each for another counter, and gives each one's `lastBefore`.
 */
export function increment(
  batch: readonly PendingIncrement[],
  transaction?: CounterTransaction,
): Promise<bigint>[] {
  const startedAt = performance.now();
  const together =
    batch.length < MIN_COUNTERS_IN_BATCH ? undefined : incrementTogether(batch, transaction);
  return batch.map((pending, index) => {
    const answer = together
      ? together[index].then((lastBefore) => lastBefore ?? incrementOne(pending, transaction))
      : incrementOne(pending, transaction);
    if (incrementChannel.hasSubscribers) publish(pending.request, answer, startedAt);
    return answer;
  });
}

function incrementOne(
  pending: PendingIncrement,
  transaction?: CounterTransaction,
): Promise<bigint> {
  const { request, deadline, caller } = pending;
  const { sequence } = request.counter;
  const work = (command: Command): Promise<bigint> => drawUntilDone(request, command);
  const run = (): Promise<bigint> =>
    caller.runInAsyncScope(() => runCommand(sequence, transaction, work, deadline));
  return transaction ? run() : poolLimiterOf(sequence)(run);
}

/**
 * Draws from one counter, and gives the request's `lastBefore`. It tries again for as long as
 * another process moves the counter first. The command's deadline ends the loop.
 */
async function drawUntilDone(request: CounterRequest, command: Command): Promise<bigint> {
  for (let racesLost = 0; ; racesLost++) {
    const fastAnswer = await incrementIfReady(request, command);
    if (fastAnswer !== undefined) return fastAnswer;

    const stored = await readCounters([request.counter], command);
    const [lastBefore] = await seedAndIncrement([request], stored, command);
    if (lastBefore !== undefined) return lastBefore;
    if (racesLost > 0) await sleep(JITTER_MS * racesLost * Math.random());
  }
}

/**
 * Increments many counters with one read and one or two bulk writes. It gives undefined for each
 * increment that must be sent alone after all: its counter has moved or is damaged, or the seeding
 * of the batch was refused.
 */
function incrementTogether(
  batch: readonly PendingIncrement[],
  transaction?: CounterTransaction,
): Promise<bigint | undefined>[] {
  const counters = batch.map(({ request }) => request.counter);
  const deadline = Math.min(...batch.map((pending) => pending.deadline));
  const { sequence } = counters[0];
  const run = <T>(work: (command: Command) => Promise<T>): Promise<T> =>
    batch[0].caller.runInAsyncScope(() => runCommand(sequence, transaction, work, deadline));

  const reading = run((command) => readCounters(counters, command));
  const sending = reading.then((stored) => {
    const answers = new Map<PendingIncrement, Promise<bigint | undefined>>();
    for (const group of groupByReadiness(batch, stored)) {
      const requests = group.map(({ request }) => request);
      const drawing = run((command) => seedAndIncrement(requests, stored, command));
      const groupAnswers = drawing.catch(noAnswersIfOptionFailed);
      for (const [index, pending] of group.entries()) {
        const answer = groupAnswers.then((lastsBefore) => lastsBefore[index]);
        answers.set(pending, answer);
      }
    }
    return answers;
  });
  return batch.map((pending) => sending.then((answers) => answers.get(pending)));
}

/**
 * Separates the counters that are ready from those that need seeding, so that the first don't wait
 * for a scan. A damaged counter is in neither group, since it would fail all the others.
 */
function groupByReadiness(
  batch: readonly PendingIncrement[],
  stored: StoredCounters,
): Iterable<PendingIncrement[]> {
  const undamaged = batch.filter(({ request }) => {
    const found = stored.get(request.counter.key);
    return !found || found.last !== undefined;
  });
  return groupBy(undamaged, ({ request: { counter } }) =>
    isReady(counter, stored.get(counter.key)),
  ).values();
}

/**
 * An `alsoRead` function may throw on one stored value during seeding. That must fail only the
 * writes of that value's scope, so each increment is then sent alone.
 */
function noAnswersIfOptionFailed(error: unknown): (bigint | undefined)[] {
  if (codeOf(error) === 'INVALID_OPTION') return [];
  throw error;
}
