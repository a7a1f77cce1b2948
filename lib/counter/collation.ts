/**
 * Gives all the spellings of a scope one counter.
 *
 * Under the schema's collation, 'Acme' and 'acme' may be one scope. But they make two counter keys,
 * and two counters would issue the same numbers. Only the server can compare text under a
 * collation. So a collection with that collation records the first spelling that was used, and
 * every spelling draws from the counter of the first.
 */
import type { mongo } from 'mongoose';
import { createHash } from 'node:crypto';
import { collationOf, type Sequence } from '../model/sequence';
import { nativeCollection } from '../seams/collections';
import type { Collection } from '../seams/types';
import { concurrencyLimiter } from '../support/batches';
import type { Data } from '../support/data';
import { codeOf, COLLECTION_EXISTS, DUPLICATE_KEY } from '../support/driver';
import { getOrCreate, RecentMap } from '../support/maps';
import { waitUpTo } from '../support/timers';
import { canonicalScopeValue } from '../values/scope';
import { furthest } from '../values/steps';
import { runCommand, type Command } from './command';
import { counterOf, perClient, type Counter } from './counter';
import { nameKey } from './key';
import { raiseCounters } from './raise';
import { scanForSeeding } from './seeding';
import { findCounters, lastOf } from './store';

/** The values of a scope, as one write has spelled them. */
type Spelling = readonly unknown[];

/**
 * The first spelling of each counter's scope, by `queueKey`. It never changes, so it can be
 * remembered.
 */
const firstSpellingsOf = perClient(() => new RecentMap<string, Promise<Spelling>>(10_000));
/** The calls of `prepareCollection` that are running, by the name of the collection. */
const preparationsOf = perClient(() => new Map<string, Promise<void>>());
/** Limits the look-ups that run at once, since one bulk write may have thousands of scopes. */
const lookUpLimiterOf = perClient(() => concurrencyLimiter(16));

/**
 * Gives the counter that belongs to the first spelling of this counter's scope. If the scope is
 * new, this spelling is recorded as its first, unless `isReadOnly` is set.
 */
export async function withFirstSpelling(counter: Counter, isReadOnly?: boolean): Promise<Counter> {
  const { sequence, id } = counter;
  const known = firstSpellingsOf(sequence);
  const lookUp = (): Promise<Spelling> =>
    lookUpLimiterOf(sequence)(() => spellingFor(counter, !isReadOnly));
  // A look-up that records nothing isn't remembered, because another spelling may yet come first.
  const spelling = isReadOnly
    ? (known.get(counter.queueKey) ?? lookUp())
    : getOrCreate(known, counter.queueKey, lookUp);
  spelling.catch(() => known.delete(counter.queueKey));
  return counterOf(sequence, { scope: await spelling, period: id.period });
}

/**
 * Gives the spelling that the counter's key must have.
 *
 * Spellings are recorded for each period, so 2025 may have 'Acme' and 2026 'acme'. But with
 * `settings`, a scope's counters must find each other by their keys (see `marks.ts`). So the scope
 * also has a record with no period, and a new period takes its spelling from there.
 */
async function spellingFor(counter: Counter, recordsIfNew: boolean): Promise<Spelling> {
  const { sequence, id } = counter;
  if (!sequence.definition.settings || id.period === null) {
    return firstSpelling(counter, recordsIfNew);
  }
  const withoutPeriod = counterOf(sequence, { scope: id.scope, period: null });
  const scope = await firstSpelling(withoutPeriod, recordsIfNew);
  if (sequence.hasLongerPeriods) return scope;
  return firstSpelling(counterOf(sequence, { scope, period: id.period }), recordsIfNew);
}

