/** Decides what the save of a stored document does to one slot. */
import { assignmentOf } from '../../core/assignments';
import type { Context } from '../../core/numberer';
import { planSlot } from '../../core/plan';
import { emptySlot, inputIn, pathOf, setValue, valueIn, type Slot } from '../../core/slot';
import { constantDefaultOf, type Input } from '../../schema/inputs';
import { sequencesOf, type Output } from '../../schema/sequences';
import { isSameValue } from '../../sequence/scope';
import { isPast } from '../../sequence/steps';
import { isBlank, wholeNumberIn } from '../../sequence/values';
import type { Data } from '../../support/data';
import { settleAll } from '../../support/maybe';
import { setValueAt, valueAt } from '../../support/paths';
import { show } from '../../support/rules';
import { warnOnce } from '../../warnings';
import type { Changes } from './changes';
import { hasGivenId, isInArray, type StoredCopy } from './stored-copy';

/** What the save would put into the field. `own`: a number that the plugin gave this copy. */
type Brought = 'nothing' | 'unset' | 'own' | 'explicit';

/** The slot in its true state, or undefined if it needs nothing. */
export async function reconcile(
  loaded: Slot,
  stored: StoredCopy,
  changes: Changes,
  context: Context,
): Promise<Slot | undefined> {
  const twin = stored.twinOf(loaded);
  const slot: Slot = {
    ...loaded,
    readInput(input) {
      const source = input.inRoot ? stored.data : twin?.container;
      if (!source || changes.writesInput(loaded, input)) return inputIn(loaded, input);
      // An earlier sequence may fill the path in this very write.
      return (
        (isNumbered(loaded, input) ? inputIn(loaded, input) : undefined) ??
        valueAt(source, input.segments)
      );
    },
  };
  const { definition, numberer } = slot.sequence;
  const asStored: Slot = { ...slot, state: 'stored' };
  const asNew = (): Slot => ({ ...slot, unless: racesForDefaults(slot, changes) });
  const asDraft = (replaces?: unknown): Slot => ({
    ...slot,
    state: 'draft',
    replaces,
    unless: racesOf(slot, changes, replaces),
    asStored: definition.when && stored.afterSaving(slot),
  });
  const adopted = (): Slot => (adopt(slot, stored, changes, slot.sequence.outputs), asStored);

  const brought = broughtIn(slot, changes);
  if (brought === 'explicit' && stored.holds(slot)) {
    const lost = slot.sequence.outputs.filter(({ leaf }) => isBlank(valueAt(slot.container, leaf)));
    if (twin && isSameValue(valueIn(twin), valueIn(slot))) adopt(slot, stored, changes, lost);
    return asStored;
  }
  const isNewSubdocument = Boolean(slot.document?.isNew);
  const isReplaced =
    slot.position.length > 0 && (!twin || isNewSubdocument || changes.rewritesAround(slot));
  const mayBeOther = isInArray(slot) && isNewSubdocument && !hasGivenId(slot);
  const value = mayBeOther ? undefined : stored.valueFor(slot);

  if (value !== undefined) {
    switch (brought) {
      case 'nothing':
        adopted();
        // Its own counter has issued it. Only another scope's must move past it.
        return slot.sequence.scope.some((input) => changes.writesInput(slot, input))
          ? asStored
          : undefined;
      case 'own':
        return isSameValue(assignmentOf(slot)!.slot.replaces, value) ? asDraft(value) : adopted();
      case 'unset':
        if (!definition.when || !numberer.isDue(asDraft())) return { ...asStored, action: 'clear' };
        return (await hasMoved(slot, twin!, context))
          ? (emptySlot(slot), asDraft(value))
          : adopted();
      case 'explicit':
        // A subdocument that is replaced with another value follows `explicit`, as a new one does.
        if (isReplaced) return definition.explicit === 'overwrite' ? adopted() : asNew();
        return changes.writesValue(slot) ? edited(asStored, changes, context) : adopted();
    }
  }
  // An old subdocument without a number stays without, as an old document does.
  const isOld = isInArray(slot) && !isNewSubdocument;
  if (isReplaced && !isOld && (twin || changes.writesValue(slot) || isNewSubdocument))
    return asNew();
  if (!definition.when)
    return isBlank(valueIn(slot)) ? undefined : edited(asStored, changes, context);
  if (brought === 'explicit' && definition.explicit === 'reject' && !definition.options.explicit) {
    const problem = `a stored draft was given its own "${slot.sequence.path}", which was kept. Set "explicit" to 'reject' or 'overwrite' to prevent that, or to 'keep' to allow it.`;
    warnOnce('NEXTVAL_EXPLICIT_VALUE', slot.sequence, problem);
    return asStored;
  }
  return asDraft();
}

