import type { ClientSession } from 'mongoose';
import type { CounterTransaction } from '../counter/command';
import type { Counter, CounterRequest } from '../counter/counter';
import { increment } from '../counter/increment';
import { CounterQueue } from '../counter/queue';
import { remembered, type WriteContext } from '../model/context';
import type { Sequence } from '../model/sequence';
import { attemptIdentity, watchCommits } from '../seams/sessions';
import { limited } from '../support/batches';
import { codeOf, isTransient, WRITE_CONFLICT } from '../support/driver';
import { hiddenField } from '../support/maps';
import { createCollections, transactionRequired } from './required';

const attempts = hiddenField<object, Attempt>();

/** One attempt of a transaction. A retry is another attempt, often on the same session. */
export class Attempt implements CounterTransaction {
  readonly #queue = new CounterQueue((jobs) => increment(jobs, this));
  readonly #oneAtATime = limited(1);
  /** `open` stays so after an abort. `unconfirmed`: the primary committed, but no majority answered. */
  outcome: 'open' | 'committed' | 'unconfirmed' | 'unknown' = 'open';
  /** Another transaction holds one of its counters. */
  hasCounterConflict = false;
  /** Set where the plugin opened the transaction for a write. */
  own?: { needs(counter: Counter): void; onAbort(undo: () => void): void };

  /** The attempt that this session is in, if it is in a transaction. */
  static of(session: ClientSession | null | undefined): Attempt | undefined {
    if (!session?.inTransaction()) return undefined;
    return attempts.get(attemptIdentity(session)) ?? new Attempt(session);
  }

  /** The attempt that a write began in. Meanwhile its session may have aborted and begun again. */
  static in(context: WriteContext): Attempt | undefined {
    const { session } = context;
    return (
      session && remembered(context, session, () => ({ attempt: Attempt.of(session) })).attempt
    );
  }

  private constructor(private readonly session: ClientSession) {
    if (!attempts.get(session)) watchCommits(session, (commit) => Attempt.#record(session, commit));
    for (const owner of [session, attemptIdentity(session)]) attempts.set(owner, this);
  }

  static #record(session: ClientSession, commit: Promise<void>): void {
    const attempt = attempts.get(attemptIdentity(session));
    if (!attempt || attempt.outcome === 'committed') return;
    if (attempt.outcome === 'open') attempt.outcome = 'unknown';
    commit.then(
      () => (attempt.outcome = 'committed'),
      (error) => {
        // The driver refuses to commit after an abort.
        if (isTransient(error) || error?.name === 'MongoTransactionError') attempt.outcome = 'open';
        else if (error?.name === 'MongoWriteConcernError') attempt.outcome = 'unconfirmed';
      },
    );
  }

  draw(request: CounterRequest): Promise<bigint> {
    this.own?.needs(request.counter);
    return this.#queue.add(request);
  }

  sessionFor({ name }: Sequence): ClientSession {
    // After an abort, the same session would write outside the transaction, or in its retry.
    if (Attempt.of(this.session) !== this) throw transactionRequired(name);
    return this.session;
  }

  async inTurn<T>(sequence: Sequence, work: () => Promise<T>): Promise<T> {
    try {
      return await this.#oneAtATime(async () => {
        await createCollections(sequence);
        return work();
      });
    } catch (error) {
      this.hasCounterConflict ||= codeOf(error) === WRITE_CONFLICT;
      throw error;
    }
  }
}

/** The transaction that a sequence's counters are used in. Only gapless ones join any. */
export function transactionOf(
  { definition }: Sequence,
  context: WriteContext,
): Attempt | undefined {
  return definition.gapless ? Attempt.in(context) : undefined;
}
