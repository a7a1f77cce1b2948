import { partsOf } from '../sequence/format';
import { DATE_TOKENS, PERIOD_PARTS } from '../sequence/period';
import { readableTemplates, repeatsBetweenPeriods } from '../sequence/values';
import { cond, countOf, type Expression } from '../stored/expressions';
import { mayCountElsewhere } from '../stored/lacking-scope';
import { furthestOf, IS_UNNUMBERED, IS_UNREADABLE } from '../stored/reading';
import type { Data } from '../support/data';
import { duplicateKey, isOnSteps, lookalikeKey, mayHaveLookalikes } from './duplicates';
import { SAMPLE_SIZE } from './rows';
import type { ScopeGroup } from './scope-groups';

/** What the server found for one counter. */
export interface CounterFindings {
  readonly _id: { scope?: unknown[]; period?: string | null };
  readonly total: number;
  readonly unnumbered: number;
  readonly unreadable: number;
  readonly duplicates: number;
  readonly lookalikes: number;
  /** How many different numbers of the form `start + k * step` are stored. */
  readonly onSteps: unknown;
  readonly min: unknown;
  readonly max: unknown;
  /** The number that is furthest along, by the exact format. */
  readonly exact: unknown;
  readonly unnumberedIds: unknown[][];
  readonly unreadableIds: unknown[][];
  readonly duplicated: { value: unknown; ids: unknown[]; isRead: boolean }[][];
  readonly alike: { value: unknown; ids: unknown[] }[][];
}

/** `$minN` passes over null, so it collects a bounded number of the rows that qualify. */
function some(condition: Expression, input: Expression): Data {
  return { $minN: { n: SAMPLE_SIZE, input: cond(condition, input, null) } };
}

const firstOf = (...names: string[]): Data =>
  Object.fromEntries(names.map((name) => [name, { $first: `$${name}` }]));

/** Groups the rows by value, then by the number that they look like, and then by counter. */
export function auditPipeline(scopes: ScopeGroup): Data[] {
  const { sequence } = scopes;
  const isLoose = mayHaveLookalikes(sequence);
  const byValue = {
    _id: {
      ...duplicateKey(sequence),
      ...(sequence.definition.reset && { due: cond(IS_UNNUMBERED, '$period', null) }),
    },
    copies: { $sum: 1 },
    own: countOf({ $not: ['$shared'] }),
    ids: { $firstN: { n: SAMPLE_SIZE, input: '$_id' } },
    ...firstOf(
      'value',
      ...(isLoose
        ? ['scope', 'number', 'period', 'issuedIn', 'dates', 'isLoose', 'isPartial']
        : []),
    ),
  };
  const isDuplicated = { $and: [{ $gt: ['$copies', 1] }, { $not: [IS_UNNUMBERED] }] };
  const example = {
    value: '$value',
    ids: '$ids',
    isRead: { $isNumber: isLoose ? '$number' : '$_id.number' },
  };
  const isMoved = mayCountElsewhere(sequence) && { $ne: ['$_id.scope', '$scope'] };
  const byNumber = {
    _id: lookalikeKey(),
    spellings: { $sum: 1 },
    own: { $sum: '$own' },
    duplicates: countOf(isDuplicated),
    exact: { $max: cond({ $or: ['$isLoose', isMoved] }, null, '$number') },
    examples: { $firstN: { n: SAMPLE_SIZE, input: example } },
    duplicated: some(isDuplicated, example),
    ...firstOf('value', 'ids'),
  };
  const numbers = isLoose
    ? [{ $group: byNumber }]
    : [
        {
          $set: {
            duplicates: cond(isDuplicated, 1, 0),
            duplicated: [example],
            exact: '$_id.number',
          },
        },
      ];
  const areAlike = { $and: [{ $gt: ['$spellings', 1] }, { $ne: ['$number', null] }] };
  const counter = { scope: '$_id.scope', period: '$_id.period' };
  const ranks = mayRepeatNumbers(scopes)
    ? [
        {
          $setWindowFields: {
            partitionBy: { ...counter, number: '$number' },
            sortBy: { '_id.dates': 1 },
            output: { rank: { $documentNumber: {} } },
          },
        },
      ]
    : [];
  const findings = {
    total: { $sum: '$own' },
    unnumbered: { $sum: cond(IS_UNNUMBERED, '$own', 0) },
    unreadable: { $sum: cond(IS_UNREADABLE, '$own', 0) },
    duplicates: { $sum: '$duplicates' },
    lookalikes: countOf(areAlike),
    min: { $min: '$number' },
    max: { $max: '$number' },
    exact: furthestOf(sequence, '$exact'),
    onSteps: countOf({ $and: [isOnSteps(sequence), { $lte: [{ $ifNull: ['$rank', 1] }, 1] }] }),
    unnumberedIds: some(IS_UNNUMBERED, '$ids'),
    unreadableIds: some(IS_UNREADABLE, '$ids'),
    duplicated: some({ $gt: ['$duplicates', 0] }, '$duplicated'),
    alike: some(areAlike, '$examples'),
  };
  return [
    ...scopes.stages(),
    { $group: byValue },
    ...numbers,
    { $set: { number: '$_id.number' } },
    ...ranks,
    { $group: { _id: counter, ...findings } },
  ];
}

/** Whether one counter's number can stand in several groups: under other dates, or with `{*}`. For gaps it counts once. */
function mayRepeatNumbers({ sequence: { definition } }: ScopeGroup): boolean {
  const covered =
    definition.reset && !repeatsBetweenPeriods(definition) ? PERIOD_PARTS[definition.reset] : [];
  return (
    (definition.alsoRead.length > 0 &&
      readableTemplates(definition).some(({ dateTokens }) => dateTokens.length > 0)) ||
    readableTemplates(definition)
      .flatMap(partsOf)
      .some(
        (part) =>
          part.kind === 'any' ||
          (part.kind === 'date' && !covered.includes(DATE_TOKENS[part.token].part)),
      )
  );
}
