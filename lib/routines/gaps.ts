import type { Sequence } from '../model/sequence';
import type { Run } from '../scan/number-set';
import { aWholeNumber } from '../support/rules';
import { reportedNumber } from '../values/values';
import { filterFrom, PERIOD_RULES, type PeriodWhere } from './arguments';
import { bsonOrder } from './bson-order';
import { Census, expectsDocuments, Ledger } from './census';
import { nameOf, type CounterName } from './list';
import { requireKnownPeriod } from './stored-counters';
import { Survey } from './survey';

/** The options of `gaps`. */
export interface GapsOptions extends PeriodWhere {
  /** The first number that should be there. Default: the counter's first, or the lowest stored if that is lower. */
  from?: number | bigint;
}

/** A run of missing numbers. */
export interface Gap extends CounterName {
  /** The first missing number. */
  from: number | bigint;
  /** The last missing number. */
  to: number | bigint;
}

export async function* gaps(sequence: Sequence, options: GapsOptions = {}): AsyncGenerator<Gap> {
  const filter = filterFrom(sequence, options, { ...PERIOD_RULES, from: aWholeNumber });
  await requireKnownPeriod(sequence, filter);
  const from = options.from === undefined ? undefined : BigInt(options.from);
  const { definition } = sequence;
  const survey = new Survey(sequence, filter);
  const census = new Census(survey);
  await census.noteCounters();
  for await (const rows of survey.rows({ projection: { _id: 0 } }))
    for (const row of rows) census.add(row);
  const all = await census.finish(
    (stored) => from !== undefined || expectsDocuments(sequence, stored),
  );
  const runsOf = (ledger: Ledger): Generator<Run> =>
    census.missing(ledger, census.startOf(ledger, from), census.endOf(ledger));
  const compare = bsonOrder(sequence);
  const withGaps = all
    .filter((ledger) => !runsOf(ledger).next().done)
    .sort((a, b) => compare([...a.id.scope, a.id.period], [...b.id.scope, b.id.period]));
  for (const ledger of withGaps) {
    for (const run of runsOf(ledger)) {
      const [first, last] = run.map((number) => reportedNumber(definition, number));
      yield { ...nameOf(sequence, ledger.id), from: first, to: last };
    }
  }
  survey.throwIfInvalid();
}
