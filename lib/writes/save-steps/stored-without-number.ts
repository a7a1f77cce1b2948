import { assignmentOf } from '../../numbering/assignments';
import { explicitFor } from '../../numbering/call-options';
import { isFilledByOther } from '../../numbering/decide';
import { valueOfReadPath, valueIn, type Slot } from '../../numbering/slot';
import { isProjected, savedPathsOf } from '../../seams/documents';
import { putValueAt, startsWith, valueAt } from '../../support/paths';
import { isSameValue } from '../../values/scope';
import { isBlank } from '../../values/values';
import { ifNumberChanged, isElement } from '../common/stored-slots';
import { askWhen, type WhenAnswer } from '../common/when-reads';
import type { SavedSlot } from './saved-slot';
import { guardNumber, ifDefaultWasReplaced } from './race-guards';

export function compareWithoutNumber(saved: SavedSlot): Slot | undefined {
  const { slot, storedSlot, modifiedPaths } = saved;
  if (isUntouchedDraft(saved)) return undefined;
  const isWritten = modifiedPaths.writes(slot);
  const isBrought = !isBlank(valueIn(slot));
  // An old element without a number stays without, as an old document does.
  const isOld = isElement(slot) && !slot.document?.isNew && !modifiedPaths.pushes(slot);
  const isWrittenWhole = modifiedPaths.rewritesAround(slot) || Boolean(slot.document?.isNew);
  if (isWritten && (isBrought || isWrittenWhole)) guardNumber(saved);
  const isReplaced = slot.position.length > 0 && isWritten && (!storedSlot || isWrittenWhole);
  if (isReplaced && !isOld) return { ...slot, missIf: ifDefaultWasReplaced(slot, modifiedPaths) };
  // Someone has removed the number since this copy was loaded, and the save doesn't put it back.
  if (isBrought && !isWritten && !assignmentOf(slot)) return undefined;
  if (!isBrought) leaveUnnumbered(saved, isWrittenWhole);
  return isBrought || slot.sequence.definition.when ? asDraft(saved) : undefined;
}

/** A long document may have thousands of draft subdocuments that a save doesn't change, and so doesn't issue. */
function isUntouchedDraft(saved: SavedSlot): boolean {
  const { slot, modifiedPaths } = saved;
  const { position, document, sequence } = slot;
  if (position.length === 0 || !document || !sequence.definition.when) return false;
  if (modifiedPaths.writes(slot) || modifiedPaths.isAnyModified(document) || !isBlank(valueIn(slot)))
    return false;
  const answer = answerOfUpToDateCopy(saved);
  return answer?.isDue === false && answer.whenPaths.every((path) => startsWith(path, position));
}

/** The save writes no blank into the field, where someone may put a number meanwhile, and no `numberField` without one. */
function leaveUnnumbered(saved: SavedSlot, isWrittenWhole: boolean): void {
  const { slot, storedSlot, modifiedPaths, context } = saved;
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
export function asDraft(saved: SavedSlot): Slot & { state: 'unnumbered' } {
  const { slot, storedSlot, modifiedPaths } = saved;
  const moved = slot.sequence.readPaths
    .filter((readPath) => readPath.inRoot && !modifiedPaths.writesReadPath(slot, readPath))
    .map((readPath) => ({ [readPath.path]: { $ne: valueOfReadPath(slot, readPath) ?? null } }));
  const missIf = [...(storedSlot ? ifNumberChanged(storedSlot) : []), ...moved];
  return Object.assign({}, slot, { state: 'unnumbered', missIf } as const, documentToJudge(saved));
}

/**
 * `when` and a `format` function get the stored document with this save's changes. Putting that
 * together is slow, and for `when` the caller's copy usually does as well.
 */
function documentToJudge(saved: SavedSlot): Pick<Slot, 'asStored' | 'judgedOn'> {
  const { slot, stored } = saved;
  const { when, formatter } = slot.sequence.definition;
  if (!when && !formatter) return {};
  const answer = when && answerOfUpToDateCopy(saved);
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
}: SavedSlot): WhenAnswer | undefined {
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
