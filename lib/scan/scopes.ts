/** The scopes that one scan meets. Each is one object, however it is stored, so that it can key a `Map`. */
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
  /** No other has the same. */
  readonly serial: number;
}

let counters = 0;

/** One spelling of a scope. A scan may hold 100,000 of these, so each is kept small. */
export class KnownScope {
  /** The spelling that stands for all that the collation holds equal. */
  canonical: KnownScope = this;
  /** The sequence that its counters belong to. Undefined if it is not wanted, or its settings are not valid. */
  sequence?: Sequence;
  #texts?: readonly string[];
  #latest?: KnownCounter;
  #byPeriod?: Map<string | null, KnownCounter>;

  constructor(readonly values: Scope) {}

  get texts(): readonly string[] {
    return (this.#texts ??= scopeTexts(this.values));
  }

  get isLacking(): boolean {
    return this.values.includes(null);
  }

  counterIn(period: string | null): KnownCounter {
    const owner = this.canonical;
    const latest = owner.#latest;
    if (latest?.period === period) return latest;
    if (latest) (owner.#byPeriod ??= new Map()).set(latest.period, latest);
    const known = owner.#byPeriod?.get(period);
    return (owner.#latest = known ?? { scope: owner.values, period, owner, serial: ++counters });
  }
}

/** How many scopes the server compares in one command. */
const COMPARED_AT_ONCE = 20_000;

/** Each document is looked up, and most have one scope path. */
function keyOf(scope: Scope): string | number {
  const [only] = scope;
  if (scope.length === 1 && typeof only === 'number') return only;
  return scope.length === 1 && typeof only === 'string' ? `"${only}` : scopeJson(scope);
}

export class Scopes {
  /** As stored and as cast. */
  readonly #known = new Map<unknown, KnownScope>();
  /** Under a collation, which new spellings are compared with. */
  readonly #firsts: KnownScope[] = [];
  /** Those that the filter selects, and whose settings have not been asked for. */
  readonly #unasked = new Set<KnownScope>();

  constructor(
    readonly sequence: Sequence,
    private readonly filter: Scope = [],
    private readonly withSettings?: (scope: Scope) => Promise<Sequence | undefined>,
  ) {}

  find(stored: Scope): KnownScope | undefined {
    return this.#known.get(keyOf(stored));
  }

  /** The scope of each of these, with its settings if `needsSettings` says so. */
  async resolve(
    all: readonly Scope[],
    needsSettings: (index: number) => boolean = () => true,
  ): Promise<KnownScope[]> {
    const fresh: KnownScope[] = [];
    const scopes = all.map((stored) => this.find(stored) ?? this.#add(stored, fresh));
    if (fresh.length > 0) await this.#classify(fresh);
    const open = scopes.filter(
      ({ canonical }, index) => needsSettings(index) && this.#unasked.delete(canonical),
    );
    await mapConcurrently(open, 16, async ({ canonical }) => {
      canonical.sequence = this.withSettings
        ? await this.withSettings(canonical.values)
        : this.sequence;
    });
    return scopes;
  }

  #add(stored: Scope, fresh: KnownScope[]): KnownScope {
    const values = this.sequence.scope.map((readPath, index) =>
      castScopeValue(readPath, stored[index]),
    );
    let scope = this.find(values);
    if (!scope) fresh.push((scope = new KnownScope(values)));
    this.#known.set(keyOf(values), scope).set(keyOf(stored), scope);
    return scope;
  }

  async #classify(fresh: readonly KnownScope[]): Promise<void> {
    const { sequence, filter } = this;
    let open = fresh;
    const rivals = collationOf(sequence) ? [...this.#firsts] : undefined;
    while (rivals && open.length > 0) {
      const compared = [...rivals.splice(0, COMPARED_AT_ONCE), ...open];
      const firsts = await firstsAmong(
        sequence,
        compared.map(({ values }) => values),
      );
      compared.forEach((scope, index) => (scope.canonical = compared[firsts[index]]));
      open = open.filter((scope) => scope.canonical === scope);
      if (rivals.length === 0) break;
    }
    for (const scope of fresh) scope.canonical = scope.canonical.canonical;
    const named = (values: Scope): Scope => values.filter((_, at) => filter[at] !== undefined);
    const likeFilter = await firstsAmong(
      sequence,
      [filter, ...open.map(({ values }) => values)].map(named),
    );
    open.forEach((scope, index) => {
      if (rivals) this.#firsts.push(scope);
      if (likeFilter[index + 1] === 0) this.#unasked.add(scope);
    });
  }
}

/** For each scope, the position of the first that equals it. Only the server can compare text under a collation. */
async function firstsAmong(sequence: Sequence, scopes: readonly Scope[]): Promise<number[]> {
  const seen = new Map<string, number>();
  const firsts = scopes.map((scope, index) => getOrCreate(seen, scopeJson(scope), () => index));
  const collation = collationOf(sequence);
  if (!collation || seen.size < 2) return firsts;
  // Binary data is compared exactly under any collation.
  const documents = scopes.map((scope, index) => ({
    index,
    scope: scope.map((one) => (typeof one === 'string' ? one : Buffer.from(scopeJson(one)))),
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
