/**
 * Every command on a counter goes through `runCommand`, which gives it its time limit, its retries
 * and its write concern.
 */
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

const MAX_TRIES = 4;
const BACKOFF_MS = 25;

/**
 * The wire version of MongoDB 7.0. An older server may have no journal, and then refuses a write
 * that asks to wait for one.
 */
const ALWAYS_JOURNALS_WIRE_VERSION = 21;

/** The server's codes for a shutdown, an election or an unreachable node. */
const FAILOVER_CODES = new Set([
  6, 7, 89, 91, 133, 134, 189, 262, 9001, 10107, 11600, 11602, 13435, 13436,
]);

/** A transaction that counter commands join. */
export interface CounterTransaction {
  /** Gives the transaction's session, or throws if the transaction has ended. */
  sessionFor(sequence: Sequence): ClientSession;
  /** Runs `work` after the earlier work has ended, because a session runs one command at a time. */
  inTurn<T>(sequence: Sequence, work: () => Promise<T>): Promise<T>;
}

/**
 * What one try of some work needs to send its commands: the collection of counters, and the options
 * for a read or a write. Ask for the options anew for each command, since they hold the time left.
 */
export class Command {
  readonly collection: Collection;

  constructor(
    readonly sequence: Sequence,
    readonly transaction: CounterTransaction | undefined,
    private readonly deadline: number,
    private readonly server: Server,
  ) {
    this.collection = countersCollectionOf(sequence);
  }

  /**
   * Gives the milliseconds until the deadline, or throws if there are none. It is sent as
   * `maxTimeMS`, which also ends the server's wait for a counter that a transaction holds.
   */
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
   * Gives the options for a write that must never be lost. If the server acknowledged an increment
   * and then lost it, the same numbers would be issued again.
   *
   * - A failover loses what less than a majority holds, so a write waits for `w: 'majority'`.
   * - A crash loses what is not in the journal. From MongoDB 8.0, a standalone server doesn't wait
   *   for the journal under `w: 'majority'`, even with `j`. So it gets `w: 1` with the journal.
   * - Inside a transaction the commit has the write concern, and naming one here is an error.
   */
  writeOptions(): mongo.CommandOperationOptions {
    const maxTimeMS = this.timeLeft();
    if (this.transaction) return { maxTimeMS, session: this.transaction.sessionFor(this.sequence) };
    const { kind, maxWireVersion } = this.server;
    const needsJournal = kind === 'standalone' && maxWireVersion >= ALWAYS_JOURNALS_WIRE_VERSION;
    return { maxTimeMS, writeConcern: needsJournal ? { w: 1, journal: true } : { w: 'majority' } };
  }
}

/**
 * Runs `work`, and fails if it has not ended by `deadline`. After a failover, `work` may run again.
 * `maxTimeMS` doesn't cover the wait for a connection, so there is a timer too.
 */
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

/**
 * Runs `work` again after a failover. Each try draws new numbers, so a lost reply costs a gap and
 * never a duplicate. Nothing is retried inside a transaction, because its owner retries all of it.
 */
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
      if (transaction || tries === MAX_TRIES || !isFailover(sequence, error)) throw error;
      await sleep(BACKOFF_MS * tries);
    }
  }
}

/**
 * When a primary dies, the driver retries only some of the writes in flight, and gives the others
 * no error label. So a failover is recognised by the error's class or code.
 */
function isFailover({ connection }: Sequence, error: unknown): boolean {
  return (
    error instanceof connection.base.mongo.MongoNetworkError ||
    FAILOVER_CODES.has(Number(codeOf(error)))
  );
}

/** Asks what kind of server this is, for when the driver doesn't know yet. */
async function askServer(sequence: Sequence): Promise<Server> {
  const { connection, definition } = sequence;
  // This read only waits for the connection. Mongoose buffers the calls on a collection until it
  // is connected, but not those on a database, such as the `hello` below.
  await countersCollectionOf(sequence).findOne(
    { _id: null },
    { maxTimeMS: definition.timeoutMS, readPreference: 'primary' },
  );
  const { setName, msg, maxWireVersion } = await connection.getClient().db().command({ hello: 1 });
  if (setName) return { kind: 'replica set', maxWireVersion };
  return { kind: msg === 'isdbgrid' ? 'sharded' : 'standalone', maxWireVersion };
}

/** Gives the driver's collection that holds the sequence's counters. */
export function countersCollectionOf({ connection, definition }: Sequence): Collection {
  return nativeCollection(connection, definition.counterCollection);
}

/** Makes the error for a counter that gave no answer within `timeoutMS`. */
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
