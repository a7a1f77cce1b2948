import type { ClientSession, mongo } from 'mongoose';
import { groupBy } from '../support/batches';
import { codeOf, WRITE_CONFLICT } from '../support/driver-errors';
import { sleep } from '../support/timers';
import type { Counter, CounterSource } from './counter';
import { timedOut } from './deadline';

/** Well under the pause that a busy process makes in `turns.ts`. */
const POLL_MS = 4;

/**
 * The attempts of one transaction against those of other processes. The server has no queue for a
 * document that a transaction holds, and the driver waits longer after each conflict, so a busy
 * process would always win. After a conflict, the next attempt first takes the counters, asking often.
 */
export class Contest {
  readonly #deadline: number;
  #hasConflicted = false;

  constructor(
    private readonly source: CounterSource,
    patienceMS: number,
    private readonly options?: mongo.TransactionOptions,
  ) {
    this.#deadline = performance.now() + patienceMS;
  }

  /** One call of the callback of `withTransaction`. */
  async attempt<T>(
    session: ClientSession,
    counters: readonly Counter[],
    work: () => Promise<T>,
  ): Promise<T> {
    while (this.#hasConflicted && !(await this.#claim(session, counters))) {
      await session.abortTransaction();
      await sleep(POLL_MS * (0.5 + Math.random()));
      session.startTransaction(this.options);
    }
    try {
      return await work();
    } catch (error) {
      if (this.#isConflict(error)) this.#hasConflicted = true;
      throw error;
    }
  }

  async #claim(session: ClientSession, counters: readonly Counter[]): Promise<boolean> {
    try {
      for (const [collection, group] of groupBy(counters, ({ source }) => source.collection)) {
        // A write that changes nothing takes no lock.
        const filter = { _id: { $in: group.map(({ key }) => key) } };
        const updates = [{ $set: { claimed: true } }, { $unset: { claimed: true } }];
        await collection.bulkWrite(
          updates.map((update) => ({ updateMany: { filter, update } })),
          { session },
        );
      }
      return true;
    } catch (error) {
      if (this.#isConflict(error)) return false;
      throw error;
    }
  }

  /** The driver would retry for two minutes, even against a transaction that is waiting for this one. */
  #isConflict(error: unknown): boolean {
    if (codeOf(error) !== WRITE_CONFLICT) return false;
    if (performance.now() > this.#deadline) throw timedOut(this.source, error);
    return true;
  }
}
