/** With `gapless: 'auto'`, new documents that are saved at the same time share one transaction. */
import type { ClientSession } from 'mongoose';
import { OwnTransaction } from '../counter/own-transaction';
import type { Assignments } from '../numbering/assignments';
import type { NumberedField } from '../numbering/fields';
import { numberFields } from '../numbering/number-fields';
import { sendNumbered } from '../numbering/recovery';
import type { Sequence } from '../schema/sequences';
import type { Collection } from '../seams/types';
import { BATCH_BYTES, BATCH_SIZE, getOrCreate, groupBy } from '../support/batches';
import type { Data } from '../support/data';
import { bulkResultOf, codeOf } from '../support/driver-errors';
import { hiddenField } from '../support/hidden-field';
import { nextTurn } from '../support/timers';

/** One save's insert. */
export interface Insert {
  /** The sequence that needs the transaction. */
  readonly sequence: Sequence;
  readonly fields: readonly NumberedField[];
  /** The same for inserts that draw from the same counters. */
  readonly counters: string;
  /** What is sent. Numbering `fields` fills it in. */
  readonly data: Data;
}

interface Waiter extends Insert {
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** How long a counter that is held elsewhere may keep the saves of other counters waiting. */
const SHARED_PATIENCE_MS = 100;

const byCollection = hiddenField<Collection, SharedInserts>();

export class SharedInserts {
  readonly #waiting: Waiter[] = [];
  /** The waiters of each counter that was found to be held elsewhere. They no longer hold up the rest. */
  readonly #apart = new Map<string, Waiter[]>();
  #isDraining = false;

  static of(collection: Collection): SharedInserts {
    return getOrCreate(byCollection, collection, () => new SharedInserts(collection));
  }

  private constructor(private readonly collection: Collection) {}

  /** Gives what `insertOne` would, once the transaction has committed. */
  add(insert: Insert): Promise<unknown> {
    return new Promise((resolve, reject) => {
      (this.#apart.get(insert.counters) ?? this.#waiting).push({ ...insert, resolve, reject });
      if (!this.#isDraining) void this.#drain();
    });
  }

  async #drain(): Promise<void> {
    this.#isDraining = true;
    do {
      await nextTurn();
      await this.#commit(takeGroup(this.#waiting), true);
    } while (this.#waiting.length > 0);
    this.#isDraining = false;
  }

  #setApart(waiters: readonly Waiter[]): void {
    for (const [counters, own] of groupBy(waiters, (waiter) => waiter.counters)) {
      const isNew = !this.#apart.has(counters);
      const queue = getOrCreate(this.#apart, counters, () => []);
      queue.push(...own);
      const drain = async (): Promise<void> => {
        while (queue.length > 0) await this.#commit(takeGroup(queue), false);
        this.#apart.delete(counters);
      };
      if (isNew) void drain();
    }
  }

  /** Settles every waiter of the group, or sets them apart. */
  async #commit(group: readonly Waiter[], isShared: boolean): Promise<void> {
    if (group.length === 0) return;
    const { sequence } = group[0];
    const transaction = new OwnTransaction(
      sequence,
      isShared ? Math.min(SHARED_PATIENCE_MS, sequence.definition.timeoutMS) : undefined,
    );
    let isCommitting = false;
    try {
      await transaction.run(async (session) => {
        isCommitting = false;
        await this.#insert(group, session);
        isCommitting = true;
      });
      for (const { resolve, data } of group) resolve({ acknowledged: true, insertedId: data._id });
    } catch (error) {
      if (isShared && transaction.gaveUpWaiting) return this.#setApart(group);
      if (group.length === 1 || isCommitting || isAboutServer(sequence, error))
        return group.forEach(({ reject }) => reject(error));
      // The one that the server refused goes alone, so that it gets its own error. Otherwise halving finds it.
      const refused = bulkResultOf(error)?.getWriteErrors()[0]?.index;
      const cuts = refused === undefined ? [group.length >> 1] : [refused, refused + 1];
      for (const [index, from] of [0, ...cuts].entries())
        await this.#commit(group.slice(from, cuts[index]), isShared);
    }
  }

  async #insert(group: readonly Waiter[], session: ClientSession): Promise<void> {
    const assignments: Assignments = await numberFields(
      group.flatMap(({ fields }) => fields),
      { session },
    );
    const documents = group.map(({ data }) => data);
    await (group.length === 1
      ? sendNumbered(assignments, () => this.collection.insertOne(documents[0], { session }))
      : sendNumbered(assignments, () => this.collection.insertMany(documents, { session }), {
          roots: group.map(({ fields }) => fields[0].root),
          isOrdered: true,
        }));
  }
}

function takeGroup(queue: Waiter[]): Waiter[] {
  let [count, bytes] = [0, 0];
  while (count < Math.min(queue.length, BATCH_SIZE) && bytes < BATCH_BYTES) {
    const { sequence, data } = queue[count++];
    // A lone document needs no measuring.
    if (queue.length > 1) bytes += sequence.connection.base.mongo.BSON.calculateObjectSize(data);
  }
  return queue.splice(0, count);
}

/** Whether any group would have failed in the same way. */
function isAboutServer({ connection }: Sequence, error: unknown): boolean {
  const { MongoNetworkError, MongoSystemError, MongoNotConnectedError } = connection.base.mongo;
  const isUnreachable = (one: unknown): boolean =>
    [MongoNetworkError, MongoSystemError, MongoNotConnectedError].some(
      (kind) => one instanceof kind,
    );
  return (
    codeOf(error) === 'TIMEOUT' ||
    isUnreachable(error) ||
    isUnreachable(Object(error).errorResponse)
  );
}
