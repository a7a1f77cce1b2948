/**
 * The save of a document or subdocument that is stored without a number, or of a subdocument that
 * is not stored yet. `caseOf` names the case, and `compareWithoutNumber` acts on it.
 */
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
import { guardNumber, ifDefaultWasReplaced } from './race-guards';
import type { SavedSlot } from './saved-slot';

type Case =
  /** The save writes a subdocument anew, so it is numbered as an inserted one is. */
  | 'new subdocument'
  /** Someone has removed the number since this copy was loaded. The save doesn't put it back. */
  | 'number was removed'
  /** The caller has set a value, or an earlier save that failed has drawn one. */
  | 'has a value'
  /** The caller's copy has no value either. */
  | 'blank';

/** Gives the slot if it may need a counter, and otherwise undefined. */
export function compareWithoutNumber(saved: SavedSlot): Slot | undefined {
  const { slot, modifiedPaths } = saved;
  const isWritten = modifiedPaths.writes(slot);
  const isWrittenWhole = modifiedPaths.rewritesAround(slot) || Boolean(slot.document?.isNew);
  if (isWritten && (isWrittenWhole || !isBlank(valueIn(slot)))) guardNumber(saved);

  switch (caseOf(saved, isWritten, isWrittenWhole)) {
    case 'new subdocument':
      return Object.assign({}, slot, { missIf: ifDefaultWasReplaced(slot, modifiedPaths) });
    case 'number was removed':
      return undefined;
    case 'has a value':
      return asDraft(saved);
    case 'blank':
      leaveUnnumbered(saved, isWrittenWhole);
      // Without `when`, the document is older than the plugin, and a save doesn't number it.
      return slot.sequence.definition.when ? asDraft(saved) : undefined;
  }
}

/** `isWritten` says that the save writes the field, and `isWrittenWhole` an object around it. */
function caseOf(saved: SavedSlot, isWritten: boolean, isWrittenWhole: boolean): Case {
  const { slot, storedSlot, modifiedPaths } = saved;
  const isSubdocument = slot.position.length > 0;
  if (isSubdocument && isWritten && (!storedSlot || isWrittenWhole)) {
    // An old array element without a number stays without one, as an old document does.
    const isOldElement = isElement(slot) && !slot.document?.isNew && !modifiedPaths.pushes(slot);
    if (!isOldElement) return 'new subdocument';
  }
  if (isBlank(valueIn(slot))) return 'blank';
  return isWritten || assignmentOf(slot) ? 'has a value' : 'number was removed';
}

/**
 * Whether this is a draft subdocument that the save doesn't change, and so can't issue. A long
 * document may have thousands of them, and they need no further work.
 */
export function isUntouchedDraft(saved: SavedSlot): boolean {
  const { slot, storedSlot, modifiedPaths } = saved;
  const { position, document, sequence } = slot;
  if (position.length === 0 || !document || !sequence.definition.when) return false;
  if (!isBlank(valueIn(slot)) || (storedSlot && !isBlank(valueIn(storedSlot)))) return false;
  if (document.isNew || modifiedPaths.isAnyModified(document)) return false;
  if (modifiedPaths.rewritesContainer(slot)) return false;
  const answer = answerOfUpToDateCopy(saved);
  return answer?.isDue === false && answer.whenPaths.every((path) => startsWith(path, position));
}

/**
 * Keeps the save from writing a blank into the field, where someone may put a number meanwhile. It
 * also keeps out a `numberField` or `periodField`, which must not be stored without a number.
 */
function leaveUnnumbered(saved: SavedSlot, isWrittenWhole: boolean): void {
  const { slot, storedSlot, modifiedPaths, context } = saved;
  const { sequence, position, container, root } = slot;
  const isKeeping = explicitFor(sequence, context) === 'keep';
  // The first written path is the field. Under 'keep', the others are the caller's to write.
  const protectedPaths = isKeeping ? sequence.writtenPaths.slice(0, 1) : sequence.writtenPaths;
  for (const writtenPath of protectedPaths) {
    const { leaf } = writtenPath;
    if (!modifiedPaths.writes(slot, leaf) || isFilledByOther(slot, writtenPath)) continue;
    const stored = valueAt(storedSlot?.container, leaf);
    const isGiven = !isBlank(valueAt(container, leaf));
    if (isGiven) putValueAt(container, leaf, stored);
    // A path inside an object that is written whole can't be left out of the update.
    const canBeLeftOut = !isWrittenWhole && !modifiedPaths.sets(slot, leaf.slice(0, -1));
    if (canBeLeftOut) root.leftOut?.add([...position, ...leaf].join('.'));
    else if (isGiven) root.onAssign?.([...position, ...leaf], stored, container);
  }
}

/**
 * Gives the slot as a stored draft. If numbering then draws or keeps a value for it, the conditions
 * in `missIf` go into the save's filter. The save then misses if someone else has numbered the
 * draft first, or has changed the top-level scope or date that chose its counter.
 */
export function asDraft(saved: SavedSlot): Slot & { state: 'unnumbered' } {
  const { slot, storedSlot, modifiedPaths } = saved;
  const ifCounterChanged = slot.sequence.readPaths
    .filter((readPath) => readPath.inRoot && !modifiedPaths.writesReadPath(slot, readPath))
    .map((readPath) => ({ [readPath.path]: { $ne: valueOfReadPath(slot, readPath) ?? null } }));
  const missIf = [...(storedSlot ? ifNumberChanged(storedSlot) : []), ...ifCounterChanged];
  // This runs for each draft of a long document, so it avoids object spread.
  return Object.assign({}, slot, { state: 'unnumbered', missIf } as const, documentToJudge(saved));
}

/**
 * Chooses the document that `when` and a `format` function get. `asStored` is the slot's document
 * or subdocument as it is stored, with this save's changes. Building it is slow, so it is left out
 * if the caller's copy is up to date in all that `when` reads, and no `format` function will run.
 * `when` then gets the caller's copy.
 *
 * `judgedOn` is the top-level document that the answer of `when` rests on. `drafts/saved-drafts.ts`
 * uses it to notice that another write has since changed a path which `when` read.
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

/**
 * Asks `when` about the caller's copy. The answer counts only if each path that `when` has read is
 * written by this save or has the stored value. Otherwise this gives undefined.
 */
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
    const isInContainer = startsWith(path, position);
    const leaf = isInContainer ? path.slice(position.length) : path;
    const loaded = valueAt(isInContainer ? container : owner, leaf);
    const storedValue = valueAt(isInContainer ? storedSlot?.container : stored.data, leaf);
    if (loaded === storedValue) return true;
    return (isInContainer && modifiedPaths.writes(slot, leaf)) || isSameValue(loaded, storedValue);
  });
  return isUpToDate ? answer : undefined;
}
