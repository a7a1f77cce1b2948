/**
 * The second step of numbering: works out what a slot asks of which counter. An empty slot asks for
 * one number. A slot with a kept value asks the counter to continue after it.
 */
import type { CounterRequest } from '../counter/counter';
import { sequenceError } from '../errors';
import type { WriteContext } from '../model/context';
import { periodAt } from '../model/dates';
import type { Sequence } from '../model/sequence';
import { valueAt } from '../support/paths';
import { show } from '../support/rules';
import { asPeriod } from '../values/period';
import { isSameValue, type DatedCounterId } from '../values/scope';
import { lastCovering } from '../values/steps';
import {
  checkedAgainstFields,
  isBlank,
  readValue,
  scopeTexts,
  showsOtherScope,
  toValue,
  wholeNumberIn,
} from '../values/values';
import { assignmentOf } from './assignments';
import { idAt, scopeOf } from './counter-id';
import { formatDocumentOf } from './format-document';
import { type Assignment } from './record';
import { valueOfReadPath, isEdited, valueIn, type Slot } from './slot';
import { findTarget, type PickId, type Target } from './target';

/** One slot's request. `count` is 1 if it draws a number, and otherwise 0. */
export interface SlotRequest extends CounterRequest {
  readonly slot: Slot;
  readonly target: Target;
  /** The time that stands in for the date of a document that has none. */
  readonly at: number;
  readonly isKept: boolean;
  /** The number of a kept value, if it can be read. */
  readonly kept?: bigint;
  /** The slot's earlier assignment, if that is from the same counter and so is used again. */
  readonly reused?: Assignment;
}

/** Finds the slot's counter, and says what to ask of it. No number is drawn yet. */
export async function requestFor(
  slot: Slot,
  action: 'generate' | 'keep',
  context: WriteContext,
  now: number,
): Promise<SlotRequest> {
  const { sequence } = slot;
  const earlier = assignmentOf(slot);
  const at = earlier?.at ?? now;
  const scope = scopeOf(slot);
  const date = dateIn(slot, at);
  const isKept = action === 'keep';
  let kept: bigint | undefined;
  // A scope's settings may change the format, so a kept value is read only once they are known.
  const pick: PickId = (sequenceInScope) => {
    if (!isKept) return idAt(sequenceInScope, scope, date);
    const { number, period } = readKept(slot, sequenceInScope, scope, date);
    kept = number;
    return { scope, period };
  };
  const target = await findTarget(sequence, scope, pick, slot.root.context ?? context);
  const { counter } = target;
  const reused = earlier?.counter.key === counter.key ? earlier : undefined;
  // No counter can repeat a kept value that has no readable number, so such a value asks nothing.
  const atLeast =
    kept === undefined || reused
      ? undefined
      : lastCovering(counter.sequence.definition.steps, kept);
  return {
    slot,
    target,
    counter,
    count: isKept || reused ? 0 : 1,
    atLeast,
    at,
    isKept,
    kept,
    reused,
  };
}

/**
 * Whether two slots that each need a new number are sure to get it from the same counter, for the
 * same date.
 */
export function asksTheSame(one: Slot, other: Slot): boolean {
  const { sequence, root, date } = one;
  if (other.sequence !== sequence || other.root.context !== root.context || other.date !== date)
    return false;
  if (assignmentOf(one) || assignmentOf(other)) return false;
  return sequence.readPaths.every((readPath) => {
    const value = valueOfReadPath(one, readPath);
    // A missing scope is filled in as the request is made, which each document needs for itself.
    return value !== undefined && value !== null && value === valueOfReadPath(other, readPath);
  });
}

/**
 * Copies a request for another slot. It runs for each document of a bulk insert, so it lists the
 * fields, which is faster than a spread.
 */
export function sameRequestFor(slot: Slot, first: SlotRequest): SlotRequest {
  if (slot === first.slot) return first;
  const { target, counter, count, atLeast, at, isKept, kept, reused } = first;
  return { slot, target, counter, count, atLeast, at, isKept, kept, reused };
}

function dateIn(slot: Slot, clock: number): unknown {
  const given = slot.date ?? (slot.sequence.date && valueOfReadPath(slot, slot.sequence.date));
  return given === undefined || isBlank(given) ? clock : given;
}

/**
 * Reads the number and the period of a kept value. For example, '2026-50' gives 50 and '2026' under
 * the format `'{YYYY}-{seq}'` with a yearly reset. What the value itself doesn't show comes from
 * `numberField`, `periodField` and the date.
 *
 * If the value and `numberField` have different numbers, the value wins under a format string.
 * Under a `format` function, which may scramble the digits, `numberField` wins, unless this write
 * has edited the value and `numberField` no longer gives that text.
 */
function readKept(
  slot: Slot,
  sequence: Sequence,
  scope: readonly unknown[],
  date: unknown,
): { number?: bigint; period: string | null } {
  const { container, state } = slot;
  const { definition, numberPath, periodPath } = sequence;
  const numberInField = numberPath && wholeNumberIn(valueAt(container, numberPath.leaf));
  const periodInField =
    definition.reset &&
    asPeriod(periodPath && valueAt(container, periodPath.leaf), definition.reset);
  const readFromText = readValue(definition, valueIn(slot), scopeTexts(scope));
  // A write that changes the text may have left the old number in `numberField`.
  const isFieldStale =
    readFromText &&
    numberInField !== undefined &&
    definition.formatter &&
    isEdited(slot) &&
    textFor(slot, sequence, numberInField, idAt(sequence, scope, date)) !== valueIn(slot);
  const reading = isFieldStale
    ? readFromText
    : checkedAgainstFields(definition, readFromText, numberInField, periodInField);
  const number = reading?.number ?? numberInField;
  if (number === undefined && numberPath && state !== 'numbered') {
    const problem = `no number can be read from ${show(valueIn(slot))}. Give "${numberPath.path}" too, or add that format to "alsoRead".`;
    throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
  }
  // A value that shows another scope moves no counter. For example, the counter of the scope 'API'
  // could never write 'WEB-50', so it need not continue after 50.
  if (!reading && showsOtherScope(definition, valueIn(slot))) return { period: null };
  if (number === undefined || !definition.reset) return { number, period: null };
  return { number, period: reading?.period ?? periodInField ?? periodAt(sequence, date) };
}

/** Whether the slot's scope and date still give the counter and the value that it was assigned. */
export function stillHolds({ slot, target, number, value, at }: Assignment): boolean {
  const { sequence, id } = target;
  const scope = scopeOf(slot);
  if (!scope.every((part, index) => isSameValue(part, id.scope[index]))) return false;
  const date = dateIn(slot, at);
  if (number === undefined) return readKept(slot, sequence, scope, date).period === id.period;
  const now = idAt(sequence, scope, date);
  if (now.period !== id.period) return false;
  // The value is formatted again only if the date has changed. A `format` function may read other
  // paths, and an edit of those must not make the number count as out of date.
  const hasSameDate = now.date?.getTime() === id.date?.getTime();
  return hasSameDate || textFor(slot, sequence, number, now) === value;
}

function textFor(slot: Slot, sequence: Sequence, number: bigint, id: DatedCounterId): unknown {
  return toValue(sequence.definition, number, id, () => formatDocumentOf(slot));
}
