/** When two stored values are the same. `audit` and `repair` note each row, and then read the few that repeat again. */
import { hash } from 'node:crypto';
import { collationOf } from '../schema/sequences';
import { render } from '../sequence/format';
import { asPeriod } from '../sequence/period';
import { scopeJson } from '../sequence/scope';
import { isBlank, repeatsBetweenPeriods } from '../sequence/values';
import type { Sequence } from '../schema/sequences';
import type { Row } from '../stored/rows';
import { Tally } from '../stored/tally';
import { getOrCreate } from '../support/batches';
import type { Data } from '../support/data';
import { RecentMap } from '../support/recent-map';
import type { Survey } from './survey';

/** Rows with equal keys are the same. Many share the text, and differ in the number. */
type Key = readonly [text: string, number?: bigint];

/** A row that may be a second copy, with what makes it a duplicate and a lookalike of others. */
export interface Suspect {
  readonly row: Row;
  readonly value: string;
  readonly number?: string;
}

export class Duplicates {
  readonly #values = new Repeats();
  readonly #numbers = new Repeats();
  readonly #repeatsByPeriod = new Map<Sequence, boolean>();
  /** The unique index compares text by the schema's collation. */
  readonly #ignoresCase: boolean;

  constructor(private readonly survey: Survey) {
    const { strength = 3, caseLevel } = collationOf(survey.sequence) ?? {};
    this.#ignoresCase = strength < 3 && !caseLevel;
  }

  add(row: Row): void {
    if (isBlank(row.stored.value)) return;
    this.#values.add(this.#valueKey(row));
    if (row.number !== undefined) this.#numbers.add(numberKey(row));
  }

  /** At least the rows that have another's value or number. If none does, it reads nothing. */
  async *suspects(extra?: Data): AsyncGenerator<Suspect> {
    if (this.#values.count() + this.#numbers.count() === 0) return;
    for await (const rows of this.survey.rows({ extra })) {
      for (const row of rows) {
        if (isBlank(row.stored.value) || !this.survey.selectsRow(row)) continue;
        const value = this.#valueKey(row);
        const number = row.number === undefined ? undefined : numberKey(row);
        if (this.#values.has(value) || (number && this.#numbers.has(number)))
          yield { row, value: value.join(' '), number: number?.join(' ') };
      }
    }
  }

  /** '42' and '0042' are one value. The same number under two dates is two. Any other value equals only its own text. */
  #valueKey(row: Row): Key {
    const { stored, source, reading, number } = row;
    const { definition } = source;
    const owner = `${row.storedScope.first.serial} ${stored.mayRepeat ? scopeJson(stored._id) : ''}`;
    // Earlier settings may have repeated a value that shows no period.
    const apartIn =
      definition.settings && !reading?.period ? asPeriod(stored.periodField) : undefined;
    const repeats = getOrCreate(this.#repeatsByPeriod, source, () =>
      repeatsBetweenPeriods(definition),
    );
    const isText =
      definition.formatter || number === undefined || (row.isLoose && !this.#isExact(row));
    const period = repeats ? (apartIn ?? row.period) : isText ? apartIn : row.period;
    if (isText) return [`${owner} ${period} ${this.#fold(scopeJson(stored.value))}`];
    return [`${owner} ${period} ${reading?.otherDates} ${definition.template?.text}`, number];
  }

  /** Whether only its case, which the collation ignores, keeps the value from the exact format. */
  #isExact({ source: { definition }, reading, stored }: Row): boolean {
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

/** One number of one counter, however it is written. `SI-0031-1` is not a second `SI-0031`. */
function numberKey({ scope, issuedIn, reading, number, stored }: Row): Key {
  const rest = reading?.isPartial ? scopeJson(stored.value) : '';
  return [`${scope.first.serial} ${issuedIn} ${reading?.otherDates ?? ''} ${rest}`, number];
}

/** Finds the keys that are added twice, and rarely another. A key is its text's hash plus its number, so a series is one run. */
class Repeats {
  readonly #repeated = new Set<bigint>();
  readonly #tally = new Tally((fingerprint) => this.#repeated.add(fingerprint));
  readonly #hashes = new RecentMap<string, bigint>(10_000);

  add(key: Key): void {
    this.#tally.add(this.#fingerprintOf(key));
  }

  count(): number {
    this.#tally.settle();
    return this.#repeated.size;
  }

  has(key: Key): boolean {
    return this.#repeated.has(this.#fingerprintOf(key));
  }

  #fingerprintOf([text, number]: Key): bigint {
    const hashed = (): bigint => hash('sha256', text, 'buffer').readBigInt64LE();
    if (number === undefined) return hashed();
    return BigInt.asIntN(64, getOrCreate(this.#hashes, text, hashed) + number);
  }
}
