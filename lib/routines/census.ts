/** Which numbers each counter's documents hold, and so which are missing. For `audit` and `gaps`. */
import { hasIssuedNothing, lastOf, type StoredCounter } from '../counter/store';
import type { Sequence } from '../model/sequence';
import { NumberSet, type Run } from '../scan/number-set';
import type { Row } from '../scan/rows';
import { KnownScope, type KnownCounter } from '../scan/scopes';
import { getOrCreate } from '../support/maps';
import { isPeriodOf } from '../values/period';
import { earliest, furthest, origin, type Steps } from '../values/steps';
import { joined, numberAt, partsOutside, positionOf, positionsIn } from './positions';
import { Survey } from './survey';

/** One counter beside its documents. Under a collation, several stored counters may be one. */
export class Ledger {
  /** The positions of the stored numbers that lie on the sequence's steps. */
  readonly present = new NumberSet();
  isSelected = false;
  /** The highest by the exact format, in the scope as it is stored. */
  exact?: bigint;
  /** Of the numbers in its period that a counter of an earlier `reset` issued. */
  inherited?: NumberSet;
  first?: bigint;
  /** What its counter holds after the documents were read, and held before. */
  last?: bigint;
  lastBefore?: bigint;
  /** What changes of calendar have recorded in its counter. */
  issuedUpTo?: bigint;
  skipped?: StoredCounter['skipped'];

  constructor(
    readonly id: KnownCounter,
    private readonly declaredSteps: Steps,
  ) {}

  /** With the `start` of its scope's `settings`, which decides where its steps fall. */
  get steps(): Steps {
    return this.id.owner.sequence?.definition.steps ?? this.declaredSteps;
  }
}

/** Whether a counter's numbers are missing even if none is left. Subdocuments go with their parent. */
export function expectsDocuments(sequence: Sequence, stored: StoredCounter): boolean {
  const isUsed = stored.first !== undefined && !hasIssuedNothing(sequence, stored);
  return isUsed && sequence.containers.length === 0;
}

export class Census {
  /** With `settings`: all of a scope's numbers, and the scopes that have counted by another calendar. */
  readonly #byScope = new Map<KnownScope, NumberSet>();
  readonly #changedScopes = new Set<KnownScope>();
  readonly #ledgers = new Map<KnownCounter, Ledger>();
  readonly #steps: Steps;

  constructor(private readonly survey: Survey) {
    this.#steps = survey.sequence.definition.steps;
  }

