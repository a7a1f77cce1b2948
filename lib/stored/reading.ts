/** The one definition of how stored values are read, for seeding and for every routine. */
import { castScopeValue } from '../schema/inputs';
import type { Sequence } from '../schema/sequences';
import { documentsOf, sharersOf } from '../schema/series';
import { scopeText, type CounterId } from '../sequence/scope';
import { readableTemplates } from '../sequence/values';
import type { Data } from '../support/data';
import { cond, isBlankExpression, literal, type Expression } from './expressions';
import { formattedExpression } from './formatted';
import { countedScope, mayCountElsewhere, shownPattern } from './lacking-scope';
import { looseExpression } from './loose';
import { periodOfDate, validPeriod } from './periods';
import { scopeExpression } from './scope-spellings';
import { wholeNumberExpression } from './whole-number';

export const IS_READABLE = { $ne: ['$number', null] };
export const IS_UNNUMBERED = isBlankExpression('$value');
export const IS_UNREADABLE = { $and: [{ $eq: ['$number', null] }, { $not: [IS_UNNUMBERED] }] };

/** Some documents of one model. */
export interface Selection {
  readonly match?: Data;
  /** Read only the one that is furthest along. For a field that `match` limits to numbers. */
  readonly furthestOnly?: boolean;
  /** The scope to try for a document that lacks its own. */
  readonly assumed?: readonly unknown[];
  /** More for each row to hold. */
  readonly extra?: Data;
}

/** What is read of one document or subdocument. A column that can't apply is left out. */
export interface Row {
  _id: unknown;
  value: unknown;
  /** Null unless `value` or `numberField` is readable. */
  number: unknown;
  /** With `period`, the counter that it counts for. */
  scope?: unknown[];
  period?: string;
  /** With `settings`: the period that it was issued in, which may be of an earlier `reset`. */
  issuedIn?: string;
  /** With `settings`: its `periodField`, where the value shows no period. Earlier settings may have repeated the value. */
  apartIn?: string;
  /** Nothing stored gives `period`, so it is the current one. */
  isUndated?: boolean;
  /** What the value shows of its date, beyond its period. */
  dates?: string;
  /** The template of its model, where the series has several. */
  format?: string;
  /** `number` is not from the exact format. */
  isLoose?: boolean;
  /** It needed `{*}`. */
  isPartial?: boolean;
  /** As stored, where `scope` may be a default or come from the value (`isInferred`). */
  storedScope?: unknown[];
  isInferred?: boolean;
  /** From `numberField` and `periodField`. */
  fieldNumber?: unknown;
  fieldPeriod?: string;
  /** The application's partial index allows it to repeat a value. */
  mayRepeat?: boolean;
  /** It is of another model that shares the series. */
  shared?: boolean;
}

type Columns = { [Name in keyof Row]?: Expression };

/** Stages that give a `Row` for each document or subdocument, and for the readable values of models that share the series. */
export function seriesStages(
  sequence: Sequence,
  select: (source: Sequence) => Selection[] = () => [{}],
): Data[] {
  const union = (source: Sequence, pipeline: Data[]): Data => ({
    $unionWith: { coll: source.model.collection.collectionName, pipeline },
  });
  const [first, ...others] = select(sequence).map((selection) =>
    readingStages(sequence, selection),
  );
  const shared = sharersOf(sequence).flatMap((source) =>
    select(source).map((selection) =>
      union(source, [
        ...readingStages(source, selection, sequence),
        { $match: { $expr: IS_READABLE } },
        { $set: { shared: true } },
      ]),
    ),
  );
  return [...first, ...others.map((pipeline) => union(sequence, pipeline)), ...shared];
}

/** The rows of one model, with scope values in the order of `series`. */
export function readingStages(
  source: Sequence,
  selection: Selection = {},
  series = source,
): Data[] {
  const { definition, path, containers } = source;
  const furthest = [
    { $match: { $expr: { $ne: [wholeNumberExpression(`$${path}`), null] } } },
    { $sort: { [path]: definition.steps.step > 0n ? -1 : 1 } },
    { $limit: 1 },
  ];
  const order = series.definition.scope.map((name) => definition.scope.indexOf(name));
  const row = rowOf(source, selection, order, series);
  return [
    { $match: { ...documentsOf(source), ...selection.match } },
    ...(selection.furthestOnly ? furthest : []),
    ...containers.map((_, depth) => ({
      $unwind: `$${containers
        .slice(0, depth + 1)
        .flat()
        .join('.')}`,
    })),
    // A row without variables needs one stage less, which is a fifth of the time.
    ...('$let' in row ? [{ $project: { row } }, { $replaceWith: '$row' }] : [{ $project: row }]),
  ];
}

