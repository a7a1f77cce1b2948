/**
 * With `gapless: 'auto'`, new documents that are saved at the same time share one transaction. If it
 * fails, the group is split until each failure has met only the saves that it is about.
 *
 * Say that a, b, c and d are saved, b has a duplicate key, and d's tenant is in a long transaction:
 *
 *     [a b c d]   a counter is held. Trials find d's, and d goes to that counter's own queue.
 *     [a b c]     the server refuses b.
 *     [a]         is stored.
 *     [b]         fails with its own error.
 *     [c]         is stored.
 */
import type { ClientSession } from 'mongoose';
import type { Sequence } from '../../model/sequence';
import { numberSlots } from '../../numbering/number';
import { sendNumbered } from '../../numbering/recovery';
import type { Collection } from '../../seams/types';
import { groupBy, halvesOf } from '../../support/batches';
import { bulkResultOf, codeOf, fieldsOf, withoutBulkResult } from '../../support/driver';
import { getOrCreate, hiddenField } from '../../support/maps';
import { waitUpTo } from '../../support/timers';
import { locksOf } from '../../transactions/locks';
import { HeldByAnother, Transaction, type TransactionSetup } from '../../transactions/transaction';
import { heldAmong } from './held-counters';
import { InsertQueue, type Insert, type WaitingInsert } from './insert-queue';
import { likelyDuplicates } from './likely-duplicates';

/** How long a group waits for what another transaction holds, in ms. Where nothing is given, it is `timeoutMS`. */
const PATIENCE = {
  none: { counter: 0, document: 0 },
  brief: { counter: 50, document: 0 },
  'for its counter': { document: 0 },
  full: {},
} satisfies Record<string, TransactionSetup['giveUpAfterMS']>;

/** Among this many counters one is often held, so such a group doesn't wait at all. */
const MANY_COUNTERS = 8;

/** The inserts of one transaction. */
interface Group {
  readonly inserts: readonly WaitingInsert[];
  readonly patience: keyof typeof PATIENCE;
  /** For one insert that the server has refused: those that came after it. Its own error tells how to sort them. */
  readonly followers?: readonly WaitingInsert[];
}

interface Failure {
  readonly error: unknown;
  readonly mayHaveCommitted: boolean;
}

const byCollection = hiddenField<Collection, SharedInserts>();

export class SharedInserts {
  readonly #shared = new InsertQueue((inserts) => this.#serveShared(inserts));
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

