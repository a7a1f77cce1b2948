/**
 * Under the schema's collation, 'Acme' and 'acme' are one scope but two counter keys. Only the
 * server can compare them, so a collection with that collation records the first spelling that
 * was used, and all spellings draw from that one's counter.
 */
import { createHash } from 'node:crypto';
import type { mongo } from 'mongoose';
import type { Context, Feature } from '../core/numberer';
import type { Target } from '../core/target';
import { runCommand } from '../counter/command';
import { counterOf, type Counter } from '../counter/counter';
import { nameKey } from '../counter/key';
import { perClient } from '../counter/per-client';
import { raiseCounters } from '../counter/raise';
import { startsOf } from '../counter/seeding';
import { findCounters, lastOf } from '../counter/store';
import { collationOf } from '../schema/sequences';
import { nativeCollection } from '../seams/collections';
import { escapeRegex } from '../sequence/format';
import { canonicalScopeValue, isSameValue } from '../sequence/scope';
import { furthest } from '../sequence/steps';
import { literal } from '../stored/expressions';
import { getOrCreate, limited } from '../support/batches';
import { codeOf, COLLECTION_EXISTS, DUPLICATE_KEY } from '../support/driver-errors';
import { andThen } from '../support/maybe';
import { RecentMap } from '../support/recent-map';

export const collation: Feature = (inner) => ({
  ...inner,
  target: (sequence, scope, pick, context) =>
    andThen(inner.target(sequence, scope, pick, context), (target) =>
      scope.some((value) => typeof value === 'string')
        ? withFirstSpelling(target, context)
        : target,
    ),
});

/** By counter: the first spelling of its scope. */
const firstSpellingsOf = perClient(
  () => new RecentMap<string, Promise<readonly unknown[]>>(10_000),
);
const lookUpsOf = perClient(() => limited(16));

async function withFirstSpelling(target: Target, { isReadOnly }: Context): Promise<Target> {
  const { sequence, counter, id } = target;
  const known = firstSpellingsOf(sequence);
  const lookUp = (): Promise<readonly unknown[]> =>
    lookUpsOf(sequence)(() => spellingFor(counter, !isReadOnly));
  const first = isReadOnly
    ? (known.get(counter.queueKey) ?? lookUp())
    : getOrCreate(known, counter.queueKey, lookUp);
  first.catch(() => known.delete(counter.queueKey));
  return { ...target, counter: counterOf(sequence, { scope: await first, period: id.period }) };
}

/** Spellings are recorded for each period. But with `settings` a scope's counters must find each other, so all take one. */
async function spellingFor(counter: Counter, registers: boolean): Promise<readonly unknown[]> {
  const { sequence, id } = counter;
  if (!sequence.definition.settings || id.period === null) return firstSpelling(counter, registers);
  const scope = await firstSpelling(
    counterOf(sequence, { scope: id.scope, period: null }),
    registers,
  );
  const inPeriod = counterOf(sequence, { scope, period: id.period });
  const recorded = await firstSpelling(inPeriod, registers);
  if (!sequence.series || isSameValue(recorded, scope)) return recorded;
  // Version 1.1 has recorded another for this period, and periods that run together can't keep two.
  if (registers) await raisePastOtherSpellings(inPeriod, collationOf(sequence)!);
  return scope;
}

async function firstSpelling(counter: Counter, registers: boolean): Promise<readonly unknown[]> {
  const { sequence, id } = counter;
  const { connection, definition } = sequence;
  const collation = collationOf(sequence)!;
  const digest = createHash('sha256')
    .update(JSON.stringify(Object.entries(collation).sort()))
    .digest('hex');
  const spellings = nativeCollection(
    connection,
    `${definition.counterCollection}_spellings_${digest.slice(0, 8)}`,
  );
  // Binary data is compared exactly under any collation.
  const filter = {
    _id: {
      sequence: Buffer.from(`${sequence.name}|${sequence.definition.scope}|${id.period}`),
      scope: id.scope,
    },
  };
  const find = (): Promise<mongo.Document | null> =>
    runCommand(sequence, undefined, (command) => spellings.findOne(filter, command.readOptions()));
  let first = await find();
  if (!first && registers) {
    await runCommand(sequence, undefined, () =>
      connection.createCollection(spellings.collectionName, { collation }).catch((error) => {
        // Before 7.0, the server refuses even if the options are the same.
        if (codeOf(error) !== COLLECTION_EXISTS) throw error;
      }),
    );
    await raisePastOtherSpellings(counter, collation);
    const update = { $setOnInsert: { createdAt: new Date() } };
    await runCommand(sequence, undefined, (command) =>
      spellings
        .updateOne(filter, update, { ...command.writeOptions(), upsert: true })
        .catch((error) => {
          // Another process was first.
          if (codeOf(error) !== DUPLICATE_KEY) throw error;
        }),
    );
    first = await find();
  }
  return first ? first._id.scope.map(canonicalScopeValue) : id.scope;
}

/** Version 1.0 gave each spelling a counter of its own. */
async function raisePastOtherSpellings(
  counter: Counter,
  collation: mongo.CollationOptions,
): Promise<void> {
  const { sequence, key } = counter;
  const filter = {
    _id: { $regex: `^${escapeRegex(nameKey(sequence.name))}\\|` },
    $expr: { $eq: ['$_id', literal(key)] },
  };
  const last = await runCommand(sequence, undefined, async (command) => {
    const { steps } = sequence.definition;
    let highest: bigint | undefined;
    for await (const stored of findCounters(sequence, filter, {
      ...command.readOptions(),
      collation,
    }))
      highest = furthest(steps, lastOf(sequence, stored), highest);
    return highest === undefined
      ? highest
      : furthest(steps, (await startsOf([counter], command, false))[0], highest);
  });
  if (last !== undefined) await raiseCounters([{ counter, last }]);
}
