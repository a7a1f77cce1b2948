/**
 * Applies the rule of `rule.ts` to a write of a document whose stored number has been read. Saves,
 * updates and replacements each describe themselves as a `NumberEdit`, so that all get the same
 * answer. The questions come in this order:
 *
 * 1. Does the call pass `renumber`, and go to another series? Then it gets a new number.
 * 2. Does it change or remove the number? Then `explicit` decides.
 * 3. Does it change the scope without saying `renumber`? Then it is refused.
 * 4. Otherwise the stored number stays, and is put back into the write.
 */
import { sequenceError, type SequenceError } from '../../errors';
import type { WriteContext } from '../../model/context';
import type { WrittenPath, Sequence } from '../../model/sequence';
import { renumberFor } from '../../numbering/call-options';
import { scopeOf } from '../../numbering/counter-id';
import { isDue } from '../../numbering/decide';
import { changesCompanion, givesAnotherNumber, scopeChanged } from '../../numbering/refusals';
import { valueOfReadPath, setValue, valueIn, type Slot } from '../../numbering/slot';
import { castAsInQuery } from '../../seams/schemas';
import { valueAt } from '../../support/paths';
import { isSameValue } from '../../values/scope';
import { isBlank } from '../../values/values';
import { companionOutcomeOf, isImmutable, outcomeOf, type Given } from './rule';
import {
  asksForOtherCounter,
  changedScopePath,
  givesDate,
  isDocumentId,
  type SeriesEdit,
} from './series-change';

/** What a save, an update or a replacement would do to one stored number. */
export interface NumberEdit extends SeriesEdit {
  /**
   * Whether the write unsets the field itself, by `$unset` or by assigning `undefined`. A save
   * counts only if it passes `explicit: 'keep'` itself, as DTO classes assign `undefined` by
   * accident.
   */
  readonly isUnset: boolean;
  /** Whether the write names the field, `numberField` or `periodField`, or an object around it. */
  writes(writtenPath: WrittenPath): boolean;
  /** Makes the write leave this path as it is stored. */
  restore(writtenPath: WrittenPath, stored: unknown): void;
  /** The slot as it would be without its number, with all that `when` needs to judge it. */
  asDraft(): Slot;
}

/** What became of the number. */
export type RuleResult =
  /**
   * `inOtherScope` is there if the number went along to another scope. That scope's counter must
   * continue after the number, or it could give it a second time.
   */
  | { readonly outcome: 'stays'; readonly inOtherScope?: Slot }
  /**
   * The slot still needs its counter: to draw the new number, or to continue after the caller's.
   */
  | { readonly outcome: 'new number' | 'changes'; readonly slot: Slot }
  | { readonly outcome: 'goes' };

/** Changes the write so that it follows the rule, or throws. */
export async function applyRule(edit: NumberEdit, context: WriteContext): Promise<RuleResult> {
  const { sequence } = edit.slot;
  const renumber = renumberFor(sequence, context);
  if (renumber && (await asksForOtherCounter(edit, context)))
    return { outcome: 'new number', slot: prepareForNewNumber(edit) };

  const given = givenBy(edit, context);
  const outcome = outcomeOf(given, sequence, context);
  if (outcome === 'refused') throw givesAnotherNumber(sequence);
  if (outcome === 'changes') return { outcome, slot: takeCallersValue(edit) };
  if (outcome === 'goes') {
    emptyAllPaths(edit.slot);
    return { outcome };
  }

  const changed = renumber === undefined && (await changedScopePath(edit, context));
  if (changed) throw scopeChanged(sequence, changed);
  restoreStoredValues(edit, given, context);
  return { outcome, inOtherScope: slotInOtherScope(edit) };
}

/**
 * Tells what the write gives the field. A lost number is hard to get back, so an unset counts as
 * `'nothing'` if the same write gives a scope or a date, or if `when` is true without the number.
 * Under `'keep'`, `{ $unset: { no: 1 } }` is a removal, but not together with
 * `$set: { org: 'north' }`, where `org` is the scope.
 */
function givenBy(edit: NumberEdit, context: WriteContext): Given {
  const { sequence } = edit.slot;
  if (!edit.isUnset)
    return givesOther(edit, sequence.writtenPaths[0]) ? 'another value' : 'nothing';
  // `when` is the application's code, so it is asked only if its answer matters.
  if (outcomeOf('removal', sequence, context) === 'stays') return 'nothing';
  if (givesDate(edit) || sequence.scope.some(edit.gives)) return 'nothing';
  return sequence.definition.when && isDue(edit.asDraft()) ? 'nothing' : 'removal';
}

