/**
 * Finds duplicates and lookalikes, for `audit` and `repair`. A duplicate is a value that is stored
 * twice in a scope. Lookalikes are different values with one number, such as 'INV/1' and 'INV-1'.
 *
 * Keeping every value in memory would cost too much, so there are two passes. The first, `add`,
 * keeps only a 64-bit fingerprint of each row. The second, `suspects`, reads the collection again
 * and yields the few rows whose fingerprint was repeated. Two different values can have one
 * fingerprint, so each suspect comes with exact keys for the caller to compare.
 */
import { hash } from 'node:crypto';
import { collationOf, type Sequence } from '../model/sequence';
import { NumberSet } from '../scan/number-set';
import type { Row } from '../scan/rows';
import type { KnownCounter } from '../scan/scopes';
import type { Data } from '../support/data';
import { getOrCreate, RecentMap } from '../support/maps';
import { render } from '../values/format';
import { asPeriod } from '../values/period';
import { scopeJson } from '../values/scope';
import { isBlank, repeatsBetweenPeriods } from '../values/values';
import type { FilteredScan } from './filtered-scan';

/**
 * Identifies a value or a number within a counter. Most keys have an empty `text`, and many differ
 * only in `number`.
 */
interface Key {
  readonly counter: KnownCounter;
  readonly text: string;
  readonly number?: bigint;
}

/** A row that may be a duplicate or a lookalike of another. */
export interface Suspect {
  readonly row: Row;
  /** Rows with the same `valueKey` are duplicates. */
  readonly valueKey: string;
  /** Rows with the same `numberKey` and another `valueKey` are lookalikes. */
  readonly numberKey?: string;
}

export class Duplicates {
  readonly #repeats = new Repeats();
  readonly #repeatsByPeriod = new Map<Sequence, boolean>();
  /** The unique index compares text by the schema's collation. */
  readonly #ignoresCase: boolean;

  constructor(private readonly filteredScan: FilteredScan) {
    const { strength = 3, caseLevel } = collationOf(filteredScan.sequence) ?? {};
    this.#ignoresCase = strength < 3 && !caseLevel;
  }

  add(row: Row): void {
    if (isBlank(row.stored.value)) return;
    this.#repeats.add(this.#keyOfValue(row), keyOfNumber(row));
  }

