import { types } from 'node:util';
import { sequenceError } from '../errors';
import { requirementOf } from '../seams/schemas';
import { dayOf, type Day } from '../sequence/calendar';
import { partsOf, periodShown } from '../sequence/format';
import { periodOfDay, tokenText } from '../sequence/period';
import { scopeText, type DatedCounterId } from '../sequence/scope';
import { isBlank } from '../sequence/values';
import { show } from '../support/rules';
import { castScopeValue, type Input } from './inputs';
import type { Sequence } from './sequences';

export function scopeFrom(sequence: Sequence, read: (input: Input) => unknown): unknown[] {
  return sequence.scope.map((input) => castScopeValue(input, read(input)));
}

/** The counter that a new value comes from. If `date` is missing, the current time is used. */
export function counterIdFor(
  sequence: Sequence,
  scope: readonly unknown[],
  date: unknown,
): DatedCounterId {
  const { template, formatter, reset } = sequence.definition;
  for (const part of template ? partsOf(template) : [])
    if (part.kind === 'scope') requireShowable(sequence, part.index, scope[part.index]);
  if (!reset && !formatter && !template?.dateTokens.length) return { scope, period: null };
  const dated = dayFrom(sequence, date);
  return { scope, ...dated, period: periodOn(sequence, dated.day) };
}

/** The period of a date, or null without `reset`. */
export function periodAt(sequence: Sequence, date: unknown): string | null {
  return sequence.definition.reset ? periodOn(sequence, dayFrom(sequence, date).day) : null;
}

function periodOn(
  { definition: { template, reset, yearStart } }: Sequence,
  day: Day,
): string | null {
  if (!reset) return null;
  return (
    (template && periodShown(template, reset, (token) => tokenText(token, day, yearStart))) ??
    periodOfDay(day, reset, yearStart)
  );
}

function requireShowable(sequence: Sequence, index: number, value: unknown): void {
  const { name, type } = sequence.scope[index];
  // Lean inserts and upserts are not validated. A conditional `required` needs a document to ask.
  const isMissing =
    value === null && type?.isRequired && typeof requirementOf(type).condition !== 'function';
  if (!isMissing && scopeText(value) !== undefined) return;
  const problem = isMissing
    ? `the format shows "${name}", which is required and has no value. Give it one.`
    : `{${name}} can't show ${show(value)}. Use text, a number, a date or an id there.`;
  throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
}

/** Other spellings are read in the process's own zone, or with day and month in either order. */
const UNAMBIGUOUS_DATE = /^\d{4}-\d\d-\d\d(T[\d:.]+(Z|[+-]\d\d:?\d\d))?$/;

function dayFrom(
  { name, date: input, definition }: Sequence,
  given: unknown,
): { date: Date; day: Day } {
  const value = isBlank(given) ? Date.now() : given;
  const isReadable =
    types.isDate(value) ||
    typeof value === 'number' ||
    (typeof value === 'string' && UNAMBIGUOUS_DATE.test(value));
  const date = new Date(isReadable ? value : NaN);
  const day = dayOf(date, definition.timeZone);
  if (day) return { date, day };
  throw sequenceError(
    'INVALID_ARGUMENT',
    name,
    `"${input?.name ?? 'date'}" is ${show(given)}. Use a Date in the years 1 to 9999, or ISO text with its zone.`,
  );
}
