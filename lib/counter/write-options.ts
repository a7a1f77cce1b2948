import type { ClientSession, mongo } from 'mongoose';
import { knownServer, type Server } from '../seams/servers';
import { transactionRequired } from './attempt';
import type { CounterSource } from './counter';
import { withDeadline } from './deadline';

/** MongoDB 7.0. Before it a server may have no journal, and then refuses to wait for one. */
const ALWAYS_JOURNALS_WIRE_VERSION = 21;

/** Runs one counter write within `timeoutMS`, and gives each attempt its options. */
export function durableWrite<T>(
  source: CounterSource,
  session: ClientSession | undefined,
  write: (options: mongo.CommandOperationOptions) => Promise<T>,
): Promise<T> {
  return withDeadline(source, session, async (timeLeft) =>
    write(await writeOptions(source, timeLeft, session)),
  );
}

/** Inside a transaction the write concern is the commit's, and naming one is an error. */
export async function writeOptions(
  source: CounterSource,
  timeLeft: () => number,
  session?: ClientSession,
): Promise<mongo.CommandOperationOptions> {
  if (session && !session.inTransaction()) throw transactionRequired(source.name);
  if (session) return { maxTimeMS: timeLeft(), session };
  const server = knownServer(source.connection) ?? (await askServer(source, timeLeft));
  return { maxTimeMS: timeLeft(), writeConcern: durableOn(server) };
}

/**
 * A value that is acknowledged and then lost would be issued again. A failover loses what less
 * than a majority holds. A crash loses what is not in the journal, and from MongoDB 8.0 a
 * standalone server doesn't wait for that under `w: 'majority'`, even with `j`.
 */
function durableOn({ kind, maxWireVersion }: Server): mongo.WriteConcernSettings {
  return kind === 'standalone' && maxWireVersion >= ALWAYS_JOURNALS_WIRE_VERSION
    ? { w: 1, journal: true }
    : { w: 'majority' };
}

async function askServer(
  { connection, collection }: CounterSource,
  timeLeft: () => number,
): Promise<Server> {
  // Mongoose holds a collection's calls back until it is connected, but not a database's.
  await collection.findOne({ _id: null }, { maxTimeMS: timeLeft(), readPreference: 'primary' });
  const { setName, msg, maxWireVersion } = await connection.getClient().db().command({ hello: 1 });
  return {
    kind: setName ? 'replica set' : msg === 'isdbgrid' ? 'sharded' : 'standalone',
    maxWireVersion,
  };
}
