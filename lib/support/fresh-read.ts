import type { ClientSession, mongo } from 'mongoose';

/** Options for a read that must see the latest write, whatever the connection's defaults. */
export function freshRead(
  session?: ClientSession,
): Pick<mongo.FindOptions, 'session' | 'readPreference' | 'readConcern'> {
  if (session?.inTransaction()) return { session, readPreference: 'primary' };
  return { session, readPreference: 'primary', readConcern: { level: 'local' } };
}
