/**
 * Gives each scope and each counter that a scan meets one object, so that it can be the key of a
 * `Map`.
 *
 * One scope can be stored in several spellings. Spellings that the schema casts to one value, such
 * as 7 and '7', get the same `KnownScope`. Spellings that only a collation holds equal, such as
 * 'North' and 'north', get one each, and both have the same `canonical`.
 */
import { castScopeValue } from '../model/read-paths';
import { collationOf, type Sequence } from '../model/sequence';
import { mapConcurrently } from '../support/batches';
import { getOrCreate } from '../support/maps';
import { scopeJson, type CounterId } from '../values/scope';
import { scopeTexts } from '../values/values';
import { literal } from './expressions';

/** A value for each scope path. In a filter, undefined stands for any. */
export type Scope = readonly unknown[];

/** One object for each counter of a scan. */
export interface KnownCounter extends CounterId {
  readonly owner: KnownScope;
  /** A number that no other `KnownCounter` has. */
  readonly serial: number;
}

let lastSerial = 0;

/** One spelling of a scope. A scan may hold 100,000 of these, so each is kept small. */
export class KnownScope {
  /** The spelling that stands for all those that the collation holds equal to this one. */
  canonical: KnownScope = this;
  /**
   * The sequence that its counters belong to, with the scope's settings. It is undefined if the
   * scan doesn't want this scope, or if its settings are not valid.
   */
  sequence?: Sequence;
  #texts?: readonly string[];
  #latest?: KnownCounter;
  #byPeriod?: Map<string | null, KnownCounter>;

  constructor(readonly values: Scope) {}

  get texts(): readonly string[] {
    this.#texts ??= scopeTexts(this.values);
    return this.#texts;
  }

  /** Whether any scope path is missing or null. */
  get isLacking(): boolean {
    return this.values.includes(null);
  }

  /**
   * Returns the one object for this scope's counter in a period. Most scopes have a single period,
   * so the `Map` is only made for a second one.
   */
  counterIn(period: string | null): KnownCounter {
    const owner = this.canonical;
    const latest = owner.#latest;
    if (latest?.period === period) return latest;
    if (latest) {
      owner.#byPeriod ??= new Map();
      owner.#byPeriod.set(latest.period, latest);
    }
    let counter = owner.#byPeriod?.get(period);
    if (!counter) {
      lastSerial++;
      counter = { scope: owner.values, period, owner, serial: lastSerial };
    }
    owner.#latest = counter;
    return counter;
  }
}

/** How many scopes the server compares in one command. */
const COMPARED_AT_ONCE = 20_000;

/**
 * Returns a `Map` key for a scope. This runs for every document, so the usual scope of one number
 * or string avoids the cost of JSON.
 */
function keyOf(scope: Scope): string | number {
  const [only] = scope;
  if (scope.length === 1 && typeof only === 'number') return only;
  return scope.length === 1 && typeof only === 'string' ? `"${only}` : scopeJson(scope);
}

/**
 * The scopes that one scan has met. Only those that match `filter` get a `sequence`, and only their
 * documents give rows. The filter `['north', undefined]` matches each scope that begins with
 * 'north', and the empty filter matches all. `withSettings` returns the sequence with one scope's
 * settings applied, or undefined to leave that scope out.
 */
export class Scopes {
  /** Each scope, under the key of its stored values and under that of its cast values. */
  readonly #known = new Map<unknown, KnownScope>();
  /** The canonical scopes so far. Under a collation, each new spelling is compared with these. */
  readonly #canonicalScopes: KnownScope[] = [];
  /** The scopes that the filter selects and whose settings have not been loaded yet. */
  readonly #awaitingSettings = new Set<KnownScope>();

  constructor(
    readonly sequence: Sequence,
    private readonly filter: Scope = [],
    private readonly withSettings?: (scope: Scope) => Promise<Sequence | undefined>,
  ) {}

  find(stored: Scope): KnownScope | undefined {
    return this.#known.get(keyOf(stored));
  }

