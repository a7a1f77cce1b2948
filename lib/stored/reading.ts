/** The one definition of how stored values are read, for seeding, `audit` and `backfill`. */
import { castScopeValue, type Input } from '../schema/inputs';
import type { Sequence } from '../schema/sequences';
import { sharersOf } from '../schema/series';
import { DATE_TOKENS, type DateToken } from '../sequence/format';
import type { CounterId } from '../sequence/scope';
import type { Data } from '../support/data';
import { ancestorsOf } from '../support/paths';
import { cond, convert, isBlankExpression, literal, type Expression } from './expressions';
import { formattedExpression, periodExpression } from './formatted';
import { scopeExpression } from './scope-spellings';
import { wholeNumberExpression } from './whole-number';

export const IS_READABLE = { $ne: ['$number', null] };
export const IS_UNNUMBERED = isBlankExpression('$value');
export const IS_UNREADABLE = { $and: [{ $eq: ['$number', null] }, { $not: [IS_UNNUMBERED] }] };

export interface ReadingOptions {
  /** Narrows the documents that are read, for each model of the series. */
  readonly match?: (source: Sequence) => Data;
  /** Gives an unnumbered document the period that its date falls in. */
  readonly datesUnnumbered?: boolean;
}

/**
 * Stages that give a row for each document or subdocument:
 * `{ _id, value, number, scope, period, dates }`, where `number` is null unless `value` is readable.
 * The readable values of models that share the series follow, marked `shared`.
 */
export function seriesStages(sequence: Sequence, options: ReadingOptions = {}): Data[] {
  const shared = sharersOf(sequence).map((source) => ({
    $unionWith: {
      coll: source.model.collection.collectionName,
      pipeline: [
        ...readingStages(source, { match: options.match }, sequence),
        { $match: { $expr: IS_READABLE } },
        { $set: { shared: true } },
      ],
    },
  }));
  return [...readingStages(sequence, options), ...shared];
}

/** The rows of one model, with scope values in the order of `series`. */
export function readingStages(
  source: Sequence,
  options: ReadingOptions = {},
  series = source,
): Data[] {
  const { template, reset } = source.definition;
  const value = `$${source.path}`;
  const storedScope = (input: Input): Expression => scopeExpression(input, `$${input.path}`);
  const order = series.definition.scope.map((name) => source.definition.scope.indexOf(name));
  const scope = order.length > 0 && {
    scope: order.map((index) => storedScope(source.scope[index])),
  };
  const stages: Data[] = [
    { $match: { ...source.filter, ...options.match?.(source) } },
    ...source.containers.map((_, depth) => ({
      $unwind: `$${source.containers
        .slice(0, depth + 1)
        .flat()
        .join('.')}`,
    })),
  ];
  if (!template)
    return [...stages, { $project: { value, ...scope, number: wholeNumberExpression(value) } }];

  const read = formattedExpression(template, reset, value, source.scope.map(storedScope));
  const duePeriod =
    options.datesUnnumbered && reset
      ? cond(isBlankExpression(value), periodExpression(template, reset, dateText(source)), null)
      : literal(null);
  return [
    ...stages,
    { $project: { value, ...scope, read, duePeriod } },
    {
      $project: {
        value: 1,
        scope: 1,
        number: { $ifNull: ['$read.number', null] },
        period: { $ifNull: ['$read.period', '$duePeriod'] },
        dates: '$read.dates',
      },
    },
  ];
}

function dateText({ date: input, definition }: Sequence): (token: DateToken) => Expression {
  const date = { $ifNull: [input ? convert(`$${input.path}`, 'date', null) : null, '$$NOW'] };
  const parts = { $dateToParts: { date, timezone: definition.timeZone } };
  // Unlike $dateToString, this doesn't abort on a year past 9999.
  const lastDigits = (field: string, width: number): Expression => {
    const padded = {
      $add: [
        10 ** width,
        { $mod: [{ $abs: { $getField: { field, input: parts } } }, 10 ** width] },
      ],
    };
    return { $substrCP: [{ $toString: { $toInt: padded } }, 1, width] };
  };
  return (token) => lastDigits(DATE_TOKENS[token].part, DATE_TOKENS[token].width);
}

/** The `$group` key that gathers the rows of one counter. */
export function counterGroup({ scope, definition }: Sequence, prefix = '$'): Data | null {
  if (scope.length === 0 && !definition.reset) return null;
  return { scope: `${prefix}scope`, period: `${prefix}period` };
}

/** Reads a `counterGroup` back. */
export function counterIdFrom(sequence: Sequence, key: unknown): CounterId {
  const { scope = [], period = null } = (key ?? {}) as Partial<CounterId>;
  return {
    scope: sequence.scope.map((input, index) => castScopeValue(input, scope[index])),
    period,
  };
}

/** The accumulator for the number that is furthest along. */
export function furthestOf({ definition }: Sequence, number: Expression): Data {
  return { [definition.steps.step > 0n ? '$max' : '$min']: number };
}

/** Selects documents whose field is empty, and can be set without overwriting anything. */
export function unnumberedFilter(path: string): Data {
  const ancestors = ancestorsOf(path);
  const canHold = (ancestor: string): Data => ({
    [ancestor]: { $not: { $type: 'array' } },
    $or: [{ [ancestor]: null }, { [ancestor]: { $type: 'object' } }],
  });
  const empty = { [path]: { $in: [null, ''] } };
  return ancestors.length === 0 ? empty : { $and: [empty, ...ancestors.map(canHold)] };
}
