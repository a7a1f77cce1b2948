/**
 * Keeps numbers unique when a scope's `settings` change its calendar: its `reset`, `yearStart` or
 * `timeZone`. A sequence without `settings` never comes here.
 *
 * Say that a tenant's format is `{YYYY}-{MM}-{seq}`, and it changes from a yearly to a monthly
 * reset. The counters `2026` and `2026-03` can now both write `2026-03-7`, and a process that has
 * read the old settings may still draw from the first.
 *
 * So a counter stores a mark in its field `settings`: a text that names the calendar under which it
 * was seeded. An increment matches only a counter that has the mark it expects. Of the counters
 * that can write the same text, only one is marked. Getting the mark is called a claim, which has
 * three steps:
 *
 * 1. Put a random token on the counter, in place of the mark. Nobody can draw by a token. If the
 *    counter has a token of the same calendar already, join that claim. Otherwise two claims on one
 *    counter would undo each other for ever.
 * 2. Read the scope's other counters. Take away the marks and tokens of other calendars, and then
 *    read again.
 * 3. Move the counter past the others and write the real mark, but only if the token is still there.
 *    The caller does this step, with `compareAndSet`.
 *
 * Here is a race. A process with the old settings claims `2026`, while another claims `2026-03`:
 *
 *     old:  puts a token on 2026
 *     new:  puts a token on 2026-03
 *     new:  reads 2026, sees a token, and removes it
 *     old:  reads 2026-03, sees a token, and removes it
 *     both: miss in step 3, and begin again after a random pause
 *
 * Each writes its token before it reads, so at least one sees the other. The token must be random.
 * With a fixed one, a stalled claim could finish after the settings had changed and changed back.
 */
import { randomUUID } from 'node:crypto';
import { declaredOf, type Sequence } from '../model/sequence';
import { countStored } from '../scan/count';
import { lastsCoveringStored } from '../scan/highest';
import type { Collection } from '../seams/types';
import { groupBy, inBatches } from '../support/batches';
import type { Data } from '../support/data';
import { isPeriodOf } from '../values/period';
import { beforeAll, earliest, furthest, lastOfNewCounter } from '../values/steps';
import type { Command } from './command';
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

/** A token is the mark, then this separator, and then a UUID. It is stored in place of the mark. */
const TOKEN_SEPARATOR = ' ?';
/** '@' is the character after '?', so the mark with this after it sorts after all its tokens. */
const AFTER_TOKENS = ' @';

/**
 * How long a number may be in flight: drawn, but not yet stored in its document. No write takes
 * this long, and no two clocks differ by as much.
 */
const IN_FLIGHT_MS = 60 * 60_000;

/** A query is kept small, because the server's work grows with the square of its `$or` branches. */
const SCOPES_IN_A_QUERY = 100;

/**
 * The update that pauses a counter when another calendar takes over. It removes the mark, and
 * records how far the counter had come. The numbers that it passes until it is marked again are
 * then known to be no gaps.
 */
const PAUSE = [
  { $set: { issuedUpTo: { $ifNull: ['$issuedUpTo', '$last'] } } },
  { $unset: 'settings' },
];

/**
 * How a stored counter relates to the one that is being claimed. A token counts as its mark.
 *
 * - `same calendar`: it has the same mark, and may be drawn from.
 * - `other calendar`: it has another mark, and a process with those settings may draw from it.
 * - `just paused`: it has lost its mark so recently that its last numbers may still be in flight.
 * - `idle`: nobody draws from it, and none of its numbers is in flight.
 */
type Standing = 'same calendar' | 'other calendar' | 'just paused' | 'idle';

function standingOf({ settings, unmarkedAt }: StoredCounter, claimed: Counter): Standing {
  if (settings !== undefined) {
    const [mark] = String(settings).split(TOKEN_SEPARATOR);
    return mark === markOf(claimed) ? 'same calendar' : 'other calendar';
  }
  return unmarkedAt && unmarkedAt > inFlightSince() ? 'just paused' : 'idle';
}

/** Only the counters of a sequence with `settings` are claimed, and those always have a mark. */
function markOf({ sequence }: Counter): string {
  return sequence.mark!.settings;
}

