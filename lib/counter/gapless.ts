import type { ClientSession } from 'mongoose';
import type { Sequence } from '../schema/sequences';
import { Attempt, transactionRequired } from './attempt';

/** The transaction that the sequence's counter is used in. Only a gapless one joins the caller's. */
export function attemptFor({ definition }: Sequence, session?: ClientSession): Attempt | undefined {
  return definition.gapless ? Attempt.of(session) : undefined;
}

export function requireTransactionIfGapless(sequence: Sequence, session?: ClientSession): void {
  if (sequence.definition.gapless && !Attempt.of(session)) throw transactionRequired(sequence.name);
}
