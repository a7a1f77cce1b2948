/**
 * Collects which numbers each counter's documents hold, so that `audit` and `gaps` can say which
 * are missing.
 *
 * Call `noteCounters`, then `add` for each row, and then `finish`. The counters are read both
 * before and after the documents, because saves go on meanwhile. Suppose that a counter holds 100
 * before the scan and 103 after it. The scan may have missed 101 to 103, so only numbers up to 100
 * can be reported as missing. A caller that looks only between the lowest and the highest stored
 * number, as `audit` does without `gapless`, leaves out `noteCounters`.
 *
 * Numbers are stored as positions (see `positions.ts`), so that any `step` gives consecutive runs.
 */
import { hasIssuedNothing, lastOf, type StoredCounter } from '../counter/store';
import type { Sequence } from '../model/sequence';
import { NumberSet, type Run } from '../scan/number-set';
import type { Row } from '../scan/rows';
import { KnownScope, type KnownCounter } from '../scan/scopes';
import { getOrCreate } from '../support/maps';
import { isPeriodOf } from '../values/period';
import { earliest, furthest, origin, type Steps } from '../values/steps';
import { FilteredScan } from './filtered-scan';
import { joined, numberAt, overlapOf, partsOutside, positionOf, positionsIn } from './positions';

/**
 * The numbers that one counter's documents hold, and what the stored counter says. Under a
 * collation, several stored counters may count as one.
 */
export class CounterNumbers {
  /** The positions of the stored numbers that lie on the sequence's steps. */
  readonly present = new NumberSet();
  /** Whether the report covers this counter. */
  isSelected = false;
  /** The highest number among values that have the exact format and are stored in this scope. */
  exact?: bigint;
  /** The positions of the numbers in this period that a counter of an earlier `reset` issued. */
  inherited?: NumberSet;
  /** The first number that the counter issued. */
  first?: bigint;
  /** The counter's last number after the documents were read. */
  last?: bigint;
  /** The counter's last number before the documents were read. */
  lastBefore?: bigint;
  /**
   * The last number that the counter issued itself, as recorded when the scope's `reset` changed.
   */
  issuedUpTo?: bigint;
  /** The runs that the counter jumped over, because a counter of another `reset` issued them. */
  skipped?: StoredCounter['skipped'];

  constructor(
    readonly id: KnownCounter,
    private readonly declaredSteps: Steps,
  ) {}

  /** The steps with the `start` of the scope's `settings`, which decides where the numbers fall. */
  get steps(): Steps {
    return this.id.owner.sequence?.definition.steps ?? this.declaredSteps;
  }
}

/**
 * Whether a counter's numbers count as missing even if none of its documents is left. That is not
 * so for subdocuments, which are deleted with their parent.
 */
export function expectsDocuments(sequence: Sequence, stored: StoredCounter): boolean {
  const isUsed = stored.first !== undefined && !hasIssuedNothing(sequence, stored);
  return isUsed && sequence.containers.length === 0;
}

/** Holds a `CounterNumbers` for each counter that a scan meets. */
export class NumbersByCounter {
  /** The positions of all of a scope's numbers, in any period. Only `settings` needs them. */
  readonly #byScope = new Map<KnownScope, NumberSet>();
  /** The scopes that have a counter from another `reset` than their current one. */
  readonly #changedScopes = new Set<KnownScope>();
  readonly #byCounter = new Map<KnownCounter, CounterNumbers>();
  readonly #steps: Steps;

  constructor(private readonly filteredScan: FilteredScan) {
    this.#steps = filteredScan.sequence.definition.steps;
  }

