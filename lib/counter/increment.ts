/** The atomic increment: `incrementIfReady`, or else `seedAndIncrement`. */
import { declaredOf, type Sequence } from '../model/sequence';
import { groupBy, limited } from '../support/batches';
import { codeOf } from '../support/driver';
import { getOrCreate } from '../support/maps';
import { sleep } from '../support/timers';
import { runCommand, type Command, type CounterTransaction } from './command';
import { isReady } from './compare-and-set';
import { perClient } from './counter';
import { incrementIfReady } from './increment-if-ready';
import { increments, publish } from './monitoring';
import { CounterQueue, MIN_COUNTERS_IN_BATCH, type PendingIncrement } from './queue';
import { seedAndIncrement } from './seed-and-increment';
import { readCounters, type StoredCounter } from './store';

/** Spreads out processes that keep moving each other's counter. */
const JITTER_MS = 10;
const DEFAULT_POOL_SIZE = 100;

/** The queue of the draws that are outside any transaction. */
export const queueOf = perClient(() => new CounterQueue(increment));

const connectionLimits = new WeakMap<Sequence, ReturnType<typeof limited>>();

/**
 * Increments wait here, and not in the driver's queue. There they would keep the application's own
 * commands waiting, and be sent even after their callers have timed out.
 */
function connectionsOf(sequence: Sequence): ReturnType<typeof limited> {
  return getOrCreate(connectionLimits, declaredOf(sequence), () => {
    const poolSize = sequence.connection.getClient()?.options?.maxPoolSize || DEFAULT_POOL_SIZE;
    return limited(Math.max(1, poolSize - 1));
  });
}

/** Serves jobs of one sequence, each for another counter. */
export function increment(
  jobs: readonly PendingIncrement[],
  transaction?: CounterTransaction,
): Promise<bigint>[] {
  const started = performance.now();
  const together = jobs.length < MIN_COUNTERS_IN_BATCH ? undefined : incrementTogether(jobs, transaction);
  return jobs.map((job, index) => {
    const base = together
      ? together[index].then((drawn) => drawn ?? incrementOne(job, transaction))
      : incrementOne(job, transaction);
    if (increments.hasSubscribers) publish(job.request, base, started);
    return base;
  });
}

function incrementOne(job: PendingIncrement, transaction?: CounterTransaction): Promise<bigint> {
  const { request, deadline } = job;
  const { counter } = request;
  const work = async (command: Command): Promise<bigint> => {
    for (let losses = 0; ; losses++) {
      const base =
        (await incrementIfReady(request, command)) ??
        (await seedAndIncrement([request], await readCounters([counter], command), command))[0];
      if (base !== undefined) return base;
      if (losses > 0) await sleep(JITTER_MS * losses * Math.random());
    }
  };
  const run = (): Promise<bigint> =>
    job.caller.runInAsyncScope(() => runCommand(counter.sequence, transaction, work, deadline));
  return transaction ? run() : connectionsOf(counter.sequence)(run);
}

/** Undefined for each job that must go alone: its counter has moved or is damaged, or the seeding of the batch was refused. */
function incrementTogether(
  jobs: readonly PendingIncrement[],
  transaction?: CounterTransaction,
): Promise<bigint | undefined>[] {
  const counters = jobs.map(({ request }) => request.counter);
  const deadline = Math.min(...jobs.map((job) => job.deadline));
  const { sequence } = counters[0];
  const run = <T>(work: (command: Command) => Promise<T>): Promise<T> =>
    jobs[0].caller.runInAsyncScope(() => runCommand(sequence, transaction, work, deadline));
  const outcomes = run((command) => readCounters(counters, command)).then((stored) => {
    const bases = new Map<PendingIncrement, Promise<bigint | undefined>>();
    const storedOf = ({ request }: PendingIncrement): StoredCounter | undefined =>
      stored.get(request.counter.key);
    const whole = jobs.filter((job) => !storedOf(job) || storedOf(job)!.last !== undefined);
    // Those that need no seeding don't wait for it.
    for (const group of groupBy(whole, (job) =>
      isReady(job.request.counter, storedOf(job)),
    ).values()) {
      const requests = group.map(({ request }) => request);
      const drawn = run((command) => seedAndIncrement(requests, stored, command)).catch((error) => {
        // A stored value that an `alsoRead` function throws on must fail only its own scope's writes.
        if (codeOf(error) === 'INVALID_OPTION') return [];
        throw error;
      });
      group.forEach((job, index) =>
        bases.set(
          job,
          drawn.then((all) => all[index]),
        ),
      );
    }
    return bases;
  });
  return jobs.map((job) => outcomes.then((bases) => bases.get(job)));
}
