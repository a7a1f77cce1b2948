import type { Context } from '../core/numberer';
import { hasSettings, InvalidSettings, sequenceFor } from '../features/settings/variants';
import { periodAt } from '../schema/dates';
import { scopeFrom, type Input } from '../schema/inputs';
import { collationOf, collectionOf, type Sequence } from '../schema/sequences';
import { sharersOf } from '../schema/series';
import { guardedBy } from '../schema/unique-index';
import type { Untyped } from '../seams/types';
import { scopeJson, type CounterId } from '../sequence/scope';
import { literal } from '../stored/expressions';
import { mayCountElsewhere } from '../stored/lacking-scope';
import { counterIdFrom, readingStages, seriesStages, type Selection } from '../stored/reading';
import { inScopes, scopeIn } from '../stored/selections';
import { BATCH_SIZE, getOrCreate, inBatches, mapConcurrently } from '../support/batches';
import type { Data } from '../support/data';
import { looseJson } from '../writes/upserts/filters';
import { aggregateRows } from './rows';
import type { Filter } from './where';

/** Some of a sequence's documents, which a routine reads with one aggregation. */
export class ScopeGroup {
  readonly #period?: string | null;
  #spelt?: Set<string>;

  /** How its values are read. Periods that run together are one there. */
  readonly sequence: Sequence;

  /** `counted`: how its counters are kept. `scopes` have undefined for any value. */
  constructor(
    readonly counted: Sequence,
    private readonly scopes: readonly (readonly unknown[])[],
    date?: Date,
    byPeriod = false,
  ) {
    this.sequence = (!byPeriod && counted.series) || counted;
    this.#period =
      date && this.sequence.definition.reset ? periodAt(this.sequence, date) : undefined;
  }

  /** Selects at least its documents. */
  get match(): Data {
    return inScopes(this.sequence, this.scopes);
  }

