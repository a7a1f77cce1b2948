/** `gaps()` lists the numbers that should be stored and that no document holds. */
import type { Sequence } from '../model/sequence';
import type { Run } from '../scan/number-set';
import { aWholeNumber } from '../support/rules';
import { reportedNumber } from '../values/values';
import { filterFrom, PERIOD_RULES, type PeriodWhere } from './arguments';
import { bsonOrder } from './bson-order';
import { FilteredScan } from './filtered-scan';
import { nameOf, type CounterName } from './list';
import { expectsDocuments, NumbersByCounter, type CounterNumbers } from './numbers-by-counter';
import { requireKnownPeriod } from './stored-counters';

/**
 * The options of `gaps`.
 *
 * @example
 * for await (const gap of invoices.gaps({ period: '2026', from: 1 })) {
 *   console.log(gap.scope, gap.from, gap.to);
 * }
 */
export interface GapsOptions extends PeriodWhere {
  /**
   * The first number that should be stored. Default: the first that the counter issued, or the
   * lowest stored number if that is lower.
   */
  from?: number | bigint;
}

/** A run of missing numbers. */
export interface Gap extends CounterName {
  /** The first missing number. */
  from: number | bigint;
  /** The last missing number. */
  to: number | bigint;
}

/** Yields each run of missing numbers, ordered by scope and then by period. */
export async function* gaps(sequence: Sequence, options: GapsOptions = {}): AsyncGenerator<Gap> {
  const filter = filterFrom(sequence, options, { ...PERIOD_RULES, from: aWholeNumber });
  await requireKnownPeriod(sequence, filter);
  const from = options.from === undefined ? undefined : BigInt(options.from);
  const { definition } = sequence;
  const filteredScan = new FilteredScan(sequence, filter);
  const numbersByCounter = new NumbersByCounter(filteredScan);
  await numbersByCounter.noteCounters();
  for await (const rows of filteredScan.rows({ projection: { _id: 0 } })) {
    for (const row of rows) numbersByCounter.add(row);
  }
  const all = await numbersByCounter.finish(
    (stored) => from !== undefined || expectsDocuments(sequence, stored),
  );
  const runsOf = (counter: CounterNumbers): Generator<Run> =>
    numbersByCounter.missingRuns(
      counter,
      numbersByCounter.startOf(counter, from),
      numbersByCounter.endOf(counter),
    );
  const compare = bsonOrder(sequence);
  const withGaps = all
    .filter((counter) => !runsOf(counter).next().done)
    .sort((a, b) => compare([...a.id.scope, a.id.period], [...b.id.scope, b.id.period]));
  for (const counter of withGaps) {
    for (const run of runsOf(counter)) {
      const [first, last] = run.map((number) => reportedNumber(definition, number));
      yield { ...nameOf(sequence, counter.id), from: first, to: last };
    }
  }
  filteredScan.throwIfInvalid();
}
