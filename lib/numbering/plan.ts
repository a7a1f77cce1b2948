/** Stage 3: decides what each field asks of which counter. It is pure: no I/O, and no changes. */
import type { CounterRequest } from '../counter/counter';
import { counterOf } from '../counter/counter-of';
import { scopeFrom, counterIdFor, periodAt } from '../schema/counter-ids';
import type { DatedCounterId } from '../sequence/scope';
import { lastCovering } from '../sequence/steps';
import { isBlank, readValue, toValue } from '../sequence/values';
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
  const reading = readValue(sequence.definition, valueIn(field), scope);
  const counter = counterOf(sequence, {
    scope,
    period: reading ? (reading.period ?? periodAt(sequence, date)) : null,
  });
  const { key } = counter;
  if (earlier?.key === key) return { field, key, counter, count: 0, at, reused: earlier };
  // No counter issues a value that is unreadable, so that asks for nothing.
  const atLeast = reading && lastCovering(sequence.definition.steps, reading.number);
  return { field, key, counter, count: 0, atLeast, at };
}

/** Whether the field's scope and date still give the counter and the value that it was assigned. */
export function stillHolds(field: NumberedField, { number, value, at }: Assignment): boolean {
  const { reused, dated } = planField(field, number === undefined ? 'keep' : 'generate', at);
  if (!reused || !dated || number === undefined) return Boolean(reused);
  return toValue(field.sequence.definition, number, dated) === value;
}
