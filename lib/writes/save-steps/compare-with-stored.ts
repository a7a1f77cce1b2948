/** Decides what the save of a stored document does to one slot. */
import type { WriteContext } from '../../model/context';
import { constantDefaultOf } from '../../model/inputs';
import { type Input, type Output } from '../../model/sequence';
import { sequencesOf } from '../../model/sequences';
import { assignmentOf } from '../../numbering/assignments';
import { requireUnread } from '../../numbering/record';
import { inputIn, valueIn, type Slot } from '../../numbering/slot';
import type { Data } from '../../support/data';
import { putValueAt, valueAt } from '../../support/paths';
import { isSameValue } from '../../values/scope';
import { isBlank, wholeNumberIn } from '../../values/values';
import { applyTable, isStoredValue } from '../common/apply-rule';
import { ifNumberChanged, isElement, isPosition } from '../common/stored-slots';
import type { Changes } from './modified-paths';
import type { StoredCopy } from './stored-copy';

/** One slot of a save, beside what is stored. */
interface Saving {
  readonly slot: Slot;
  readonly twin?: Slot;
  readonly stored: StoredCopy;
  readonly changes: Changes;
}

/** The slot in its true state, or undefined if it needs nothing. */
export async function reconcile(
  loaded: Slot,
  stored: StoredCopy,
  changes: Changes,
  context: WriteContext,
): Promise<Slot | undefined> {
  const twin = stored.twinOf(loaded, changes);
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
  // Whatever the save writes there, it must not replace a number that came after the read.
  if (twin && changes.writes(slot) && !twin.position.some(isPosition))
    slot.root.unless?.push(...ifNumberChanged(twin));
  const saving = { slot, twin, stored, changes };
  return twin && !isBlank(valueIn(twin))
    ? withNumber(saving, twin, context)
    : withoutNumber(saving);
}

async function withNumber(
  saving: Saving,
  twin: Slot,
  context: WriteContext,
): Promise<Slot | undefined> {
  const { slot, changes } = saving;
  const earlier = assignmentOf(slot);
  const isDrawn = earlier?.number !== undefined;
  const isFailedMove =
    isDrawn &&
    earlier.slot.state === 'draft' &&
    changes.writes(slot) &&
    isSameValue(earlier.slot.replaces, valueIn(twin));
  if (isFailedMove) return { ...asDraft(saving), replaces: valueIn(twin) };
  // This copy drew a number in a save that failed, and someone else has numbered the document since.
  const isOvertaken = isDrawn && !isSameValue(valueIn(slot), valueIn(twin));
  const isUnset =
    valueIn(slot) === undefined &&
    !slot.document?.isNew &&
    changes.sets(slot, slot.sequence.leaf) &&
    !changes.rewritesAround(slot);
  return applyTable(
    {
      slot: isUnset ? asDraft(saving) : slot,
      twin,
      isUnset,
      writes: ({ leaf }) => !isOvertaken && changes.writes(slot, leaf),
      gives: (input) => changes.givesInput(slot, input),
      restore: (output, value) => restore(saving, output, value),
    },
    context,
  );
}

function withoutNumber(saving: Saving): Slot | undefined {
  const { slot, twin, changes } = saving;
  const isWritten = changes.writes(slot);
  const isBrought = !isBlank(valueIn(slot));
  // An old element without a number stays without, as an old document does.
  const isOld = isElement(slot) && !slot.document?.isNew && !changes.pushes(slot);
  const isReplaced =
    slot.position.length > 0 &&
    isWritten &&
    (!twin || changes.rewritesAround(slot) || slot.document?.isNew);
  if (isReplaced && !isOld) return { ...slot, unless: racesForDefaults(slot, changes) };
  // Someone has removed the number since this copy was loaded, and the save doesn't put it back.
  if (isBrought && !isWritten && !assignmentOf(slot)) return undefined;
  return isBrought || slot.sequence.definition.when ? asDraft(saving) : undefined;
}

/** Someone else may number the draft, or move it to another counter, before it is written. */
function asDraft({ slot, twin, stored, changes }: Saving): Slot & { state: 'draft' } {
  const { inputs, definition } = slot.sequence;
  const moved = inputs
    .filter((input) => input.inRoot && !changes.writesInput(slot, input))
    .map((input) => ({ [input.path]: { $ne: inputIn(slot, input) ?? null } }));
  return {
    ...slot,
    state: 'draft',
    unless: [...(twin ? ifNumberChanged(twin) : []), ...moved],
    asStored: definition.when && stored.afterSaving(slot),
  };
}

/** The copy may be stale, or lack the path. What is stored stands. */
function restore({ slot, changes }: Saving, output: Output, stored: unknown): void {
  const { container, position, root } = slot;
  const { leaf, type } = output;
  const isWritten = changes.writes(slot, leaf);
  const own = valueAt(container, leaf);
  if (isWritten ? own === stored : isStoredValue(output, own, stored)) return;
  if (!isStoredValue(output, own, stored)) requireUnread(slot);
  const value = type.instance === 'BigInt' ? (wholeNumberIn(stored) ?? stored) : stored;
  putValueAt(container, leaf, value);
  if (isWritten) root.onAssign?.([...position, ...leaf], value, container);
}

function isNumbered({ sequence, root }: Slot, input: Input): boolean {
  return (
    sequence.stage > 0 &&
    sequencesOf(root.model).some(({ outputs }) => outputs.some(({ path }) => path === input.path))
  );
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
