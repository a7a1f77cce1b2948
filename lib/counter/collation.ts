/**
 * Under the schema's collation, 'Acme' and 'acme' are one scope but two counter keys. Only the
 * server can compare them, so a collection with that collation records the first spelling that
 * was used, and all spellings draw from that one's counter.
 */
import type { mongo } from 'mongoose';
import { createHash } from 'node:crypto';
import { collationOf, type Sequence } from '../model/sequence';
import { nativeCollection } from '../seams/collections';
import { limited } from '../support/batches';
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

/** By counter: the first spelling of its scope. */
const firstSpellingsOf = perClient(
  () => new RecentMap<string, Promise<readonly unknown[]>>(10_000),
);
const preparationsOf = perClient(() => new Map<string, Promise<void>>());
const lookUpsOf = perClient(() => limited(16));

/** The counter of the first spelling of this one's scope. A new scope is recorded, unless the call only looks. */
export async function withFirstSpelling(counter: Counter, isReadOnly?: boolean): Promise<Counter> {
  const { sequence, id } = counter;
  const known = firstSpellingsOf(sequence);
  const lookUp = (): Promise<readonly unknown[]> =>
    lookUpsOf(sequence)(() => spellingFor(counter, !isReadOnly));
  const first = isReadOnly
    ? (known.get(counter.queueKey) ?? lookUp())
    : getOrCreate(known, counter.queueKey, lookUp);
  first.catch(() => known.delete(counter.queueKey));
  return counterOf(sequence, { scope: await first, period: id.period });
}

/** Spellings are recorded for each period. But with `settings` a scope's counters must find each other, so all take one. */
async function spellingFor(counter: Counter, registers: boolean): Promise<readonly unknown[]> {
  const { sequence, id } = counter;
  if (!sequence.definition.settings || id.period === null) return firstSpelling(counter, registers);
  const scope = await firstSpelling(
    counterOf(sequence, { scope: id.scope, period: null }),
    registers,
  );
  if (sequence.isSeries) return scope;
  return firstSpelling(counterOf(sequence, { scope, period: id.period }), registers);
}

async function firstSpelling(counter: Counter, registers: boolean): Promise<readonly unknown[]> {
  const { sequence, id } = counter;
  const { connection, definition } = sequence;
  const collation = collationOf(sequence)!;
  const digest = createHash('sha256')
    .update(JSON.stringify(Object.entries(collation).sort()))
    .digest('hex')
    .slice(0, 8);
  const spellings = nativeCollection(
    connection,
    `${definition.counterCollection}_spellings_${digest}`,
  );
  // Binary data is compared exactly under any collation.
  const filter = {
    _id: {
      sequence: Buffer.from(`${sequence.name}|${sequence.definition.scope}|${id.period}`),
      scope: id.scope,
    },
  };
  let first = await runCommand(sequence, undefined, (command) =>
    spellings.findOne(filter, command.readOptions()),
  );
  if (!first && registers) {
    await prepare(sequence, spellings.collectionName, digest);
    await raisePastOtherSpellings(counter, collation);
    const update = { $setOnInsert: { createdAt: new Date() } };
    const register = (command: Command): Promise<mongo.Document | null> =>
      spellings.findOneAndUpdate(filter, update, {
        ...command.writeOptions(),
        upsert: true,
        returnDocument: 'after',
      });
    first = await runCommand(sequence, undefined, (command) =>
      // Another process was first.
      register(command).catch((error) =>
        codeOf(error) === DUPLICATE_KEY ? register(command) : Promise.reject(error),
      ),
    );
  }
  return first ? first._id.scope.map(canonicalScopeValue) : id.scope;
}

/** Creates the collection of spellings, and an index that finds counters under the collation. New scopes share the work. */
function prepare(sequence: Sequence, name: string, digest: string): Promise<void> {
  const { connection } = sequence;
  const collation = collationOf(sequence);
  const [running, key] = [preparationsOf(sequence), `${connection.name}.${name}`];
  const work = async (command: Command): Promise<void> => {
    await connection.createCollection(name, { collation }).catch((error) => {
      // Before 7.0, the server refuses even if the options are the same.
      if (codeOf(error) !== COLLECTION_EXISTS) throw error;
    });
    // `_id` alone can't have a second index. This one only saves time, and its build waits for open transactions.
    const options = { collation, name: `spellings_${digest}` };
    const indexing = command.collection.createIndex({ _id: 1, spelling: 1 }, options);
    await waitUpTo(command.timeLeft() / 10, indexing);
  };
  return getOrCreate(running, key, () =>
    runCommand(sequence, undefined, work).finally(() => running.delete(key)),
  );
}

/** Seeding and version 1.0 may have given another spelling a counter of its own. */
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
      if (stored.key.startsWith(`${nameKey(sequence.name)}|`))
        highest = furthest(steps, lastOf(sequence, stored), highest);
    }
    return highest === undefined
      ? highest
      : furthest(steps, (await scanForSeeding([counter], command, false))[0], highest);
  });
  if (last !== undefined) await raiseCounters([{ counter, last }]);
}
