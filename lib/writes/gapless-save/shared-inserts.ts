/**
 * Under `gapless: 'auto'`, lets new documents that are saved at the same time share one
 * transaction.
 *
 * A transaction holds its counter until it commits, so with one for each save, the saves of a
 * counter would run one after another. Instead, a group of saves is numbered, inserted and
 * committed together.
 *
 * But each save must still end as it would have alone. One bad document must not fail the others,
 * and one tenant's held counter must not delay them. So a group that fails is split and tried
 * again, until each failure reaches only the saves that it is about. The abort has given the
 * numbers back, so this leaves no gaps.
 *
 * Say that a, b, c and d are saved, b has a duplicate key, and d's tenant is in a long transaction:
 *
 *     [a b c d]   fails, because a counter is held. Trials (see `held-counters.ts`) show that it is
 *                 d's. So d moves to a queue for that counter, and waits there.
 *     [a b c]     fails, because the server refuses b.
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
import { bulkResultOf, codeOf, errorFieldsOf, withoutBulkResult } from '../../support/driver';
import { getOrCreate, hiddenField } from '../../support/maps';
import { waitUpTo } from '../../support/timers';
import { locksOf } from '../../transactions/locks';
import { HeldByAnother, Transaction, type TransactionSetup } from '../../transactions/transaction';
import { heldAmong } from './held-counters';
import { InsertQueue, type Insert, type WaitingInsert } from './insert-queue';
import { likelyDuplicates } from './likely-duplicates';

/**
 * How long a group waits for a counter or a document that another transaction holds, in
 * milliseconds. Where no time is given, it waits until `timeoutMS`. A group waits long only for
 * what all of its inserts need.
 */
const PATIENCE = {
  /** For a group with many counters, or one that has met a held counter already. */
  none: { counter: 0, document: 0 },
  /** For a group with few counters. Another process may need one for a moment only. */
  brief: { counter: 50, document: 0 },
  /** For a group from the queue of one held counter. */
  'for its counter': { document: 0 },
  /** For a single insert whose `_id` or unique key is held. */
  full: {},
} satisfies Record<string, TransactionSetup['giveUpAfterMS']>;

type Patience = keyof typeof PATIENCE;

/** Among this many counters one is often held, so such a group doesn't wait at all. */
const MANY_COUNTERS = 8;

/** The inserts that are tried in one transaction. */
interface Group {
  readonly inserts: readonly WaitingInsert[];
  readonly patience: Patience;
  /**
   * Set on the group of one insert that the server has refused. These are the inserts that came
   * after it. They wait until it has been tried alone, because its error helps to group them.
   */
  readonly followers?: readonly WaitingInsert[];
}

/** Why a group's transaction has failed. */
interface Failure {
  readonly error: unknown;
  readonly mayHaveCommitted: boolean;
}

const byCollection = hiddenField<Collection, SharedInserts>();

/** The waiting inserts of one collection. */
export class SharedInserts {
  /** An insert goes here, unless its counter has a queue of its own. */
  readonly #mainQueue = new InsertQueue((inserts) => this.#serveMainQueue(inserts));
  /**
   * A queue for each counter that was found to be held, by `countersKeyOf`. It is removed once it
   * is empty.
   */
  readonly #counterQueues = new Map<string, InsertQueue>();

  static of(collection: Collection): SharedInserts {
    return getOrCreate(byCollection, collection, () => new SharedInserts(collection));
  }

  private constructor(private readonly collection: Collection) {}

