/** What the stored values say about each counter. Seeding, automatic or not, is built on it. */
import type { Sequence } from '../schema/sequences';
import type { Untyped } from '../seams/types';
import type { CounterId } from '../sequence/scope';
import { furthest } from '../sequence/steps';
import { readableTemplates } from '../sequence/values';
import type { Data } from '../support/data';
import { show } from '../support/rules';
import { warnOnce } from '../warnings';
import { cond, countOf, isType, toBigInt } from './expressions';
import { mayCountElsewhere } from './lacking-scope';
import { counterGroup, counterIdFrom, furthestOf, IS_UNNUMBERED, IS_UNREADABLE } from './reading';

/** What some of the stored values mean for one counter. */
export interface Summary {
  readonly id: CounterId;
  /** The highest number by the exact format, in the scope as it is stored. */
  readonly exact?: bigint;
  /** The highest by any reading. */
  readonly highest?: bigint;
  /** The value that gave `highest`, where that is not `exact`. */
  readonly value?: unknown;
}

const IS_TEXT = isType('$value', 'string');
const HAS_DIGIT = cond(
  IS_TEXT,
  { $regexMatch: { input: '$value', regex: '[0-9]' } },
  { $and: [{ $isNumber: '$value' }, { $eq: ['$value', { $floor: '$value' }] }] },
);

/** For `warnIfUnreadable`: an unreadable value that looks like a number. */
export const SUSPECT = {
  suspect: { $max: cond(IS_UNREADABLE, cond(HAS_DIGIT, '$value', null), null) },
};

/** The stage that turns rows into groups for `summariesOf`. `more` adds accumulators. */
export function summaryStage(sequence: Sequence, more?: Data): Data {
  const { definition, numberPath } = sequence;
  const movesScope = mayCountElsewhere(sequence);
  const isLoose = movesScope || numberPath || readableTemplates(definition).length > 0;
  const key = {
    ...counterGroup(sequence),
    ...(movesScope && { storedScope: '$storedScope' }),
    ...(numberPath && { fieldPeriod: '$fieldPeriod' }),
  };
  return {
    $group: {
      _id: Object.keys(key).length > 0 ? key : null,
      exact: furthestOf(sequence, isLoose ? cond('$isLoose', null, '$number') : '$number'),
      ...(isLoose && {
        loose: furthestOf(sequence, cond('$isLoose', ['$number', '$value'], null)),
      }),
      ...(movesScope && { isInferred: { $min: '$isInferred' }, value: { $first: '$value' } }),
      ...(numberPath && { inField: furthestOf(sequence, '$fieldNumber') }),
      ...(definition.isTypeGuessed && {
        inText: furthestOf(sequence, cond(IS_TEXT, '$number', null)),
      }),
      unreadable: countOf(IS_UNREADABLE),
      ...more,
    },
  };
}

export const UNNUMBERED_COUNT = { unnumbered: countOf(IS_UNNUMBERED) };

/** A group can count for several counters: by its value and by `numberField`, and in two scopes. */
export function summariesOf(sequence: Sequence, group: Untyped): Summary[] {
  const { steps, formatter } = sequence.definition;
  const [exact, loose, inField] = [group.exact, group.loose?.[0], group.inField].map((number) =>
    number === null || number === undefined ? undefined : toBigInt(number),
  );
  const highest = loose === undefined ? exact : furthest(steps, loose, exact);
  const value = highest === exact || highest === inField ? undefined : group.loose[1];
  const { scope, storedScope = scope, period, fieldPeriod = period } = group._id ?? {};
  const inScope = (values: unknown[], own: Omit<Summary, 'id'>): Summary[] => [
    { id: counterIdFrom(sequence, { scope: values, period }), ...own },
    ...(inField === undefined
      ? []
      : [
          {
            id: counterIdFrom(sequence, { scope: values, period: fieldPeriod }),
            highest: inField,
            exact: formatter ? inField : undefined,
          },
        ]),
  ];
  const hasMoved = storedScope?.some(
    (one: unknown, index: number) => one === null && scope[index] !== null,
  );
  if (!hasMoved) return inScope(scope, { exact, highest, value });
  return [
    ...inScope(scope, { highest, value: value ?? group.value }),
    ...(group.isInferred ? [] : inScope(storedScope, { exact, highest, value })),
  ];
}

export function warnOfDoubts(sequence: Sequence, group: Untyped): void {
  warnIfUnreadable(sequence, group);
  warnIfStoredAsText(sequence, group);
}

export function warnIfStoredAsText(sequence: Sequence, { inText, exact }: Untyped): void {
  if (inText === undefined || inText === null || String(inText) !== String(exact)) return;
  warnOnce(
    'NEXTVAL_TYPE_MISMATCH',
    sequence,
    `the highest stored value, '${inText}', is text, but new values are numbers, and queries will not find the old ones. Set type: 'string'.`,
  );
}

export function warnIfUnreadable(sequence: Sequence, { suspect }: Untyped): void {
  if (suspect === null) return;
  warnOnce(
    'NEXTVAL_UNREADABLE_VALUE',
    sequence,
    `stored values such as ${show(suspect)} can't be read and were skipped, so their numbers may be issued again. Add their format to "alsoRead" and run seed(). audit() lists them.`,
  );
}
