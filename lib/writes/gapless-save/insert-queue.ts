import type { Counter } from '../../counter/counter';
import type { Sequence } from '../../model/sequence';
import type { Slot } from '../../numbering/slot';
import { BATCH_BYTES, BATCH_SIZE } from '../../support/batches';
import type { Data } from '../../support/data';
import { nextTurn } from '../../support/timers';

/** One save's insert. */
export interface Insert {
  /** The sequence that needs the transaction. */
  readonly sequence: Sequence;
  readonly slots: readonly Slot[];
  /** Those that are known beforehand. */
  readonly counters: readonly Counter[];
  /** What is sent. Numbering `slots` fills it in. */
  readonly data: Data;
}

export interface WaitingInsert extends Insert {
  /** When it came, when its queue last moved, or when it was found to need something held. */
  since: number;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** Hands out inserts a group at a time. Those that come meanwhile form the next group. */
export class InsertQueue {
  readonly #waiting: WaitingInsert[] = [];
  #isDraining = false;

  /** `serve` never fails, and says whether it got anywhere. */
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
      await nextTurn();
      if (await this.serve(this.#takeGroup()))
        for (const insert of this.#waiting) insert.since = performance.now();
    } while (this.#waiting.length > 0);
    this.#isDraining = false;
    this.onIdle?.();
  }

  #takeGroup(): WaitingInsert[] {
    const waiting = this.#waiting;
    // A lone document needs no measuring.
    let [count, bytes] = [waiting.length === 1 ? 1 : 0, 0];
    while (count < Math.min(waiting.length, BATCH_SIZE) && bytes < BATCH_BYTES) {
      bytes += sizeOf(waiting[count]);
      if (bytes === Infinity && count > 0) break;
      count++;
    }
    return waiting.splice(0, count);
  }
}

/** What can't be serialised goes alone, and gets the driver's own error. */
function sizeOf({ sequence, data }: Insert): number {
  try {
    return sequence.connection.base.mongo.BSON.calculateObjectSize(data);
  } catch {
    return Infinity;
  }
}
