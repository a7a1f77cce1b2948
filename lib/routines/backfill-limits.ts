/** The cases in which `backfill` and `repair` can't write numbers into stored documents. */
import { sequenceError } from '../errors';
import { collectionOf, type Sequence } from '../model/sequence';
import { knownServer } from '../seams/servers';

/** Refuses, before any number is drawn, a sequence whose stored documents can't be given values. */
export async function requireWritable(sequence: Sequence, routine: string): Promise<void> {
  const { name, path, containers, definition } = sequence;
  const refuse = (problem: string): never => {
    throw sequenceError('UNSUPPORTED', name, problem);
  };
  if (path === '_id') refuse(`a stored _id can't be changed. Use ${routine} on another field.`);
  if (containers.length > 0) {
    refuse(
      `${routine} can't number subdocuments. Set their values from next(), and save the parents.`,
    );
  }
  if (definition.reset && !definition.dateField && routine === 'backfill') {
    refuse('with "reset", a stored document\'s period must come from its date. Set "dateField".');
  }
  if (await isInShardKey(sequence)) {
    refuse(
      `"${path}" is in the shard key, which the server changes only one document at a time. Set each value from next(), in a transaction.`,
    );
  }
}

async function isInShardKey(sequence: Sequence): Promise<boolean> {
  const { connection, path } = sequence;
  if (knownServer(connection)?.kind !== 'sharded') return false;
  const _id = `${connection.name}.${collectionOf(sequence).collectionName}`;
  const collections = connection
    .getClient()
    .db('config')
    .collection<{ _id: string; key: object }>('collections');
  // A user who may not read the cluster's settings gets the server's own error later.
  const entry = await collections.findOne({ _id }).catch(() => null);
  return entry !== null && path in entry.key;
}
