/**
 * Reads the stored values and the counters that a routine's filter selects.
 *
 * Rows and counters go through the same `Scopes`, so a routine can match them by identity. A scope
 * whose settings are not valid is noted and left out, so that one bad tenant doesn't stop the work
 * for all others.
 */
import { parseKey } from '../counter/key';
import type { StoredCounter } from '../counter/store';
import { periodAt } from '../model/dates';
import type { Sequence } from '../model/sequence';
import { applicationIndexFilterOf } from '../model/unique-index';
import { literal } from '../scan/expressions';
import { ShownScopes } from '../scan/lacking-scope';
import type { Row } from '../scan/rows';
import { scan, type ScanOptions } from '../scan/scan';
import { Scopes, type KnownCounter, type KnownScope, type Scope } from '../scan/scopes';
import { inScopes, scopeIn, type Selection } from '../scan/selections';
import { InvalidSettings, variantOrError } from '../settings/variants';
import { inBatches } from '../support/batches';
import type { Data } from '../support/data';
import { getOrCreate } from '../support/maps';
import { areSamePaths } from '../support/paths';
import type { Filter } from './arguments';
import { storedCountersIn } from './stored-counters';

/** How many `_id`s or other examples a report gives of each kind of finding. */
export const SAMPLE_SIZE = 10;

/** Adds an example to a report, unless it has enough of them. */
export function addSample<T>(samples: T[], found: T): void {
  if (samples.length < SAMPLE_SIZE) samples.push(found);
}

/** A stored counter, with the object that stands for it in the scan. */
export interface FoundCounter {
  readonly id: KnownCounter;
  readonly stored: StoredCounter;
}

/** The options of `rows`. `match` narrows the filter's documents further. */
type RowOptions = Partial<ScanOptions> & Pick<Selection, 'match' | 'projection'>;

/** The scan of one sequence under one filter. It can be read more than once. */
export class FilteredScan {
  readonly scopes: Scopes;
  /** The scopes whose settings are not valid. Their documents are left out. */
  readonly invalid: { scope: Scope; error: InvalidSettings }[] = [];
  readonly #filter: Filter;
  /** The period of the filter's date, under each scope's settings. */
  readonly #periods = new Map<Sequence, string | null>();

  constructor(
    readonly sequence: Sequence,
    filter?: Filter,
    readonly signal?: AbortSignal,
  ) {
    this.#filter = filter ?? { scope: sequence.scope.map(() => undefined) };
    this.scopes = new Scopes(sequence, this.#filter.scope, async (scope) => {
      const variant = await variantOrError(sequence, scope, {});
      if (!(variant instanceof InvalidSettings)) return variant;
      this.invalid.push({ scope, error: variant });
    });
  }

  /** Builds a query filter for at least the documents of the selected scopes. */
  matchIn(source: Sequence): Data {
    return inScopes(source, [scopeIn(source, this.sequence, this.#filter.scope)]);
  }

  /** Streams the rows of the selected scopes, in all periods. `selectsRow` applies the period. */
  async *rows({ match = {}, projection, ...options }: RowOptions = {}): AsyncGenerator<
    Iterable<Row>
  > {
    const { scope, session } = this.#filter;
    const select = (source: Sequence): Selection[] => {
      const own = [this.matchIn(source), source === this.sequence ? match : {}];
      const guarded = options.highestOnly ? undefined : applicationIndexFilterOf(source);
      if (!guarded) return [{ match: { $and: own }, projection }];
      // The application's partial index covers only some documents. The others are read apart and
      // marked, because they may repeat a value.
      const mayRepeat = { ...projection, mayRepeat: literal(true) };
      return [
        { match: { $and: [...own, guarded] }, projection },
        { match: { $and: own, $nor: [guarded] }, projection: mayRepeat },
      ];
    };
    // If the filter names one whole scope, a document that lacks a scope path is tried against it.
    // For example, `{ no: 'north-7' }` has no tenant, but counts for the tenant 'north'.
    const assumed = new ShownScopes(
      scope.includes(undefined) ? [] : await this.scopes.resolve([scope]),
    );
    yield* scan(this.scopes, {
      select,
      assumed,
      cursor: { signal: this.signal, session },
      ...options,
    });
  }

  /** Whether the filter selects this period of a scope. */
  selects({ canonical }: KnownScope, period: string | null): boolean {
    const { date, period: named } = this.#filter;
    if (named !== undefined) return period === named;
    const counted = canonical.sequence!;
    return !date || period === getOrCreate(this.#periods, counted, () => periodAt(counted, date));
  }

  /**
   * Whether the filter selects the row's period. A date is compared with the period that the row
   * counts for, and a named period with the one that issued it.
   */
  selectsRow(row: Row): boolean {
    return this.selects(row.scope, this.#filter.date ? row.period : row.issuedIn);
  }

  /**
   * Streams the stored counters in batches. They may include counters that the filter doesn't select.
   *
   * A counter's `id.owner.sequence` is the sequence with its scope's settings. It is set only if the
   * filter selects the scope and its settings were loaded and are valid. They are loaded already
   * for a scope that a row had. For any other, `alsoIf` decides whether to load them, because a
   * scope without documents may belong to a tenant that is gone.
   */
  async *counters(alsoIf: (stored: StoredCounter) => boolean): AsyncGenerator<FoundCounter[]> {
    const paths = this.sequence.definition.scope;
    for await (const batch of inBatches(storedCountersIn(this.sequence, this.#filter))) {
      this.signal?.throwIfAborted();
      // A counter from an earlier `scope` option has other paths, and is left out.
      const current = batch
        .map((stored) => ({ stored, ...nameIn(this.sequence, stored) }))
        .filter(({ scope }) => areSamePaths(Object.keys(scope), paths));
      const scopes = await this.scopes.resolve(
        current.map(({ scope }) => paths.map((path) => scope[path])),
        (index) => alsoIf(current[index].stored),
      );
      yield current.map(({ period, stored }, at) => ({ id: scopes[at].counterIn(period), stored }));
    }
  }

  /** Whether no scope was left out, by the filter or for invalid settings. */
  hasReadAllScopes(): boolean {
    return this.#filter.scope.every((value) => value === undefined) && this.invalid.length === 0;
  }

  throwIfInvalid(): void {
    if (this.invalid.length > 0) throw this.invalid[0].error;
  }
}

/** Reads a counter's scope and period back from its key. */
export function nameIn(
  { connection }: Sequence,
  { key }: StoredCounter,
): ReturnType<typeof parseKey> {
  const { EJSON } = connection.base.mongo.BSON;
  return parseKey(key, (json) => EJSON.deserialize(json, { relaxed: false }));
}
