/**
 * Checks options and arguments against rules. A "problem", here and in the callers, is the text for
 * an error message: it says what is wrong, and then what to do. The caller makes the error.
 */
import { inspect } from 'node:util';
import { isPlainObject } from './data';

/** A rule says which values one option accepts. */
export interface Rule {
  /** This describes the accepted values. It completes the sentence "Use …". */
  readonly expected: string;
  readonly accepts: (value: unknown) => boolean;
}

export const aBoolean: Rule = {
  expected: 'true or false',
  accepts: (value) => typeof value === 'boolean',
};

export const aText: Rule = {
  expected: 'a string that is not empty',
  accepts: (value) => typeof value === 'string' && value !== '' && value.isWellFormed(),
};

export const aFunction: Rule = {
  expected: 'a function',
  accepts: (value) => typeof value === 'function',
};

export const anObject: Rule = { expected: 'a plain object', accepts: isPlainObject };

export const anything: Rule = { expected: 'any value', accepts: () => true };

export const aWholeNumber: Rule = {
  expected: 'a whole number (a bigint beyond 2^53)',
  accepts: (value) => Number.isSafeInteger(value) || typeof value === 'bigint',
};

export const aSignal: Rule = {
  expected: 'an AbortSignal',
  accepts: (value) => typeof (value as AbortSignal | null)?.throwIfAborted === 'function',
};

export const aSession: Rule = {
  expected: 'a session from startSession(), or null',
  accepts: (value) =>
    value === null || typeof (value as { inTransaction?: unknown }).inTransaction === 'function',
};

/** Makes a rule for whole numbers from `lowest` to `highest`, both included. */
export function between(lowest: number, highest: number): Rule {
  return {
    expected: `a whole number from ${lowest} to ${highest}`,
    accepts: (value) =>
      Number.isInteger(value) && (value as number) >= lowest && (value as number) <= highest,
  };
}

export function oneOf(...choices: readonly string[]): Rule {
  return {
    expected: `one of ${choices.map(show).join(', ')}`,
    accepts: (value) => choices.includes(value as string),
  };
}

/** Quotes a value for a message. The result is short, and on one line. */
export function show(value: unknown): string {
  return inspect(value, {
    breakLength: Infinity,
    depth: 1,
    maxStringLength: 80,
    maxArrayLength: 8,
  });
}

/** Returns the problem if `value` breaks the rule of the option `name`. */
export function problemWith(name: string, value: unknown, rule: Rule): string | undefined {
  if (rule.accepts(value)) return undefined;
  return `"${name}" can't be ${show(value)}. Use ${rule.expected}.`;
}

/**
 * Returns the problem with the first unknown key or wrong value, if there is one. A known option
 * that is set to `undefined` counts as not given.
 */
export function problemWithOptions(
  options: unknown,
  rules: Readonly<Record<string, Rule>>,
): string | undefined {
  if (!isPlainObject(options)) return `the options can't be ${show(options)}. Pass an object.`;
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(rules, name)) {
      return `"${name}" is not an option. Use one of: ${Object.keys(rules).join(', ')}.`;
    }
    if (value === undefined) continue;
    const problem = problemWith(name, value, rules[name]);
    if (problem) return problem;
  }
  return undefined;
}
