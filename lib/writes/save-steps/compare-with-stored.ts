/** Decides what the save of a stored document does to one slot. */
import type { WriteContext } from '../../model/context';
import { castScopeValue, constantDefaultOf } from '../../model/read-paths';
import { type ReadPath, type WrittenPath } from '../../model/sequence';
import { assignmentOf } from '../../numbering/assignments';
import { explicitFor, renumberFor } from '../../numbering/call-options';
import { isFilledByOther } from '../../numbering/decide';
import { requireUnread } from '../../numbering/record';
import { valueOfReadPath, valueIn, type Slot } from '../../numbering/slot';
import { isProjected, savedPathsOf } from '../../seams/documents';
import type { Data } from '../../support/data';
import { putValueAt, startsWith, valueAt } from '../../support/paths';
import { isSameValue } from '../../values/scope';
import { isBlank, wholeNumberIn } from '../../values/values';
import { applyRule, isStoredValue } from '../common/apply-rule';
import { sequenceFilling } from '../common/series-change';
import { ifNumberChanged, ifNumbered, isElement, isPosition } from '../common/stored-slots';
import { askWhen, type WhenAnswer } from '../common/when-reads';
import type { ModifiedPaths } from './modified-paths';
import type { StoredCopy } from './stored-copy';

/** One slot of a save, beside what is stored. */
interface Saving {
  readonly slot: Slot;
  readonly storedSlot?: Slot;
  readonly stored: StoredCopy;
  readonly modifiedPaths: ModifiedPaths;
  readonly context: WriteContext;
}

/** The slot in its true state, or undefined if it needs nothing. */
export async function compareWithStored(
  loaded: Slot,
  stored: StoredCopy,
  modifiedPaths: ModifiedPaths,
  context: WriteContext,
): Promise<Slot | undefined> {
  const storedSlot = stored.storedSlotOf(loaded, modifiedPaths);
  const slot: Slot = {
    ...loaded,
    readValueOf(readPath) {
      const source = readPath.inRoot ? stored.data : storedSlot?.container;
      if (!source || modifiedPaths.writesReadPath(loaded, readPath))
        return valueOfReadPath(loaded, readPath);
      // An earlier sequence may fill the path in this very write.
      return (
        (sequenceFilling(loaded.sequence, readPath)
          ? valueOfReadPath(loaded, readPath)
          : undefined) ?? valueAt(source, readPath.segments)
      );
    },
  };
  const saving = { slot, storedSlot, stored, modifiedPaths, context };
  slot.root.stored = stored.data;
  if (storedSlot) guardScope(saving, storedSlot);
  if (!storedSlot || isBlank(valueIn(storedSlot))) return withoutNumber(saving);
  if (modifiedPaths.writes(slot)) guardNumber(saving);
  return withNumber(saving, storedSlot);
}

/** Whatever the save writes into the field, it must not replace a number that came after the read. */
function guardNumber({ slot, storedSlot }: Saving): void {
  if (storedSlot && !storedSlot.position.some(isPosition))
    slot.root.missIf?.push(...ifNumberChanged(storedSlot));
}

/** After the read, someone may number the document, or move it. The scope that this save writes must still be the number's. */
function guardScope({ slot, modifiedPaths, context }: Saving, storedSlot: Slot): void {
  const { sequence, position, root } = slot;
  if (position.length > 0 || renumberFor(sequence, context) !== undefined) return;
  const isNumbered = !isBlank(valueIn(storedSlot));
  for (const readPath of sequence.scope.filter((one) => modifiedPaths.writesReadPath(slot, one))) {
    if (sequenceFilling(sequence, readPath)) continue;
    const expected = valueOfReadPath(isNumbered ? storedSlot : slot, readPath);
    const value = isNumbered ? expected : castScopeValue(readPath, expected);
    root.missIf?.push({ $or: ifNumbered(sequence.path), [readPath.path]: { $ne: value ?? null } });
  }
}

