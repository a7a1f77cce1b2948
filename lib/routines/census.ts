/** Which numbers each counter's documents hold, and so which are missing. For `audit` and `gaps`. */
import { hasIssuedNothing, lastOf, type StoredCounter } from '../counter/store';
import type { Sequence } from '../schema/sequences';
import { isPeriodOf } from '../sequence/period';
import { furthest, isPast, origin, type Steps } from '../sequence/steps';
import type { Row } from '../stored/rows';
import type { KnownCounter, KnownScope } from '../stored/scopes';
import { Tally, type Run } from '../stored/tally';
import { getOrCreate } from '../support/batches';
import { joined, numberAt, partsOutside, positionOf, positionsIn } from './positions';
import type { Survey } from './survey';

/** One counter's numbers. Where periods run together, those of all their counters. */
export interface Series {
  readonly id: KnownCounter;
  /** The positions of the stored numbers that lie on the sequence's steps. */
  readonly present: Tally;
  isSelected: boolean;
  /** Of those numbers. */
  lowest?: bigint;
  highest?: bigint;
  /** The highest by the exact format, in the scope as it is stored. */
  exact?: bigint;
  /** Of the numbers in its period that a counter of an earlier `reset` issued. */
  inherited?: Tally;
  /** Its counters. Several only where periods run together. */
  readonly counters: StoredCounter[];
  /** What its counter holds after the documents were read, and held before. */
  last?: bigint;
  lastBefore?: bigint;
}

/** Whether a counter's numbers are missing even if none is left. Subdocuments go with their parent. */
export function expectsDocuments(sequence: Sequence, stored: StoredCounter): boolean {
  const isUsed = stored.first !== undefined && !hasIssuedNothing(sequence, stored);
  return isUsed && sequence.containers.length === 0;
}

export class Census {
  /** With `settings`: all of a scope's numbers, and the scopes that have counted by another calendar. */
  readonly #byScope = new Map<KnownScope, Tally>();
  readonly #changedScopes = new Set<KnownScope>();
  readonly #all = new Map<KnownCounter, Series>();
  readonly #lastsBefore = new Map<string, bigint | undefined>();
  readonly #steps: Steps;

  private constructor(private readonly survey: Survey) {
    this.#steps = survey.sequence.definition.steps;
  }

  /** What is drawn from here on may be stored behind the cursor, and is not missing. */
  static async begin(survey: Survey): Promise<Census> {
    const census = new Census(survey);
    for await (const { key, last } of survey.storedCounters()) census.#lastsBefore.set(key, last);
    return census;
  }

