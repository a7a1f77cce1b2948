/**
 * Finds which of a scope's counters cover the same days, and so can write the same text.
 *
 * A scope has such counters after its `settings` have changed `reset`. For example, the counters of
 * `2026`, `2026-03` and `2026-03-31` all cover 31 March. `marks.ts` keeps them from repeating each
 * other's numbers. Periods are compared as text, since their names sort by date.
 */
import type { Data } from '../support/data';
import { pad } from '../values/calendar';
import { firstDayOf } from '../values/period';
import type { Counter } from './counter';

/**
 * Gives what all the keys of one scope begin with: the key without its period. A sequence with no
 * scope has `{}` only in keys that have a period, so that goes too.
 */
export function scopeKeyOf(key: string): string {
  return key.replace(/\|[\d-]+$/, '').replace(/\|\{\}$/, '');
}

/**
 * Gives one range of `_id` that has all of a scope's keys in it. '}' is the character after '|'.
 */
export function keyRangeOfScope(scopeKey: string): Data {
  return { $gte: scopeKey, $lt: `${scopeKey}}` };
}

/** Gives the period at the end of a key, or null if the key has none. */
export function periodOfKey(key: string): string | null {
  return /\}\|([\d-]+)$/.exec(key)?.[1] ?? null;
}

/** The days that one counter covers: those of its period, or all days if it has none. */
export class PeriodSpan {
  readonly #period: string | null;
  readonly #yearStart: string;
  readonly #scopeKey: string;

  constructor({ sequence, id, key }: Counter) {
    this.#period = id.period;
    this.#yearStart = sequence.definition.yearStart;
    this.#scopeKey = scopeKeyOf(key);
  }

  /** Gives a range of `_id` with all the counters whose periods it contains, and perhaps others. */
  keyRange(): Data {
    if (this.#period === null) return keyRangeOfScope(this.#scopeKey);
    const hasScope = this.#scopeKey.endsWith('}') && this.#scopeKey.includes('|');
    const prefix = hasScope ? `${this.#scopeKey}|` : `${this.#scopeKey}|{}|`;
    return { $gte: prefix + this.#period, $lt: prefix + this.#endOf(this.#period) };
  }

  /** Tells whether every day of that period lies in this span. */
  contains(period: string | null): boolean {
    if (this.#period === null) return true;
    if (period === null) return false;
    const firstDay = this.#firstDayOf(period);
    // A period with a longer name has fewer days.
    return (
      period.length >= this.#period.length &&
      firstDay >= this.#firstDayOf(this.#period) &&
      firstDay < this.#endOf(this.#period)
    );
  }

  /** Tells whether that period may share a day with this span, on whatever day its year begins. */
  mayOverlap(period: string | null): boolean {
    if (this.#period === null || period === null) return true;
    const [finer, coarser] = [period, this.#period].sort((a, b) => b.length - a.length);
    if (coarser.length > YEAR_LENGTH) return finer.startsWith(coarser);
    // A fiscal year reaches into the next calendar year. If both are years, either may do so.
    const yearsLater = Number(finer.slice(0, YEAR_LENGTH)) - Number(coarser);
    return yearsLater === 0 || yearsLater === 1 || (yearsLater === -1 && isYear(finer));
  }

  #firstDayOf(period: string): string {
    return Object.values(firstDayOf(period, this.#yearStart)).join('-');
  }

  /** Gives a text that sorts after every day of the period, and after no later day. */
  #endOf(period: string): string {
    if (isYear(period)) return `${pad(Number(period) + 1, YEAR_LENGTH)}-${this.#yearStart}`;
    // '~' sorts after the digits and the hyphen.
    return `${period}~`;
  }
}

const YEAR_LENGTH = 4;

function isYear(period: string): boolean {
  return period.length === YEAR_LENGTH;
}
