/**
 * Turns one stored document or subdocument into a row, which says what number it holds and which
 * counter that number counts for.
 *
 * A value is read exactly if it has the sequence's format, and loosely if it only resembles it.
 * With '{tenant}-{YYYY}-{seq}' and a yearly reset, `{ no: 'north/2026/7' }` gives the number 7,
 * read loosely, in the period '2026'. The document has no tenant, so its `storedScope` is `[null]`.
 * Its `scope` is `['north']`, which is inferred from the value.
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
  /** Whether the application's partial index leaves it out, so that it may repeat a value. */
  readonly mayRepeat?: boolean;
}

/** Returns the key in `Stored` of each scope path, in the order of the scanned sequence. */
export function scopeKeysOf({ scope }: Sequence): string[] {
  return scope.map((_, index) => `scope${index}`);
}

/** What one stored document or subdocument means for the scanned sequence. */
export interface Row {
  readonly stored: Stored;
  /** The sequence that read it, which has its own model's options and its scope's settings. */
  readonly source: Sequence;
  /** Whether it belongs to another model that shares the series. */
  readonly isShared: boolean;
  /** The scope as the document stores it, with null for each path that it lacks. */
  readonly storedScope: KnownScope;
  /** The scope that it counts for. Together with `period`, this names its counter. */
  readonly scope: KnownScope;
  readonly period: string | null;
  /**
   * The period of the counter that issued it. This differs from `period` only if the scope's
   * `settings` had another `reset` at that time.
   */
  readonly issuedIn: string | null;
  /** Whether nothing in the document gives its period, so that `period` is the current one. */
  readonly isUndated: boolean;
  /**
   * What was parsed from the value. It is undefined if the value is unreadable, though
   * `numberField` may still give the number.
   */
  readonly reading?: Reading;
  readonly number?: bigint;
  /** Whether `number` comes from anything but the exact format. */
  readonly isLoose: boolean;
  /** Whether `scope` was taken from the value, because the document lacks a scope path. */
  readonly isInferred: boolean;
  /** The number in `numberField`. */
  readonly fieldNumber?: bigint;
  /** The period in `periodField`, or else `period`. */
  readonly fieldPeriod: string | null;
}

/** Whether the row has a value from which no number can be read. */
export function isUnreadable({ number, stored }: Row): boolean {
  return number === undefined && !isBlank(stored.value);
}

/**
 * Reads one model's documents. `scanned` is the sequence that the scan is for, with the settings of
 * the scopes to be read. `source` is that same sequence, or a sharer with those settings applied.
 */
export class RowReader {
  /** Where each of the model's scope paths stands in the scope of the scanned sequence. */
  readonly #order: readonly number[];
  readonly #hasFormat: boolean;

  constructor(
    private readonly source: Sequence,
    private readonly scanned: Sequence,
  ) {
    this.#order = source.scope.map(({ name }) => scanned.definition.scope.indexOf(name));
    this.#hasFormat = readableTemplates(source.definition).length > 0;
  }

  /**
   * Parses the document's value. `assumed` is a scope to try for the paths that the document lacks.
   */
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
    const ownTexts = source === this.scanned ? texts : this.#order.map((at) => texts[at]);
    return readValue(source.definition, value, ownTexts, lacking);
  }

  /**
   * Returns the scope that a document counts for. For a path that it lacks, that is what its value
   * shows, or else the path's constant default. A stored null doesn't take the default.
   */
  countedScope(stored: Stored, { values }: KnownScope, reading?: Reading, assumed?: Scope): Scope {
    return scopeKeysOf(this.scanned).map((key, at) => {
      const index = this.#order.indexOf(at);
      const readPath = this.source.scope[index];
      const shown = reading?.shown?.[index];
      if (values[at] !== null) return values[at];
      if (shown) return assumed ? assumed[at] : valueShown(readPath, shown);
      return key in stored ? null : (constantDefaultOf(readPath) ?? null);
    });
  }

  rowOf(stored: Stored, storedScope: KnownScope, scope: KnownScope, reading?: Reading): Row {
    const { source, scanned } = this;
    const { definition } = source;
    const { reset, formatter } = definition;
    const { value } = stored;
    // `numberField` is ignored if the value shows another scope. With '{project}-{seq}', an issue
    // that moved to the project 'API' may keep 'WEB-50'. The counter of 'API' could never write
    // that text, so it need not skip 50.
    const ignoresNumberField =
      !source.numberPath || isBlank(value) || (!reading && showsOtherScope(definition, value));
    const fieldNumber = ignoresNumberField ? undefined : wholeNumberIn(stored.numberField);
    const inField = reset && asPeriod(stored.periodField, reset);
    const period = reading?.period ?? inField ?? periodOfStored(source, stored.date);
    // A sequence with a mark goes by a scope's settings, whose `reset` may have changed. Any kind
    // of period in `periodField` names the counter that issued the number. The exception is
    // `hasLongerPeriods`: there, one counter spans several of the periods that `periodField` holds.
    const mayHaveOtherReset = scanned.mark && !scanned.hasLongerPeriods;
    const issuedIn = mayHaveOtherReset ? (asPeriod(stored.periodField) ?? period) : period;
    return {
      stored,
      source,
      isShared: source !== scanned,
      storedScope,
      scope,
      period,
      issuedIn,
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
