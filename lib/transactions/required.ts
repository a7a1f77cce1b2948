/** What a gapless number needs before it can be drawn. */
import { perClient } from '../counter/counter';
import { SequenceError, sequenceError, type SequenceErrorCode } from '../errors';
import type { WriteContext } from '../model/context';
import type { Sequence } from '../model/sequence';
import { knownServer } from '../seams/servers';
import { getOrCreate, RecentMap } from '../support/maps';

export function transactionRequired(name: string): SequenceError {
  return sequenceError(
    'TRANSACTION_REQUIRED',
    name,
    'a gapless number is drawn inside a transaction, and none is open. Write within ' +
      'sequenceOf(Model).transaction((session) => …), pass that session, and await the write.',
  );
}

/** Tells a bulk write or a query that has not written yet to run again in a transaction of the plugin's own. */
export class TransactionNeeded extends SequenceError {
  constructor(readonly sequence: Sequence) {
    super('TRANSACTION_REQUIRED', transactionRequired(sequence.name).message);
  }
}

export function requireTransaction(sequence: Sequence, hasOne: boolean): void {
  const isAutomatic = sequence.definition.gapless === 'auto';
  requireReplicaSet(sequence, hasOne || isAutomatic ? 'UNSUPPORTED' : 'TRANSACTION_REQUIRED');
  if (!hasOne)
    throw isAutomatic ? new TransactionNeeded(sequence) : transactionRequired(sequence.name);
}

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

const createdOf = perClient(() => new RecentMap<string, Promise<unknown>>(10_000));

/** A transaction that spans shards can create no collection. */
export function createCollections(sequence: Sequence): Promise<unknown> | undefined {
  const { connection, definition, model } = sequence;
  if (knownServer(connection)?.kind !== 'sharded') return undefined;
  const names = [connection.name, definition.counterCollection, model.collection.collectionName];
  // If this fails, as where a collection exists, the transaction has the error that matters.
  const create = (): Promise<unknown> =>
    Promise.allSettled([
      connection.createCollection(definition.counterCollection),
      model.collection.conn === connection && model.createCollection(),
    ]);
  return getOrCreate(createdOf(sequence), JSON.stringify(names), create);
}

/** Makes a query run in a transaction, since it will draw after it has written. */
export function restartInTransactionIfGapless(sequence: Sequence, { session }: WriteContext): void {
  if (sequence.definition.gapless && !session?.inTransaction())
    throw new TransactionNeeded(sequence);
}
