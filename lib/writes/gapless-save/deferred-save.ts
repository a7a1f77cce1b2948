/** With `gapless: 'auto'` and no transaction of the caller's, a save is numbered after all its hooks, as it is sent. */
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
import { ModifiedPaths } from '../save-steps/modified-paths';
import {
  guardAgainstRaces,
  mustMarkModified,
  sentRoot,
  type SaveUpdate,
} from '../save-steps/save-update';
import { SharedInserts } from './shared-inserts';

export interface SaveSender {
  insertOne(call: DriverCall, data: Data): Promise<unknown>;
  updateOne(call: DriverCall, filter: Data, update: Data): Promise<mongo.UpdateResult>;
}

/** Aborts the transaction of an update that matched nothing, so that its number goes back. */
class MatchedNothing extends Error {
  constructor(readonly result: mongo.UpdateResult) {
    super();
  }
}

export function deferSave(
  resolved: readonly Slot[],
  edit: SaveUpdate,
  context: WriteContext,
): Promise<SaveSender> | undefined {
  const isAutomatic = ({ sequence }: Slot): boolean => sequence.definition.gapless === 'auto';
  if (context.session?.inTransaction() || !resolved.some(isAutomatic)) return undefined;
  // By the time of sending, Mongoose has marked the document as saved, and `when` may depend on that.
  const slots = resolved.map((slot): Slot => ({ ...slot, action: decideAndClear(slot, context) }));
  const drawing = slots.filter((slot) => isAutomatic(slot) && slot.action === 'generate');
  // A draft may become due once another sequence has its number.
  const mayDraw =
    drawing[0] ??
    slots.find(
      (slot) =>
        isAutomatic(slot) &&
        slot.action === 'skip' &&
        slots.some(
          (other) => other.action === 'generate' && other.sequence.stage < slot.sequence.stage,
        ),
    );
  return mayDraw && prepare(mayDraw.sequence, slots, drawing, edit, context);
}

/** Whatever can be wrong with this one document fails here, before it joins others. */
async function prepare(
  sequence: Sequence,
  slots: readonly Slot[],
  drawing: readonly Slot[],
  edit: SaveUpdate,
  context: WriteContext,
): Promise<SaveSender> {
  requireReplicaSet(sequence);
  const known = drawing.filter(
    (slot) =>
      slot.position.length === 0 &&
      !slots.some((other) => dependsOn(slot.sequence, other.sequence)),
  );
  const counters: Counter[] = [];
  for (const slot of known)
    counters.push((await requestFor(slot, 'generate', context, Date.now())).counter);

  const owner = edit.root.document!;
  // Mongoose sends no insert without an _id, and no update without a change.
  if (owner.isNew && slots.some((slot) => slot.sequence.path === '_id')) dataOf(owner)._id ??= null;
  const changes = new ModifiedPaths();
  for (const slot of slots) {
    if (
      slot.state === 'unnumbered' &&
      slot.action === 'generate' &&
      mustMarkModified(slot, changes)
    )
      slot.document?.markModified(slot.sequence.leaf.join('.'));
  }

  const sentWith = (root: TopDocument): Slot[] => slots.map((slot) => ({ ...slot, root }));
  return {
    insertOne(call, data) {
      const caller = new AsyncResource('mongoose-nextval.save');
      const sent = sentWith({ ...sentRoot(edit.root, data), caller });
      if (Object.values(call.options).every((option) => option === undefined || option === null))
        return SharedInserts.of(call.collection).add({ sequence, slots: sent, counters, data });
      const write = async (own: DriverCall): Promise<unknown> =>
        sendNumbered(await numberSlots(sent, own), () =>
          own.collection.insertOne(data, own.options),
        );
      return inOwnTransaction(sequence, call, write, counters);
    },
    updateOne(call, filter, update) {
      const sent = sentWith({ ...edit.root, isSent: true });
      const write = async (own: DriverCall): Promise<mongo.UpdateResult> => {
        const result = await sendNumbered(await numberSlots(sent, own), () =>
          own.collection.updateOne(
            guardAgainstRaces(filter, edit.root, sent),
            edit.update(update),
            own.options,
          ),
        );
        if (result.matchedCount === 0) throw new MatchedNothing(result);
        return result;
      };
      return inOwnTransaction(sequence, call, write, counters).catch((error) =>
        error instanceof MatchedNothing ? error.result : Promise.reject(error),
      );
    },
  };
}
