/** The short way to number: a new document without a value, in a sequence with no feature. */

import type { Sequence } from '../schema/sequences';
import { assign, type Assignment } from './assignments';
import type { Context } from './numberer';
import type { Plan } from './plan';
import type { Root, Slot } from './slot';
import { ownTarget, type Target } from './target';

/** Such a sequence has one counter. */
const targets = new WeakMap<Sequence, { database: string; target: Target }>();

/** Adds the assignment to `assignments`. */
export async function numberPlainly(
  sequence: Sequence,
  root: Root,
  context: Context,
  assignments: Assignment[],
): Promise<void> {
  // A connection learns its database's name when it opens.
  const database = sequence.connection.name;
  let known = targets.get(sequence);
  if (!known || known.database !== database) {
    known = { database, target: ownTarget(sequence, [], () => ({ scope: [], period: null })) };
    targets.set(sequence, known);
  }
  const { target } = known;
  const slot: Slot = {
    sequence,
    root,
    position: [],
    container: root.data,
    document: root.document,
    state: 'new',
  };
  const plan: Plan = { slot, target, counter: target.counter, count: 1, at: 0, isKept: false };
  const drawnAt = performance.now();
  assignments.push(assign(plan, await sequence.numberer.draw(plan, context), drawnAt, context));
}
