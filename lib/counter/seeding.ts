/**
 * Seeds counters automatically: it scans the documents, and moves a counter past the numbers that
 * they have. That happens when a counter is new, and when a duplicate key shows that one is behind.
 */
import { declaredOf } from '../model/sequence';
import { lastsCoveringStored } from '../scan/highest';
import { groupBy, toBatches } from '../support/batches';
import { RecentMap } from '../support/maps';
import { withTimeLimit } from '../support/timers';
import { runCommand, timedOut, type Command } from './command';
import { perClient, sizeOfKey, type Counter, type CounterValue } from './counter';
import { raiseCounters } from './raise';

/**
 * The scans that are running, by `queueKey`. On a large collection a scan may take longer than
 * `timeoutMS`. If each request began its own, none would ever finish, so later requests join it.
 */
const runningScansOf = perClient(() => new Map<string, Promise<bigint>>());

/** A seeding that a duplicate key has caused. */
interface CatchUp {
  readonly done: Promise<void>;
  /**
   * When it ended, by `performance.now()`. It is Infinity while it runs, so that every collision
   * joins it, and -Infinity after a failure, so that none does.
   */
  endedAt: number;
}

/** The latest catch-up of each counter, by `queueKey`. */
const catchUpsOf = perClient(() => new RecentMap<string, CatchUp>(10_000));

/**
 * Scans the documents, and gives the `last` that each counter needs to be past their numbers. The
 * counters are of one sequence.
 *
 * If the command times out, the scan goes on. With `storesIfLate` it then writes the counters
 * itself, so that the next request needs no scan.
 */
export function scanForSeeding(
  counters: readonly Counter[],
  command: Command,
  storesIfLate: boolean,
): Promise<bigint[]> {
  const { sequence } = command;
  const timeLeft = command.timeLeft();
  const running = runningScansOf(sequence);
  const unscanned = counters.filter((counter) => !running.has(counter.queueKey));
  if (unscanned.length > 0) {
    const scan = lastsCoveringStored(unscanned);
    for (const [index, counter] of unscanned.entries()) {
      const last = scan.then((lasts) => lasts[index]);
      running.set(counter.queueKey, last);
    }
  }

  let isLate = false;
  const scanned = Promise.all(counters.map((counter) => running.get(counter.queueKey)!))
    .then(async (lasts) => {
      if (isLate && storesIfLate) await raiseCounters(withLasts(counters, lasts));
      return lasts;
    })
    .finally(() => {
      for (const counter of unscanned) running.delete(counter.queueKey);
    });
  const onTimeout = (): Error => {
    isLate = true;
    return timedOut(sequence);
  };
  return withTimeLimit(timeLeft, onTimeout, scanned);
}

/**
 * Seeds counters again after they have issued numbers that were stored already. Many writes may
 * collide at once, and they share one seeding. `drawnAt` is by `performance.now()`.
 */
export async function catchUp(
  collisions: readonly { counter: Counter; drawnAt: number }[],
): Promise<void> {
  const catchUps = catchUpsOf(collisions[0].counter.sequence);
  const joined = new Set<Promise<void>>();
  const toSeed = new Map<string, Counter>();
  for (const { counter, drawnAt } of collisions) {
    // A seeding that ends after the number was drawn deals with this collision too.
    const latest = catchUps.get(counter.queueKey);
    if (latest && latest.endedAt > drawnAt) joined.add(latest.done);
    else toSeed.set(counter.queueKey, counter);
  }

  const seeding: CatchUp = { done: seedAgain([...toSeed.values()]), endedAt: Infinity };
  for (const queueKey of toSeed.keys()) catchUps.set(queueKey, seeding);
  const ended = seeding.done.then(
    () => {
      seeding.endedAt = performance.now();
    },
    () => {
      seeding.endedAt = -Infinity;
    },
  );
  // If seeding fails too, the duplicate key is still the error to show.
  await Promise.allSettled([ended, ...joined]);
}

async function seedAgain(counters: readonly Counter[]): Promise<void> {
  for (const [sequence, group] of groupBy(counters, (counter) => declaredOf(counter.sequence))) {
    for (const batch of toBatches(group, sizeOfKey)) {
      const lasts = await runCommand(sequence, undefined, (command) =>
        scanForSeeding(batch, command, true),
      );
      await raiseCounters(withLasts(batch, lasts));
    }
  }
}

function withLasts(counters: readonly Counter[], lasts: readonly bigint[]): CounterValue[] {
  return counters.map((counter, index) => ({ counter, last: lasts[index] }));
}
