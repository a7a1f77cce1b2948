/** When two stored values are the same. `audit` and `repair` note each row, and then read the few that repeat again. */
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
import type { Survey } from './survey';

/** Rows with equal keys are the same. Most have no text, and many differ only in the number. */
interface Key {
  readonly counter: KnownCounter;
  readonly text: string;
  readonly number?: bigint;
}

/** A row that may be a second copy, with what makes it a duplicate and a lookalike of others. */
export interface Suspect {
  readonly row: Row;
  readonly value: string;
  readonly number?: string;
}

export class Duplicates {
  readonly #repeats = new Repeats();
  readonly #repeatsByPeriod = new Map<Sequence, boolean>();
  /** The unique index compares text by the schema's collation. */
  readonly #ignoresCase: boolean;

  constructor(private readonly survey: Survey) {
    const { strength = 3, caseLevel } = collationOf(survey.sequence) ?? {};
    this.#ignoresCase = strength < 3 && !caseLevel;
  }

  add(row: Row): void {
    if (isBlank(row.stored.value)) return;
    this.#repeats.add(this.#valueKey(row), numberKey(row));
  }

  /** At least the rows that have another's value or number. If none does, it reads nothing. */
  async *suspects(projection?: Data): AsyncGenerator<Suspect> {
    if (this.#repeats.count() === 0) return;
    for await (const rows of this.survey.rows({ projection })) {
      for (const row of rows) {
        if (isBlank(row.stored.value) || !this.survey.selectsRow(row)) continue;
        const [value, number] = [this.#valueKey(row), numberKey(row)];
        if (!this.#repeats.has(value) && !(number && this.#repeats.has(number))) continue;
        const { stored, source } = row;
        const format = value.number === undefined ? '' : source.definition.template?.text;
        const apart = stored.mayRepeat ? scopeJson(stored._id) : '';
        yield { row, value: `${spell(value)} ${format} ${apart}`, number: number && spell(number) };
      }
    }
  }

  /** '42' and '0042' are one value. The same number under two dates is two. Any other value equals only its own text. */
  #valueKey(row: Row): Key {
    const { stored, source, reading, number } = row;
    const { definition } = source;
    // Earlier settings may have repeated a value that shows no period.
    const apartIn =
      definition.settings && !reading?.period ? asPeriod(stored.periodField) : undefined;
    const repeats = getOrCreate(this.#repeatsByPeriod, source, () =>
      repeatsBetweenPeriods(definition),
    );
    const isText =
      definition.formatter || number === undefined || (row.isLoose && !this.#isExact(row));
    const period = repeats ? (apartIn ?? row.period) : isText ? apartIn : row.period;
    const counter = row.storedScope.counterIn(period ?? null);
    if (isText) return { counter, text: this.#fold(scopeJson(stored.value)) };
    return { counter, text: reading?.otherDates ?? '', number };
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
function numberKey({ scope, issuedIn, reading, number, stored }: Row): Key | undefined {
  if (number === undefined) return undefined;
  const rest = reading?.isPartial ? scopeJson(stored.value) : '';
  return { counter: scope.counterIn(issuedIn), text: (reading?.otherDates ?? '') + rest, number };
}

function spell({ counter, text, number }: Key): string {
  return `${counter.serial} ${number} ${text}`;
}

/** Its multiples lie evenly among the int64s. */
const GOLDEN_RATIO = 0x9e3779b97f4a7c15n;

/** Finds the keys that are added twice, and rarely another. A counter's numbers have consecutive fingerprints, so they are one run. */
class Repeats {
  readonly #repeated = new Set<bigint>();
  readonly #tally = new NumberSet((fingerprint) => this.#repeated.add(fingerprint));
  readonly #hashes = new RecentMap<string, bigint>(10_000);

  /** A row's two keys are usually the same, and that is no repeat. */
  add(key: Key, other?: Key): void {
    const [one, second] = [this.#fingerprintOf(key), other && this.#fingerprintOf(other)];
    this.#tally.add(one);
    if (second !== undefined && second !== one) this.#tally.add(second);
  }

  count(): number {
    this.#tally.settle();
    return this.#repeated.size;
  }

  has(key: Key): boolean {
    return this.#repeated.has(this.#fingerprintOf(key));
  }

  #fingerprintOf({ counter, text, number }: Key): bigint {
    const hashed = (): bigint => hash('sha256', text, 'buffer').readBigInt64LE();
    const own =
      number === undefined
        ? hashed()
        : number + (text ? getOrCreate(this.#hashes, text, hashed) : 0n);
    return BigInt.asIntN(64, BigInt(counter.serial) * GOLDEN_RATIO + own);
  }
}
