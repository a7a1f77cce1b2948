/** Process warnings, for things that the application should mend but that make no number wrong. */
import { withHelpLink } from './errors';
import { getOrCreate, hiddenField } from './support/maps';

/** The `code` of a process warning. Codes are stable across releases; messages are not. */
export type WarningCode =
  | 'NEXTVAL_UNREADABLE_VALUE'
  | 'NEXTVAL_LOOSE_VALUE'
  | 'NEXTVAL_HIDDEN_RESET'
  | 'NEXTVAL_NO_INDEX'
  | 'NEXTVAL_NUMBER_PENDING';

/** The warnings that each definition has emitted so far. */
const emitted = hiddenField<object, Set<string>>();

/**
 * Emits a warning, at most once for each sequence and code. `problem` gives the cause and then the
 * fix. Use this only if the result is known to be right. If there is any doubt, throw an error.
 */
export function warnOnce(
  code: WarningCode,
  sequence: { name: string; definition: object; declared?: { definition: object } },
  problem: string,
): void {
  const { definition } = sequence.declared ?? sequence;
  const seen = getOrCreate(emitted, definition, () => new Set());
  const key = code + sequence.name;
  if (seen.has(key)) return;
  seen.add(key);
  process.emitWarning(withHelpLink(`Sequence "${sequence.name}": ${problem}`, code), { code });
}