function inFlightSince(): Date {
  return new Date(Date.now() - IN_FLIGHT_MS);
}

/** The stored counters of the same scope that matter to the claim of one counter. */
interface Neighbours {
  /** The claimed counter itself, if it is stored. */
  readonly own?: StoredCounter;
  /**
   * The counters whose whole period lies in the claimed period, `own` among them. The claim starts
   * past them all.
   */
  readonly contained: readonly StoredCounter[];
  /**
   * The counters that may cover days both inside and outside the claimed period, and that have
   * another calendar's mark or were just paused. Only some of their numbers matter. See
   * `lastsFromOverlapping`.
   */
  readonly overlapping: readonly StoredCounter[];
  /** The writes that unmark the counters which must not be drawn from any longer. */
  readonly unmarking: readonly CounterWrite[];
}

/** One operation of a bulk write on counters. */
type CounterWrite = Parameters<Collection['bulkWrite']>[0][number];

/** Gives a stored counter's last number. */
type ReadLast = (stored: StoredCounter) => bigint;

/**
 * Does steps 1 and 2 for many counters at once. It gives the states that the caller passes to
 * `compareAndSet` for step 3: each `last` is past the neighbours, and each `stored` has the token.
 *
 * Without `willWrite`, it only works out where the counters would start. By default, a damaged
 * neighbour fails the claim.
 */
export async function claim(
  states: readonly CounterState[],
  command: Command,
  willWrite: boolean,
  readLast: ReadLast = (stored) => lastOf(command.sequence, stored),
): Promise<CounterState[]> {
  const { steps } = command.sequence.definition;
  const counters = states.map(({ counter }) => counter);
  const tokens = willWrite ? await writeTokens(states, command) : [];

  let neighbours = await readNeighbours(counters, command);
  const allUnmarking = neighbours.flatMap(({ unmarking }) => unmarking);
  if (willWrite && allUnmarking.length > 0) {
    await command.collection.bulkWrite(allUnmarking, command.writeOptions());
    // Until they lost their marks, others could still draw from them.
    neighbours = await readNeighbours(counters, command);
  }

  const fromOverlapping = await lastsFromOverlapping(counters, neighbours, command, readLast);
  return states.map(({ counter, last }, index) => {
    const { own, contained } = neighbours[index];
    const lastsToPass = [...contained.map(readLast), ...(fromOverlapping.get(counter) ?? [])];
    return {
      counter,
      stored: own && { ...own, settings: tokens[index] },
      last: lastsToPass.reduce<bigint>((highest, other) => furthest(steps, highest, other), last),
    };
  });
}

/**
 * Marks the counters that seeding or an import has raised, so that their first save needs no scan.
 */
export async function markAfterRaising(
  values: readonly CounterValue[],
  command: Command,
): Promise<void> {
  const markable = values.filter(({ counter }) => counter.sequence.mark);
  if (markable.length === 0) return;
  const counters = markable.map(({ counter }) => counter);
  const stored = await readCounters(counters, command);
  const unmarked = markable.filter(({ counter }) => !isReady(counter, stored.get(counter.key)));

  // A counter of an earlier `reset` gets no mark. It only pauses the scope's other counters, so
  // that their next claim starts past it.
  const outdated = unmarked.filter((value) => !hasCurrentReset(value));
  if (outdated.length > 0) {
    const $or = outdated.flatMap(({ counter }) => keysUnder(scopeKeyOf(counter.key)));
    const marked = { $or, settings: { $exists: true } };
    await command.collection.updateMany(marked, PAUSE, command.writeOptions());
  }

  const current = unmarked.filter(hasCurrentReset);
  if (current.length === 0) return;
  // `seed()` mends the remaining damaged counters only with its last batch, so a neighbour may still
  // hold no whole number. It is treated as having issued nothing, so that seeding can go on.
  const readLast: ReadLast = ({ last }) => last ?? beforeAll(command.sequence.definition.steps);
  const claimed = await claim(current, command, true, readLast);
  await compareAndSet(claimed, command);
}

/** Tells whether the counter's period is of the kind that the scope's `reset` gives today. */
function hasCurrentReset({ counter: { sequence, id } }: CounterValue): boolean {
  return isPeriodOf(sequence.definition.reset, id.period);
}

