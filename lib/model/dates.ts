import { types } from 'node:util';
import { sequenceError } from '../errors';
import { show } from '../support/rules';
import { dayOf, type Day } from '../values/calendar';
import { periodShown } from '../values/format';
import { periodOfDay, tokenText } from '../values/period';
import { isBlank } from '../values/values';
import type { Sequence } from './sequence';

/** The period of a date, or null without `reset`. */
export function periodAt(sequence: Sequence, date: unknown): string | null {
  return sequence.definition.reset ? periodOn(sequence, dayFrom(sequence, date).day) : null;
}

export function periodOn(
  { definition: { template, reset, yearStart } }: Sequence,
  day: Day,
): string | null {
  if (!reset) return null;
  return (
    (template && periodShown(template, reset, (token) => tokenText(token, day, yearStart))) ??
    periodOfDay(day, reset, yearStart)
  );
}

/** Other spellings are read in the process's own zone, or with day and month in either order. */
const UNAMBIGUOUS_DATE = /^\d{4}-\d\d-\d\d(T[\d:.]+(Z|[+-]\d\d:?\d\d))?$/;

export function dayFrom(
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

/** The period of a date as old data holds it. If it is missing or no date, the current time is used. */
export function periodOfStored(sequence: Sequence, stored: unknown): string | null {
  const { reset, timeZone } = sequence.definition;
  if (!reset) return null;
  // Without a zone it is UTC, wherever this process runs.
  const given = typeof stored === 'string' ? stored.replace(/[T ][\d:.]+$/, '$&Z') : stored;
  const date = new Date(typeof given === 'string' ? given : Number(given ?? NaN));
  return periodOn(sequence, dayOf(date, timeZone) ?? dayOf(new Date(), timeZone)!);
}
