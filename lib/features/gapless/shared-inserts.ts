/**
 * With `gapless: 'auto'`, new documents that are saved at the same time share one transaction. If it
 * fails, the group is split until each failure has met only the saves that it is about.
 */
import type { ClientSession } from 'mongoose';
import { numberSlots } from '../../core/number';
import { sendNumbered } from '../../core/recovery';
import type { Sequence } from '../../schema/sequences';
import type { Collection } from '../../seams/types';
import { getOrCreate, groupBy, halvesOf, mapConcurrently } from '../../support/batches';
import { bulkResultOf, codeOf, withoutBulkResult } from '../../support/driver-errors';
import { hiddenField } from '../../support/hidden-field';
import { waitUpTo } from '../../support/timers';
import { heldAmong } from './held-counters';
import { InsertQueue, type Insert, type WaitingInsert } from './insert-queue';
import { likelyDuplicates } from './likely-duplicates';
import { locksOf } from './locks';
import { Held, Transaction, type TransactionPlan } from './transaction';

/** How long a group waits for a counter that is held elsewhere, before it goes on without that one. */
const SHARED_WAIT_MS = 50;
/** A group with this many counters doesn't wait at all. */
const MANY_COUNTERS = 8;

const byCollection = hiddenField<Collection, SharedInserts>();

type Limits = TransactionPlan['giveUpAfterMS'];

export class SharedInserts {
  readonly #shared = new InsertQueue((group) => this.#serveShared(group));
  /** A queue for each counter that was found to be held. Its saves no longer hold up the rest. */
  readonly #apart = new Map<string, InsertQueue>();

  static of(collection: Collection): SharedInserts {
    return getOrCreate(byCollection, collection, () => new SharedInserts(collection));
  }

  private constructor(private readonly collection: Collection) {}

