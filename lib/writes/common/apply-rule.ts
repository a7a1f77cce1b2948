/** Applies `rule.ts` to a write of a document whose stored number has been read. */
import { sequenceError, type SequenceError } from '../../errors';
import type { WriteContext } from '../../model/context';
import type { Input, Output, Sequence } from '../../model/sequence';
import { scopeOf } from '../../numbering/counter-id';
import { isDue } from '../../numbering/decide';
import { editsNumber, explicitFor } from '../../numbering/explicit';
import { requestFor } from '../../numbering/request';
import { inputIn, setValue, valueIn, type Slot } from '../../numbering/slot';
import { castAsInQuery } from '../../seams/schemas';
import { valueAt } from '../../support/paths';
import { show } from '../../support/rules';
import { isSameValue } from '../../values/scope';
import { isBlank } from '../../values/values';
import { helperOutcomeOf, outcomeOf, type Given, type Rules } from './rule';

/** What a save, an update or a replacement would do to one stored number. */
export interface NumberEdit {
  /** As the write would leave it. */
  readonly slot: Slot;
  /** As it is stored, with a value. */
  readonly twin: Slot;
  /** The write unsets the field itself. */
  readonly isUnset: boolean;
  writes(output: Output): boolean;
  /** Whether the write gives this scope path or date a value, even the stored one. */
  gives(input: Input): boolean;
  /** Makes the write leave this path as it is stored. */
  restore(output: Output, stored: unknown): void;
}

/** Changes the write so that it follows the table. Gives the slot, if its counter has work to do. */
export async function applyTable(
  edit: NumberEdit,
  context: WriteContext,
): Promise<Slot | undefined> {
  const { slot, twin } = edit;
  const { sequence } = slot;
  const given = await givenBy(edit, context);
  const when = edit.isUnset && sequence.definition.when ? isDue(slot) : undefined;
  const outcome = outcomeOf(given, { ...rulesFor(sequence, context), when });
  if (outcome === 'refused') throw refusalOf(given, sequence, valueIn(slot));
  if (outcome === 'stays') return stay(edit, given, context);
  if (outcome === 'changes') return change(edit);
  for (const { leaf } of sequence.outputs) setValue(slot, undefined, leaf);
  return outcome === 'goes' ? undefined : { ...slot, state: 'draft', replaces: valueIn(twin) };
}

export function rulesFor(sequence: Sequence, context: WriteContext): Rules {
  return {
    explicit: explicitFor(sequence, context),
    isGapless: Boolean(sequence.definition.gapless),
    isImmutable: sequence.outputs[0].type.options.immutable === true,
  };
}

/** `value` is undefined where only the server knows it. */
export function refusalOf(given: Given, sequence: Sequence, value?: unknown): SequenceError {
  const { path } = sequence;
  const problem =
    given === 'move'
      ? `this write unsets "${path}" and changes the scope or the period, which would leave a gap`
      : given === 'another value'
        ? `this write gives "${path}" ${value === undefined ? 'another value' : `the value ${show(value)}`}`
        : `this write unsets "${path}"`;
  return editsNumber(sequence, problem);
}

export function helperRefusal({ name, path }: Sequence, helper: Output): SequenceError {
  return sequenceError(
    'EXPLICIT_VALUE',
    name,
    `this write gives "${helper.path}" another value, and that path changes only with "${path}". Nothing was written. ` +
      `Leave it out, or change both, as in doc.set({ '${path}': …, '${helper.path}': … }).save({ explicit: 'keep' }).`,
  );
}

async function givenBy(edit: NumberEdit, context: WriteContext): Promise<Given> {
  const { outputs, scope, date } = edit.slot.sequence;
  if (!edit.isUnset) return givesOther(edit, outputs[0]) ? 'another value' : 'nothing';
  const givesDate = date !== undefined && edit.gives(date) && !isBlank(inputIn(edit.slot, date));
  if (!givesDate && !scope.some((input) => edit.gives(input))) return 'unset alone';
  return (await hasOtherCounter(edit, givesDate, context)) ? 'move' : 'unset in place';
}

function givesOther({ slot, twin, writes }: NumberEdit, output: Output): boolean {
  const value = valueAt(slot.container, output.leaf);
  if (!writes(output) || isBlank(value)) return false;
  return !isStoredValue(output, value, valueAt(twin.container, output.leaf));
}

/** Mongoose loads a stored '42' as 42, and runs the path's setters on what a form sends back. */
export function isStoredValue({ type }: Output, value: unknown, stored: unknown): boolean {
  if (isSameValue(value, stored)) return true;
  try {
    return isSameValue(value, type.cast(stored)) || isSameValue(value, castAsInQuery(type, stored));
  } catch {
    // Mongoose can't load such a value, so no caller can have sent it back.
    return false;
  }
}

/** A new date is compared with the period that the number is of. Without one, only the scope counts. */
async function hasOtherCounter(
  { slot, twin }: NumberEdit,
  givesDate: boolean,
  context: WriteContext,
): Promise<boolean> {
  const date = givesDate ? undefined : new Date();
  const requestOf = (one: Slot, action: 'generate' | 'keep'): ReturnType<typeof requestFor> =>
    requestFor({ ...one, state: 'stored', date }, action, context, Date.now());
  const byValue = givesDate ? await requestOf(twin, 'keep') : undefined;
  const from = byValue?.atLeast === undefined ? await requestOf(twin, 'generate') : byValue;
  return from.counter.queueKey !== (await requestOf(slot, 'generate')).counter.queueKey;
}

/** Gives the slot if it is in another scope now, whose counter must not issue its number. */
function stay(edit: NumberEdit, given: Given, context: WriteContext): Slot | undefined {
  const { slot, twin } = edit;
  const { sequence } = slot;
  for (const [index, output] of sequence.outputs.entries()) {
    const stored = valueAt(twin.container, output.leaf);
    const outcome =
      index > 0 && given !== 'another value' && givesOther(edit, output)
        ? helperOutcomeOf(explicitFor(sequence, context), isBlank(stored))
        : 'stays';
    if (outcome === 'refused') throw helperRefusal(sequence, output);
    if (outcome === 'stays') edit.restore(output, stored);
  }
  if (!sequence.scope.some((input) => edit.gives(input))) return undefined;
  const [from, to] = [twin, slot].map((one): Slot => ({ ...one, state: 'stored' }));
  return isSameValue(scopeOf(from), scopeOf(to)) ? undefined : to;
}

/** The other two paths follow the new value. Where it doesn't show them, the write's date or the stored ones do. */
function change(edit: NumberEdit): Slot {
  const { slot, twin } = edit;
  const { outputs, date, periodPath } = slot.sequence;
  for (const helper of outputs.slice(1).filter((one) => !givesOther(edit, one))) {
    edit.restore(helper, valueAt(twin.container, helper.leaf));
    const hasNewDate =
      helper === periodPath &&
      date !== undefined &&
      edit.gives(date) &&
      !isBlank(inputIn(slot, date)) &&
      !isSameValue(inputIn(slot, date), inputIn(twin, date));
    if (hasNewDate) setValue(slot, undefined, helper.leaf);
  }
  return { ...slot, state: 'stored', isEdited: true };
}