/** Asks the server for the first spelling of a scope in one period. */
async function firstSpelling(counter: Counter, recordsIfNew: boolean): Promise<Spelling> {
  const { sequence, id } = counter;
  const { connection, definition } = sequence;
  // Only a sequence with a collation comes to this file.
  const collation = collationOf(sequence)!;
  const digest = digestOf(collation);
  const spellings = nativeCollection(
    connection,
    `${definition.counterCollection}_spellings_${digest}`,
  );
  // The collation must apply to the scope alone. The rest is binary, which is always compared
  // exactly.
  const filter = {
    _id: {
      sequence: Buffer.from(`${sequence.name}|${definition.scope}|${id.period}`),
      scope: id.scope,
    },
  };
  let recorded = await runCommand(sequence, undefined, (command) =>
    spellings.findOne(filter, command.readOptions()),
  );
  if (!recorded && recordsIfNew) {
    await prepareCollection(sequence, spellings.collectionName, digest);
    await raisePastOtherSpellings(counter, collation);
    recorded = await runCommand(sequence, undefined, (command) =>
      recordSpelling(spellings, filter, command),
    );
  }
  return recorded ? recorded._id.scope.map(canonicalScopeValue) : id.scope;
}

/** Gives a short name for a collation. Each collation needs a collection of its own. */
function digestOf(collation: mongo.CollationOptions): string {
  const json = JSON.stringify(Object.entries(collation).sort());
  return createHash('sha256').update(json).digest('hex').slice(0, 8);
}

/** Records a spelling unless its scope has one by now, and gives the record that is stored. */
function recordSpelling(
  spellings: Collection,
  filter: Data,
  command: Command,
): Promise<mongo.Document | null> {
  const update = { $setOnInsert: { createdAt: new Date() } };
  const upsert = (): Promise<mongo.Document | null> =>
    spellings.findOneAndUpdate(filter, update, {
      ...command.writeOptions(),
      upsert: true,
      returnDocument: 'after',
    });
  // A duplicate key means that another process was first. The second try finds its record.
  return upsert().catch((error) =>
    codeOf(error) === DUPLICATE_KEY ? upsert() : Promise.reject(error),
  );
}

/**
 * Creates the collection of spellings, and an index that finds counters under the collation. Scopes
 * that are new at the same time share this work.
 */
function prepareCollection(sequence: Sequence, name: string, digest: string): Promise<void> {
  const { connection } = sequence;
  const collation = collationOf(sequence);
  const running = preparationsOf(sequence);
  const key = `${connection.name}.${name}`;
  const work = async (command: Command): Promise<void> => {
    await connection.createCollection(name, { collation }).catch((error) => {
      // Before 7.0, the server refuses an existing collection even if the options are the same.
      if (codeOf(error) !== COLLECTION_EXISTS) throw error;
    });
    // The server allows no second index on `_id` alone, so this one names a field that no counter
    // has.
    const options = { collation, name: `spellings_${digest}` };
    const indexing = command.collection.createIndex({ _id: 1, spelling: 1 }, options);
    // The index only saves time, and its build waits for open transactions. So the wait is short.
    await waitUpTo(command.timeLeft() / 10, indexing);
  };
  return getOrCreate(running, key, () =>
    runCommand(sequence, undefined, work).finally(() => running.delete(key)),
  );
}

/**
 * Seeding or version 1.0 may have given another spelling a counter of its own. This moves the first
 * spelling's counter past any such counter and past the documents, so that no number is repeated.
 */
async function raisePastOtherSpellings(
  counter: Counter,
  collation: mongo.CollationOptions,
): Promise<void> {
  const { sequence, key } = counter;
  const last = await runCommand(sequence, undefined, async (command) => {
    const { steps } = sequence.definition;
    const options = { ...command.readOptions(), collation };
    let highest: bigint | undefined;
    for await (const stored of findCounters(sequence, { _id: key }, options)) {
      // The collation applies to the name too, but another name is another sequence.
      if (stored.key.startsWith(`${nameKey(sequence.name)}|`)) {
        highest = furthest(steps, lastOf(sequence, stored), highest);
      }
    }
    if (highest === undefined) return undefined;
    const [scanned] = await scanForSeeding([counter], command, false);
    return furthest(steps, scanned, highest);
  });
  if (last !== undefined) await raiseCounters([{ counter, last }]);
}
