/** `sequence/loose-format.ts`, for the server. */
import { escapeRegex, type Template } from '../sequence/format';
import {
  integerWidth,
  LOOSE_FLAGS,
  loosePattern,
  MAX_LOOSE_LENGTH,
} from '../sequence/loose-format';
import type { Reset } from '../sequence/period';
import { cond, isType, literal, withVariables, type Expression } from './expressions';
import { scopeTextOf, UUID_WIDTH } from './formatted';
import { datesOf } from './periods';
import { digitsToNumber, exactLong, trimmed } from './whole-number';

/** One scope path of the document that is being read. */
export interface ScopeInValue {
  readonly stored: Expression;
  /** Where the document has no value there: the text to try, or else the pattern of any. */
  readonly assumed?: string;
  readonly pattern: string;
}

/**
 * By the first template that fits: `{ number, period, dates, isLoose, isPartial, shown }`, or null.
 * `isPartial`: it needed `{*}`. `shown`: the text of each scope path in it.
 */
export function looseExpression(
  templates: readonly Template[],
  reset: Reset | undefined,
  value: Expression,
  scope: readonly ScopeInValue[],
): Expression {
  const text = cond(
    isType(value, 'string'),
    trimmed(value),
    cond({ $isNumber: value }, { $toString: exactLong(value) }, null),
  );
  const readings = templates.map((template) => {
    const width = integerWidth(template);
    const fitsWidth = typeof width === 'number' ? { $eq: ['$$length', width] } : width === 'any';
    return cond(
      { $or: [isType(value, 'string'), fitsWidth] },
      readWith(template, reset, scope),
      null,
    );
  });
  const isShort = { $and: [{ $gt: ['$$length', 0] }, { $lte: ['$$length', MAX_LOOSE_LENGTH] }] };
  return withVariables(
    { tidy: { $ifNull: [text, ''] } },
    withVariables(
      { length: { $strLenCP: '$$tidy' } },
      cond(isShort, { $ifNull: [...readings, null] }, null),
    ),
  );
}

function readWith(
  template: Template,
  reset: Reset | undefined,
  scope: readonly ScopeInValue[],
): Expression {
  const { pieces, groups } = loosePattern(template);
  const paths = pieces.filter((piece) => typeof piece === 'number');
  const find = (regex: Expression): Expression => ({
    $regexFind: { input: '$$tidy', regex, options: LOOSE_FLAGS },
  });
  const forLacking = literal(
    pieces
      .map((piece) => (typeof piece === 'number' ? lackingPattern(scope[piece]) : piece))
      .join(''),
  );
  const forStored = {
    $concat: pieces.map((piece) =>
      typeof piece === 'number' ? scopePattern(scope[piece]) : literal(piece),
    ),
  };
  // The server compiles a constant pattern once, and any other for each document.
  const found =
    paths.length === 0
      ? find(forLacking)
      : cond(
          { $and: paths.map((index) => ({ $eq: [scope[index].stored, null] })) },
          find(forLacking),
          find(forStored),
        );
  const group = (index: number): Expression => ({ $arrayElemAt: ['$$found.captures', index] });
  const padded = (text: Expression): Expression =>
    cond({ $eq: [{ $strLenCP: text }, 1] }, { $concat: ['0', text] }, text);
  const reading = {
    number: '$$number',
    ...datesOf(template, reset, (token) =>
      padded(group(groups.findIndex((one) => one.kind === 'date' && one.token === token))),
    ),
    isLoose: literal(true),
    isPartial: {
      $ne: [
        { $concat: groups.flatMap(({ kind }, index) => (kind === 'any' ? [group(index)] : [])) },
        '',
      ],
    },
    shown: scope.map((_, at) => {
      const index = groups.findIndex((one) => one.kind === 'scope' && one.index === at);
      return index < 0 ? '' : group(index);
    }),
  };
  const number = digitsToNumber(group(groups.findIndex(({ kind }) => kind === 'seq')), null);
  return withVariables(
    { found },
    withVariables({ number }, cond({ $isNumber: '$$number' }, reading, null)),
  );
}

function lackingPattern({ assumed, pattern }: ScopeInValue): string {
  if (assumed === undefined) return pattern;
  return assumed.length <= MAX_LOOSE_LENGTH ? `${escapeRegex(assumed)}|` : '';
}

function scopePattern(inValue: ScopeInValue): Expression {
  const { stored } = inValue;
  // Between \Q and \E all is text, except another \E and a NUL. Text that is cut can't match anyway.
  const replaced = (input: Expression, find: string, replacement: string): Expression => ({
    $replaceAll: { input, find, replacement },
  });
  const text = { $substrCP: [scopeTextOf(stored), 0, MAX_LOOSE_LENGTH + 1] };
  const quoted = {
    $concat: ['\\Q', replaced(replaced(text, '\\', '\\E\\\\\\Q'), '\0', '\\E\\x00\\Q'), '\\E'],
  };
  return cond(
    { $eq: [stored, null] },
    literal(lackingPattern(inValue)),
    cond(isType(stored, 'binData'), `.{${UUID_WIDTH}}`, quoted),
  );
}