  /**
   * Yields at least the rows that share their value or number with another. If no row does, it
   * reads nothing.
   */
  async *suspects(projection?: Data): AsyncGenerator<Suspect> {
    if (this.#repeats.count() === 0) return;
    for await (const rows of this.filteredScan.rows({ projection })) {
      for (const row of rows) {
        if (isBlank(row.stored.value) || !this.filteredScan.selectsRow(row)) continue;
        const value = this.#keyOfValue(row);
        const number = keyOfNumber(row);
        const isRepeated = this.#repeats.has(value) || (number && this.#repeats.has(number));
        if (!isRepeated) continue;
        const { stored, source } = row;
        const format = value.number === undefined ? '' : source.definition.template?.text;
        // A document that the index allows to repeat a value gets a key of its own.
        const ownId = stored.mayRepeat ? scopeJson(stored._id) : '';
        yield {
          row,
          valueKey: `${keyAsText(value)} ${format} ${ownId}`,
          numberKey: number && keyAsText(number),
        };
      }
    }
  }

  /**
   * Returns a key that two rows share if they are duplicates.
   *
   * A value in the exact format is identified by its counter, its number and any part of its date
   * that the period doesn't give. So '42' and '0042' are one value, while '2026-03-7' and
   * '2026-04-7' are two, even under a yearly reset. Any other value, such as 'INV/42' under the
   * format 'INV-{seq}' or one from a `formatter`, is identified by its whole text.
   *
   * The key has the scope as the document stores it, and not one that is inferred from the value,
   * because the unique index sees only what is stored.
   */
  #keyOfValue(row: Row): Key {
    const { stored, source, reading, number } = row;
    const { definition } = source;
    // Earlier settings may have repeated a value that shows no period, so `periodField` keeps such
    // values apart.
    const storedPeriod =
      definition.settings && !reading?.period ? asPeriod(stored.periodField) : undefined;
    const repeatsEachPeriod = getOrCreate(this.#repeatsByPeriod, source, () =>
      repeatsBetweenPeriods(definition),
    );
    const isText =
      definition.formatter ||
      number === undefined ||
      (row.isLoose && !this.#isExactButForCase(row));
    // Equal text is a duplicate in any period, unless only `periodField` tells the periods apart.
    let period: string | null | undefined = row.period;
    if (repeatsEachPeriod) period = storedPeriod ?? row.period;
    else if (isText) period = storedPeriod;
    const counter = row.storedScope.counterIn(period ?? null);
    if (isText) return { counter, text: this.#fold(scopeJson(stored.value)) };
    return { counter, text: reading?.otherDates ?? '', number };
  }

  /**
   * Whether the value differs from the exact format only in its case, which the collation ignores.
   */
  #isExactButForCase({ source: { definition }, reading, stored }: Row): boolean {
    const { template, scope } = definition;
    if (!this.#ignoresCase || !template || !reading) return false;
    if (!template.dateTokens.every((token) => reading.dates?.[token])) return false;
    const shown = scope.map((_, index) => reading.shown?.[index] ?? '');
    const exact = render(template, reading.number, shown, undefined, reading.dates);
    return this.#fold(exact) === this.#fold(String(stored.value));
  }

  #fold(text: string): string {
    return this.#ignoresCase ? text.toLowerCase() : text;
  }
}

/**
 * Returns a key that is equal for one number of one counter, however it is written. A value with
 * more after its number keeps its text, because `SI-0031-1` is not a second `SI-0031`.
 */
function keyOfNumber({ scope, issuedIn, reading, number, stored }: Row): Key | undefined {
  if (number === undefined) return undefined;
  const rest = reading?.isPartial ? scopeJson(stored.value) : '';
  return { counter: scope.counterIn(issuedIn), text: (reading?.otherDates ?? '') + rest, number };
}

function keyAsText({ counter, text, number }: Key): string {
  return `${counter.serial} ${number} ${text}`;
}

/**
 * This is 2^64 divided by the golden ratio. Its multiples spread evenly over the int64s, which
 * keeps the fingerprints of different counters far apart.
 */
const GOLDEN_RATIO = 0x9e3779b97f4a7c15n;

/**
 * Finds the keys that are added twice, and on rare occasions one that is not. A counter's numbers
 * get consecutive fingerprints, so that a `NumberSet` holds them as one run.
 */
class Repeats {
  readonly #repeated = new Set<bigint>();
  readonly #seen = new NumberSet((fingerprint) => this.#repeated.add(fingerprint));
  readonly #hashes = new RecentMap<string, bigint>(10_000);

  /**
   * Adds the keys of one row's value and number. The two are usually equal, and are then added only
   * once, so that the row doesn't count as a repeat of itself.
   */
  add(key: Key, other?: Key): void {
    const first = this.#fingerprintOf(key);
    const second = other && this.#fingerprintOf(other);
    this.#seen.add(first);
    if (second !== undefined && second !== first) this.#seen.add(second);
  }

  count(): number {
    this.#seen.settle();
    return this.#repeated.size;
  }

  has(key: Key): boolean {
    return this.#repeated.has(this.#fingerprintOf(key));
  }

  #fingerprintOf({ counter, text, number }: Key): bigint {
    const hashed = (): bigint => hash('sha256', text, 'buffer').readBigInt64LE();
    let offset = number ?? hashed();
    // Text beside a number is usually a date that many rows share, so its hash is cached.
    if (number !== undefined && text) offset += getOrCreate(this.#hashes, text, hashed);
    return BigInt.asIntN(64, BigInt(counter.serial) * GOLDEN_RATIO + offset);
  }
}