/**
 * Does step 1. It gives what step 3 must find in each counter's `settings`: this claim's token, the
 * token of a claim that it has joined, or the real mark if such a claim has finished.
 */
async function writeTokens(states: readonly CounterState[], command: Command): Promise<unknown[]> {
  const { sequence } = command;
  const counters = states.map(({ counter }) => counter);
  const uuid = randomUUID();
  const tokens = counters.map((counter) => markOf(counter) + TOKEN_SEPARATOR + uuid);
  const writes = states.flatMap((state, index) => tokenWrites(sequence, state, tokens[index]));
  const conflictIds = sequence.definition.gapless ? conflictIdsOf(counters) : [];
  const { modifiedCount, upsertedCount } = await command.collection.bulkWrite(
    [...writes, ...conflictWrites(conflictIds)],
    command.writeOptions(),
  );
  const tokensWritten = modifiedCount + upsertedCount - conflictIds.length;
  if (tokensWritten === counters.length) return tokens;

  // Some counters had a token or a mark of this calendar already, so the claim joins those.
  const stored = await readCounters(counters, command);
  return counters.map((counter, index) => {
    const found = stored.get(counter.key);
    if (found && standingOf(found, counter) === 'same calendar') return found.settings;
    // This counter has lost its mark meanwhile. Step 3 won't find the token, so the claim begins
    // again.
    return tokens[index];
  });
}

/**
 * Gives the writes that put a token on a counter, unless it has a mark or a token of this calendar.
 */
function tokenWrites(
  sequence: Sequence,
  { counter, last }: CounterState,
  token: string,
): CounterWrite[] {
  const _id = counter.key;
  const mark = markOf(counter);
  const hasMark = { settings: mark };
  const hasToken = { settings: { $gt: mark + TOKEN_SEPARATOR, $lt: mark + AFTER_TOKENS } };
  const setToken = { $set: { settings: token }, $unset: { unmarkedAt: 1 } };
  const lastIfNew = lastOfNewCounter(stepsOf(counter), last);
  const $setOnInsert = {
    last: asLong(sequence, lastIfNew),
    ...firstAfter(sequence, lastIfNew),
    settings: token,
  };
  return [
    { updateOne: { filter: { _id, $nor: [hasMark, hasToken] }, update: setToken } },
    { updateOne: { filter: { _id }, update: { $setOnInsert }, upsert: true } },
  ];
}

/**
 * Gapless counters are claimed inside transactions, which don't see each other's tokens. Two claims
 * in one scope could then both succeed. So each also creates and deletes a document that is named
 * for the scope, which makes the two transactions conflict. This gives those documents' ids.
 */
function conflictIdsOf(counters: readonly Counter[]): string[] {
  const scopeKeys = new Set(counters.map(({ key }) => scopeKeyOf(key)));
  return [...scopeKeys].map((scopeKey) => `%claim|${scopeKey}`);
}

function conflictWrites(ids: readonly string[]): CounterWrite[] {
  if (ids.length === 0) return [];
  const creating = ids.map((_id) => ({
    updateOne: { filter: { _id }, update: { $set: { last: 0 } }, upsert: true },
  }));
  return [...creating, { deleteMany: { filter: { _id: { $in: ids } } } }];
}

/** Does the read of step 2, and gives each counter's neighbours. */
async function readNeighbours(
  counters: readonly Counter[],
  command: Command,
): Promise<Neighbours[]> {
  const neighbours: Neighbours[] = [];
  for await (const batch of inBatches(counters, sizeOfKey, SCOPES_IN_A_QUERY)) {
    const filter = { $or: batch.map(filterForNeighbours) };
    const options = { ...command.readOptions(), batchSize: 10_000 };
    const found: StoredCounter[] = [];
    for await (const stored of findCounters(command.sequence, filter, options)) found.push(stored);
    const byScope = groupBy(found, ({ key }) => scopeKeyOf(key));
    for (const counter of batch) {
      const inScope = byScope.get(scopeKeyOf(counter.key)) ?? [];
      neighbours.push(neighboursOf(counter, inScope));
    }
  }
  return neighbours;
}