  /**
   * Notes each counter's last number, before the rows are read. A number that is drawn later may be
   * stored in a part of the collection that the scan has passed, so `endOf` must not expect it.
   */
  async noteCounters(): Promise<void> {
    // Only the stored numbers are needed here, so no scope's settings are loaded.
    for await (const found of this.filteredScan.counters(() => false)) {
      for (const { id, stored } of found) {
        const counter = this.#numbersOf(id);
        if (stored.last !== undefined) {
          counter.lastBefore = furthest(this.#steps, stored.last, counter.lastBefore);
        }
      }
    }
  }

  /** Records the row's number under the counter that issued it. */
  add(row: Row): void {
    const { number, scope } = row;
    if (number === undefined) return;
    const counter = this.#numbersOf(scope.counterIn(row.issuedIn));
    const { steps } = counter;
    counter.isSelected ||= this.filteredScan.selectsRow(row);
    if (!row.isLoose && scope === row.storedScope) {
      counter.exact = furthest(steps, number, counter.exact);
    }
    if ((number - steps.start) % steps.step !== 0n) return;
    const position = positionOf(steps, number);
    counter.present.add(position);
    if (!this.filteredScan.sequence.definition.settings) return;
    getOrCreate(this.#byScope, scope.canonical, () => new NumberSet()).add(position);
    if (row.issuedIn === row.period) return;
    // The number was issued under an earlier `reset`. The counter that has the row's period now
    // notes it too, so that it doesn't report the number as missing.
    const successor = this.#numbersOf(scope.counterIn(row.period));
    successor.inherited ??= new NumberSet();
    successor.inherited.add(position);
  }

  /**
   * Reads the counters again, and returns the selected ones that have documents. A counter without
   * documents is included if `alsoIf` returns true for it.
   */
  async finish(alsoIf: (stored: StoredCounter) => boolean): Promise<CounterNumbers[]> {
    const { filteredScan } = this;
    const steps = this.#steps;
    for await (const found of filteredScan.counters(alsoIf)) {
      for (const { id, stored } of found) {
        const { owner, period } = id;
        if (!owner.sequence) continue;
        const counter = this.#numbersOf(id);
        const isCurrent = isPeriodOf(owner.sequence.definition.reset, period);
        if (!isCurrent) this.#changedScopes.add(owner);
        counter.isSelected ||= isCurrent && alsoIf(stored) && filteredScan.selects(owner, period);
        if (!counter.isSelected) continue;
        counter.first = earliest(steps, [counter.first, stored.first]);
        counter.last = furthest(steps, lastOf(owner.sequence, stored), counter.last);
        counter.issuedUpTo = stored.issuedUpTo;
        if (stored.skipped.length > 0) counter.skipped = stored.skipped;
      }
    }
    return [...this.#byCounter.values()].filter(({ isSelected }) => isSelected);
  }

  /** The lowest and the highest stored number, if there is any. */
  rangeOf({ present, steps }: CounterNumbers): (bigint | undefined)[] {
    return present.range()?.map((position) => numberAt(steps, position)) ?? [];
  }

  /**
   * Returns the first number that should be stored, or the caller's `from`. If the counter took
   * over from one of another `reset`, it begins where that one left off, even if `from` is earlier.
   */
  startOf(counter: CounterNumbers, from?: bigint): bigint | undefined {
    const { steps } = counter;
    const [lowest] = this.rangeOf(counter);
    if (from === undefined) return earliest(steps, [lowest, counter.first]);
    const position = counter.inherited?.range()?.[1];
    if (position === undefined) return from;
    return furthest(steps, from, earliest(steps, [lowest, numberAt(steps, position + 1n)]));
  }

  /**
   * Returns the last number that should be stored. That is the counter's last number, or its last
   * before the scan if it has moved since.
   */
  endOf(counter: CounterNumbers): bigint | undefined {
    const { first, last, lastBefore } = counter;
    const [, highest] = this.rangeOf(counter);
    if (last === undefined) return highest;
    if (last === lastBefore) return furthest(this.#steps, last, highest);
    if (lastBefore !== undefined) return lastBefore;
    // The counter was created during the scan, so none of its own numbers is expected yet.
    return first === undefined ? highest : first - this.#steps.step;
  }

  /**
   * Yields the runs of numbers from `start` to `end` that none of the counter's documents holds.
   */
  *missingRuns(counter: CounterNumbers, start?: bigint, end?: bigint): Generator<Run> {
    if (start === undefined || end === undefined) return;
    const { steps } = counter;
    for (const hole of counter.present.holesIn(positionsIn(steps, start, end))) {
      for (const [from, to] of this.#withoutOtherResets(counter, hole)) {
        yield [numberAt(steps, from), numberAt(steps, to)];
      }
    }
  }

  /**
   * Returns the parts of a hole that are really missing. A hole is a run of positions that none of
   * the counter's documents holds. If the scope's `settings` have changed its `reset`, another of its
   * counters may have issued some of them.
   *
   * Suppose that a tenant counts 1 to 3 without a reset, 4 and 5 by year, and then 6 without a
   * reset again. Neither counter has a gap. The first counter has recorded that it skipped 4 and 5.
   * The yearly counter's own range is 4 to 5. Outside that range, a number counts as present if any
   * document of the scope holds it, so 1 to 3 are not missing either.
   */
  #withoutOtherResets(counter: CounterNumbers, hole: Run): Run[] {
    if (!this.filteredScan.sequence.definition.settings) return [hole];
    const { steps } = counter;
    const { id, inherited, skipped = [], first = steps.start, issuedUpTo, last } = counter;
    let runs = inherited ? [...inherited.holesIn(hole)] : [hole];
    for (const [from, to] of skipped) {
      runs = runs.flatMap((run) => partsOutside(run, positionsIn(steps, from, to)));
    }
    const inScope = this.#changedScopes.has(id.owner) && this.#byScope.get(id.owner);
    if (!inScope) return runs;
    const ownRange = positionsIn(steps, first, issuedUpTo ?? last ?? origin(steps));
    return runs.flatMap((run) => {
      const inside = overlapOf(run, ownRange);
      const outside = partsOutside(run, ownRange).flatMap((part) => [...inScope.holesIn(part)]);
      return inside ? joined([...outside, inside]) : outside;
    });
  }

  #numbersOf(id: KnownCounter): CounterNumbers {
    return getOrCreate(this.#byCounter, id, () => new CounterNumbers(id, this.#steps));
  }
}
