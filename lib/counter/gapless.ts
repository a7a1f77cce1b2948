import type { ClientSession } from 'mongoose';
import { SequenceError, sequenceError, type SequenceErrorCode } from '../errors';
import type { Sequence } from '../schema/sequences';
import { knownServer } from '../seams/servers';
import { transactionRequired, type Attempt } from './attempt';

/** The transaction that the sequence's counter is used in. Only a gapless one joins the caller's. */
export function attemptFor({ definition }: Sequence, attempt?: Attempt): Attempt | undefined {
  return definition.gapless ? attempt : undefined;
}

export function requireTransactionIfGapless(
  sequence: Sequence,
  attempt: Attempt | undefined,
): void {
  if (!sequence.definition.gapless) return;
  requireReplicaSet(
    sequence,
    attempt || sequence.definition.gapless === 'auto' ? 'UNSUPPORTED' : 'TRANSACTION_REQUIRED',
  );
  if (attempt) return;
  throw sequence.definition.gapless === 'auto'
    ? new TransactionNeeded(sequence)
    : transactionRequired(sequence.name);
}

export function requireReplicaSet(
  { name, connection }: Pick<Sequence, 'name' | 'connection'>,
  code: SequenceErrorCode = 'UNSUPPORTED',
): void {
  if (knownServer(connection)?.kind !== 'standalone') return;
  throw sequenceError(
    code,
    name,
    'this needs a transaction, which needs a replica set, and the server is a standalone. Start it with --replSet (one member is enough), or remove "gapless".',
  );
}

/** Tells a write that has not written yet to run again in a transaction of the plugin's own. */
export class TransactionNeeded extends SequenceError {
  constructor(readonly sequence: Sequence) {
    super('TRANSACTION_REQUIRED', transactionRequired(sequence.name).message);
  }
}

/** For what `updates: true` numbers: with `gapless`, the plugin opens a transaction if the caller has none. */
export function requireTransactionOrOwn(
  sequence: Sequence,
  session: ClientSession | undefined,
): void {
  if (sequence.definition.gapless && !session?.inTransaction())
    throw new TransactionNeeded(sequence);
}
