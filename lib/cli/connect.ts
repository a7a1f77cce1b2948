import type { Connection, Mongoose } from 'mongoose';
import { parentOf } from '../seams/servers';
import { messageOf, UsageError } from './failure';

const FIRST_CONTACT_MS = 3000;
const NOTHING_AUTOMATIC = { autoIndex: false, autoCreate: false };

/** The driver's other complaints about a URI quote parts of it, which may be the password. */
const QUOTES_NOTHING =
  /^Invalid scheme|^options? [\w, ]+ (is|are) not supported$|unescaped characters$/;

/** A connection that creates no collection and no index. */
export async function connect(base: Mongoose, uri = process.env.MONGODB_URI): Promise<Connection> {
  if (!uri) throw new UsageError('no database is given. Pass --uri, or set MONGODB_URI.');
  await makeFirstContact(base, uri);
  return base.createConnection(uri, { ...NOTHING_AUTOMATIC }).asPromise();
}

/** A wrong host shows in seconds, while the real connection keeps the patience for a failover. */
async function makeFirstContact({ mongo }: Mongoose, uri: string): Promise<void> {
  const hasOwnLimit = /[?&]serverSelectionTimeoutMS=/i.test(uri);
  let client;
  try {
    client = new mongo.MongoClient(
      uri,
      hasOwnLimit ? {} : { serverSelectionTimeoutMS: FIRST_CONTACT_MS },
    );
  } catch (error) {
    const detail = QUOTES_NOTHING.test(messageOf(error)) ? ` (${messageOf(error)})` : '';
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

/** What to say if the collection doesn't exist. */
export async function absenceOf(connection: Connection, name: string): Promise<string | undefined> {
  const options = { nameOnly: true, authorizedCollections: true };
  if (await connection.db?.listCollections({ name }, options).hasNext()) return undefined;
  return `the database "${connection.name}" has no collection "${name}". Check the name, and the database in the URI.`;
}

/** `settings` may query other models, and a models file usually leaves connecting to the application. */
export async function openIfClosed(
  connection: Connection,
  uri = process.env.MONGODB_URI,
): Promise<void> {
  const owner = parentOf(connection);
  const { disconnected, uninitialized } = owner.base.STATES;
  if (![disconnected, uninitialized].includes(owner.readyState)) return;
  // A schema's own options would win over the connection's.
  for (const { schema } of [owner, connection].flatMap(({ models }) => Object.values(models)))
    schema.set('autoIndex', false).set('autoCreate', false).set('autoSearchIndex', false);
  await owner.openUri(uri!, { ...NOTHING_AUTOMATIC });
}
