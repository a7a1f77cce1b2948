/** The server doesn't say which counter another transaction holds. Claiming half of them at a time finds it. */

import { halvesOf } from '../../support/batches';
import type { Insert } from './insert-queue';
import { Held, Transaction } from './transaction';

/** Each part has the inserts of one counter. Gives those whose counter is held. It can't see one that is not stored yet. */
export async function heldAmong<Part extends readonly Insert[]>(
  parts: readonly Part[],
): Promise<Part[]> {
  if (parts.length === 1) return (await isHeld(parts)) ? [...parts] : [];
  const [first, second] = halvesOf(parts);
  if (!(await isHeld(first))) return heldAmong(second);
  return [...(await heldAmong(first)), ...((await isHeld(second)) ? await heldAmong(second) : [])];
}

function isHeld(parts: readonly (readonly Insert[])[]): Promise<boolean> {
  const counters = parts.flatMap(([insert]) => insert.counters);
  const plan = { counters, claimsFirst: true, giveUpAfterMS: { counter: 0 } };
  return new Transaction(parts[0][0].sequence, plan)
    .run((session) => session.abortTransaction())
    .then(
      () => false,
      (error) => error instanceof Held,
    );
}