function rowOf(
  source: Sequence,
  { assumed, extra }: Selection,
  order: readonly number[],
  series: Sequence,
): Data {
  const { definition, numberPath, periodPath } = source;
  const { template, formatter, reset } = definition;
  const value = `$${source.path}`;
  const stored = source.scope.map((input) => scopeExpression(input, `$${input.path}`));
  const row: Columns = {
    _id: '$_id',
    value,
    ...extra,
    ...(source !== series &&
      template?.text !== series.definition.template?.text && {
        format: literal(template?.text ?? ''),
      }),
    ...(order.length > 0 && { scope: order.map((index) => stored[index]) }),
  };
  const templates = readableTemplates(definition);
  if (templates.length === 0 && !numberPath && !reset && !mayCountElsewhere(source)) {
    return { ...row, number: wholeNumberExpression(value) };
  }

  const whole = {
    $let: {
      vars: { whole: wholeNumberExpression(value) },
      in: cond({ $isNumber: '$$whole' }, { number: '$$whole' }, null),
    },
  };
  const exact = template
    ? formattedExpression(template, reset, value, stored)
    : formatter
      ? null
      : whole;
  const inValue = source.scope.map((input, index) => ({
    stored: stored[index],
    assumed: assumed && (scopeText(assumed[index]) ?? ''),
    pattern: shownPattern(input),
  }));
  const read =
    templates.length > 0
      ? { $ifNull: [exact, looseExpression(templates, reset, value, inValue)] }
      : exact;
  const ownPeriod = reset && periodPath ? validPeriod(reset, `$${periodPath.path}`) : null;
  const period = (first: Expression, second: Expression): Expression =>
    reset && {
      $ifNull: [
        first,
        second,
        periodOfDate(definition, source.date ? `$${source.date.path}` : null),
      ],
    };
  const fieldNumber = numberPath
    ? cond(isBlankExpression(value), null, wholeNumberExpression(`$${numberPath.path}`))
    : null;
  Object.assign(row, {
    number: { $ifNull: ['$$read.number', fieldNumber, null] },
    dates: '$$read.dates',
    isLoose:
      numberPath && !formatter
        ? { $ifNull: ['$$read.isLoose', { $not: ['$$read'] }] }
        : '$$read.isLoose',
    isPartial: '$$read.isPartial',
    ...(reset && { period: period('$$read.period', ownPeriod) }),
    ...(reset &&
      !source.date && {
        isUndated: { $eq: [{ $ifNull: ['$$read.period', ownPeriod, null] }, null] },
      }),
    ...(series.mark && periodPath && { issuedIn: validPeriod(undefined, `$${periodPath.path}`) }),
    ...(definition.settings &&
      periodPath && {
        apartIn: cond('$$read.period', null, validPeriod(undefined, `$${periodPath.path}`)),
      }),
    ...(numberPath && {
      fieldNumber,
      ...(reset && { fieldPeriod: period(ownPeriod, '$$read.period') }),
    }),
  } satisfies Columns);
  if (mayCountElsewhere(source)) {
    const shown = (index: number): Expression => ({
      $ifNull: [{ $arrayElemAt: ['$$read.shown', index] }, ''],
    });
    Object.assign(row, {
      storedScope: row.scope,
      scope: order.map((index) =>
        countedScope(source.scope[index], stored[index], shown(index), assumed?.[index]),
      ),
      isInferred: cond(
        '$$read.isLoose',
        {
          $or: order.map((index) => ({
            $and: [{ $eq: [stored[index], null] }, { $gt: [shown(index), ''] }],
          })),
        },
        false,
      ),
    } satisfies Columns);
  }
  return { $let: { vars: { read: read ?? literal(null) }, in: row } };
}

/** The `$group` key that gathers the rows of one counter. */
export function counterGroup({ scope, definition }: Sequence): Data | null {
  return scope.length === 0 && !definition.reset ? null : { scope: '$scope', period: '$period' };
}

/** Reads a `counterGroup` back. */
export function counterIdFrom(sequence: Sequence, key: Partial<CounterId> | null): CounterId {
  const { scope = [], period = null } = key ?? {};
  return {
    scope: sequence.scope.map((input, index) => castScopeValue(input, scope[index])),
    period,
  };
}

/** The accumulator for the number that is furthest along. */
export function furthestOf({ definition }: Sequence, number: Expression): Data {
  return { [definition.steps.step > 0n ? '$max' : '$min']: number };
}

/** The period that gaps are judged in. */
export const ISSUED_PERIOD = { $ifNull: ['$issuedIn', '$period'] };