  /**
   * Numbers and stores a document. It gives what `insertOne` would, once the transaction has
   * committed.
   */
  add({ sequence, slots, counters, data }: Insert): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const insert = { sequence, slots, counters, data, since: performance.now(), resolve, reject };
      const queue = this.#counterQueues.get(countersKeyOf(insert)) ?? this.#mainQueue;
      queue.add(insert);
    });
  }

  /** Serves one group of the main queue, and tells whether the queue has moved. */
  async #serveMainQueue(arrived: readonly WaitingInsert[]): Promise<boolean> {
    const { sequence } = arrived[0];
    // If a transaction of this process has locked a counter, no trial is needed to know that.
    const locks = locksOf(sequence);
    const needsLockedCounter = ({ counters }: Insert): boolean =>
      counters.some((counter) => locks.isHeld(counter));
    const inserts = arrived.filter((insert) => !needsLockedCounter(insert));
    this.#moveToCounterQueues(arrived.filter(needsLockedCounter));

    const counterCount = new Set(inserts.map(countersKeyOf)).size;
    const patience = counterCount < MANY_COUNTERS ? 'brief' : 'none';
    let hasMoved = false;
    const storing = this.#storeOrSplit({ inserts, patience }).then((endedInTime) => {
      hasMoved = endedInTime;
    });
    // The queue waits for this group for a quarter of `timeoutMS` at most. After that, this group
    // goes on in the background, so that the saves behind it can still succeed or fail in time.
    await waitUpTo(sequence.definition.timeoutMS / 4, storing);
    return hasMoved;
  }

  /**
   * Stores a group, and splits it into smaller groups for as long as it fails. It gives false if
   * any of them timed out.
   *
   * Each insert is resolved, is rejected, moves to its counter's queue, or is left to wait alone.
   * In the last two cases it comes here again later, in another group.
   */
  async #storeOrSplit(whole: Group): Promise<boolean> {
    let hasTimedOut = false;
    let toTry = [whole];
    while (toTry.length > 0) {
      const [group, ...later] = toTry;
      const failure = group.inserts.length > 0 ? await this.#commit(group) : undefined;
      let parts: Group[] = [];
      if (failure) {
        const split = await this.#splitAfter(group, failure);
        if (split) parts = split;
        else this.#reject(group, failure);
        if (codeOf(failure.error) === 'TIMEOUT') hasTimedOut = true;
      } else {
        resolveAll(group.inserts);
      }
      const followers = await this.#groupFollowers(group, failure);
      // The parts go first, so that inserts are numbered in the order of their arrival where
      // possible.
      toTry = [...parts, ...followers, ...later];
    }
    return !hasTimedOut;
  }

  /** Stores a group in one transaction. It gives the failure if there is one, and never rejects. */
  async #commit({ inserts, patience }: Group): Promise<Failure | undefined> {
    const transaction = new Transaction(inserts[0].sequence, {
      counters: inserts.flatMap(({ counters }) => counters),
      giveUpAfterMS: PATIENCE[patience],
      // A group that may wait until it times out uses the clock of its longest-waiting insert. Any
      // other group starts a new clock, or its time in the queue would use up its brief patience.
      since: waitsForCounters(patience) ? earliestSince(inserts) : performance.now(),
    });
    return transaction
      .run((session) => this.#numberAndInsert(inserts, session))
      .then(
        () => undefined,
        (error) => ({ error, mayHaveCommitted: transaction.mayHaveCommitted }),
      );
  }

  async #numberAndInsert(inserts: readonly WaitingInsert[], session: ClientSession): Promise<void> {
    const allSlots = inserts.flatMap(({ slots }) => slots);
    const assignments = await numberSlots(allSlots, { session });
    const documents = inserts.map(({ data }) => data);
    if (inserts.length === 1) {
      // `insertOne` fails with the error that a plain save would get, and not with a bulk error.
      await sendNumbered(assignments, () => this.collection.insertOne(documents[0], { session }));
      return;
    }
    await sendNumbered(assignments, () => this.collection.insertMany(documents, { session }), {
      roots: inserts.map(({ slots }) => slots[0].root),
      isOrdered: true,
    });
  }

  /**
   * Gives the groups to try in place of one that has failed, or undefined if all its inserts get
   * the error.
   */
  async #splitAfter(group: Group, failure: Failure): Promise<Group[] | undefined> {
    const { inserts, patience } = group;
    const { error, mayHaveCommitted } = failure;
    if (error instanceof HeldByAnother) {
      if (error.what === 'counter') return this.#splitOffHeldCounters(inserts);
      if (inserts.length === 1) {
        this.#waitAlone(waitingFromNow(inserts[0]));
        return [];
      }
    }
    // A group that may be stored must not be sent again.
    const isFinal =
      inserts.length === 1 || mayHaveCommitted || wouldFailAnyGroup(inserts[0].sequence, error);
    if (isFinal) return undefined;

    const refusedAt = bulkResultOf(error)?.getWriteErrors()[0]?.index;
    // The server doesn't say which document is held or too large, so halving finds it.
    if (refusedAt === undefined) return inHalves(inserts, patience);
    return [
      { inserts: inserts.slice(0, refusedAt), patience },
      { inserts: [inserts[refusedAt]], patience, followers: inserts.slice(refusedAt + 1) },
    ];
  }

  /**
   * Moves the inserts whose counter is held to that counter's queue, and gives the rest as groups.
   */
  async #splitOffHeldCounters(inserts: readonly WaitingInsert[]): Promise<Group[]> {
    const byCounter = [...groupBy(inserts, countersKeyOf).values()];
    const held = new Set(byCounter.length === 1 ? byCounter : await heldAmong(byCounter));
    this.#moveToCounterQueues([...held].flat().map(waitingFromNow));
    const free = byCounter.filter((ofCounter) => !held.has(ofCounter));
    // If trials found nothing, the held counter may be one that is not stored yet. Halving finds
    // that too.
    const parts = held.size > 0 ? [free] : halvesOf(free);
    return parts.map((part) => ({ inserts: part.flat(), patience: 'none' }));
  }

  /**
   * Groups the inserts that came after a refused one. Those that will probably be refused for the
   * same reason go last, one at a time. If there is no such guess, the inserts go in two halves.
   */
  async #groupFollowers({ followers, patience }: Group, failure?: Failure): Promise<Group[]> {
    if (!followers) return [];
    const suspects = await likelyDuplicates(this.collection, followers, failure?.error);
    if (suspects.size === 0) return inHalves(followers, patience);
    const others = followers.filter((insert) => !suspects.has(insert));
    const singles = [...suspects].map((suspect) => ({ inserts: [suspect], patience }));
    return [{ inserts: others, patience }, ...singles];
  }

  /**
   * Fails the inserts of a group, except those that still have time to wait for their counter.
   *
   * A group times out when its longest-waiting insert does. One that came later goes back to its
   * counter's queue if it has more than a tenth of `timeoutMS` left. Say that `timeoutMS` is 10
   * seconds, and a, b and c have waited for 10, 9.5 and 4 seconds. Then a and b fail, and c waits.
   */
  #reject({ inserts, patience }: Group, { error, mayHaveCommitted }: Failure): void {
    const { connection, definition } = inserts[0].sequence;
    const timedOutWaiting =
      codeOf(error) === 'TIMEOUT' && waitsForCounters(patience) && !mayHaveCommitted;
    const cutoff = Math.max(earliestSince(inserts), performance.now() - 0.9 * definition.timeoutMS);
    for (const insert of inserts) {
      if (timedOutWaiting && insert.since > cutoff) this.#moveToCounterQueues([insert]);
      else insert.reject(withoutBulkResult(connection, error));
    }
  }

  /** Lets each insert wait in the queue of its own counter, where it holds up no other scope. */
  #moveToCounterQueues(inserts: readonly WaitingInsert[]): void {
    const serve = (waiting: WaitingInsert[]): Promise<boolean> =>
      this.#storeOrSplit({ inserts: waiting, patience: 'for its counter' });
    for (const insert of inserts) {
      const key = countersKeyOf(insert);
      const create = (): InsertQueue =>
        new InsertQueue(serve, () => this.#counterQueues.delete(key));
      getOrCreate(this.#counterQueues, key, create).add(insert);
    }
  }

  /** Lets an insert wait for a held document outside any queue, so that nobody waits behind it. */
  #waitAlone(insert: WaitingInsert): void {
    void this.#storeOrSplit({ inserts: [insert], patience: 'full' });
  }
}

