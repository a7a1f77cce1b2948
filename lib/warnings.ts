import { withHelpLink } from './errors';
import { getOrCreate, hiddenField } from './support/maps';

/** The `code` of a process warning. Codes are stable across releases; messages are not. */
export type WarningCode =
  | 'NEXTVAL_UNREADABLE_VALUE'
  | 'NEXTVAL_LOOSE_VALUE'
  | 'NEXTVAL_HIDDEN_RESET'
  | 'NEXTVAL_NO_INDEX'
  | 'NEXTVAL_NUMBER_PENDING';

const emitted = hiddenField<object, Set<string>>();

/** Only for where the result is right. A doubt is an error. `problem` gives the cause and then the fix. */
export function warnOnce(
  code: WarningCode,
  sequence: { name: string; definition: object; declared?: { definition: object } },
  problem: string,
): void {
  const seen = getOrCreate(emitted, (sequence.declared ?? sequence).definition, () => new Set());
  if (seen.has(code + sequence.name)) return;
  seen.add(code + sequence.name);
  process.emitWarning(withHelpLink(`Sequence "${sequence.name}": ${problem}`, code), { code });
}
