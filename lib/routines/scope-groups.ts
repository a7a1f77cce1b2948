import { periodAt, scopeFrom } from '../schema/counter-ids';
import type { Input } from '../schema/inputs';
import { collationOf, type Sequence } from '../schema/sequences';
import { hasSettings, sequenceFor } from '../schema/settings';
import type { Untyped } from '../seams/types';
import { scopeJson, type CounterId } from '../sequence/scope';
import { literal } from '../stored/expressions';
import { mayCountElsewhere } from '../stored/lacking-scope';
import { counterIdFrom, readingStages, seriesStages } from '../stored/reading';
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

  /** `scopes` have undefined for any value. */
  constructor(
    readonly sequence: Sequence,
    private readonly scopes: readonly (readonly unknown[])[],
    date?: Date,
  ) {
    this.#period = date && sequence.definition.reset ? periodAt(sequence, date) : undefined;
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
    const select = (
      source: Sequence,
    ): { match: Data; extra?: Data; assumed?: readonly unknown[] } => {
      const own = scopes.map((scope) => scopeIn(source, sequence, scope));
      return { match: inScopes(source, own), extra, assumed: isOne ? own[0] : undefined };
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
        ? seriesStages(sequence, (source) => [select(source)])
        : readingStages(sequence, select(sequence))),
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

  /** Whether a document with these inputs would be numbered in this part. */
  holds(read: (input: Input) => unknown): boolean {
    const { sequence } = this;
    const period = this.#period ? periodAt(sequence, sequence.date && read(sequence.date)) : null;
    return this.has({ scope: scopeFrom(sequence, read), period });
  }
}

/**
 * The parts that together hold what the filter selects. With `settings`, a part has scopes whose
 * settings are equal. `more` adds scopes that may have no documents.
 */
export async function* scopeGroupsOf(
  sequence: Sequence,
  filter?: Filter,
  more?: AsyncIterable<CounterId>,
): AsyncGenerator<ScopeGroup> {
  const whole = new ScopeGroup(
    sequence,
    [filter?.scope ?? sequence.scope.map(() => undefined)],
    hasSettings(sequence) ? undefined : filter?.date,
  );
  if (!hasSettings(sequence)) return yield whole;
  const waiting = new Map<Sequence, (readonly unknown[])[]>();
  for await (const scopes of inBatches(scopesIn(whole, more))) {
    const variants = await mapConcurrently(scopes, 16, (scope) => sequenceFor(sequence, scope));
    for (const [index, variant] of variants.entries()) {
      if (getOrCreate(waiting, variant, () => []).push(scopes[index]) < BATCH_SIZE) continue;
      yield new ScopeGroup(variant, waiting.get(variant)!, filter?.date);
      waiting.delete(variant);
    }
  }
  for (const [variant, scopes] of waiting) yield new ScopeGroup(variant, scopes, filter?.date);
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
  // Only the scope is wanted, so no value is parsed.
  const definition = {
    ...sequence.definition,
    template: undefined,
    formatter: undefined,
    alsoRead: [],
    reset: undefined,
  };
  const stages = readingStages(
    { ...sequence, definition, numberPath: undefined },
    { match: whole.match },
  );
  for await (const { _id } of aggregateRows<Untyped>(sequence, [
    ...stages,
    { $group: { _id: { scope: '$scope' } } },
  ])) {
    const id = counterIdFrom(sequence, _id);
    if (isNew(id)) yield id.scope;
  }
  for await (const id of more ?? []) if (isNew(id)) yield id.scope;
}
