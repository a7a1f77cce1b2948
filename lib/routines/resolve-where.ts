import type { Context } from '../core/numberer';
import { targetAt, type Target } from '../core/target';
import type { CounterTransaction } from '../counter/command';
import type { Sequence } from '../schema/sequences';
import { sessionFor } from '../seams/sessions';
import { filterFrom, WHERE_RULES, type Where } from './where';

/** The counter that a `where` picks, and the caller's session, explicit or ambient. */
export async function resolveWhere(
  declared: Sequence,
  where: Where = {},
  isReadOnly = true,
  rules = WHERE_RULES,
): Promise<Target & { context: Context; transaction?: CounterTransaction }> {
  const { scope, date } = filterFrom(declared, where, rules, true);
  const context = { session: sessionFor(declared.model, where), isReadOnly };
  const transaction = declared.numberer.transactionIn?.(context);
  return { ...(await targetAt(declared, scope, date, context)), context, transaction };
}
