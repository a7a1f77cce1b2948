/**
 * What one stored document or subdocument means for a sequence. With `'{tenant}-{YYYY}-{seq}'` and a
 * yearly reset, `{ no: 'north/2026/7' }` gives the number 7, read loosely, in the period '2026'.
 * Its `storedScope` is `[null]`, and its `scope` is `['north']`, inferred from the value.
 */
import { periodOfStored } from '../model/dates';
import { constantDefaultOf } from '../model/read-paths';
import type { Sequence } from '../model/sequence';
import type { Data } from '../support/data';
import type { Reading } from '../values/format';
import { asPeriod } from '../values/period';
import {
  checkedAgainstFields,
  isBlank,
  readableTemplates,
  readValue,
  showsOtherScope,
  wholeNumberIn,
} from '../values/values';
import { lackingPattern, valueShown } from './lacking-scope';
import type { KnownScope, Scope } from './scopes';

/** The paths that a scan reads. A path that the document lacks is left out. */
export interface Stored extends Data {
  readonly _id: unknown;
  readonly value?: unknown;
  readonly numberField?: unknown;
  readonly periodField?: unknown;
  readonly date?: unknown;
  /** How many documents this stands for, where the server has grouped them. */
  readonly count?: unknown;
  /** The application's partial index allows it to repeat a value. */
  readonly mayRepeat?: boolean;
}

/** The key in `Stored` of each scope path, in the order of the scanned sequence. */
export function scopeKeysOf({ scope }: Sequence): string[] {
  return scope.map((_, index) => `scope${index}`);
}

export interface Row {
  readonly stored: Stored;
  /** How it was read: with its scope's settings, and by its own model's options. */
  readonly source: Sequence;
  /** It is of another model that shares the series. */
  readonly isShared: boolean;
  readonly storedScope: KnownScope;
  /** With `period`, the counter that it counts for. */
  readonly scope: KnownScope;
  readonly period: string | null;
  /** With `settings`, that may be a period of an earlier `reset`. */
  readonly issuedIn: string | null;
  /** Nothing stored gives `period`, so it is the current one. */
  readonly isUndated: boolean;
  /** Undefined if the value is unreadable, though `numberField` may still give the number. */
  readonly reading?: Reading;
  readonly number?: bigint;
  /** `number` is not from the exact format. */
  readonly isLoose: boolean;
  /** `scope` comes from the value. */
  readonly isInferred: boolean;
  /** What `numberField` and `periodField` say. */
  readonly fieldNumber?: bigint;
  readonly fieldPeriod: string | null;
}

export function isUnreadable({ number, stored }: Row): boolean {
  return number === undefined && !isBlank(stored.value);
}

/** Reads one model's documents, for the scopes that have the settings of `series`. */
export class Reader {
  /** Where each of the model's scope paths stands in the series' scope. */
  readonly #order: readonly number[];
  readonly #hasFormat: boolean;

  constructor(
    private readonly source: Sequence,
    private readonly series: Sequence,
  ) {
    this.#order = source.scope.map(({ name }) => series.definition.scope.indexOf(name));
    this.#hasFormat = readableTemplates(source.definition).length > 0;
  }

  /** `assumed` is the scope to try, for the paths that the document lacks. */
  read(stored: Stored, scope: KnownScope, assumed?: KnownScope): Reading | undefined {
    const { definition } = this.source;
    const reading = this.#readText(stored.value, scope, assumed);
    if (!reading || !definition.formatter) return reading;
    const period = definition.reset && asPeriod(stored.periodField, definition.reset);
    return checkedAgainstFields(definition, reading, wholeNumberIn(stored.numberField), period);
  }

  #readText(value: unknown, scope: KnownScope, assumed?: KnownScope): Reading | undefined {
    const { source } = this;
    if (!this.#hasFormat) return readValue(source.definition, value, []);
    const { values, texts } = scope;
    const lacking = scope.isLacking
      ? this.#order.map((at, index) =>
          values[at] === null ? lackingPattern(source.scope[index], assumed?.texts[at]) : undefined,
        )
      : undefined;
    const ownTexts = source === this.series ? texts : this.#order.map((at) => texts[at]);
    return readValue(source.definition, value, ownTexts, lacking);
  }

  /** The scope that a document counts for, where it lacks a path. */
  countedScope(stored: Stored, { values }: KnownScope, reading?: Reading, assumed?: Scope): Scope {
    return scopeKeysOf(this.series).map((key, at) => {
      const index = this.#order.indexOf(at);
      const [readPath, shown] = [this.source.scope[index], reading?.shown?.[index]];
      if (values[at] !== null) return values[at];
      if (shown) return assumed ? assumed[at] : valueShown(readPath, shown);
      return key in stored ? null : (constantDefaultOf(readPath) ?? null);
    });
  }

  rowOf(stored: Stored, storedScope: KnownScope, scope: KnownScope, reading?: Reading): Row {
    const { source, series } = this;
    const { definition } = source;
    const { reset, formatter } = definition;
    const { value } = stored;
    // 'WEB-50' doesn't count in the project API, whose counter could never write that text.
    const fieldNumber =
      !source.numberPath || isBlank(value) || (!reading && showsOtherScope(definition, value))
        ? undefined
        : wholeNumberIn(stored.numberField);
    const inField = reset && asPeriod(stored.periodField, reset);
    const period = reading?.period ?? inField ?? periodOfStored(source, stored.date);
    return {
      stored,
      source,
      isShared: source !== series,
      storedScope,
      scope,
      period,
      issuedIn: (series.mark && !series.isSeries ? asPeriod(stored.periodField) : null) ?? period,
      isUndated: period !== null && !source.date && !reading?.period && !inField,
      reading,
      number: reading?.number ?? fieldNumber,
      isLoose: reading ? reading.isLoose === true : !formatter,
      isInferred:
        scope !== storedScope &&
        this.#order.some((at, index) => storedScope.values[at] === null && reading?.shown?.[index]),
      fieldNumber,
      fieldPeriod: inField ?? period,
    };
  }
}
