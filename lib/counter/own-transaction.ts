import type { ClientSession, Connection } from 'mongoose';

/** A transaction of the plugin's own. Its commit is a counter write, so it waits for a majority. */
export async function ownTransaction<T>(
  connection: Connection,
  work: (session: ClientSession) => Promise<T>,
): Promise<T> {
  const session = await connection.startSession();
  // Driver 6 refuses a cursor in `withTransaction` if both inherit the client's `timeoutMS`.
  Object.assign(session, { timeoutMS: undefined });
  try {
    return await session.withTransaction(work, {
      writeConcern: { w: 'majority' },
      readConcern: { level: 'local' },
      readPreference: 'primary',
    });
  } finally {
    await session.endSession();
  }
}
