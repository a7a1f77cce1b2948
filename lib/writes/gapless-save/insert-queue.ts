/**
 * Gathers inserts into groups, and hands out one group at a time. The inserts that arrive while a
 * group is being served form the next one. So a lone save is not delayed, and groups grow with
 * load.
 */
import type { Counter } from '../../counter/counter';
import type { Sequence } from '../../model/sequence';
import type { Slot } from '../../numbering/slot';
import { BATCH_BYTES, BATCH_SIZE } from '../../support/batches';
import type { Data } from '../../support/data';
import { nextTurn } from '../../support/timers';

/** The insert that one save sends. */
export interface Insert {
  /** The sequence that needs the transaction. */
  readonly sequence: Sequence;
  readonly slots: readonly Slot[];
  /** The counters that it is known to need before it is numbered. */
  readonly counters: readonly Counter[];
  /** The document to send. Numbering the slots puts the numbers into it. */
  readonly data: Data;
}

/** An insert whose save is waiting for the outcome. */
export interface WaitingInsert extends Insert {
  /**
   * The time from which its `timeoutMS` is counted. That is when it arrived, when its queue last
   * moved, or when it turned out to need something that another transaction holds.
   */
  since: number;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

export class InsertQueue {
  readonly #waiting: WaitingInsert[] = [];
  #isDraining = false;

  /**
   * `serve` handles one group, and must never reject. It gives true if the queue has moved, which
   * means that the group was dealt with in time, even if its inserts failed. It gives false if the
   * group has timed out or is still stuck. `onIdle` is called whenever the queue has run empty.
   */
  constructor(
    private readonly serve: (group: WaitingInsert[]) => Promise<boolean>,
    private readonly onIdle?: () => void,
  ) {}

  add(insert: WaitingInsert): void {
    this.#waiting.push(insert);
    if (!this.#isDraining) void this.#drain();
  }

  async #drain(): Promise<void> {
    this.#isDraining = true;
    do {
      // Saves that were started together arrive before the next turn of the event loop.
      await nextTurn();
      const hasMoved = await this.serve(this.#takeGroup());
      // A long queue is no fault, so the time limits begin again whenever it moves.
      if (hasMoved) {
        for (const insert of this.#waiting) insert.since = performance.now();
      }
    } while (this.#waiting.length > 0);
    this.#isDraining = false;
    this.onIdle?.();
  }

  /**
   * Takes a group from the front of the queue. It ends with the insert that brings it to
   * `BATCH_SIZE` inserts or to `BATCH_BYTES`, so it may be larger than that by one document.
   */
  #takeGroup(): WaitingInsert[] {
    const waiting = this.#waiting;
    // A lone document needs no measuring.
    if (waiting.length === 1) return waiting.splice(0, 1);
    let count = 0;
    let bytes = 0;
    while (count < Math.min(waiting.length, BATCH_SIZE) && bytes < BATCH_BYTES) {
      bytes += sizeOf(waiting[count]);
      if (bytes === Infinity && count > 0) break;
      count++;
    }
    return waiting.splice(0, count);
  }
}

/**
 * Gives Infinity for a document that can't be serialised. It is then sent alone, and gets the
 * driver's own error.
 */
function sizeOf({ sequence, data }: Insert): number {
  try {
    return sequence.connection.base.mongo.BSON.calculateObjectSize(data);
  } catch {
    return Infinity;
  }
}