  /** Gives what `insertOne` would, once the transaction has committed. */
  add({ sequence, slots, counters, data }: Insert): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const insert = { sequence, slots, counters, data, since: performance.now(), resolve, reject };
      (this.#apart.get(countersKeyOf(insert)) ?? this.#shared).add(insert);
    });
  }

  async #serveShared(group: readonly WaitingInsert[]): Promise<boolean> {
    const { sequence } = group[0];
    const locks = locksOf(sequence);
    const isHeld = (insert: WaitingInsert): boolean =>
      insert.counters.some((counter) => locks.isHeld(counter));
    this.#setApart(group.filter(isHeld));
    // A group that is stuck must not keep the next from its own outcome.
    let hasMoved = false;
    const committing = this.#commit(
      group.filter((insert) => !isHeld(insert)),
      {
        counter: new Set(group.map(countersKeyOf)).size < MANY_COUNTERS ? SHARED_WAIT_MS : 0,
        document: 0,
      },
    );
    await waitUpTo(
      sequence.definition.timeoutMS / 4,
      committing.then((error) => (hasMoved = codeOf(error) !== 'TIMEOUT')),
    );
    return hasMoved;
  }

  #setApart(inserts: readonly WaitingInsert[]): void {
    const serve = async (group: WaitingInsert[]): Promise<boolean> =>
      codeOf(await this.#commit(group, { document: 0 })) !== 'TIMEOUT';
    for (const insert of inserts) {
      const key = countersKeyOf(insert);
      getOrCreate(
        this.#apart,
        key,
        () => new InsertQueue(serve, () => this.#apart.delete(key)),
      ).add(insert);
    }
  }

  /** Settles each insert of the group, or passes it on. Gives the error that it failed them with, if any. */
  async #commit(group: readonly WaitingInsert[], giveUpAfterMS: Limits): Promise<unknown> {
    if (group.length === 0) return undefined;
    const { sequence } = group[0];
    const since =
      giveUpAfterMS?.counter === undefined
        ? Math.min(...group.map((insert) => insert.since))
        : undefined;
    const counters = group.flatMap((insert) => insert.counters);
    const transaction = new Transaction(sequence, { counters, since, giveUpAfterMS });
    try {
      await transaction.run((session) => this.#insert(group, session));
      for (const { resolve, data } of group) resolve({ acknowledged: true, insertedId: data._id });
    } catch (error) {
      if (error instanceof Held) await this.#goAround(group, error, giveUpAfterMS);
      else if (group.length > 1 && !transaction.mayHaveCommitted && !isAboutServer(sequence, error))
        await this.#sift(group, error, giveUpAfterMS);
      else return this.#fail(group, error, transaction.mayHaveCommitted ? undefined : since);
    }
    return undefined;
  }

  /** `since`: when the first of them began to wait, if nothing was written. Those who came much later still have time. */
  #fail(group: readonly WaitingInsert[], error: unknown, since = Infinity): unknown {
    const { sequence } = group[0];
    const hasTime = (insert: WaitingInsert): boolean =>
      codeOf(error) === 'TIMEOUT' &&
      insert.since > Math.max(since, performance.now() - 0.9 * sequence.definition.timeoutMS);
    for (const insert of group) {
      if (hasTime(insert)) this.#setApart([insert]);
      else insert.reject(withoutBulkResult(sequence.connection, error));
    }
    return error;
  }

  /** The server doesn't say what it is that another transaction holds, so halving finds it. */
  async #goAround(group: readonly WaitingInsert[], { what }: Held, limits: Limits): Promise<void> {
    if (what === 'counter') await this.#goAroundCounters(group, { ...limits, counter: 0 });
    else if (group.length === 1) void this.#commit(group, undefined);
    else for (const half of halvesOf(group)) await this.#commit(half, limits);
  }

  async #goAroundCounters(group: readonly WaitingInsert[], limits: Limits): Promise<void> {
    const parts = [...groupBy(group, countersKeyOf).values()];
    if (parts.length === 1) return this.#setApart(group);
    const quarters = halvesOf(parts)
      .flatMap(halvesOf)
      .filter((quarter) => quarter.length > 0);
    // The others are stored while one is searched, unless they could need the same counter.
    const areApart = group.every(({ slots }) => slots.length === 1);
    const held = await mapConcurrently(quarters, areApart ? 4 : 1, async (quarter) => {
      const found = await heldAmong(quarter);
      await this.#commit(quarter.filter((part) => !found.includes(part)).flat(), limits);
      return found;
    });
    this.#setApart(held.flat(2));
  }

  /** Stores those that the server doesn't refuse. Each that it does goes alone, so that it gets its own error. */
  async #sift(group: readonly WaitingInsert[], error: unknown, limits: Limits): Promise<void> {
    const refused = bulkResultOf(error)?.getWriteErrors()[0]?.index;
    let rest = group;
    if (refused !== undefined) {
      await this.#commit(group.slice(0, refused), limits);
      const ownError = await this.#commit([group[refused]], limits);
      rest = group.slice(refused + 1);
      const suspects = await likelyDuplicates(this.collection, rest, ownError);
      if (suspects.size > 0) {
        await this.#commit(
          rest.filter((insert) => !suspects.has(insert)),
          limits,
        );
        for (const insert of suspects)
          void this.#commit([Object.assign(insert, { since: performance.now() })], undefined);
        return;
      }
    }
    for (const half of halvesOf(rest)) await this.#commit(half, limits);
  }

  async #insert(group: readonly WaitingInsert[], session: ClientSession): Promise<void> {
    const assignments = await numberSlots(
      group.flatMap(({ slots }) => slots),
      { session },
    );
    const documents = group.map(({ data }) => data);
    await (group.length === 1
      ? sendNumbered(assignments, () => this.collection.insertOne(documents[0], { session }))
      : sendNumbered(assignments, () => this.collection.insertMany(documents, { session }), {
          roots: group.map(({ slots }) => slots[0].root),
          isOrdered: true,
        }));
  }
}

function countersKeyOf({ counters }: Insert): string {
  return counters.length === 1
    ? counters[0].queueKey
    : String(counters.map(({ queueKey }) => queueKey));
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