  async #serveShared(all: readonly WaitingInsert[]): Promise<boolean> {
    const { sequence } = all[0];
    const locks = locksOf(sequence);
    const isLocked = ({ counters }: Insert): boolean => counters.some((one) => locks.isHeld(one));
    const inserts = all.filter((insert) => !isLocked(insert));
    this.#setApart(all.filter(isLocked));
    const patience = new Set(inserts.map(countersKeyOf)).size < MANY_COUNTERS ? 'brief' : 'none';
    let hasMoved = false;
    const settling = this.#settle({ inserts, patience }).then((moved) => (hasMoved = moved));
    // A group that is stuck must not keep the next from its own outcome.
    await waitUpTo(sequence.definition.timeoutMS / 4, settling);
    return hasMoved;
  }

  /**
   * Each insert ends in one of four ways: it is resolved, rejected, set apart, or left to wait alone.
   * The last two come here again. Says whether it got anywhere, which a timeout does not.
   */
  async #settle(first: Group): Promise<boolean> {
    let hasMoved = true;
    const open = [first];
    for (let group = open.shift(); group; group = open.shift()) {
      const failure = group.inserts.length > 0 ? await this.#commit(group) : undefined;
      const parts = failure && (await this.#partsAfter(group, failure));
      if (!failure)
        for (const { resolve, data } of group.inserts)
          resolve({ acknowledged: true, insertedId: data._id });
      else if (!parts) this.#reject(group, failure);
      hasMoved &&= codeOf(failure?.error) !== 'TIMEOUT';
      open.unshift(...(parts ?? []), ...(await this.#followersOf(group, failure)));
    }
    return hasMoved;
  }

  async #commit({ inserts, patience }: Group): Promise<Failure | undefined> {
    const transaction = new Transaction(inserts[0].sequence, {
      counters: inserts.flatMap(({ counters }) => counters),
      giveUpAfterMS: PATIENCE[patience],
      since: waitsForCounters(patience) ? earliestOf(inserts) : performance.now(),
    });
    return transaction
      .run((session) => this.#insert(inserts, session))
      .then(
        () => undefined,
        (error) => ({ error, mayHaveCommitted: transaction.mayHaveCommitted }),
      );
  }

  async #insert(inserts: readonly WaitingInsert[], session: ClientSession): Promise<void> {
    const assignments = await numberSlots(
      inserts.flatMap(({ slots }) => slots),
      { session },
    );
    const documents = inserts.map(({ data }) => data);
    await (inserts.length === 1
      ? sendNumbered(assignments, () => this.collection.insertOne(documents[0], { session }))
      : sendNumbered(assignments, () => this.collection.insertMany(documents, { session }), {
          roots: inserts.map(({ slots }) => slots[0].root),
          isOrdered: true,
        }));
  }

  /** The groups to try next. Undefined if the error is each insert's own. */
  async #partsAfter(group: Group, failure: Failure): Promise<Group[] | undefined> {
    const { inserts, patience } = group;
    const { error, mayHaveCommitted } = failure;
    if (error instanceof HeldByAnother && error.what === 'counter') return this.#withoutHeld(inserts);
    if (error instanceof HeldByAnother && inserts.length === 1) {
      this.#leaveAlone(waitingFromNow(inserts[0]));
      return [];
    }
    if (inserts.length === 1 || mayHaveCommitted || isAboutServer(inserts[0].sequence, error))
      return undefined;
    const refused = bulkResultOf(error)?.getWriteErrors()[0]?.index;
    // The server doesn't say which document is held or too large, so halving finds it.
    if (refused === undefined)
      return halvesOf(inserts).map((half) => ({ inserts: half, patience }));
    return [
      { inserts: inserts.slice(0, refused), patience },
      { inserts: [inserts[refused]], patience, followers: inserts.slice(refused + 1) },
    ];
  }

  async #withoutHeld(inserts: readonly WaitingInsert[]): Promise<Group[]> {
    const byCounter = [...groupBy(inserts, countersKeyOf).values()];
    const held = new Set(byCounter.length === 1 ? byCounter : await heldAmong(byCounter));
    this.#setApart([...held].flat().map(waitingFromNow));
    // Trials can't see a counter that is still to be stored, but halving finds that too.
    const parts = held.size > 0 ? [byCounter.filter((one) => !held.has(one))] : halvesOf(byCounter);
    return parts.map((part) => ({ inserts: part.flat(), patience: 'none' }));
  }

  async #followersOf({ followers, patience }: Group, failure?: Failure): Promise<Group[]> {
    if (!followers) return [];
    const suspects = await likelyDuplicates(this.collection, followers, failure?.error);
    if (suspects.size === 0) return halvesOf(followers).map((inserts) => ({ inserts, patience }));
    const others = followers.filter((insert) => !suspects.has(insert));
    return [
      { inserts: others, patience },
      ...[...suspects].map((one) => ({ inserts: [one], patience })),
    ];
  }

  /** A wait for a counter has the time limit of the first insert. Those that came much later go on waiting. */
  #reject({ inserts, patience }: Group, { error, mayHaveCommitted }: Failure): void {
    const { connection, definition } = inserts[0].sequence;
    const wasWaiting =
      codeOf(error) === 'TIMEOUT' && waitsForCounters(patience) && !mayHaveCommitted;
    const lateSince = Math.max(earliestOf(inserts), performance.now() - 0.9 * definition.timeoutMS);
    for (const insert of inserts) {
      if (wasWaiting && insert.since > lateSince) this.#setApart([insert]);
      else insert.reject(withoutBulkResult(connection, error));
    }
  }

  #setApart(inserts: readonly WaitingInsert[]): void {
    const serve = (waiting: WaitingInsert[]): Promise<boolean> =>
      this.#settle({ inserts: waiting, patience: 'for its counter' });
    for (const insert of inserts) {
      const key = countersKeyOf(insert);
      const create = (): InsertQueue => new InsertQueue(serve, () => this.#apart.delete(key));
      getOrCreate(this.#apart, key, create).add(insert);
    }
  }

  /** Nobody waits behind an insert that waits for a document. */
  #leaveAlone(insert: WaitingInsert): void {
    void this.#settle({ inserts: [insert], patience: 'full' });
  }
}

/** The time that it took to split a group and store the others is no wait for what is held. */
function waitingFromNow(insert: WaitingInsert): WaitingInsert {
  return { ...insert, since: performance.now() };
}

function waitsForCounters(patience: Group['patience']): boolean {
  return !('counter' in PATIENCE[patience]);
}

function earliestOf(inserts: readonly WaitingInsert[]): number {
  return Math.min(...inserts.map(({ since }) => since));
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
    isUnreachable(fieldsOf(error).errorResponse)
  );
}
