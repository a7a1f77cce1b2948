/** Converts between moments in time and calendar days in a time zone. */
import { getOrCreate } from '../support/maps';

/** A calendar day, as zero-padded text. */
export interface Day {
  readonly year: string;
  readonly month: string;
  readonly day: string;
}

const formats = new Map<string, Intl.DateTimeFormat>();

/** Returns the zone's formatter. Making one is slow, so each is kept. */
function formatIn(timeZone: string): Intl.DateTimeFormat {
  const parts = { era: 'short', year: 'numeric', month: '2-digit', day: '2-digit' } as const;
  // Zone names ignore case, and `settings` may use any spelling. All spellings share one entry.
  return getOrCreate(
    formats,
    timeZone.toLowerCase(),
    () => new Intl.DateTimeFormat('en-US', { timeZone, ...parts }),
  );
}

/** Returns the standard spelling of a zone's name, or undefined if there is no such zone. */
export function canonicalZone(timeZone: string): string | undefined {
  try {
    return formatIn(timeZone).resolvedOptions().timeZone;
  } catch {
    return undefined;
  }
}

/**
 * Returns the day that it is in the zone at `date`. It is undefined for an invalid date, and
 * outside the years 1 to 9999.
 */
export function dayOf(date: Date, timeZone: string): Day | undefined {
  if (Number.isNaN(date.getTime())) return undefined;
  const [year, month, day] =
    timeZone === 'UTC'
      ? [date.getUTCFullYear(), date.getUTCMonth() + 1, date.getUTCDate()]
      : zonedParts(date, timeZone);
  if (year < 1 || year > 9999) return undefined;
  return { year: pad(year, 4), month: pad(month, 2), day: pad(day, 2) };
}

/** Returns some moment at which it is that day in the zone. */
export function momentOn({ year, month, day }: Day, timeZone: string): Date {
  const noon = new Date(`${year}-${month}-${day}T12:00Z`);
  // At noon UTC, only zones that are 12 hours or more ahead have reached the next day.
  return dayOf(noon, timeZone)?.day === day ? noon : new Date(noon.getTime() - 12 * 3_600_000);
}

/** Returns the year, month and day in the zone. Any year before 1 AD is given as 0. */
function zonedParts(date: Date, timeZone: string): number[] {
  const parts = Object.fromEntries(
    formatIn(timeZone)
      .formatToParts(date)
      .map(({ type, value }) => [type, value]),
  );
  return [parts.era === 'AD' ? parts.year : 0, parts.month, parts.day].map(Number);
}

export function pad(value: number, width: number): string {
  return String(value).padStart(width, '0');
}
