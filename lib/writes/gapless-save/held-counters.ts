/**
 * Finds which of a group's counters another transaction holds. The server's error doesn't say.
 *
 * A trial is a transaction that only tries to hold some counters, and then aborts. Trials of half
 * the counters at a time find the held one. Say that c is held, among a, b, c and d:
 *
 *     [a b c d]   fails, so at least one is held.
 *     [a b]       succeeds, so it is c or d.
 *     [c]         fails, so c is held.
 *     [d]         succeeds, so c is the only one.
 */
import type { ClientSession } from 'mongoose';
import { halvesOf } from '../../support/batches';
import { Attempt } from '../../transactions/attempt';
import type { Durability } from '../../transactions/commit';
import { holdUntilAbort } from '../../transactions/hold-counters';
import { HeldByAnother, Transaction } from '../../transactions/transaction';
import type { Insert } from './insert-queue';

/** A trial always aborts, so it need not wait for a majority. */
const TRIAL: Durability = { options: { writeConcern: { w: 1 } }, commitsTwice: false };

/**
 * Takes lists of inserts, one list for each counter, and gives the lists whose counter is held on
 * the server, or locked by a transaction of this process.
 *
 * A trial writes only to stored counters. So it misses a counter that another transaction is still
 * creating, unless this process has locked that counter.
 */
export async function heldAmong<Inserts extends readonly Insert[]>(
  byCounter: readonly Inserts[],
): Promise<Inserts[]> {
  if (!(await isAnyHeld(byCounter))) return [];

  // Narrow the suspects down to one. A half that is dropped without a trial may have another.
  const untriedHalves: Inserts[][] = [];
  let suspects = [...byCounter];
  while (suspects.length > 1) {
    const [firstHalf, secondHalf] = halvesOf(suspects);
    if (await isAnyHeld(firstHalf)) {
      untriedHalves.push(secondHalf);
      suspects = firstHalf;
    } else {
      suspects = secondHalf;
    }
  }

  const held = suspects;
  // Usually no other counter is held, and one trial of all the rest shows that.
  if (untriedHalves.length > 1 && !(await isAnyHeld(untriedHalves.flat()))) return held;
  for (const half of untriedHalves) {
    const heldInHalf = await heldAmong(half);
    held.push(...heldInHalf);
  }
  return held;
}

/**
 * Runs one trial. If it fails for any other reason, that says nothing about the counters. The
 * inserts will meet the same failure themselves, and report it.
 */
function isAnyHeld(byCounter: readonly (readonly Insert[])[]): Promise<boolean> {
  const { sequence } = byCounter[0][0];
  const counters = byCounter.flatMap(([insert]) => insert.counters);
  const setup = { counters, durability: TRIAL, giveUpAfterMS: { counter: 0 } };
  const holdAndAbort = async (session: ClientSession): Promise<void> => {
    await holdUntilAbort(counters, Attempt.of(session)!);
    throw new Error('a trial never commits');
  };
  return new Transaction(sequence, setup).run(holdAndAbort).then(
    () => false,
    (error) => error instanceof HeldByAnother,
  );
}