async function withNumber(saving: Saving, storedSlot: Slot): Promise<Slot | undefined> {
  const { slot, modifiedPaths, context } = saving;
  const earlier = assignmentOf(slot);
  const isDrawn = earlier?.number !== undefined;
  const isFailedRenumbering =
    isDrawn &&
    earlier.slot.state === 'unnumbered' &&
    modifiedPaths.writes(slot) &&
    isSameValue(earlier.slot.replaces, valueIn(storedSlot));
  if (isFailedRenumbering) return { ...asDraft(saving), replaces: valueIn(storedSlot) };
  // This copy drew a number in a save that failed, and someone else has numbered the document since.
  const isOvertaken = isDrawn && !isSameValue(valueIn(slot), valueIn(storedSlot));
  const result = await applyRule(
    {
      slot,
      storedSlot,
      isUnset: unsetsOnPurpose(saving),
      writes: ({ leaf }) => !isOvertaken && modifiedPaths.writes(slot, leaf),
      gives: (readPath) =>
        modifiedPaths.givesReadPath(slot, readPath) && !isFilledDefault(slot, storedSlot, readPath),
      restore: (writtenPath, value) => restore(saving, writtenPath, value),
      asDraft: () => asDraft(saving),
    },
    context,
  );
  if (result.outcome === 'goes') return undefined;
  return result.outcome === 'stays' ? result.inOtherScope : result.slot;
}

/** DTO classes assign `undefined` by accident, so it counts only if the call itself passes `'keep'`. */
function unsetsOnPurpose({ slot, modifiedPaths, context }: Saving): boolean {
  return (
    context.explicit === 'keep' &&
    valueIn(slot) === undefined &&
    !slot.document?.isNew &&
    modifiedPaths.sets(slot, slot.sequence.leaf) &&
    !modifiedPaths.rewritesAround(slot)
  );
}

/** Mongoose gives a path that is not stored its default, and saves that. The caller has not asked for it. */
function isFilledDefault(slot: Slot, storedSlot: Slot, readPath: ReadPath): boolean {
  const holder = readPath.inRoot ? slot.root.document : slot.document;
  const isDefault = holder?.$isDefault(readPath.segments.join('.')) ?? false;
  return isDefault && valueOfReadPath(storedSlot, readPath) === undefined;
}

function withoutNumber(saving: Saving): Slot | undefined {
  const { slot, storedSlot, modifiedPaths } = saving;
  if (isUntouchedDraft(saving)) return undefined;
  const isWritten = modifiedPaths.writes(slot);
  const isBrought = !isBlank(valueIn(slot));
  // An old element without a number stays without, as an old document does.
  const isOld = isElement(slot) && !slot.document?.isNew && !modifiedPaths.pushes(slot);
  const isWrittenWhole = modifiedPaths.rewritesAround(slot) || Boolean(slot.document?.isNew);
  if (isWritten && (isBrought || isWrittenWhole)) guardNumber(saving);
  const isReplaced = slot.position.length > 0 && isWritten && (!storedSlot || isWrittenWhole);
  if (isReplaced && !isOld) return { ...slot, missIf: racesForDefaults(slot, modifiedPaths) };
  // Someone has removed the number since this copy was loaded, and the save doesn't put it back.
  if (isBrought && !isWritten && !assignmentOf(slot)) return undefined;
  if (!isBrought) leaveUnnumbered(saving, isWrittenWhole);
  return isBrought || slot.sequence.definition.when ? asDraft(saving) : undefined;
}

/** A long document may have thousands of draft subdocuments that a save doesn't change, and so doesn't issue. */
function isUntouchedDraft(saving: Saving): boolean {
  const { slot, modifiedPaths } = saving;
  const { position, document, sequence } = slot;
  if (position.length === 0 || !document || !sequence.definition.when) return false;
  if (modifiedPaths.writes(slot) || modifiedPaths.isAnyModified(document) || !isBlank(valueIn(slot)))
    return false;
  const answer = answerOfUpToDateCopy(saving);
  return answer?.isDue === false && answer.whenPaths.every((path) => startsWith(path, position));
}

/** The save writes no blank into the field, where someone may put a number meanwhile, and no `numberField` without one. */
function leaveUnnumbered(saving: Saving, isWrittenWhole: boolean): void {
  const { slot, storedSlot, modifiedPaths, context } = saving;
  const { sequence, position, container, root } = slot;
  const isKeeping = explicitFor(sequence, context) === 'keep';
  for (const writtenPath of isKeeping ? sequence.writtenPaths.slice(0, 1) : sequence.writtenPaths) {
    const { leaf } = writtenPath;
    if (!modifiedPaths.writes(slot, leaf) || isFilledByOther(slot, writtenPath)) continue;
    const stored = valueAt(storedSlot?.container, leaf);
    const isGiven = !isBlank(valueAt(container, leaf));
    if (isGiven) putValueAt(container, leaf, stored);
    const isDirect = !isWrittenWhole && !modifiedPaths.sets(slot, leaf.slice(0, -1));
    if (isDirect) root.leftOut?.add([...position, ...leaf].join('.'));
    else if (isGiven) root.onAssign?.([...position, ...leaf], stored, container);
  }
}

