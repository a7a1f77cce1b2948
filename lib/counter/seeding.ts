/** Automatic seeding: of a counter that is new, and of one that turns out to be behind its data. */
import { declaredOf } from '../model/sequence';
import { lastsCoveringStored } from '../scan/highest';
import { groupBy, toBatches } from '../support/batches';
import { RecentMap } from '../support/maps';
import { withTimeLimit } from '../support/timers';
import { runCommand, timedOut, type Command } from './command';
import { perClient, sizeOfKey, type Counter } from './counter';
import { raiseCounters } from './raise';

/** A scan may outlast those who wait for it, and beginning again would never get further. So later requests join it. */
const scansOf = perClient(() => new Map<string, Promise<bigint>>());

const catchUpsOf = perClient(
  () => new RecentMap<string, { done: Promise<void>; endedAt: number }>(10_000),
);

/** What counters of one sequence must hold to be past the stored values. With `storesIfLate`, a scan that outlasts the command still creates them. */
export function scanForSeeding(
  counters: readonly Counter[],
  command: Command,
  storesIfLate: boolean,
): Promise<bigint[]> {
  const { sequence } = command;
  const timeLeft = command.timeLeft();
  const running = scansOf(sequence);
  const fresh = counters.filter((counter) => !running.has(counter.queueKey));
  let isLate = false;
  if (fresh.length > 0) {
    const scan = lastsCoveringStored(fresh);
    fresh.forEach((counter, index) =>
      running.set(
        counter.queueKey,
        scan.then((lasts) => lasts[index]),
      ),
    );
  }
  const all = Promise.all(counters.map((counter) => running.get(counter.queueKey)!))
    .then(async (lasts) => {
      if (isLate && storesIfLate)
        await raiseCounters(counters.map((counter, index) => ({ counter, last: lasts[index] })));
      return lasts;
    })
    .finally(() => fresh.forEach((counter) => running.delete(counter.queueKey)));
  return withTimeLimit(timeLeft, () => ((isLate = true), timedOut(sequence)), all);
}

/** Seeds the counters of numbers that were stored already, once for all who collided. `drawnAt` is by `performance.now()`. */
export async function catchUp(
  collisions: readonly { counter: Counter; drawnAt: number }[],
): Promise<void> {
  const latest = catchUpsOf(collisions[0].counter.sequence);
  const waits = new Set<Promise<void>>();
  const open = new Map<string, Counter>();
  for (const { counter, drawnAt } of collisions) {
    // A seeding that ended after the number was drawn has dealt with it.
    const earlier = latest.get(counter.queueKey);
    if (earlier && earlier.endedAt > drawnAt) waits.add(earlier.done);
    else open.set(counter.queueKey, counter);
  }
  const seeding = { done: seedAgain([...open.values()]), endedAt: Infinity };
  for (const queueKey of open.keys()) latest.set(queueKey, seeding);
  const ended = seeding.done.then(
    () => (seeding.endedAt = performance.now()),
    () => (seeding.endedAt = -Infinity),
  );
  // If seeding fails too, the duplicate key is still the error to show.
  await Promise.allSettled([ended, ...waits]);
}

async function seedAgain(counters: readonly Counter[]): Promise<void> {
  for (const [sequence, group] of groupBy(counters, (counter) => declaredOf(counter.sequence))) {
    for (const batch of toBatches(group, sizeOfKey)) {
      const lasts = await runCommand(sequence, undefined, (command) =>
        scanForSeeding(batch, command, true),
      );
      await raiseCounters(batch.map((counter, index) => ({ counter, last: lasts[index] })));
    }
  }
}
