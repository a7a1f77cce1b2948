/** Every command on a counter runs here, which gives it its time limit, retries and write concern. */
import type { ClientSession, Connection, mongo } from 'mongoose';
import { sequenceError, type SequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { nativeCollection } from '../seams/collections';
import { hasWritableServer, isPoolFull, knownServer, type Server } from '../seams/servers';
import type { Collection } from '../seams/types';
import {
  codeOf,
  freshRead,
  isTooLarge,
  MAX_TIME_EXPIRED,
  withoutBulkResult,
} from '../support/driver';
import { sleep, withTimeLimit } from '../support/timers';

const TRIES = 4;
const BACKOFF_MS = 25;

/** MongoDB 7.0. Before it a server may have no journal, and then refuses to wait for one. */
const ALWAYS_JOURNALS_WIRE_VERSION = 21;

/** The server's codes for a shutdown, an election or an unreachable node. */
const FAILOVER_CODES = new Set([
  6, 7, 89, 91, 133, 134, 189, 262, 9001, 10107, 11600, 11602, 13435, 13436,
]);

/** A transaction that counter commands join. */
export interface CounterTransaction {
  /** Its session. It throws once the transaction has ended. */
  sessionFor(sequence: Sequence): ClientSession;
  /** A session runs one command at a time. */
  inTurn<T>(sequence: Sequence, work: () => Promise<T>): Promise<T>;
}

/** One try of some work on a sequence's counters. */
export class Command {
  readonly collection: Collection;

  constructor(
    readonly sequence: Sequence,
    readonly transaction: CounterTransaction | undefined,
    private readonly deadline: number,
    private readonly server: Server,
  ) {
    this.collection = countersOf(sequence);
  }

  /** As `maxTimeMS`, this also ends a wait for a counter that a transaction holds. */
  timeLeft(): number {
    const left = Math.ceil(this.deadline - performance.now());
    if (left <= 0) throw timedOut(this.sequence);
    return left;
  }

  readOptions(): mongo.FindOptions {
    return {
      maxTimeMS: this.timeLeft(),
      ...freshRead(this.transaction?.sessionFor(this.sequence)),
    };
  }

  /**
   * A value that is acknowledged and then lost would be issued again. A failover loses what less
   * than a majority holds. A crash loses what is not in the journal, and from MongoDB 8.0 a
   * standalone server doesn't wait for that under `w: 'majority'`, even with `j`. Inside a
   * transaction the write concern is the commit's, and naming one is an error.
   */
  writeOptions(): mongo.CommandOperationOptions {
    const maxTimeMS = this.timeLeft();
    if (this.transaction) return { maxTimeMS, session: this.transaction.sessionFor(this.sequence) };
    const { kind, maxWireVersion } = this.server;
    const needsJournal = kind === 'standalone' && maxWireVersion >= ALWAYS_JOURNALS_WIRE_VERSION;
    return { maxTimeMS, writeConcern: needsJournal ? { w: 1, journal: true } : { w: 'majority' } };
  }
}

/** Runs `work` within `timeoutMS`. The server's clock doesn't cover waiting for a connection, so a timer does. */
export function runCommand<T>(
  sequence: Sequence,
  transaction: CounterTransaction | undefined,
  work: (command: Command) => Promise<T>,
  deadline = performance.now() + sequence.definition.timeoutMS,
): Promise<T> {
  const running = transaction
    ? transaction.inTurn(sequence, () => withRetries(sequence, transaction, work, deadline))
    : withRetries(sequence, undefined, work, deadline);
  return withTimeLimit(deadline - performance.now(), () => timedOut(sequence), running);
}

/** Each try draws anew, so a lost reply costs a gap and never a duplicate. A transaction is retried whole, by its owner. */
async function withRetries<T>(
  sequence: Sequence,
  transaction: CounterTransaction | undefined,
  work: (command: Command) => Promise<T>,
  deadline: number,
): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      const server = knownServer(sequence.connection) ?? (await askServer(sequence));
      return await work(new Command(sequence, transaction, deadline, server));
    } catch (thrown) {
      const error = withoutBulkResult(sequence.connection, thrown);
      if (codeOf(error) === MAX_TIME_EXPIRED) throw timedOut(sequence, error);
      if (isTooLarge(error)) throw scopeTooLarge(sequence, error);
      if (transaction || tries === TRIES || !isFailover(sequence, error)) throw error;
      await sleep(BACKOFF_MS * tries);
    }
  }
}

/** The driver retries only some of the writes in flight when a primary dies, and labels no others. */
function isFailover({ connection }: Sequence, error: unknown): boolean {
  return (
    error instanceof connection.base.mongo.MongoNetworkError ||
    FAILOVER_CODES.has(Number(codeOf(error)))
  );
}

async function askServer(sequence: Sequence): Promise<Server> {
  const { connection, definition } = sequence;
  // Mongoose holds a collection's calls back until it is connected, but not a database's.
  await countersOf(sequence).findOne(
    { _id: null },
    { maxTimeMS: definition.timeoutMS, readPreference: 'primary' },
  );
  const { setName, msg, maxWireVersion } = await connection.getClient().db().command({ hello: 1 });
  return {
    kind: setName ? 'replica set' : msg === 'isdbgrid' ? 'sharded' : 'standalone',
    maxWireVersion,
  };
}

/** The `Counter` model's native collection. */
export function countersOf({ connection, definition }: Sequence): Collection {
  return nativeCollection(connection, definition.counterCollection);
}

export function timedOut(
  { name, definition, connection }: Sequence,
  cause?: unknown,
): SequenceError {
  return sequenceError(
    'TIMEOUT',
    name,
    `the counter gave no answer within ${definition.timeoutMS} ms. ${likelyCause(connection)}`,
    cause,
  );
}

function likelyCause(connection: Connection): string {
  if (
    connection.readyState !== connection.base.STATES.connected ||
    !hasWritableServer(connection)
  ) {
    return 'There is no connection to a primary. Check that mongoose.connect() was called, and that the database is up.';
  }
  if (isPoolFull(connection)) {
    return 'All connections of the pool are in use. Raise "maxPoolSize", or end the operations that hold them.';
  }
  return 'If a transaction holds the counter, end it. On a large collection, run seed() once. Otherwise check that a majority of the database is up, or raise "timeoutMS".';
}

function scopeTooLarge({ name }: Sequence, cause: unknown): SequenceError {
  return sequenceError(
    'INVALID_ARGUMENT',
    name,
    'a scope value is too large for the server, which takes commands of up to 16 MB. Count by an id or a short key.',
    cause,
  );
}
