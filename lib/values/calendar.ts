import { getOrCreate } from '../support/maps';

/** A calendar day, as zero-padded text. */
export interface Day {
  readonly year: string;
  readonly month: string;
  readonly day: string;
}

const formats = new Map<string, Intl.DateTimeFormat>();

function formatIn(timeZone: string): Intl.DateTimeFormat {
  const parts = { era: 'short', year: 'numeric', month: '2-digit', day: '2-digit' } as const;
  // Zone names ignore case, and a tenant's settings may spell one in any.
  return getOrCreate(
    formats,
    timeZone.toLowerCase(),
    () => new Intl.DateTimeFormat('en-US', { timeZone, ...parts }),
  );
}

/** The zone's own spelling of its name, or undefined if there is no such zone. */
export function canonicalZone(timeZone: string): string | undefined {
  try {
    return formatIn(timeZone).resolvedOptions().timeZone;
  } catch {
    return undefined;
  }
}

/** The day that it is at `date` in the zone, or undefined outside the years 1 to 9999. */
export function dayOf(date: Date, timeZone: string): Day | undefined {
  if (Number.isNaN(date.getTime())) return undefined;
  const [year, month, day] =
    timeZone === 'UTC'
      ? [date.getUTCFullYear(), date.getUTCMonth() + 1, date.getUTCDate()]
      : zonedParts(date, timeZone);
  if (year < 1 || year > 9999) return undefined;
  return { year: pad(year, 4), month: pad(month, 2), day: pad(day, 2) };
}

/** A moment on that day in the zone. */
export function momentOn({ year, month, day }: Day, timeZone: string): Date {
  const noon = new Date(`${year}-${month}-${day}T12:00Z`);
  // Only zones 12 hours or more ahead of UTC are on another day at its noon.
  return dayOf(noon, timeZone)?.day === day ? noon : new Date(noon.getTime() - 12 * 3_600_000);
}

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
