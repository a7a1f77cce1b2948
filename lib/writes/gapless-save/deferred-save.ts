/**
 * Numbers a save under `gapless: 'auto'`, when the caller has no transaction of its own.
 *
 * The number must be drawn in the same transaction that stores the document. If that began in the
 * pre-save hook, it would hold the counter while all later hooks run. So the hook only decides what
 * to number. The numbers are drawn after all the hooks, when Mongoose calls the driver.
 *
 * New documents share transactions, in `shared-inserts.ts`. An update gets one of its own.
 */
import type { mongo } from 'mongoose';
import { AsyncResource } from 'node:async_hooks';
import type { Counter } from '../../counter/counter';
import type { WriteContext } from '../../model/context';
import { dependsOn } from '../../model/order';
import type { Sequence } from '../../model/sequence';
import { decideAndClear } from '../../numbering/decide';
import { numberSlots } from '../../numbering/number';
import { sendNumbered } from '../../numbering/recovery';
import { requestFor } from '../../numbering/request';
import type { Slot, TopDocument } from '../../numbering/slot';
import { dataOf } from '../../seams/documents';
import type { Data } from '../../support/data';
import { requireReplicaSet } from '../../transactions/required';
import type { DriverCall } from '../common/call';
import { inOwnTransaction } from '../common/own-transaction';
import { mustMarkModified } from '../save-steps/array-operators';
import { ModifiedPaths } from '../save-steps/modified-paths';
import { guardAgainstRaces, sentRoot, type SaveUpdate } from '../save-steps/save-update';
import { SharedInserts } from './shared-inserts';

/**
 * Takes the place of the driver's calls for one save. Each numbers the write and sends it, in a
 * transaction.
 */
export interface SaveSender {
  insertOne(call: DriverCall, data: Data): Promise<unknown>;
  updateOne(call: DriverCall, filter: Data, update: Data): Promise<mongo.UpdateResult>;
}

/**
 * Aborts the transaction of an update that matched nothing, so that the counter gets its number
 * back.
 */
class MatchedNothing extends Error {
  constructor(readonly result: mongo.UpdateResult) {
    super();
  }
}

/**
 * Puts off the numbering of a save until it is sent, and gives what must send it. It gives
 * undefined if the save needs no transaction of the plugin's own, and can be numbered at once.
 */
export function deferSave(
  undecided: readonly Slot[],
  saveUpdate: SaveUpdate,
  context: WriteContext,
): Promise<SaveSender> | undefined {
  if (context.session?.inTransaction() || !undecided.some(isGaplessAuto)) return undefined;
  // The decisions are made now. By the time of sending, Mongoose has marked the document as saved,
  // and a `when` function may depend on that.
  const slots = undecided.map((slot): Slot => ({ ...slot, action: decideAndClear(slot, context) }));
  const drawing = slots.filter((slot) => isGaplessAuto(slot) && slot.action === 'generate');
  const slotThatMayDraw = drawing[0] ?? slots.find((slot) => mayBeIssuedAfterAnother(slot, slots));
  if (!slotThatMayDraw) return undefined;
  return prepareSender(slotThatMayDraw.sequence, slots, drawing, saveUpdate, context);
}

function isGaplessAuto({ sequence }: Slot): boolean {
  return sequence.definition.gapless === 'auto';
}

/**
 * A draft may yet be issued in this save, if its `when` reads a number that another sequence draws
 * first.
 */
function mayBeIssuedAfterAnother(slot: Slot, slots: readonly Slot[]): boolean {
  if (!isGaplessAuto(slot) || slot.action !== 'skip') return false;
  return slots.some(
    (other) => other.action === 'generate' && other.sequence.stage < slot.sequence.stage,
  );
}

/**
 * Finds the counters of the `drawing` slots, which are the gapless ones that get a number, and
 * gives the sender. The transaction locks those counters before it begins, and a shared insert is
 * queued by them. Finding them now also makes a bad scope or date fail this save alone, before it
 * joins others.
 */