  /**
   * Returns the `KnownScope` for each of these stored scopes. It also loads the settings of each,
   * unless `needsSettings` returns false for its index.
   */
  async resolve(
    all: readonly Scope[],
    needsSettings: (index: number) => boolean = () => true,
  ): Promise<KnownScope[]> {
    const fresh: KnownScope[] = [];
    const scopes = all.map((stored) => this.find(stored) ?? this.#add(stored, fresh));
    if (fresh.length > 0) await this.#classify(fresh);
    const toLoad: KnownScope[] = [];
    scopes.forEach((scope, index) => {
      if (!needsSettings(index) || !this.#awaitingSettings.has(scope.canonical)) return;
      this.#awaitingSettings.delete(scope.canonical);
      toLoad.push(scope);
    });
    await mapConcurrently(toLoad, 16, async ({ canonical }) => {
      canonical.sequence = this.withSettings
        ? await this.withSettings(canonical.values)
        : this.sequence;
    });
    return scopes;
  }

  /** Registers a stored spelling. If its scope is new too, that is appended to `fresh`. */
  #add(stored: Scope, fresh: KnownScope[]): KnownScope {
    const values = this.sequence.scope.map((readPath, index) =>
      castScopeValue(readPath, stored[index]),
    );
    let scope = this.find(values);
    if (!scope) {
      scope = new KnownScope(values);
      fresh.push(scope);
    }
    this.#known.set(keyOf(values), scope);
    this.#known.set(keyOf(stored), scope);
    return scope;
  }

  /** Finds the canonical spelling of each new scope, and whether the filter selects it. */
  async #classify(fresh: readonly KnownScope[]): Promise<void> {
    const { sequence, filter } = this;
    const hasCollation = Boolean(collationOf(sequence));
    // These are the new scopes for which no earlier spelling has been found.
    let distinct = fresh;
    const earlier = hasCollation ? [...this.#canonicalScopes] : [];
    while (hasCollation && distinct.length > 0) {
      const compared = [...earlier.splice(0, COMPARED_AT_ONCE), ...distinct];
      const firsts = await firstEqualPositions(
        sequence,
        compared.map(({ values }) => values),
      );
      compared.forEach((scope, index) => {
        scope.canonical = compared[firsts[index]];
      });
      distinct = distinct.filter((scope) => scope.canonical === scope);
      if (earlier.length === 0) break;
    }
    // A scope may point to a new one for which a later round found an earlier spelling.
    for (const scope of fresh) scope.canonical = scope.canonical.canonical;

    // The filter is compared as the first scope, so each scope that equals it gets the position 0.
    const filteredPaths = (values: Scope): Scope =>
      values.filter((_, at) => filter[at] !== undefined);
    const positions = await firstEqualPositions(
      sequence,
      [filter, ...distinct.map(({ values }) => values)].map(filteredPaths),
    );
    distinct.forEach((scope, index) => {
      if (hasCollation) this.#canonicalScopes.push(scope);
      if (positions[index + 1] === 0) this.#awaitingSettings.add(scope);
    });
  }
}

/**
 * Returns, for each scope, the position of the first scope that equals it. Under a collation this
 * sends a command, because only the server can compare text in that way.
 */
async function firstEqualPositions(
  sequence: Sequence,
  scopes: readonly Scope[],
): Promise<number[]> {
  const seen = new Map<string, number>();
  const firsts = scopes.map((scope, index) => getOrCreate(seen, scopeJson(scope), () => index));
  const collation = collationOf(sequence);
  if (!collation || seen.size < 2) return firsts;
  // Values other than text are sent as binary data, which every collation compares exactly.
  const documents = scopes.map((scope, index) => ({
    index,
    scope: scope.map((value) =>
      typeof value === 'string' ? value : Buffer.from(scopeJson(value)),
    ),
  }));
  const groups = sequence.connection.db!.aggregate<{ indexes: unknown[] }>(
    [
      { $documents: literal(documents) },
      { $group: { _id: '$scope', indexes: { $push: '$index' } } },
      { $match: { 'indexes.1': { $exists: true } } },
    ],
    { collation },
  );
  for await (const { indexes } of groups) {
    const positions = indexes.map(Number).sort((a, b) => a - b);
    for (const index of positions) firsts[index] = positions[0];
  }
  return firsts;
}