  add(row: Row): void {
    const { number, scope } = row;
    if (number === undefined) return;
    const steps = this.#steps;
    const series = this.#seriesOf(scope.counterIn(row.issuedIn));
    series.isSelected ||= this.survey.selectsRow(row);
    if (!row.isLoose && scope === row.storedScope)
      series.exact = furthest(steps, number, series.exact);
    if ((number - steps.start) % steps.step !== 0n) return;
    const position = positionOf(steps, number);
    series.present.add(position);
    if (!this.survey.sequence.definition.settings) return;
    getOrCreate(this.#byScope, scope.first, () => new Tally()).add(position);
    if (row.issuedIn !== row.period)
      (this.#seriesOf(scope.counterIn(row.period)).inherited ??= new Tally()).add(position);
  }

  /** The selected series that have documents, and those of other counters where `alsoIf` says so. */
  async finish(alsoIf: (stored: StoredCounter) => boolean): Promise<Series[]> {
    const { survey } = this;
    for await (const { scope, period, stored } of survey.counters(alsoIf)) {
      const sequence = scope.sequence!;
      const id = scope.counterIn(period);
      const series = this.#seriesOf(id);
      const isCurrent = isPeriodOf(sequence.definition.reset, period);
      if (!isCurrent) this.#changedScopes.add(scope);
      series.isSelected ||= isCurrent && alsoIf(stored) && survey.selects(scope, id.period);
      if (!series.isSelected) continue;
      series.counters.push(stored);
      const before = this.#lastsBefore.get(stored.key);
      series.last = furthest(this.#steps, lastOf(sequence, stored), series.last);
      if (before !== undefined)
        series.lastBefore = furthest(this.#steps, before, series.lastBefore);
    }
    const selected = [...this.#all.values()].filter(({ isSelected }) => isSelected);
    for (const series of selected)
      [series.lowest, series.highest] =
        series.present.range()?.map((position) => numberAt(this.#steps, position)) ?? [];
    return selected;
  }

  /** The first number that should be stored. With `from`, a counter that took over from another `reset` begins where that left off. */
  startOf({ counters, lowest, inherited }: Series, from?: bigint): bigint | undefined {
    const steps = this.#steps;
    if (from === undefined) return earliest(steps, [lowest, ...counters.map(({ first }) => first)]);
    const position = inherited?.range()?.[1];
    if (position === undefined) return from;
    return furthest(steps, from, earliest(steps, [lowest, numberAt(steps, position + 1n)]));
  }

  /** The last number that should be stored: the counter's, unless it has moved meanwhile. */
  endOf({ last, lastBefore, highest, counters }: Series): bigint | undefined {
    if (last === undefined) return highest;
    if (last === lastBefore) return furthest(this.#steps, last, highest);
    const { first } = counters[0];
    return lastBefore ?? (first === undefined ? highest : first - this.#steps.step);
  }

  /** The runs of numbers, from `start` to `end`, that no document of the series holds. */
  *missing(series: Series, start?: bigint, end?: bigint): Generator<Run> {
    if (start === undefined || end === undefined) return;
    const steps = this.#steps;
    for (const hole of series.present.holesIn(positionsIn(steps, start, end))) {
      for (const [from, to] of this.#withoutOtherCalendars(series, hole))
        yield [numberAt(steps, from), numberAt(steps, to)];
    }
  }

  /**
   * A tenant counts 1 to 3 without reset, 4 and 5 by year, and then 6 without reset again. Neither
   * counter lacks what the other issued: the first has recorded that it skipped 4 and 5, and 1 to 3
   * lie before the second's `first`, where any document of the scope will do.
   */
  #withoutOtherCalendars({ id, counters, inherited, last }: Series, hole: Run): Run[] {
    if (!this.survey.sequence.definition.settings) return [hole];
    const steps = this.#steps;
    let runs = inherited ? [...inherited.holesIn(hole)] : [hole];
    for (const [from, to] of counters.flatMap(({ skipped }) => skipped))
      runs = runs.flatMap((run) => partsOutside(run, positionsIn(steps, from, to)));
    const inScope = this.#changedScopes.has(id.owner) && this.#byScope.get(id.owner);
    if (!inScope) return runs;
    const first =
      earliest(
        steps,
        counters.map((counter) => counter.first),
      ) ?? steps.start;
    const ownLast = (counters.length === 1 ? counters[0].issuedUpTo : undefined) ?? last;
    const own = positionsIn(steps, first, ownLast ?? origin(steps));
    return runs.flatMap((run) => {
      const inOwn: Run = [run[0] > own[0] ? run[0] : own[0], run[1] < own[1] ? run[1] : own[1]];
      const open = partsOutside(run, own).flatMap((part) => [...inScope.holesIn(part)]);
      return inOwn[0] > inOwn[1] ? open : joined([...open, inOwn]);
    });
  }

  #seriesOf(id: KnownCounter): Series {
    return getOrCreate(this.#all, id, () => ({
      id,
      present: new Tally(),
      isSelected: false,
      counters: [],
    }));
  }
}

function earliest(steps: Steps, numbers: readonly (bigint | undefined)[]): bigint | undefined {
  return numbers.reduce(
    (one, other) =>
      one === undefined || (other !== undefined && isPast(steps, one, other)) ? other : one,
    undefined,
  );
}