/**
 * Selects the scope's counters that lie in this one's period, have another mark or were just
 * paused.
 */
function filterForNeighbours(counter: Counter): Data {
  return {
    _id: keyRangeOfScope(scopeKeyOf(counter.key)),
    $or: [
      { _id: new PeriodSpan(counter).keyRange() },
      { settings: { $exists: true, $ne: markOf(counter) } },
      { unmarkedAt: { $gt: inFlightSince() } },
    ],
  };
}

function neighboursOf(counter: Counter, inScope: readonly StoredCounter[]): Neighbours {
  const span = new PeriodSpan(counter);
  const othersThatAre = (standing: Standing, among: readonly StoredCounter[]): StoredCounter[] =>
    among.filter((other) => other.key !== counter.key && standingOf(other, counter) === standing);

  const contained = inScope.filter(({ key }) => span.contains(periodOfKey(key)));
  const ofOtherCalendar = othersThatAre('other calendar', inScope);
  const justPaused = othersThatAre('just paused', inScope);
  const overlapping = [...ofOtherCalendar, ...justPaused].filter(
    (other) => !contained.includes(other) && span.mayOverlap(periodOfKey(other.key)),
  );

  const pause = [...PAUSE, { $set: { unmarkedAt: new Date() } }];
  const pausing = ofOtherCalendar.map(({ key }) => ({
    updateOne: { filter: { _id: key }, update: pause },
  }));
  // A format such as `A-{seq}` shows no year, so one counter serves all years. Version 1.2 stores a
  // counter for each year instead, with this same mark. Their numbers are part of this counter's
  // series, so they lose the mark but are not paused.
  const absorbing = othersThatAre('same calendar', contained).map(({ key }) => ({
    updateOne: { filter: { _id: key }, update: { $unset: { settings: 1 } } },
  }));
  return {
    own: inScope.find(({ key }) => key === counter.key),
    contained,
    overlapping,
    unmarking: [...pausing, ...absorbing],
  };
}

/**
 * Gives the values that each counter must start past because of its overlapping neighbours.
 *
 * Say that `2026-03` is claimed, and the yearly counter `2026` has issued 500 numbers. Most of them
 * may be from January and February, and only the documents show which are from March. If 500 are
 * stored, a scan of March is enough. If only 499 are, one may be in flight with a date in March, so
 * the claim starts past 500.
 *
 * A gapless number is stored together with its counter. It is never in flight, so the scan is
 * enough.
 */
async function lastsFromOverlapping(
  counters: readonly Counter[],
  neighbours: readonly Neighbours[],
  command: Command,
  readLast: ReadLast,
): Promise<Map<Counter, bigint[]>> {
  const sequence = declaredOf(command.sequence);
  const { steps, gapless } = sequence.definition;
  const overlaps = counters.flatMap((claimed, index) =>
    neighbours[index].overlapping.map((other) => ({
      claimed,
      last: readLast(other),
      first: other.first,
      id: { scope: claimed.id.scope, period: periodOfKey(other.key) },
    })),
  );
  if (overlaps.length === 0) return new Map();

  const ids = overlaps.map(({ id }) => id);
  const storedCounts = gapless
    ? []
    : await countStored(sequence, ids, { maxTimeMS: command.timeLeft() });
  // Seeding has scanned already. But a number that was in flight then may be stored and counted by
  // now, so the scan is repeated after the count.
  const affected = [...new Set(overlaps.map(({ claimed }) => claimed))];
  const scanned = await lastsCoveringStored(affected);
  const lasts = new Map(affected.map((counter, index) => [counter, [scanned[index]]]));

  for (const [index, storedCount] of storedCounts.entries()) {
    const { claimed, last, first } = overlaps[index];
    // The scope's `start` may have changed, so this assumes the earliest that it can have been.
    const start = earliest(steps, [stepsOf(claimed).start, first, steps.start]) ?? steps.start;
    const mostIssued = (last - start + steps.step) / steps.step;
    const mayBeInFlight = BigInt(storedCount) < mostIssued;
    if (mayBeInFlight) lasts.get(claimed)!.push(last);
  }
  return lasts;
}