  /** Its rows, as `seriesStages` gives them. Without `withShared`, those of other models are left out. */
  stages(withShared = true, extra?: Data): Data[] {
    const { sequence, scopes } = this;
    const isOne =
      scopes.length === 1 && !scopes[0].includes(undefined) && mayCountElsewhere(sequence);
    const select = (source: Sequence): Selection[] => {
      const own = scopes.map((scope) => scopeIn(source, sequence, scope));
      const [match, assumed] = [inScopes(source, own), isOne ? own[0] : undefined];
      const guarded = withShared ? guardedBy(source) : undefined;
      if (!guarded) return [{ match, extra, assumed }];
      return [
        { match: { $and: [match, guarded] }, extra, assumed },
        {
          match: { $and: [match, { $nor: [guarded] }] },
          extra: { ...extra, mayRepeat: literal(true) },
          assumed,
        },
      ];
    };
    const named = [...scopes[0].keys()].filter((index) => scopes[0][index] !== undefined);
    const wanted = literal(scopes.map((scope) => named.map((index) => scope[index])));
    const isMatchExact =
      named.length === 1 &&
      Object.keys(this.match).length === 1 &&
      sequence.containers.length === 0 &&
      !mayCountElsewhere(sequence);
    const conditions = [
      ...(named.length > 0 && !isMatchExact
        ? [{ $in: [named.map((index) => ({ $arrayElemAt: ['$scope', index] })), wanted] }]
        : []),
      ...(this.#period ? [{ $eq: ['$period', this.#period] }] : []),
    ];
    return [
      ...(withShared
        ? seriesStages(sequence, select)
        : readingStages(sequence, select(sequence)[0])),
      ...(conditions.length > 0 ? [{ $match: { $expr: { $and: conditions } } }] : []),
    ];
  }

  has({ scope, period }: CounterId): boolean {
    const spell = collationOf(this.sequence) ? looseJson : scopeJson;
    const named = (values: readonly unknown[]): string =>
      spell(values.filter((_, index) => this.scopes[0][index] !== undefined));
    this.#spelt ??= new Set(this.scopes.map(named));
    return (this.#period === undefined || period === this.#period) && this.#spelt.has(named(scope));
  }

  /** Whether a document with these inputs would be numbered in this group. */
  holds(read: (input: Input) => unknown): boolean {
    const { sequence } = this;
    const period = this.#period ? periodAt(sequence, sequence.date && read(sequence.date)) : null;
    return this.has({ scope: scopeFrom(sequence, read), period });
  }
}

export interface GroupingOptions {
  /** Adds scopes that may have no documents. */
  readonly more?: AsyncIterable<CounterId>;
  /** Keep periods apart even where they run together. */
  readonly byPeriod?: boolean;
  /** Without it, the error of the first such scope is thrown after all groups. */
  readonly onInvalid?: (scope: readonly unknown[], error: InvalidSettings) => void;
}

/** The groups that together hold what the filter selects. With `settings`, a group has scopes whose settings are equal. */
export async function* scopeGroupsOf(
  sequence: Sequence,
  filter?: Filter,
  { more, byPeriod, onInvalid }: GroupingOptions = {},
): AsyncGenerator<ScopeGroup> {
  const wanted = [filter?.scope ?? sequence.scope.map(() => undefined)];
  if (!hasSettings(sequence)) return yield new ScopeGroup(sequence, wanted, filter?.date);
  const waiting = new Map<Sequence, (readonly unknown[])[]>();
  let firstInvalid: InvalidSettings | undefined;
  for await (const scopes of inBatches(scopesIn(new ScopeGroup(sequence, wanted), more))) {
    const variants = await mapConcurrently(scopes, 16, (scope) =>
      variantOrError(sequence, scope, {}),
    );
    for (const [index, variant] of variants.entries()) {
      if (variant instanceof InvalidSettings) {
        firstInvalid ??= variant;
        onInvalid?.(scopes[index], variant);
      } else if (getOrCreate(waiting, variant, () => []).push(scopes[index]) === BATCH_SIZE) {
        yield new ScopeGroup(variant, waiting.get(variant)!, filter?.date, byPeriod);
        waiting.delete(variant);
      }
    }
  }
  for (const [variant, scopes] of waiting)
    yield new ScopeGroup(variant, scopes, filter?.date, byPeriod);
  if (firstInvalid && !onInvalid) throw firstInvalid;
}

/** One scope's bad settings must not stop a routine for the others. */
export function variantOrError(
  sequence: Sequence,
  scope: readonly unknown[],
  context: Context,
): Promise<Sequence | InvalidSettings> {
  return sequenceFor(sequence, scope, context).catch((error) =>
    error instanceof InvalidSettings ? error : Promise.reject(error),
  );
}

async function* scopesIn(
  whole: ScopeGroup,
  more?: AsyncIterable<CounterId>,
): AsyncGenerator<readonly unknown[]> {
  const { sequence } = whole;
  const seen = new Set<string>();
  const isNew = ({ scope }: CounterId): boolean =>
    whole.has({ scope, period: null }) &&
    !seen.has(scopeJson(scope)) &&
    Boolean(seen.add(scopeJson(scope)));
  for (const source of [sequence, ...sharersOf(sequence)]) {
    // Only the scope is wanted, so no value is parsed.
    const definition = {
      ...source.definition,
      template: undefined,
      formatter: undefined,
      alsoRead: [],
      reset: undefined,
    };
    const stages = readingStages(
      { ...source, definition, numberPath: undefined },
      { match: whole.match },
      sequence,
    );
    const documents = collectionOf({ ...source, connection: sequence.connection });
    for await (const { _id } of aggregateRows<Untyped>(
      sequence,
      [...stages, { $group: { _id: { scope: '$scope' } } }],
      {},
      documents,
    )) {
      const id = counterIdFrom(sequence, _id);
      if (isNew(id)) yield id.scope;
    }
  }
  for await (const id of more ?? []) if (isNew(id)) yield id.scope;
}
