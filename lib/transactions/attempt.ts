/**
 * Follows each attempt of a transaction, whether the plugin or the application has opened it.
 *
 * An abort rolls a gapless counter back, but a document in memory still has the number that it
 * drew. If a retry stored that number, the counter would issue it again. So a number is tied to the
 * attempt that drew it, and the attempt knows whether it has committed.
 */
import type { ClientSession } from 'mongoose';
import type { CounterTransaction } from '../counter/command';
import type { Counter, CounterRequest } from '../counter/counter';
import { increment } from '../counter/increment';
import { CounterQueue } from '../counter/queue';
import { remembered, type WriteContext } from '../model/context';
import type { Sequence } from '../model/sequence';
import { attemptIdentity, watchCommits } from '../seams/sessions';
import { concurrencyLimiter } from '../support/batches';
import { codeOf, isTransient, WRITE_CONFLICT } from '../support/driver';
import { hiddenField } from '../support/maps';
import { createCollections, transactionRequired } from './required';

/**
 * The attempts, by the driver's object for each. A session is a key too, for its latest attempt.
 */
const attempts = hiddenField<object, Attempt>();

/**
 * What is known of an attempt's commit.
 *
 * - `open`: nothing is committed. The attempt is still running, or it was aborted.
 * - `committed`: the commit has succeeded.
 * - `unconfirmed`: the primary has committed, but the write concern was not met.
 * - `unknown`: a commit was sent, and no answer has said what became of it.
 */
type Outcome = 'open' | 'committed' | 'unconfirmed' | 'unknown';

/** What an attempt needs from the `Transaction` that runs it. */
interface OwnTransaction {
  /** Locks the counter, or throws so that the transaction can wait for the lock and retry. */
  needs(counter: Counter): void;
  /** Registers a function to call if this attempt fails. */
  onAbort(undo: () => void): void;
}

/** One try of a transaction. A retry is another attempt, often on the same session. */
export class Attempt implements CounterTransaction {
  /** An attempt has a queue of its own, since its increments must be rolled back with it. */
  readonly #queue = new CounterQueue((batch) => increment(batch, this));
  readonly #oneAtATime = concurrencyLimiter(1);
  outcome: Outcome = 'open';
  /** Whether a command has failed because another transaction holds a counter. */
  hasCounterConflict = false;
  /**
   * The transaction, if the plugin opened it for its own work and not for the application's
   * callback.
   */
  ownTransaction?: OwnTransaction;

  /** Gives the attempt that a session is in now, or undefined if it is in no transaction. */
  static of(session: ClientSession | null | undefined): Attempt | undefined {
    if (!session?.inTransaction()) return undefined;
    return attempts.get(attemptIdentity(session)) ?? new Attempt(session);
  }

  /**
   * Gives the attempt that a write began in. It is remembered, because the write's session may
   * abort and begin another while the write is still running.
   */
  static in(context: WriteContext): Attempt | undefined {
    const { session } = context;
    if (!session) return undefined;
    return remembered(context, session, () => ({ attempt: Attempt.of(session) })).attempt;
  }

  private constructor(private readonly session: ClientSession) {
    const isWatched = attempts.get(session) !== undefined;
    if (!isWatched) watchCommits(session, (commit) => Attempt.#recordOutcome(session, commit));
    attempts.set(session, this);
    attempts.set(attemptIdentity(session), this);
  }

  /** Follows a commit that has just been sent on this session. */
  static #recordOutcome(session: ClientSession, commit: Promise<void>): void {
    const attempt = attempts.get(attemptIdentity(session));
    if (!attempt || attempt.outcome === 'committed') return;
    if (attempt.outcome === 'open') attempt.outcome = 'unknown';
    commit.then(
      () => {
        attempt.outcome = 'committed';
      },
      (error) => {
        // A MongoTransactionError is the driver's refusal to commit after an abort.
        const wasAborted = isTransient(error) || error?.name === 'MongoTransactionError';
        if (wasAborted) attempt.outcome = 'open';
        else if (error?.name === 'MongoWriteConcernError') attempt.outcome = 'unconfirmed';
      },
    );
  }

  /**
   * Draws numbers inside this attempt, and gives the value before the first of them. For example,
   * it gives 41 if the numbers are 42 and 43.
   */
  draw(request: CounterRequest): Promise<bigint> {
    this.ownTransaction?.needs(request.counter);
    return this.#queue.add(request);
  }

  /** Gives the session for a counter command, or throws if this attempt has ended. */
  sessionFor({ name }: Sequence): ClientSession {
    // After an abort, the same session would write outside the transaction, or in its retry.
    if (Attempt.of(this.session) !== this) throw transactionRequired(name);
    return this.session;
  }

  /**
   * Runs work on a counter after this attempt's earlier work on counters has ended, because a
   * session runs one command at a time. It notes a write conflict, so that the transaction can tell
   * a held counter from a held document.
   */
  async inTurn<T>(sequence: Sequence, work: () => Promise<T>): Promise<T> {
    try {
      return await this.#oneAtATime(async () => {
        await createCollections(sequence);
        return work();
      });
    } catch (error) {
      if (codeOf(error) === WRITE_CONFLICT) this.hasCounterConflict = true;
      throw error;
    }
  }
}

/**
 * Gives the attempt that a write uses this sequence's counters in. Only gapless counters join a
 * transaction.
 */
export function transactionOf(
  { definition }: Sequence,
  context: WriteContext,
): Attempt | undefined {
  return definition.gapless ? Attempt.in(context) : undefined;
}
