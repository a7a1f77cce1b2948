/** Small builders of aggregation expressions, so that a pipeline reads like code. */
import type { Data } from '../support/data';
import { WHITESPACE } from '../values/values';

/** An aggregation expression. Users' text enters one only through `literal`. */
export type Expression = unknown;

export function literal(value: unknown): Data {
  return { $literal: value };
}

export function cond(condition: Expression, then: Expression, otherwise: Expression): Data {
  return { $cond: [condition, then, otherwise] };
}

export function isType(value: Expression, type: string): Data {
  return { $eq: [{ $type: value }, type] };
}

export function convert(input: Expression, to: string, onError: Expression): Data {
  return { $convert: { input, to, onError } };
}

export function withVariables(vars: Data, body: Expression): Data {
  return { $let: { vars, in: body } };
}

/**
 * Builds an expression that gives the whole number in a stored number or in a text of plain digits.
 * Digits become an int if they fit 32 bits, and a long otherwise. Any other text gives
 * `ofOtherText`, and any other value gives null.
 */
export function wholeNumberExpression(
  value: Expression,
  ofOtherText: Expression = null,
): Expression {
  // The type comes first: conversions turn 4.7 into 4, true into 1 and a date into milliseconds.
  const isNumber = { $in: [{ $type: value }, ['int', 'long', 'double', 'decimal']] };
  return cond(
    isType(value, 'string'),
    convert(value, 'int', convert(value, 'long', ofOtherText)),
    cond(isNumber, exactLong(value), null),
  );
}

/** Builds an expression that gives the whole number in text such as ' 42.0', or else null. */
export function untidyNumberExpression(text: Expression): Expression {
  return exactLong(convert({ $trim: { input: text, chars: WHITESPACE } }, 'decimal', null));
}

/** Converts a number to a long, or to null if that would change its value. */
function exactLong(number: Expression): Expression {
  return withVariables(
    { long: convert(number, 'long', null) },
    cond({ $eq: ['$$long', number] }, '$$long', null),
  );
}
