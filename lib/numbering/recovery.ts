/** What follows a write that fails: a counter that is behind the data catches up. */
import { Allocator } from '../counter/allocator';
import { escapeRegex } from '../sequence/format';
import { bulkResultOf, codeOf, DOCUMENT_INVALID, DUPLICATE_KEY } from '../support/driver-errors';
import { clearNumber, type Assignment, type Assignments } from './assignments';
import type { NumberedField, RootDocument } from './fields';

/** The document of each operation of a bulk write. */
export interface Batch {
  readonly roots: readonly (RootDocument | undefined)[];
  readonly isOrdered: boolean;
}

/** Sends a write that holds these values. Its error, if any, reaches the caller unchanged. */
export async function sendNumbered<T>(
  assignments: Assignments,
  send: () => Promise<T>,
  batch?: Batch,
): Promise<T> {
  const unsent = [...assignments].filter(
    ([, { number, mayBeStored }]) => number !== undefined && !mayBeStored,
  );
  for (const [, assignment] of unsent) assignment.mayBeStored = true;
  try {
    return await send();
  } catch (error) {
    await recover(error, unsent, batch);
    throw error;
  }
}

async function recover(
  error: unknown,
  unsent: [NumberedField, Assignment][],
  batch?: Batch,
): Promise<void> {
  const refusals = refusalsIn(error, batch);
  if (refusals.length === 0) return;
  const unwritten = new Set(
    batch?.isOrdered
      ? batch.roots.slice(refusals[0].index)
      : refusals.map(({ index }) => batch?.roots[index]),
  );
  const refused = unsent.filter(([{ root }]) => !batch || unwritten.has(root));
  for (const [, assignment] of refused) assignment.mayBeStored = false;

  const duplicates = new Map(
    refusals.map(({ index, code, errmsg }) => [
      batch?.roots[index],
      code === DUPLICATE_KEY ? errmsg : undefined,
    ]),
  );
  const behind = new Set<string>();
  for (const [{ root, sequence }] of refused) {
    // A bulk write's errors name the index's keys only in their message.
    const key = duplicates.get(batch && root)?.split('dup key:')[1] ?? '';
    const collided = new RegExp(`[{,] ${escapeRegex(sequence.path)}: `).test(key);
    if (collided && sequence.definition.autoSeed) behind.add(sequence.name);
  }
  const stale = refused.filter(([{ sequence }]) => behind.has(sequence.name));
  if (stale.length === 0) return;
  await Allocator.of(stale[0][0].sequence).catchUp(stale.map(([, assignment]) => assignment));
  for (const [field] of stale) clearNumber(field);
}

/** The operations that the server is known to have refused. After any other error, they may be stored. */
function refusalsIn(
  error: unknown,
  batch?: Batch,
): { index: number; code: unknown; errmsg?: string }[] {
  if (batch) return bulkResultOf(error)?.getWriteErrors() ?? [];
  const code = codeOf(error);
  return code === DUPLICATE_KEY || code === DOCUMENT_INVALID
    ? [{ index: 0, code, errmsg: Object(error).message }]
    : [];
}
