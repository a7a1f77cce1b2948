import { types } from 'node:util';
import { sequenceError } from '../errors';
import { requirementOf } from '../seams/schemas';
import { dayOf, type Day } from '../sequence/calendar';
import { periodOf, tokenText } from '../sequence/format';
import { scopeText, type CounterId } from '../sequence/scope';
import { isBlank } from '../sequence/values';
import { show } from '../support/rules';
import { castScopeValue, type Input } from './inputs';
import type { Sequence } from './sequences';

/** The counter that a new value comes from, and the day that the value shows. */
export interface DatedCounterId extends CounterId {
  readonly day?: Day;
}

export function scopeFrom(sequence: Sequence, read: (input: Input) => unknown): unknown[] {
  return sequence.scope.map((input) => castScopeValue(input, read(input)));
}

/** If `date` is missing, the current time is used. */
export function counterIdFor(
  sequence: Sequence,
  scope: readonly unknown[],
  date: unknown,
): DatedCounterId {
  const { template, reset } = sequence.definition;
  if (!template) return { scope, period: null };
  for (const part of [...template.before, ...template.after]) {
    if (part.kind !== 'scope') continue;
    const [{ name, type }, value] = [sequence.scope[part.index], scope[part.index]];
    // Lean inserts and upserts are not validated. A conditional `required` needs a document to ask.
    const isMissing =
      value === null && type?.isRequired && typeof requirementOf(type).condition !== 'function';
    if (!isMissing && scopeText(value) !== undefined) continue;
    const problem = isMissing
      ? `the format shows "${name}", which is required and has no value. Give it one.`
      : `{${name}} can't show ${show(value)}. Use text, a number, a date or an id there.`;
    throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
  }
  if (template.dateTokens.length === 0) return { scope, period: null };
  const day = dayFrom(sequence, date);
  return { scope, day, period: periodOf(template, reset, (token) => tokenText(token, day)) };
}

/** Other spellings are read in the process's own zone, or with day and month in either order. */
const UNAMBIGUOUS_DATE = /^\d{4}-\d\d-\d\d(T[\d:.]+(Z|[+-]\d\d:?\d\d))?$/;

function dayFrom({ name, date, definition }: Sequence, given: unknown): Day {
  const value = isBlank(given) ? Date.now() : given;
  const readable =
    types.isDate(value) ||
    typeof value === 'number' ||
    (typeof value === 'string' && UNAMBIGUOUS_DATE.test(value));
  const day = readable && dayOf(new Date(value), definition.timeZone);
  if (day) return day;
  throw sequenceError(
    'INVALID_ARGUMENT',
    name,
    `"${date?.name ?? 'date'}" is ${show(given)}. Use a Date in the years 1 to 9999, or ISO text with its zone.`,
  );
}
