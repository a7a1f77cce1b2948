/**
 * Of a scope's counters that can write the same text, only one is marked, and only a marked one is
 * drawn from. A claim marks a counter in three steps:
 *
 * 1. Give it a random token, which nobody draws by. If it has a token of these settings already,
 *    join that: claims on one counter would otherwise undo each other for ever.
 * 2. Read the scope's other counters. If a rival is marked, unmark it and read again.
 * 3. Start past them, and write the real mark if the token is still there.
 *
 * A worked race. A tenant changes from a yearly to a monthly reset. One process still has the old
 * settings and claims `2026`, while another claims `2026-03`:
 *
 *     old: token on 2026
 *     new: token on 2026-03
 *     new: reads 2026, sees a token, and removes it
 *     old: reads 2026-03, sees a token, and removes it
 *     both: step 3 misses, and they begin again after a random pause
 *
 * Each sets its token before it reads, so at least one sees the other. A fixed token would not do:
 * a stalled claim could then finish after the settings had changed and changed back.
 */
import { randomUUID } from 'node:crypto';
import { declaredOf } from '../model/sequence';
import { countStored } from '../scan/count';
import { lastsCoveringStored } from '../scan/highest';
import { groupBy, inBatches } from '../support/batches';
import type { Data } from '../support/data';
import { isPeriodOf } from '../values/period';
import { beforeAll, earliest, furthest, lastOfNewCounter } from '../values/steps';
import { Command } from './command';
import { isReady, compareAndSet, type CounterState } from './compare-and-set';
import { sizeOfKey, stepsOf, type Counter, type CounterValue } from './counter';
import { keysUnder } from './key';
import { keyRangeOfScope, periodOfKey, scopeKeyOf, PeriodSpan } from './overlaps';
import {
  asLong,
  findCounters,
  firstAfter,
  lastOf,
  readCounters,
  type StoredCounter,
} from './store';

/** A counter's `settings` is its mark, or during a claim its mark, this, and a UUID. */
const TOKEN = ' ?';
const AFTER_TOKENS = ' @';

/** No write takes this long from drawing a number to storing it, and no two clocks differ by as much. */
const IN_FLIGHT_MS = 60 * 60_000;

/** The server's work grows with the square of a query's branches. */
const SCOPES_IN_A_QUERY = 100;

/** Unmarks a counter that another calendar takes over from. What it passes until it is marked again is no gap. */
const PAUSE = [
  { $set: { issuedUpTo: { $ifNull: ['$issuedUpTo', '$last'] } } },
  { $unset: 'settings' },
];

/**
 * What a stored counter is to one that is claimed. A token counts as its mark.
 *
 * - `same calendar`, `other calendar`: it is marked, and may be drawn from.
 * - `just paused`: a change of calendar has unmarked it, and its last numbers may not be stored yet.
 * - `idle`: nobody draws from it.
 */
type Standing = 'same calendar' | 'other calendar' | 'just paused' | 'idle';

function standingOf({ settings, unmarkedAt }: StoredCounter, claimed: Counter): Standing {
  if (settings !== undefined)
    return String(settings).split(TOKEN)[0] === markOf(claimed)
      ? 'same calendar'
      : 'other calendar';
  return unmarkedAt && unmarkedAt > inFlightSince() ? 'just paused' : 'idle';
}

function markOf({ sequence }: Counter): string {
  return sequence.mark!.settings;
}

function inFlightSince(): Date {
  return new Date(Date.now() - IN_FLIGHT_MS);
}

/** The stored counters that matter to one claim. */
interface Neighbours {
  readonly own?: StoredCounter;
  /** Those whose whole period lies in the claimed one's, itself too. It starts past them. */
  readonly within: readonly StoredCounter[];
  /** Those of another calendar that may have written its texts among others. */
  readonly wider: readonly StoredCounter[];
  /** Those that must lose their mark, each with the update that takes it. */
  readonly rivals: readonly { key: string; update: Data | Data[] }[];
}

