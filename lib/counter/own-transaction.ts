import type { ClientSession, mongo } from 'mongoose';
import type { Sequence } from '../schema/sequences';
import { codeOf, WRITE_CONFLICT } from '../support/driver-errors';
import { Allocator } from './allocator';
import { Attempt } from './attempt';
import { addressOf, type Counter } from './counter';
import { sourceOf } from './counter-of';
import { timedOut } from './deadline';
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
  #onAbort: (() => void)[] = [];

  /** `patienceMS`: how long it waits for a counter that another transaction holds. */
  constructor(
    private readonly sequence: Sequence,
    private readonly patienceMS = sequence.definition.timeoutMS,
  ) {
    this.#allocator = Allocator.of(sequence);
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
    const deadline = performance.now() + this.patienceMS;
    return session.withTransaction(async () => {
      this.#undo();
      try {
        Attempt.of(session)!.own = this;
        return await work(session);
      } catch (error) {
        if (codeOf(error) !== WRITE_CONFLICT) throw error;
        // The driver would go on for two minutes.
        if (performance.now() > deadline) throw timedOut(sourceOf(this.sequence), error);
        throw error;
      }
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
