import type { Data } from '../support/data';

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
