/** Which of a scope's counters can write the same text. */
import type { Data } from '../support/data';
import { pad } from '../values/calendar';
import { firstDayOf } from '../values/period';
import type { Counter } from './counter';

/** What all the counter keys of a scope begin with. Without a scope, a key has `{}` only if it has a period too. */
export function scopeKeyOf(key: string): string {
  return key.replace(/\|[\d-]+$/, '').replace(/\|\{\}$/, '');
}

/** One range with all of a scope's keys. '}' is the character after '|'. */
export function keyRangeOfScope(scopeKey: string): Data {
  return { $gte: scopeKey, $lt: `${scopeKey}}` };
}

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

  /** Selects at least the counters that it holds. */
  keys(): Data {
    if (this.#period === null) return keyRangeOfScope(this.#scopeKey);
    const prefix =
      this.#scopeKey.endsWith('}') && this.#scopeKey.includes('|')
        ? `${this.#scopeKey}|`
        : `${this.#scopeKey}|{}|`;
    return { $gte: prefix + this.#period, $lt: prefix + this.#end(this.#period) };
  }

  /** Whether all of that period lies in it. */
  holds(period: string | null): boolean {
    if (this.#period === null || period === null) return this.#period === null;
    const first = this.#first(period);
    return (
      period.length >= this.#period.length &&
      first >= this.#first(this.#period) &&
      first < this.#end(this.#period)
    );
  }

  /** Whether that period, counted by any calendar, may share a day with it. */
  mayOverlap(period: string | null): boolean {
    if (this.#period === null || period === null) return true;
    const [shorter, longer] = [period, this.#period].sort((a, b) => b.length - a.length);
    // A fiscal year reaches into the next.
    if (longer.length > 4) return shorter.startsWith(longer);
    const distance = Number(shorter.slice(0, 4)) - Number(longer);
    return distance === 0 || distance === 1 || (distance === -1 && shorter.length === 4);
  }

  #first(period: string): string {
    return Object.values(firstDayOf(period, this.#yearStart)).join('-');
  }

  /** '~' sorts after all that a period can go on with. */
  #end(period: string): string {
    return period.length === 4 ? `${pad(Number(period) + 1, 4)}-${this.#yearStart}` : `${period}~`;
  }
}