/** Steps 1 and 2, for many counters at once. The swap of `advance` is step 3. `lastIn` reads a neighbour. */
export async function claim(
  states: readonly CounterState[],
  command: Command,
  willWrite: boolean,
  lastIn = (stored: StoredCounter): bigint => lastOf(command.sequence, stored),
): Promise<CounterState[]> {
  const { steps } = command.sequence.definition;
  const counters = states.map(({ counter }) => counter);
  const tokens = willWrite ? await takeTokens(states, command) : [];
  let neighbours = await readNeighbours(counters, command);
  const unmarking = neighbours
    .flatMap(({ rivals }) => rivals)
    .map(({ key, update }) => ({ updateOne: { filter: { _id: key }, update } }));
  if (willWrite && unmarking.length > 0) {
    await command.collection.bulkWrite(unmarking, command.writeOptions());
    neighbours = await readNeighbours(counters, command);
  }
  const widerLasts = await pastWider(counters, neighbours, command, lastIn);
  return states.map(({ counter, last }, index) => {
    const { own, within } = neighbours[index];
    const lasts = [...within.map(lastIn), ...(widerLasts.get(counter) ?? [])];
    return {
      counter,
      stored: own && { ...own, settings: tokens[index] },
      last: lasts.reduce<bigint>((highest, other) => furthest(steps, highest, other), last),
    };
  });
}

/** Seeding marks what it has raised, so that the first save needs no scan. */
export async function markAfterRaising(values: readonly CounterValue[], command: Command): Promise<void> {
  const markable = values.filter(({ counter }) => counter.sequence.mark);
  if (markable.length === 0) return;
  const stored = await readCounters(
    markable.map(({ counter }) => counter),
    command,
  );
  const open = markable.filter(({ counter }) => !isReady(counter, stored.get(counter.key)));
  const isCurrent = ({ counter: { sequence, id } }: CounterValue): boolean =>
    isPeriodOf(sequence.definition.reset, id.period);
  // One of an earlier `reset` gets no mark. It only takes the others' away, so that they start past it.
  const $or = open
    .filter((value) => !isCurrent(value))
    .flatMap(({ counter }) => keysUnder(scopeKeyOf(counter.key)));
  if ($or.length > 0) {
    const marked = { $or, settings: { $exists: true } };
    await command.collection.updateMany(marked, PAUSE, command.writeOptions());
  }
  const current = open.filter(isCurrent);
  // Seeding mends damaged counters last, so one must not stop it here.
  const lastIn = ({ last }: StoredCounter): bigint =>
    last ?? beforeAll(command.sequence.definition.steps);
  if (current.length > 0) await compareAndSet(await claim(current, command, true, lastIn), command);
}

/** Step 1. Gives each counter's token, or its real mark if another claim has finished. */
async function takeTokens(states: readonly CounterState[], command: Command): Promise<unknown[]> {
  const { sequence } = command;
  const counters = states.map(({ counter }) => counter);
  const uuid = randomUUID();
  const tokens = counters.map((counter) => markOf(counter) + TOKEN + uuid);
  const taking = states.flatMap(({ counter, last }, index) => {
    const [_id, mark, settings] = [counter.key, markOf(counter), tokens[index]];
    const joinable = [
      { settings: mark },
      { settings: { $gt: mark + TOKEN, $lt: mark + AFTER_TOKENS } },
    ];
    const replace = { $set: { settings }, $unset: { unmarkedAt: 1 } };
    const lastIfNew = lastOfNewCounter(stepsOf(counter), last);
    const $setOnInsert = {
      last: asLong(sequence, lastIfNew),
      ...firstAfter(sequence, lastIfNew),
      settings,
    };
    return [
      { updateOne: { filter: { _id, $nor: joinable }, update: replace } },
      { updateOne: { filter: { _id }, update: { $setOnInsert }, upsert: true } },
    ];
  });
  // Two transactions don't see each other's new counters. Writing one document makes them conflict.
  const scopeKeys = sequence.definition.gapless ? counters.map(({ key }) => scopeKeyOf(key)) : [];
  const shared = [...new Set(scopeKeys)].map((key) => `%claim|${key}`);
  const conflicting = [
    ...shared.map((_id) => ({
      updateOne: { filter: { _id }, update: { $set: { last: 0 } }, upsert: true },
    })),
    ...(shared.length > 0 ? [{ deleteMany: { filter: { _id: { $in: shared } } } }] : []),
  ];
  const { modifiedCount, upsertedCount } = await command.collection.bulkWrite(
    [...taking, ...conflicting],
    command.writeOptions(),
  );
  if (modifiedCount + upsertedCount - shared.length === counters.length) return tokens;
  const stored = await readCounters(counters, command);
  // One that has lost its mark meanwhile gets a token that it doesn't have, so its claim begins again.
  return counters.map((counter, index) => {
    const found = stored.get(counter.key);
    return found && standingOf(found, counter) === 'same calendar' ? found.settings : tokens[index];
  });
}