function resolveAll(inserts: readonly WaitingInsert[]): void {
  for (const { resolve, data } of inserts) resolve({ acknowledged: true, insertedId: data._id });
}

function inHalves(inserts: readonly WaitingInsert[], patience: Patience): Group[] {
  return halvesOf(inserts).map((half) => ({ inserts: half, patience }));
}

/**
 * Gives a copy of an insert whose time limit starts now. The insert only now begins to wait for a
 * held counter or document, so the time spent on splitting its group must not count against it.
 */
function waitingFromNow(insert: WaitingInsert): WaitingInsert {
  return { ...insert, since: performance.now() };
}

/** Tells whether a group waits for a held counter until it times out. */
function waitsForCounters(patience: Patience): boolean {
  return !('counter' in PATIENCE[patience]);
}

function earliestSince(inserts: readonly WaitingInsert[]): number {
  return Math.min(...inserts.map(({ since }) => since));
}

/**
 * Gives a text that is the same for inserts that are known to need the same counters. Most need
 * only one. Inserts with no known counter, such as those that number only subdocuments, all get the
 * empty text, so they share one queue whatever their scopes are.
 */
function countersKeyOf({ counters }: Insert): string {
  if (counters.length === 1) return counters[0].queueKey;
  return counters.map(({ queueKey }) => queueKey).join(',');
}

/**
 * A timeout or an unreachable server is not the fault of any one insert, so splitting would not
 * help.
 */
function wouldFailAnyGroup({ connection }: Sequence, error: unknown): boolean {
  const { MongoNetworkError, MongoSystemError, MongoNotConnectedError } = connection.base.mongo;
  const isUnreachable = (cause: unknown): boolean =>
    [MongoNetworkError, MongoSystemError, MongoNotConnectedError].some(
      (errorClass) => cause instanceof errorClass,
    );
  return (
    codeOf(error) === 'TIMEOUT' ||
    isUnreachable(error) ||
    // A bulk error carries the original one here.
    isUnreachable(errorFieldsOf(error).errorResponse)
  );
}
