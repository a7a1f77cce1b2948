/** A document that lacks a scope path counts for that path's constant default, and for a scope that its value shows. */
import { constantDefaultOf, type Input } from '../schema/inputs';
import type { Sequence } from '../schema/sequences';
import { partsOf } from '../sequence/format';
import { readableTemplates } from '../sequence/values';
import { cond, isType, literal, type Expression } from './expressions';
import { scopeExpression } from './scope-spellings';

const SHOWN_PATTERNS: Readonly<Record<string, string | undefined>> = {
  ObjectId: '[0-9a-f]{24}|',
  Number: '[0-9]*?',
  Int32: '[0-9]*?',
  BigInt: '[0-9]*?',
};

/** What a value of this path can look like in a format. */
export function shownPattern({ type }: Input): string {
  return SHOWN_PATTERNS[type?.instance ?? ''] ?? '.*?';
}

export function isShown({ definition }: Sequence, index: number): boolean {
  return readableTemplates(definition)
    .flatMap(partsOf)
    .some((part) => part.kind === 'scope' && part.index === index);
}

/** Whether any document can count for another scope than it is stored with. */
export function mayCountElsewhere(sequence: Sequence): boolean {
  return sequence.scope.some(
    (input, index) => isShown(sequence, index) || constantDefaultOf(input) !== undefined,
  );
}

/** The scope value that a document counts for. `shown` is the text of that path in its value. */
export function countedScope(
  input: Input,
  stored: Expression,
  shown: Expression,
  assumed: unknown,
): Expression {
  const constant = constantDefaultOf(input);
  const byDefault =
    constant === undefined
      ? null
      : cond(isType(`$${input.path}`, 'missing'), literal(constant), null);
  const byValue = assumed === undefined ? scopeExpression(input, shown) : literal(assumed);
  return { $ifNull: [stored, cond({ $gt: [shown, ''] }, byValue, byDefault)] };
}