/** Someone else may number the draft, or move it to another counter, before it is written. */
function asDraft(saving: Saving): Slot & { state: 'unnumbered' } {
  const { slot, storedSlot, modifiedPaths } = saving;
  const moved = slot.sequence.readPaths
    .filter((readPath) => readPath.inRoot && !modifiedPaths.writesReadPath(slot, readPath))
    .map((readPath) => ({ [readPath.path]: { $ne: valueOfReadPath(slot, readPath) ?? null } }));
  const missIf = [...(storedSlot ? ifNumberChanged(storedSlot) : []), ...moved];
  return Object.assign({}, slot, { state: 'unnumbered', missIf } as const, documentToJudge(saving));
}

/**
 * `when` and a `format` function get the stored document with this save's changes. Putting that
 * together is slow, and for `when` the caller's copy usually does as well.
 */
function documentToJudge(saving: Saving): Pick<Slot, 'asStored' | 'judgedOn'> {
  const { slot, stored } = saving;
  const { when, formatter } = slot.sequence.definition;
  if (!when && !formatter) return {};
  const answer = when && answerOfUpToDateCopy(saving);
  // A later sequence may become due once an earlier one has its number.
  const mayFormat = formatter !== undefined && (answer?.isDue !== false || slot.sequence.stage > 0);
  if (answer && !mayFormat) return { judgedOn: slot.root.data };
  const { data, document } = stored.afterSaving();
  return { asStored: valueAt(document, slot.position), judgedOn: when && data };
}

/** What `when` says of the caller's copy, if each path that it reads is written by this save or has the stored value. */
function answerOfUpToDateCopy({
  slot,
  storedSlot,
  stored,
  modifiedPaths,
}: Saving): WhenAnswer | undefined {
  const { root, position, document, container } = slot;
  const owner = root.document!;
  if (!document || isProjected(owner) || savedPathsOf(owner)) return undefined;
  const answer = askWhen(slot, document);
  const isUpToDate = answer.whenPaths.every((path) => {
    const isOwn = startsWith(path, position);
    const leaf = isOwn ? path.slice(position.length) : path;
    if (isOwn && modifiedPaths.writes(slot, leaf)) return true;
    const loaded = valueAt(isOwn ? container : owner, leaf);
    return isSameValue(loaded, valueAt(isOwn ? storedSlot?.container : stored.data, leaf));
  });
  return isUpToDate ? answer : undefined;
}

/** The copy may be stale, or lack the path. What is stored stands. */
function restore({ slot, modifiedPaths }: Saving, writtenPath: WrittenPath, stored: unknown): void {
  const { container, position, root } = slot;
  const { leaf, type } = writtenPath;
  const isWritten = modifiedPaths.writes(slot, leaf);
  const own = valueAt(container, leaf);
  if (isWritten ? own === stored : isStoredValue(writtenPath, own, stored)) return;
  if (!isStoredValue(writtenPath, own, stored)) requireUnread(slot);
  const value = type.instance === 'BigInt' ? (wholeNumberIn(stored) ?? stored) : stored;
  putValueAt(container, leaf, value);
  if (isWritten) root.onAssign?.([...position, ...leaf], value, container);
}

/** A scope's default is stored with a new subdocument, and must not replace a value that someone has set meanwhile. */
function racesForDefaults(slot: Slot, modifiedPaths: ModifiedPaths): Data[] {
  return slot.sequence.scope.flatMap((readPath): Data[] => {
    const isLacking =
      readPath.inRoot &&
      !modifiedPaths.writesReadPath(slot, readPath) &&
      valueOfReadPath(slot, readPath) === undefined;
    const constant = isLacking ? constantDefaultOf(readPath) : undefined;
    return constant === undefined ? [] : [{ [readPath.path]: { $exists: true, $ne: constant } }];
  });
}
