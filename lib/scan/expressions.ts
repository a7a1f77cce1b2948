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
 * The whole number in a stored number or in plain digits: `$toInt` where they fit 32 bits, and
 * `$toLong` above. Any other text gives `ofOtherText`, and any other value null.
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

/** The whole number in text such as ' 42.0', or null. */
export function untidyNumberExpression(text: Expression): Expression {
  return exactLong(convert({ $trim: { input: text, chars: WHITESPACE } }, 'decimal', null));
}

function exactLong(number: Expression): Expression {
  return withVariables(
    { long: convert(number, 'long', null) },
    cond({ $eq: ['$$long', number] }, '$$long', null),
  );
}
