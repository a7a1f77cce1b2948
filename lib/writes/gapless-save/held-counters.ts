/** The server doesn't say which counter another transaction holds. Holding half of them at a time finds it. */

import type { ClientSession } from 'mongoose';
import { halvesOf } from '../../support/batches';
import { Attempt } from '../../transactions/attempt';
import type { Durability } from '../../transactions/commit';
import { holdUntilAbort } from '../../transactions/hold-counters';
import { HeldByAnother, Transaction } from '../../transactions/transaction';
import type { Insert } from './insert-queue';

/** A trial always aborts, so it need not wait for a majority. */
const TRIAL: Durability = { options: { writeConcern: { w: 1 } }, commitsTwice: false };

/** Each part has the inserts of one counter. Gives those whose counter is held. It can't see one that is not stored yet. */
export async function heldAmong<Part extends readonly Insert[]>(
  parts: readonly Part[],
): Promise<Part[]> {
  if (!(await isHeld(parts))) return [];
  const untried: Part[][] = [];
  let suspects = [...parts];
  while (suspects.length > 1) {
    const [first, second] = halvesOf(suspects);
    const isInFirst = await isHeld(first);
    if (isInFirst) untried.push(second);
    suspects = isInFirst ? first : second;
  }
  // Usually no other is held, and one trial shows that.
  if (untried.length > 1 && !(await isHeld(untried.flat()))) return suspects;
  for (const half of untried) suspects.push(...(await heldAmong(half)));
  return suspects;
}

/** Any other failure says nothing of the counters. The inserts meet it again, and get it as their own. */
function isHeld(parts: readonly (readonly Insert[])[]): Promise<boolean> {
  const counters = parts.flatMap(([insert]) => insert.counters);
  const setup = { counters, durability: TRIAL, giveUpAfterMS: { counter: 0 } };
  const tryHolding = async (session: ClientSession): Promise<void> => {
    await holdUntilAbort(counters, Attempt.of(session)!);
    throw new Error('a trial never commits');
  };
  return new Transaction(parts[0][0].sequence, setup).run(tryHolding).then(
    () => false,
    (error) => error instanceof HeldByAnother,
  );
}
