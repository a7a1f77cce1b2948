/**
 * The rule for every write: once a document has a number, the number and its scope stay as they
 * are, unless the call asks for something else.
 *
 * Two options ask. `explicit` says what to do with a value in the write, and this file answers for
 * it. `renumber` says what to do when the document goes to another series: see `apply-rule.ts`.
 */
import type { WriteContext } from '../../model/context';
import type { Sequence } from '../../model/sequence';
import { explicitFor } from '../../numbering/call-options';

/**
 * What a write gives a field that has a number.
 *
 * - `nothing`: it leaves the number out, repeats it, blanks it, or unsets it by accident.
 * - `another value`: it gives a value that is not the stored one.
 * - `removal`: it unsets the number, gives no scope and no date, and `when` is not true.
 */
export type Given = 'nothing' | 'another value' | 'removal';

/**
 * What becomes of the stored number: it stays, the write is refused, it changes, or it is removed.
 */
export type Outcome = 'stays' | 'refused' | 'changes' | 'goes';

export function outcomeOf(given: Given, sequence: Sequence, context: WriteContext): Outcome {
  if (given === 'nothing' || isImmutable(sequence)) return 'stays';
  const explicit = explicitFor(sequence, context);
  if (explicit === 'keep') return given === 'removal' ? 'goes' : 'changes';
  return explicit === 'reject' && given === 'another value' ? 'refused' : 'stays';
}

/**
 * Decides for a write that gives `numberField` or `periodField` another value while the number
 * stays. `isEmpty` says that the path is stored without a value.
 */
export function companionOutcomeOf(
  isEmpty: boolean,
  sequence: Sequence,
  context: WriteContext,
): Exclude<Outcome, 'goes'> {
  const explicit = explicitFor(sequence, context);
  if (explicit === 'overwrite') return 'stays';
  return explicit === 'keep' && isEmpty ? 'changes' : 'refused';
}

export function isImmutable({ writtenPaths: [field] }: Sequence): boolean {
  return field.type.options.immutable === true;
}
