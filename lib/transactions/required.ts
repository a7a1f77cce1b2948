/**
 * Makes sure of what a gapless number needs before it is drawn: a server that has transactions, an
 * open transaction, and collections that exist.
 */
import { perClient } from '../counter/counter';
import { SequenceError, sequenceError, type SequenceErrorCode } from '../errors';
import type { WriteContext } from '../model/context';
import type { Sequence } from '../model/sequence';
import { knownServer } from '../seams/servers';
import { getOrCreate, RecentMap } from '../support/maps';

/** Makes the error for a gapless draw outside any transaction. */
export function transactionRequired(name: string): SequenceError {
  return sequenceError(
    'TRANSACTION_REQUIRED',
    name,
    'a gapless number is drawn inside a transaction, and none is open. Write within ' +
      'sequenceOf(Model).transaction((session) => …), pass that session, and await the write.',
  );
}

/**
 * Stops a bulk write or a query that has written nothing yet. `withTransactionIfNeeded` catches it,
 * and runs the write again in a transaction of the plugin's own.
 */
export class TransactionNeeded extends SequenceError {
  constructor(readonly sequence: Sequence) {
    super('TRANSACTION_REQUIRED', transactionRequired(sequence.name).message);
  }
}

/**
 * Throws unless a gapless number can be drawn now. `hasOne` tells whether the write is in a
 * transaction. Without one, `gapless: 'auto'` throws `TransactionNeeded`, so that the plugin opens
 * one, and `gapless: true` throws an error for the application.
 */
export function requireTransaction(sequence: Sequence, hasOne: boolean): void {
  const isAutomatic = sequence.definition.gapless === 'auto';
  // On a standalone the message is the same either way. The code is TRANSACTION_REQUIRED only if
  // the application had to open a transaction, and has not.
  requireReplicaSet(sequence, hasOne || isAutomatic ? 'UNSUPPORTED' : 'TRANSACTION_REQUIRED');
  if (hasOne) return;
  throw isAutomatic ? new TransactionNeeded(sequence) : transactionRequired(sequence.name);
}

/** Throws if the server is known to be a standalone, which has no transactions. */
export function requireReplicaSet(
  { name, connection }: Sequence,
  code: SequenceErrorCode = 'UNSUPPORTED',
): void {
  if (knownServer(connection)?.kind !== 'standalone') return;
  throw sequenceError(
    code,
    name,
    'this needs a transaction, which needs a replica set, and the server is a standalone. Start it with --replSet (one member is enough), or remove "gapless".',
  );
}

const creationsOf = perClient(() => new RecentMap<string, Promise<unknown>>(10_000));

/**
 * On a sharded cluster, creates the model's collection and that of the counters, once in each
 * process. A transaction that spans shards can't create them itself.
 */
export function createCollections(sequence: Sequence): Promise<unknown> | undefined {
  const { connection, definition, model } = sequence;
  if (knownServer(connection)?.kind !== 'sharded') return undefined;
  const names = [connection.name, definition.counterCollection, model.collection.collectionName];
  const create = (): Promise<unknown> => {
    const creating: Promise<unknown>[] = [
      connection.createCollection(definition.counterCollection),
    ];
    if (model.collection.conn === connection) creating.push(model.createCollection());
    // A failure usually means that the collection exists. If it matters, the transaction fails too.
    return Promise.allSettled(creating);
  };
  return getOrCreate(creationsOf(sequence), JSON.stringify(names), create);
}

/**
 * Makes a query start again in a transaction, if the sequence is gapless and none is open. A query
 * that will draw after it has written calls this first, because by then it would be too late.
 */
export function restartInTransactionIfGapless(sequence: Sequence, { session }: WriteContext): void {
  if (sequence.definition.gapless && !session?.inTransaction()) {
    throw new TransactionNeeded(sequence);
  }
}
