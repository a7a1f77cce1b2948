import type { Sequence } from '../schema/sequences';
import { cond, countOf, long, type Expression } from '../stored/expressions';
import { IS_READABLE, IS_UNNUMBERED, IS_UNREADABLE, seriesStages } from '../stored/reading';
import type { Data } from '../support/data';
import { SAMPLE_SIZE } from './rows';

/** What the server found for one counter. */
export interface CounterFindings {
  readonly _id: unknown;
  readonly total: number;
  readonly unnumbered: number;
  readonly unreadable: number;
  readonly duplicates: number;
  /** How many different numbers of the form `start + k * step` are stored. */
  readonly onSteps: unknown;
  readonly min: unknown;
  readonly max: unknown;
  readonly unnumberedIds: unknown[][];
  readonly unreadableIds: unknown[][];
  readonly duplicated: { value: unknown; ids: unknown[] }[];
}

/** `$minN` passes over null, so it collects a bounded number of the rows that qualify. */
function some(condition: Expression, input: Expression): Data {
  return { $minN: { n: SAMPLE_SIZE, input: cond(condition, input, null) } };
}

export function auditPipeline(sequence: Sequence): Data[] {
  const { template, steps } = sequence.definition;
  const stride = steps.step < 0n ? -steps.step : steps.step;
  const remainder = ((steps.start % stride) + stride) % stride;
  const isOnSteps = {
    $in: [{ $mod: ['$number', long(stride)] }, [remainder, remainder - stride].map(long)],
  };
  const isDuplicated = { $and: [{ $gt: ['$copies', 1] }, { $not: [IS_UNNUMBERED] }] };
  const id = { scope: '$_id.scope', period: '$_id.period' };

  // '42' and '0042' are one value. The same number under two dates is two.
  const byValue = {
    _id: {
      scope: '$scope',
      period: '$period',
      number: '$number',
      dates: '$dates',
      unreadable: cond(IS_UNREADABLE, '$value', null),
    },
    copies: { $sum: 1 },
    own: countOf({ $not: ['$shared'] }),
    value: { $first: '$value' },
    ids: { $firstN: { n: SAMPLE_SIZE, input: '$_id' } },
  };
  const findings = {
    total: { $sum: '$own' },
    unnumbered: { $sum: cond(IS_UNNUMBERED, '$own', 0) },
    unreadable: { $sum: cond(IS_UNREADABLE, '$own', 0) },
    duplicates: countOf(isDuplicated),
    min: { $min: '$number' },
    max: { $max: '$number' },
    unnumberedIds: some(IS_UNNUMBERED, '$ids'),
    unreadableIds: some(IS_UNREADABLE, '$ids'),
    duplicated: some(isDuplicated, { value: '$value', ids: '$ids' }),
  };
  // For gaps, a number counts once, under however many dates it is stored.
  const hasDates = (template?.dateTokens.length ?? 0) > 0;
  const rankAmongDates = {
    $setWindowFields: {
      partitionBy: { ...id, number: '$number' },
      sortBy: { '_id.dates': 1 },
      output: { rank: { $documentNumber: {} } },
    },
  };
  const counts = [IS_READABLE, isOnSteps, ...(hasDates ? [{ $eq: ['$rank', 1] }] : [])];
  return [
    ...seriesStages(sequence),
    { $group: byValue },
    { $set: { number: '$_id.number' } },
    ...(hasDates ? [rankAmongDates] : []),
    { $group: { _id: id, ...findings, onSteps: countOf({ $and: counts }) } },
  ];
}
