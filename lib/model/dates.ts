/** Finds the calendar day and the period that a date falls in, in the sequence's time zone. */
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

/**
 * The period of a calendar day, such as '2026' or '2026-03', or null without `reset`.
 *
 * If the format shows the period, the result is what the value's date tokens will be read back as,
 * so that a value and its counter agree. For example, `{YY}` shows 2070 as '70', which is read back
 * as the period '1970'.
 */
export function periodOn(sequence: Sequence, day: Day): string | null {
  const { template, reset, yearStart } = sequence.definition;
  if (!reset) return null;
  const shown =
    template && periodShown(template, reset, (token) => tokenText(token, day, yearStart));
  return shown ?? periodOfDay(day, reset, yearStart);
}

/**
 * An ISO date, or an ISO time with its zone. JavaScript reads other spellings in the zone of the
 * process, or with day and month in either order.
 */
const UNAMBIGUOUS_DATE = /^\d{4}-\d\d-\d\d(T[\d:.]+(Z|[+-]\d\d:?\d\d))?$/;

/**
 * Reads a date that a caller or a document gives. A blank means now, and anything unclear is
 * refused.
 */
export function dayFrom(
  { name, date: datePath, definition }: Sequence,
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
    `"${datePath?.name ?? 'date'}" is ${show(given)}. Use a Date in the years 1 to 9999, or ISO text with its zone.`,
  );
}

/**
 * The period of a date in a stored document. Old data may hold anything, so this never refuses: a
 * missing or unreadable date counts as now.
 */
export function periodOfStored(sequence: Sequence, stored: unknown): string | null {
  const { reset, timeZone } = sequence.definition;
  if (!reset) return null;
  // A time without a zone is read as UTC, wherever this process runs.
  const given = typeof stored === 'string' ? stored.replace(/[T ][\d:.]+$/, '$&Z') : stored;
  const date = new Date(typeof given === 'string' ? given : Number(given ?? NaN));
  return periodOn(sequence, dayOf(date, timeZone) ?? dayOf(new Date(), timeZone)!);
}