function isNumbered({ sequence, root }: Slot, input: Input): boolean {
  return (
    sequence.stage > 0 &&
    sequencesOf(root.model).some(({ outputs }) => outputs.some(({ path }) => path === input.path))
  );
}

function broughtIn(slot: Slot, changes: Changes): Brought {
  if (!isBlank(valueIn(slot))) return assignmentOf(slot)?.number === undefined ? 'explicit' : 'own';
  const isUnset =
    !slot.document?.isNew &&
    changes.sets(slot, slot.sequence.leaf) &&
    !changes.rewritesAround(slot);
  return isUnset ? 'unset' : 'nothing';
}

/** The copy is stale, or lacks these paths. What is stored stands. */
function adopt(slot: Slot, stored: StoredCopy, changes: Changes, outputs: readonly Output[]): void {
  const { sequence, container, position, root } = slot;
  const { type, numberType } = sequence.definition;
  for (const [leaf, value] of stored.outputsFor(slot, outputs)) {
    const isBigInt =
      leaf === sequence.leaf
        ? type === 'bigint'
        : leaf === sequence.numberPath?.leaf && numberType === 'bigint';
    const isWritten =
      changes.sets(slot, leaf) || changes.rewritesAround(slot) || slot.document?.isNew;
    setValueAt(container, leaf, isBigInt ? (wholeNumberIn(value) ?? value) : value);
    if (isWritten) root.onAssign?.([...position, ...leaf], value, container);
  }
}

/** The caller has changed the number. It is kept, and the helper paths follow it. */
async function edited(stored: Slot, changes: Changes, context: Context): Promise<Slot> {
  const slot = { ...stored, isEdited: true };
  const { date, periodPath, definition, numberer, path } = slot.sequence;
  if (periodPath && date && changes.writesInput(slot, date) && !changes.sets(slot, periodPath.leaf))
    setValue(slot, undefined, periodPath.leaf);
  if (definition.explicit === 'keep') return slot;
  const { counter, atLeast } = await planSlot(slot, 'keep', context, Date.now());
  if (atLeast === undefined) return slot;
  // A value from `next()` is behind the counter already.
  const [last] = await numberer.peek([counter], context);
  if (isPast(definition.steps, atLeast, last)) {
    const problem = `a stored document was saved with its own "${path}", ${show(valueIn(slot))}, which moved the counter. "explicit" guards only new documents. Declare the path with immutable: true.`;
    warnOnce('NEXTVAL_EXPLICIT_VALUE', slot.sequence, problem);
  }
  return slot;
}

/** Whether the save gives the document another scope or period than it is stored with. */
async function hasMoved(slot: Slot, twin: Slot, context: Context): Promise<boolean> {
  const [from, to] = await settleAll(
    [twin, slot].map(async (one) => planSlot(one, 'generate', context, Date.now())),
  );
  return from.counter.key !== to.counter.key;
}

/** Someone else may number the draft, or move it to another counter, before it is written. */
function racesOf(slot: Slot, changes: Changes, replaces: unknown): Data[] {
  const path = pathOf(slot).join('.');
  const moved = slot.sequence.inputs
    .filter((input) => input.inRoot && !changes.writesInput(slot, input))
    .map((input) => ({ [input.path]: { $ne: inputIn(slot, input) ?? null } }));
  const numbered =
    replaces === undefined ? [{ $type: 'number' }, { $gt: '' }] : [{ $ne: replaces }];
  return [...numbered.map((condition) => ({ [path]: condition })), ...moved];
}

/** A scope's default is stored with a new subdocument, and must not replace a value that someone has set meanwhile. */
function racesForDefaults(slot: Slot, changes: Changes): Data[] {
  return slot.sequence.scope.flatMap((input): Data[] => {
    const isLacking =
      input.inRoot && !changes.writesInput(slot, input) && inputIn(slot, input) === undefined;
    const constant = isLacking ? constantDefaultOf(input) : undefined;
    return constant === undefined ? [] : [{ [input.path]: { $exists: true, $ne: constant } }];
  });
}
