import type { ClientSession, mongo } from 'mongoose';
import type { Sequence } from '../schema/sequences';
import { codeOf, WRITE_CONFLICT } from '../support/driver-errors';
import { Allocator } from './allocator';
import { Attempt } from './attempt';
import { Contest } from './contest';
import { addressOf, type Counter } from './counter';
import { sourceOf } from './counter-of';
import { requireReplicaSet } from './gapless';

/** Its commit is a counter write, so it waits for a majority. */
const OPTIONS: mongo.TransactionOptions = {
  writeConcern: { w: 'majority' },
  readConcern: { level: 'local' },
  readPreference: 'primary',
};

/** Ends an attempt that has found out that it must wait for a counter. */
class TurnNeeded extends Error {}

/**
 * A transaction that the plugin opens itself. It learns its counters only as it goes, and waiting
 * for one while holding documents could deadlock. So if a counter is busy it aborts, takes the turns
 * of all that it knows in key order, and begins again.
 */
export class OwnTransaction {
  readonly #counters = new Map<string, Counter>();
  readonly #turns = new Map<string, () => void>();
  readonly #allocator: Allocator;
  readonly #onAbort: (() => void)[] = [];
  #isWaiting = false;

  /** `patienceMS`: how long it waits for a counter that another transaction holds. */
  constructor(
    private readonly sequence: Sequence,
    private readonly patienceMS = sequence.definition.timeoutMS,
  ) {
    this.#allocator = Allocator.of(sequence);
  }

  /** After a failure: whether it was waiting for another transaction. */
  get gaveUpWaiting(): boolean {
    return this.#isWaiting;
  }

  /** Called before each draw. */
  needs(counters: readonly Counter[]): void {
    for (const counter of counters) this.#counters.set(addressOf(counter), counter);
    for (const [address, counter] of this.#counters) {
      const end = this.#turns.get(address) ?? this.#allocator.turns.takeIfFree(counter);
      if (!end) throw new TurnNeeded();
      this.#turns.set(address, end);
    }
  }

  onAbort(undo: () => void): void {
    this.#onAbort.push(undo);
  }

  /** `work` may run several times. `follows`: a session whose later reads must see the result. */
  async run<T>(work: (session: ClientSession) => Promise<T>, follows?: ClientSession): Promise<T> {
    const source = sourceOf(this.sequence);
    const session = await source.connection.startSession();
    // Driver 6 refuses a cursor in `withTransaction` if both inherit the client's `timeoutMS`.
    Object.assign(session, { timeoutMS: undefined });
    try {
      requireReplicaSet(source);
      await this.#allocator.prepareForTransactions(source);
      for (;;) {
        try {
          const result = await this.#runHoldingTurns(session, work);
          if (session.operationTime) follows?.advanceOperationTime(session.operationTime);
          return result;
        } catch (error) {
          this.#undo();
          if (!(error instanceof TurnNeeded)) throw error;
        }
        this.#endTurns();
        for (const address of [...this.#counters.keys()].sort()) {
          this.#turns.set(
            address,
            await this.#allocator.turns.take(this.#counters.get(address)!, this.patienceMS),
          );
        }
      }
    } finally {
      this.#endTurns();
      await session.endSession();
    }
  }

  #runHoldingTurns<T>(
    session: ClientSession,
    work: (session: ClientSession) => Promise<T>,
  ): Promise<T> {
    const contest = new Contest(sourceOf(this.sequence), this.patienceMS, OPTIONS);
    return session.withTransaction(async () => {
      this.#undo();
      this.#isWaiting = true;
      return contest.attempt(session, [...this.#counters.values()], async () => {
        this.#isWaiting = false;
        Attempt.of(session)!.own = this;
        return work(session).catch((error) => {
          this.#isWaiting = error instanceof TurnNeeded || codeOf(error) === WRITE_CONFLICT;
          throw error;
        });
      });
    }, OPTIONS);
  }

  #undo(): void {
    for (const undo of this.#onAbort.splice(0)) undo();
  }

  #endTurns(): void {
    for (const end of this.#turns.values()) end();
    this.#turns.clear();
  }
}