  /** For `endOf`, before the rows. What is drawn from here on may be stored behind the cursor, and is not missing. */
  async noteCounters(): Promise<void> {
    for await (const found of this.survey.counters(() => false)) {
      for (const { id, stored } of found) {
        const ledger = this.#ledgerOf(id);
        if (stored.last !== undefined)
          ledger.lastBefore = furthest(this.#steps, stored.last, ledger.lastBefore);
      }
    }
  }

  add(row: Row): void {
    const { number, scope } = row;
    if (number === undefined) return;
    const ledger = this.#ledgerOf(scope.counterIn(row.issuedIn));
    const { steps } = ledger;
    ledger.isSelected ||= this.survey.selectsRow(row);
    if (!row.isLoose && scope === row.storedScope)
      ledger.exact = furthest(steps, number, ledger.exact);
    if ((number - steps.start) % steps.step !== 0n) return;
    const position = positionOf(steps, number);
    ledger.present.add(position);
    if (!this.survey.sequence.definition.settings) return;
    getOrCreate(this.#byScope, scope.canonical, () => new NumberSet()).add(position);
    if (row.issuedIn !== row.period)
      (this.#ledgerOf(scope.counterIn(row.period)).inherited ??= new NumberSet()).add(position);
  }

  /** The selected counters that have documents, and others where `alsoIf` says so. */
  async finish(alsoIf: (stored: StoredCounter) => boolean): Promise<Ledger[]> {
    const [survey, steps] = [this.survey, this.#steps];
    for await (const found of survey.counters(alsoIf)) {
      for (const { id, stored } of found) {
        const { owner, period } = id;
        if (!owner.sequence) continue;
        const ledger = this.#ledgerOf(id);
        const isCurrent = isPeriodOf(owner.sequence.definition.reset, period);
        if (!isCurrent) this.#changedScopes.add(owner);
        ledger.isSelected ||= isCurrent && alsoIf(stored) && survey.selects(owner, period);
        if (!ledger.isSelected) continue;
        ledger.first = earliest(steps, [ledger.first, stored.first]);
        ledger.last = furthest(steps, lastOf(owner.sequence, stored), ledger.last);
        ledger.issuedUpTo = stored.issuedUpTo;
        if (stored.skipped.length > 0) ledger.skipped = stored.skipped;
      }
    }
    return [...this.#ledgers.values()].filter(({ isSelected }) => isSelected);
  }

  /** The lowest and the highest stored number, if there is any. */
  rangeOf({ present, steps }: Ledger): (bigint | undefined)[] {
    return present.range()?.map((position) => numberAt(steps, position)) ?? [];
  }

  /** The first number that should be stored. With `from`, a counter that took over from another `reset` begins where that left off. */
  startOf(ledger: Ledger, from?: bigint): bigint | undefined {
    const [steps, [lowest]] = [ledger.steps, this.rangeOf(ledger)];
    if (from === undefined) return earliest(steps, [lowest, ledger.first]);
    const position = ledger.inherited?.range()?.[1];
    if (position === undefined) return from;
    return furthest(steps, from, earliest(steps, [lowest, numberAt(steps, position + 1n)]));
  }

  /** The last number that should be stored: the counter's, unless it has moved meanwhile. */
  endOf(ledger: Ledger): bigint | undefined {
    const [{ first, last, lastBefore }, [, highest]] = [ledger, this.rangeOf(ledger)];
    if (last === undefined) return highest;
    if (last === lastBefore) return furthest(this.#steps, last, highest);
    return lastBefore ?? (first === undefined ? highest : first - this.#steps.step);
  }

  /** The runs of numbers, from `start` to `end`, that none of its documents holds. */
  *missing(ledger: Ledger, start?: bigint, end?: bigint): Generator<Run> {
    if (start === undefined || end === undefined) return;
    const { steps } = ledger;
    for (const hole of ledger.present.holesIn(positionsIn(steps, start, end))) {
      for (const [from, to] of this.#withoutOtherCalendars(ledger, hole))
        yield [numberAt(steps, from), numberAt(steps, to)];
    }
  }

  /**
   * A tenant counts 1 to 3 without reset, 4 and 5 by year, and then 6 without reset again. Neither
   * counter lacks what the other issued: the first has recorded that it skipped 4 and 5, and 1 to 3
   * lie before the second's `first`, where any document of the scope will do.
   */
  #withoutOtherCalendars(ledger: Ledger, hole: Run): Run[] {
    if (!this.survey.sequence.definition.settings) return [hole];
    const { steps } = ledger;
    const { id, inherited, skipped = [], first = steps.start, issuedUpTo, last } = ledger;
    let runs = inherited ? [...inherited.holesIn(hole)] : [hole];
    for (const [from, to] of skipped)
      runs = runs.flatMap((run) => partsOutside(run, positionsIn(steps, from, to)));
    const inScope = this.#changedScopes.has(id.owner) && this.#byScope.get(id.owner);
    if (!inScope) return runs;
    const own = positionsIn(steps, first, issuedUpTo ?? last ?? origin(steps));
    return runs.flatMap((run) => {
      const inOwn: Run = [run[0] > own[0] ? run[0] : own[0], run[1] < own[1] ? run[1] : own[1]];
      const open = partsOutside(run, own).flatMap((part) => [...inScope.holesIn(part)]);
      return inOwn[0] > inOwn[1] ? open : joined([...open, inOwn]);
    });
  }

  #ledgerOf(id: KnownCounter): Ledger {
    return getOrCreate(this.#ledgers, id, () => new Ledger(id, this.#steps));
  }
}
