/** With `updates: true`, the subdocuments that `$push` adds are numbered. Other ways to add one get a warning. */
import { lacksNumber } from '../../core/decide';
import type { Slot } from '../../core/slot';
import { sequenceError, type SequenceError } from '../../errors';
import { modelForData, sequencesOfFamily, type Sequence } from '../../schema/sequences';
import { untyped, type AnyModel } from '../../seams/types';
import { copyTree, isPlainObject, type Data } from '../../support/data';
import { setValueAt, valueAt } from '../../support/paths';
import { warnOnce } from '../../warnings';
import { UNKNOWN } from '../../writes/upserts/filters';
import { lookUp, predict } from '../../writes/upserts/prediction';
import { slotsOf, type WriterFeature } from '../../writes/writer';

export const pushes: WriterFeature = (inner) => ({
  ...inner,
  seesUpdates: true,
  inspect(call, write, isInBulk) {
    const { model } = call;
    const { update } = write;
    if (!isPlainObject(update)) return write;
    warnIfUnnumbered(model, update);
    const found = slotsUnder(model, update, '$push');
    if (found.length === 0) return write;
    const where = isInBulk ? 'in bulkWrite' : write.many ? 'in updateMany' : undefined;
    for (const { key, slot } of found) {
      // One number can't go into several documents or arrays.
      if (where) throw refusal(slot, where);
      if (key.includes('$[')) throw refusal(slot, 'with $[]');
      slot.sequence.numberer.requireOwnTransaction?.(slot.sequence, call);
    }
    const keys = [...new Set(found.map(({ key }) => key))];
    return {
      ...write,
      pushes: {
        slotsIn: (copy, match) => pushedSlots(model, copy, match),
        addTo: (inserted) =>
          keys.forEach((key) =>
            setValueAt(inserted, key.split('.'), copyTree(itemsIn(Object(update.$push)[key]))),
          ),
      },
    };
  },
});

function refusal({ sequence }: Slot, where: string): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    sequence.name,
    `a $push ${where} can't give each new subdocument its own number. Send one updateOne() for each array.`,
  );
}

function itemsIn(operand: unknown): unknown[] {
  return untyped(operand)?.$each ?? [operand];
}

/** The slots with `updates` in what one operator writes. They hold the update's own objects. */
function slotsUnder(
  called: AnyModel,
  update: Data,
  operator: string,
  match?: Data,
): { key: string; slot: Slot }[] {
  const models = match
    ? [modelForData(called, match)]
    : [called, ...Object.values(called.discriminators ?? {})];
  return Object.entries(Object(update[operator])).flatMap(([key, operand]) => {
    const path = key.split('.').filter((segment) => !/^(\d+|\$.*)$/.test(segment));
    const data = { _id: match?._id };
    setValueAt(data, path, operator === '$set' ? operand : itemsIn(operand));
    const isInside = ({ sequence }: Slot): boolean =>
      sequence.definition.updates && sequence.path.startsWith(`${path.join('.')}.`);
    return models
      .flatMap((model) => slotsOf({ model, data }).filter(isInside))
      .map((slot) => ({ key, slot }));
  });
}

function pushedSlots(model: AnyModel, update: Data, match: Data): Slot[] {
  const after = predict(match, { ...update, $setOnInsert: {} });
  return slotsUnder(model, update, '$push', match).map(({ slot }) => ({
    ...slot,
    readInput(input) {
      const value = input.inRoot
        ? lookUp(after, input.segments)
        : valueAt(slot.container, input.segments);
      if (value !== UNKNOWN) return value;
      throw sequenceError(
        'UNSUPPORTED',
        slot.sequence.name,
        `this update computes "${input.path}", which the new subdocuments count by. Change it with $set, or in another call.`,
      );
    },
  }));
}

function warnIfUnnumbered(model: AnyModel, update: Data): void {
  const added = ['$addToSet', '$set']
    .flatMap((operator) => slotsUnder(model, update, operator))
    .find(({ slot }) => slot.position.length > 0 && mayLackNumber(slot));
  const sequence =
    added?.slot.sequence ??
    sequencesOfFamily(model).find((one) => mayIssue(one, Object(update.$set)));
  if (!sequence) return;
  warnOnce(
    'NEXTVAL_UNNUMBERED',
    sequence,
    'an update adds or issues a subdocument in a way that numbers nothing. Add it with $push, or load the document and save() it.',
  );
}

/** Whether `$set` changes, inside a stored subdocument, something that makes `when` true. */
function mayIssue(sequence: Sequence, set: Data): boolean {
  const { definition, containers, model } = sequence;
  if (!definition.updates || !definition.when || containers.length === 0) return false;
  const prefix = `${containers.flat().join('.')}.`;
  const values = {};
  for (const [key, value] of Object.entries(set)) {
    const path = key.replace(/\.(\d+|\$[^.]*)(?=\.|$)/g, '');
    if (path.startsWith(prefix))
      setValueAt(values, path.slice(prefix.length).split('.'), copyTree(value));
  }
  let isRead = false;
  const container = new Proxy(values, {
    get: (own, key) => ((isRead ||= Object.hasOwn(own, key)), Reflect.get(own, key)),
  });
  const root = { model, data: {} };
  return (
    Object.keys(values).length > 0 &&
    mayLackNumber({ sequence, root, position: [], container, state: 'draft' }) &&
    isRead
  );
}

function mayLackNumber(slot: Slot): boolean {
  try {
    return lacksNumber(slot);
  } catch {
    // `when` needs more than the update shows. That must not fail the update.
    return false;
  }
}
