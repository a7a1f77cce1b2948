/** Stage 3: decides what each field asks of which counter. It is pure: no I/O, and no changes. */
import type { CounterRequest } from '../counter/counter';
import { counterOf } from '../counter/counter-of';
import { sequenceError } from '../errors';
import { counterIdFor, periodAt, scopeFrom } from '../schema/counter-ids';
import { PERIOD_PATTERNS } from '../sequence/period';
import type { DatedCounterId } from '../sequence/scope';
import { lastCovering } from '../sequence/steps';
import { isBlank, readValue, toValue, wholeNumberIn } from '../sequence/values';
import { valueAt } from '../support/paths';
import { show } from '../support/rules';
import { assignmentOf, type Assignment } from './assignments';
import { inputIn, valueIn, type NumberedField } from './fields';

/** One field's request. `count` is 1 if it draws a number, and otherwise 0. */
export interface FieldPlan extends CounterRequest {
  readonly field: NumberedField;
  readonly key: string;
  /** The clock, for a document without a date. */
  readonly at: Date;
  /** What a generated value shows. Undefined for a kept one. */
  readonly dated?: DatedCounterId;
  /** The number of a kept value, for `numberField`. */
  readonly kept?: bigint;
  /** What the same counter did for this field before, which still stands. */
  readonly reused?: Assignment;
}

export function planField(field: NumberedField, action: 'generate' | 'keep', now: Date): FieldPlan {
  const { sequence } = field;
  const earlier = assignmentOf(field);
  const at = earlier?.at ?? now;
  const scope = scopeFrom(sequence, (input) => inputIn(field, input));
  const given = field.date ?? (sequence.date && inputIn(field, sequence.date));
  const date = isBlank(given) ? at : given;
  if (action === 'generate') {
    const dated = counterIdFor(sequence, scope, date);
    const counter = counterOf(sequence, dated);
    const reused = earlier?.key === counter.key ? earlier : undefined;
    return { field, key: counter.key, counter, count: reused ? 0 : 1, at, dated, reused };
  }
  const { number, period } = readKept(field, scope, date);
  const counter = counterOf(sequence, { scope, period });
  const plan = { field, key: counter.key, counter, count: 0, at, kept: number };
  if (earlier?.key === counter.key) return { ...plan, reused: earlier };
  // No counter issues a value that is unreadable, so that asks for nothing.
  return {
    ...plan,
    atLeast: number === undefined ? undefined : lastCovering(sequence.definition.steps, number),
  };
}

/** A kept value's number and period: from the value, or else from `numberField`, `periodField` and the date. */
function readKept(
  field: NumberedField,
  scope: readonly unknown[],
  date: unknown,
): { number?: bigint; period: string | null } {
  const { sequence, container, state } = field;
  const { definition, numberPath, periodPath } = sequence;
  const reading = readValue(definition, valueIn(field), scope);
  const inField = numberPath && wholeNumberIn(valueAt(container, numberPath.leaf));
  const number = reading?.number ?? inField;
  if (number === undefined && numberPath && state !== 'stored') {
    const problem = `no number can be read from ${show(valueIn(field))}. Give "${numberPath.path}" too, or add that format to "alsoRead".`;
    throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
  }
  if (number === undefined || !definition.reset) return { number, period: null };
  const given = periodPath && valueAt(container, periodPath.leaf);
  const isValid =
    typeof given === 'string' && new RegExp(PERIOD_PATTERNS[definition.reset]).test(given);
  return { number, period: reading?.period ?? (isValid ? given : periodAt(sequence, date)) };
}

/** Whether the field's scope and date still give the counter and the value that it was assigned. */
export function stillHolds(field: NumberedField, { number, value, at }: Assignment): boolean {
  const { reused, dated } = planField(field, number === undefined ? 'keep' : 'generate', at);
  if (!reused || !dated || number === undefined) return Boolean(reused);
  return toValue(field.sequence.definition, number, dated) === value;
}