async function prepareSender(
  sequence: Sequence,
  slots: readonly Slot[],
  drawing: readonly Slot[],
  saveUpdate: SaveUpdate,
  context: WriteContext,
): Promise<SaveSender> {
  requireReplicaSet(sequence);
  const counters: Counter[] = [];
  for (const slot of drawing.filter((candidate) => isCounterKnownNow(candidate, slots))) {
    const request = await requestFor(slot, 'generate', context, Date.now());
    counters.push(request.counter);
  }
  ensureMongooseSends(slots, saveUpdate);
  return createSender(sequence, slots, counters, saveUpdate);
}

/**
 * The counter is left to be found later for a slot in a subdocument, or one that reads another
 * sequence's number.
 */
function isCounterKnownNow(slot: Slot, slots: readonly Slot[]): boolean {
  return (
    slot.position.length === 0 && !slots.some((other) => dependsOn(slot.sequence, other.sequence))
  );
}

/**
 * Mongoose sends no insert without an `_id`, and no update without a change. The numbers are not
 * there yet, so this sets a missing `_id` to null if a sequence is to fill it.
 *
 * It also marks a stored draft's field as modified, in two cases: if nothing else has changed, or
 * if the draft is in an array that would be sent as a `$push` or a `$pull`, which has no place for
 * its number.
 */
function ensureMongooseSends(slots: readonly Slot[], saveUpdate: SaveUpdate): void {
  const document = saveUpdate.root.document!;
  if (document.isNew && slots.some((slot) => slot.sequence.path === '_id')) {
    dataOf(document)._id ??= null;
  }
  const modifiedPaths = new ModifiedPaths();
  for (const slot of slots) {
    const getsFirstNumber = slot.state === 'unnumbered' && slot.action === 'generate';
    if (getsFirstNumber && mustMarkModified(slot, modifiedPaths)) {
      slot.document?.markModified(slot.sequence.leaf.join('.'));
    }
  }
}

function createSender(
  sequence: Sequence,
  slots: readonly Slot[],
  counters: readonly Counter[],
  saveUpdate: SaveUpdate,
): SaveSender {
  const slotsIn = (root: TopDocument): Slot[] => slots.map((slot) => ({ ...slot, root }));
  return {
    insertOne(call, data) {
      // A shared transaction runs outside this save's async context, so the context goes with it.
      const caller = new AsyncResource('mongoose-nextval.save');
      const sentSlots = slotsIn({ ...sentRoot(saveUpdate.root, data), caller });
      // An option, such as a write concern, would apply to the other saves of a shared transaction
      // too.
      if (hasNoOptions(call)) {
        const insert = { sequence, slots: sentSlots, counters, data };
        return SharedInserts.of(call.collection).add(insert);
      }
      const write = async (callInTransaction: DriverCall): Promise<unknown> => {
        const { collection, options } = callInTransaction;
        const assignments = await numberSlots(sentSlots, callInTransaction);
        return sendNumbered(assignments, () => collection.insertOne(data, options));
      };
      return inOwnTransaction(sequence, call, write, counters);
    },

    updateOne(call, filter, update) {
      const sentSlots = slotsIn({ ...saveUpdate.root, isSent: true });
      const write = async (callInTransaction: DriverCall): Promise<mongo.UpdateResult> => {
        const { collection, options } = callInTransaction;
        const assignments = await numberSlots(sentSlots, callInTransaction);
        const result = await sendNumbered(assignments, () => {
          const guardedFilter = guardAgainstRaces(filter, saveUpdate.root, sentSlots);
          return collection.updateOne(guardedFilter, saveUpdate.update(update), options);
        });
        if (result.matchedCount === 0) throw new MatchedNothing(result);
        return result;
      };
      return inOwnTransaction(sequence, call, write, counters).catch((error) =>
        error instanceof MatchedNothing ? error.result : Promise.reject(error),
      );
    },
  };
}

function hasNoOptions({ options }: DriverCall): boolean {
  return Object.values(options).every((option) => option === undefined || option === null);
}
