/** `format` and `reset`: the date picks the counter, and the value shows the date and the scope. */
import { sequenceError } from '../errors';
import { dayFrom, periodOn } from '../model/dates';
import type { Sequence } from '../model/sequence';
import { requirementOf } from '../seams/schemas';
import { show } from '../support/rules';
import { partsOf } from '../values/format';
import { scopeText, type DatedCounterId } from '../values/scope';

/** The counter for a new value of this date, and the day that the value shows. Without a date, the current time is used. */
export function idAt(sequence: Sequence, scope: readonly unknown[], date: unknown): DatedCounterId {
  const { template, formatter, reset } = sequence.definition;
  for (const part of template ? partsOf(template) : [])
    if (part.kind === 'scope') requireShowable(sequence, part.index, scope[part.index]);
  if (!reset && !formatter && !template?.dateTokens.length) return { scope, period: null };
  const dated = dayFrom(sequence, date);
  return { scope, date: dated.date, day: dated.day, period: periodOn(sequence, dated.day) };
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
