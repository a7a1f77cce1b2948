/**
 * Connects a command to MongoDB, without creating anything there and without printing a password.
 */
import type { Connection, Mongoose } from 'mongoose';
import { parentOf } from '../seams/servers';
import { messageOf, UsageError } from './failure';

const FIRST_CONTACT_MS = 3000;
const NOTHING_AUTOMATIC = { autoIndex: false, autoCreate: false };

/**
 * Matches those of the driver's error messages about a URI that are safe to print. Its other
 * messages may quote a part of the URI, and that part may be the password.
 */
const SAFE_TO_PRINT =
  /^Invalid scheme|^options? [\w, ]+ (is|are) not supported$|unescaped characters$/;

/** Opens a connection that creates no collection and no index. */
export async function connect(base: Mongoose, uri = process.env.MONGODB_URI): Promise<Connection> {
  if (!uri) throw new UsageError('no database is given. Pass --uri, or set MONGODB_URI.');
  await makeFirstContact(base, uri);
  return base.createConnection(uri, { ...NOTHING_AUTOMATIC }).asPromise();
}

/**
 * Connects once with a short time limit, so that a wrong host is reported in seconds. The real
 * connection keeps the usual long limit, which it needs to survive a failover.
 */
async function makeFirstContact({ mongo }: Mongoose, uri: string): Promise<void> {
  const hasOwnLimit = /[?&]serverSelectionTimeoutMS=/i.test(uri);
  let client;
  try {
    client = new mongo.MongoClient(
      uri,
      hasOwnLimit ? {} : { serverSelectionTimeoutMS: FIRST_CONTACT_MS },
    );
  } catch (error) {
    const detail = SAFE_TO_PRINT.test(messageOf(error)) ? ` (${messageOf(error)})` : '';
    throw new UsageError(
      `the URI is not valid${detail}. Use mongodb://host:port/database, and percent-encode a password.`,
    );
  }
  try {
    await client.connect();
  } catch (error) {
    throw new Error(`can't connect to MongoDB (${messageOf(error)}). Check the URI.`);
  } finally {
    await client.close();
  }
}

/** Returns a message if the collection doesn't exist, and otherwise undefined. */
export async function absenceOf(connection: Connection, name: string): Promise<string | undefined> {
  const options = { nameOnly: true, authorizedCollections: true };
  if (await connection.db?.listCollections({ name }, options).hasNext()) return undefined;
  return `the database "${connection.name}" has no collection "${name}". Check the name, and the database in the URI.`;
}

/**
 * Opens the application's own connection. Its `settings` function may query other models, and a
 * models file usually leaves connecting to the rest of the application.
 */
export async function openIfClosed(
  connection: Connection,
  uri = process.env.MONGODB_URI,
): Promise<void> {
  const owner = parentOf(connection);
  const { disconnected, uninitialized } = owner.base.STATES;
  if (![disconnected, uninitialized].includes(owner.readyState)) return;
  // A schema's own options override those of the connection, so they are turned off too.
  const models = [...Object.values(owner.models), ...Object.values(connection.models)];
  for (const { schema } of models) {
    schema.set('autoIndex', false).set('autoCreate', false).set('autoSearchIndex', false);
  }
  await owner.openUri(uri!, { ...NOTHING_AUTOMATIC });
}
