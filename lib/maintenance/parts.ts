import { periodAt, scopeFrom } from '../schema/counter-ids';
import type { Input } from '../schema/inputs';
import { collationOf, type Sequence } from '../schema/sequences';
import { scopeJson, type CounterId } from '../sequence/scope';
import { literal } from '../stored/expressions';
import { mayCountElsewhere } from '../stored/lacking-scope';
import { readingStages, seriesStages } from '../stored/reading';
import { inScopes, scopeIn } from '../stored/selections';
import type { Data } from '../support/data';
import { looseJson } from '../writes/upserts/filters';
import type { Filter } from './where';

/** Some of a sequence's documents, which a routine reads with one aggregation. */
export class Part {
  readonly #period?: string | null;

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
    const conditions = [
      ...(named.length > 0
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
    const isIn = (wanted: readonly unknown[]): boolean =>
      wanted.every((value, index) => value === undefined || spell(value) === spell(scope[index]));
    return (!this.#period || period === this.#period) && this.scopes.some(isIn);
  }

  /** Whether a document with these inputs would be numbered in this part. */
  holds(read: (input: Input) => unknown): boolean {
    const { sequence } = this;
    const period = this.#period ? periodAt(sequence, sequence.date && read(sequence.date)) : null;
    return this.has({ scope: scopeFrom(sequence, read), period });
  }
}

/** The parts that together hold what the filter selects. */
export async function* partsOf(sequence: Sequence, filter?: Filter): AsyncGenerator<Part> {
  yield new Part(sequence, [filter?.scope ?? sequence.scope.map(() => undefined)], filter?.date);
}
