import { getOrCreate } from './support/batches';
import { hiddenField } from './support/hidden-field';

/** The `code` of a process warning. Codes are stable across releases; messages are not. */
export type WarningCode =
  | 'NEXTVAL_LATE_PLUGIN'
  | 'NEXTVAL_EXPLICIT_VALUE'
  | 'NEXTVAL_UNREADABLE_VALUE'
  | 'NEXTVAL_LOOSE_VALUE'
  | 'NEXTVAL_UNKNOWN_KEY'
  | 'NEXTVAL_TYPE_MISMATCH'
  | 'NEXTVAL_INVALID_VALUE'
  | 'NEXTVAL_UNNUMBERED'
  | 'NEXTVAL_SHARED_PATH'
  | 'NEXTVAL_HIDDEN_RESET';

const emitted = hiddenField<object, Set<string>>();

/** For where failing would break a program that works. `problem` gives the cause and then the fix. */
export function warnOnce(
  code: WarningCode,
  sequence: { name: string; definition: object; declared?: { definition: object } },
  problem: string,
): void {
  const seen = getOrCreate(emitted, (sequence.declared ?? sequence).definition, () => new Set());
  if (seen.has(code + sequence.name)) return;
  seen.add(code + sequence.name);
  process.emitWarning(`Sequence "${sequence.name}": ${problem}`, { code });
}
