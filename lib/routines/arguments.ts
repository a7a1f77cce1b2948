import { sequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { problemWith, problemWithOptions, type Rule } from '../support/rules';

/** Refuses unknown keys and wrong values with `INVALID_ARGUMENT`. */
export function checkArguments(
  { name }: Sequence,
  options: unknown,
  rules: Readonly<Record<string, Rule>>,
): void {
  const problem = problemWithOptions(options, rules);
  if (problem) throw sequenceError('INVALID_ARGUMENT', name, problem);
}

export function checkArgument(sequence: Sequence, name: string, value: unknown, rule: Rule): void {
  const problem = problemWith(name, value, rule);
  if (problem) throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
}