/** Step 2's read. */
async function readNeighbours(
  counters: readonly Counter[],
  command: Command,
): Promise<Neighbours[]> {
  const neighbours: Neighbours[] = [];
  for await (const batch of inBatches(counters, sizeOfKey, SCOPES_IN_A_QUERY)) {
    const $or = batch.map((counter) => ({
      _id: keyRangeOfScope(scopeKeyOf(counter.key)),
      $or: [
        { _id: new PeriodSpan(counter).keys() },
        { settings: { $exists: true, $ne: markOf(counter) } },
        { unmarkedAt: { $gt: inFlightSince() } },
      ],
    }));
    const options = { ...command.readOptions(), batchSize: 10_000 };
    const found: StoredCounter[] = [];
    for await (const stored of findCounters(command.sequence, { $or }, options)) found.push(stored);
    const byScope = groupBy(found, ({ key }) => scopeKeyOf(key));
    for (const counter of batch)
      neighbours.push(neighboursOf(counter, byScope.get(scopeKeyOf(counter.key)) ?? []));
  }
  return neighbours;
}

function neighboursOf(counter: Counter, inScope: readonly StoredCounter[]): Neighbours {
  const span = new PeriodSpan(counter);
  const is = (standing: Standing, among = inScope): StoredCounter[] =>
    among.filter((other) => other.key !== counter.key && standingOf(other, counter) === standing);
  const within = inScope.filter(({ key }) => span.holds(periodOfKey(key)));
  const pause = [...PAUSE, { $set: { unmarkedAt: new Date() } }];
  return {
    own: inScope.find(({ key }) => key === counter.key),
    within,
    wider: [...is('other calendar'), ...is('just paused')].filter(
      (other) => !within.includes(other) && span.mayOverlap(periodOfKey(other.key)),
    ),
    rivals: [
      ...is('other calendar').map(({ key }) => ({ key, update: pause })),
      // 1.2 has a counter for each period, also where they run together.
      ...is('same calendar', within).map(({ key }) => ({
        key,
        update: { $unset: { settings: 1 } },
      })),
    ],
  };
}

/**
 * What each counter must start past, because of its wider neighbours. The stored values show which
 * of their numbers are of this period. So a neighbour's own `last` counts only if it has issued more
 * numbers than are stored: one may be on its way. A gapless number is stored with its counter.
 */
async function pastWider(
  counters: readonly Counter[],
  neighbours: readonly Neighbours[],
  command: Command,
  lastIn: (stored: StoredCounter) => bigint,
): Promise<Map<Counter, bigint[]>> {
  const sequence = declaredOf(command.sequence);
  const { steps, gapless } = sequence.definition;
  const pairs = counters.flatMap((counter, index) =>
    neighbours[index].wider.map((other) => ({
      counter,
      last: lastIn(other),
      first: other.first,
      id: { scope: counter.id.scope, period: periodOfKey(other.key) },
    })),
  );
  if (pairs.length === 0) return new Map();
  const ids = pairs.map(({ id }) => id);
  const counts = gapless ? [] : await countStored(sequence, ids, { maxTimeMS: command.timeLeft() });
  // What was on its way during the first scan is stored by now.
  const affected = [...new Set(pairs.map(({ counter }) => counter))];
  const starts = await lastsCoveringStored(affected);
  const lasts = new Map(affected.map((counter, index) => [counter, [starts[index]]]));
  for (const [index, count] of counts.entries()) {
    const { counter, last, first } = pairs[index];
    // The scope's `start` may have changed, so this takes the most that it can have issued.
    const start = earliest(steps, [stepsOf(counter).start, first, steps.start]) ?? steps.start;
    const issued = (last - start + steps.step) / steps.step;
    if (BigInt(count) < issued) lasts.get(counter)!.push(last);
  }
  return lasts;
}