/** Whether the write gives this path a value that is neither blank nor the stored one. */
function givesOther({ slot, storedSlot, writes }: NumberEdit, writtenPath: WrittenPath): boolean {
  const value = valueAt(slot.container, writtenPath.leaf);
  if (!writes(writtenPath) || isBlank(value)) return false;
  return !isStoredValue(writtenPath, value, valueAt(storedSlot.container, writtenPath.leaf));
}

/**
 * Whether `value` is the stored one, perhaps in another form. Mongoose loads a stored '42' as 42,
 * and runs the path's setters on what a form sends back.
 */
export function isStoredValue({ type }: WrittenPath, value: unknown, stored: unknown): boolean {
  if (isSameValue(value, stored)) return true;
  try {
    return isSameValue(value, type.cast(stored)) || isSameValue(value, castAsInQuery(type, stored));
  } catch {
    // Mongoose can't load such a value, so no caller can have sent it back.
    return false;
  }
}

/**
 * Empties the written paths, and gives the slot as a draft for `renumber`. It throws if the field
 * is immutable or is `_id`.
 */
function prepareForNewNumber(edit: NumberEdit): Slot {
  const { sequence } = edit.slot;
  if (isImmutable(sequence) || sequence.path === '_id') throw cannotRenumber(sequence);
  emptyAllPaths(edit.slot);
  return { ...edit.asDraft(), state: 'unnumbered', replaces: valueIn(edit.storedSlot) };
}

function cannotRenumber({ name, path }: Sequence): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    name,
    `"${path}" is immutable, so it can't get a new number. Nothing was written. Create a new document in the other series, or pass { renumber: false } to take the number along.`,
  );
}

function emptyAllPaths(slot: Slot): void {
  for (const { leaf } of slot.sequence.writtenPaths) setValue(slot, undefined, leaf);
}

/**
 * Makes the write leave the stored number as it is. The companion paths stay too, unless the write
 * changes one without giving another number. Then `companionOutcomeOf` decides.
 */
function restoreStoredValues(edit: NumberEdit, given: Given, context: WriteContext): void {
  const { sequence } = edit.slot;
  const [field, ...companions] = sequence.writtenPaths;
  edit.restore(field, valueAt(edit.storedSlot.container, field.leaf));
  for (const companion of companions) {
    const stored = valueAt(edit.storedSlot.container, companion.leaf);
    // A value that came with an ignored number is ignored with it.
    const isGivenAlone = given !== 'another value' && givesOther(edit, companion);
    const outcome = isGivenAlone ? companionOutcomeOf(isBlank(stored), sequence, context) : 'stays';
    if (outcome === 'refused') throw changesCompanion(sequence, companion);
    if (outcome === 'stays') edit.restore(companion, stored);
  }
}

/**
 * Gives the slot if the write takes its number into another scope, whose counter must continue
 * after it.
 */
function slotInOtherScope({ slot, storedSlot, computes }: NumberEdit): Slot | undefined {
  const mayDiffer = slot.sequence.scope.filter((readPath) => !isDocumentId(readPath));
  if (mayDiffer.length === 0 || (computes && mayDiffer.some(computes))) return undefined;
  const before: Slot = { ...storedSlot, state: 'numbered' };
  const after: Slot = { ...slot, state: 'numbered' };
  return isSameValue(scopeOf(before), scopeOf(after)) ? undefined : after;
}

/**
 * Accepts the caller's new value for a stored number. Numbering later reads `numberField` and
 * `periodField` from that value, as 7 and '2026' from '2026-7'.
 *
 * A value such as 'A-7' has no period to read, so the companion paths that the caller doesn't
 * change start from what is stored. If the write changes the date, `periodField` is emptied
 * instead, so that the new date decides the period.
 */
function takeCallersValue(edit: NumberEdit): Slot {
  const { slot, storedSlot } = edit;
  const { writtenPaths, date, periodPath } = slot.sequence;
  for (const companion of writtenPaths.slice(1).filter((other) => !givesOther(edit, other))) {
    edit.restore(companion, valueAt(storedSlot.container, companion.leaf));
    const hasNewDate =
      companion === periodPath &&
      givesDate(edit) &&
      !isSameValue(valueOfReadPath(slot, date!), valueOfReadPath(storedSlot, date!));
    if (hasNewDate) setValue(slot, undefined, companion.leaf);
  }
  return { ...slot, state: 'numbered', isEdited: true };
}
