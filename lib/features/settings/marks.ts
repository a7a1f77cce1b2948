/**
 * Of a scope's counters that can write the same text, only one is marked, and only a marked one is
 * drawn from. To mark a counter:
 *
 * 1. Give it a random token as its mark, which nobody draws by. If it has a token of these settings
 *    already, join that: claims on one counter would otherwise undo each other for ever.
 * 2. Read the others. If any is marked, unmark it and read again.
 * 3. Start past them, and write the real mark if the token is still there.
 *
 * Say that claims on the counters A and B race. Each sets its token before it reads the other, so at
 * least one sees the other's token and removes it, and that one begins again. A fixed token would not
 * do: a stalled claim on A could finish after the settings had changed to B's and back.
 */
import { randomUUID } from 'node:crypto';
import { isReady, swap, type CounterState } from '../../counter/advance';
import type { Command } from '../../counter/command';
import type { Counter, CounterValue } from '../../counter/counter';
import { keysUnder } from '../../counter/key';
import {
  asLong,
  findCounters,
  firstAfter,
  readCounters,
  type StoredCounter,
} from '../../counter/store';
import { collectionOf, type Sequence } from '../../schema/sequences';
import { numberedBounds } from '../../schema/unique-index';
import { isPeriodOf } from '../../sequence/period';
import { furthest, origin } from '../../sequence/steps';
import { inScopes } from '../../stored/selections';
import { groupBy, inBatches } from '../../support/batches';
import { freshRead } from '../../support/fresh-read';
import { periodOfKey, scopeKeyOf, Span } from './overlaps';

/** No write takes this long from drawing a number to storing it. */
const IN_FLIGHT_MS = 60 * 60_000;

/** Unmarks a counter that another calendar takes over from. What it passes until it is marked again is no gap. */
const PAUSE = [
  { $set: { issuedUpTo: { $ifNull: ['$issuedUpTo', '$last'] } } },
  { $unset: 'settings' },
];

/** Steps 1 and 2. The swap of `advance` is step 3. */
export async function claim(
  states: readonly CounterState[],
  command: Command,
  willWrite: boolean,
): Promise<CounterState[]> {
  const { sequence } = command;
  const { steps } = sequence.definition;
  const spans = states.map(({ counter }) => new Span(counter));
  const tokens = willWrite ? await takeTokens(states, command) : [];
  let others = await readOthers(states, spans, command);
  const rivals = states.flatMap(({ counter }, index) =>
    (others.get(scopeKeyOf(counter.key)) ?? []).filter(
      (other) =>
        other.settings !== undefined &&
        other.key !== counter.key &&
        (hasOtherCalendar(sequence, other) || spans[index].holds(periodOfKey(other.key))),
    ),
  );
  if (willWrite && rivals.length > 0) {
    await unmark(rivals, command);
    others = await readOthers(states, spans, command);
  }
  const claimed: CounterState[] = [];
  for (const [index, { counter, last }] of states.entries()) {
    const inScope = others.get(scopeKeyOf(counter.key)) ?? [];
    const held = inScope.filter(({ key }) => spans[index].holds(periodOfKey(key)));
    const wider = inScope.filter(
      (other) =>
        !held.includes(other) &&
        hasOtherCalendar(sequence, other) &&
        spans[index].mayOverlap(periodOfKey(other.key)),
    );
    const lasts = [
      ...held.map((other) => other.last),
      ...(await pastWider(counter, wider, command)),
    ];
    const own = inScope.find(({ key }) => key === counter.key);
    claimed.push({
      counter,
      stored: own && { ...own, settings: tokens[index] },
      last: lasts.reduce<bigint>((highest, other) => furthest(steps, highest, other), last),
    });
  }
  return claimed;
}

/** Seeding marks what it has raised, so that the first save needs no scan. */
export async function markRaised(
  values: readonly CounterValue[],

  command: Command,
): Promise<void> {
  const { sequence } = command;
  if (values.length === 0 || !sequence.mark) return;
  const stored = await readCounters(
    values.map(({ counter }) => counter),
    command,
  );
  const open = values.filter(({ counter }) => !isReady(sequence, stored.get(counter.key)));
  // Without a mark of its own, a raised counter only takes the others' away, so that they start past it.
  const [current, earlier] = [true, false].map((wanted) =>
    open.filter(
      ({ counter }) => isPeriodOf(sequence.definition.reset, counter.id.period) === wanted,
    ),
  );
  if (earlier.length > 0) {
    const $or = earlier.flatMap(({ counter }) => keysUnder(scopeKeyOf(counter.key)));
    const marked = { $or, settings: { $exists: true } };
    await command.collection.updateMany(marked, PAUSE, command.writeOptions());
  }
  if (current.length > 0) await swap(await claim(current, command, true), command);
}

/** Step 1. Gives each counter's token, or its real mark if another claim has finished. */
async function takeTokens(states: readonly CounterState[], command: Command): Promise<unknown[]> {
  const { sequence } = command;
  const mark = sequence.mark!.settings;
  const token = `${mark} ?${randomUUID()}`;
  // '@' is the character after '?'.
  const joinable = [{ settings: mark }, { settings: { $gt: `${mark} ?`, $lt: `${mark} @` } }];
  const scopeKeys = [...new Set(states.map(({ counter }) => scopeKeyOf(counter.key)))];
  const first = states.flatMap(({ counter, last }) => {
    const created = {
      last: asLong(sequence, last),
      ...firstAfter(sequence, last),
      settings: token,
    };
    const taken = { $set: { settings: token }, $unset: { unmarkedAt: 1 } };
    return [
      { updateOne: { filter: { _id: counter.key, $nor: joinable }, update: taken } },
      {
        updateOne: {
          filter: { _id: counter.key },
          update: { $setOnInsert: created },
          upsert: true,
        },
      },
    ];
  });
  // Two transactions don't see each other's new counters. Writing one document makes them conflict.
  const shared = (sequence.definition.gapless ? scopeKeys : []).map((key) => ({
    _id: `%claim|${key}`,
  }));
  const operations = [
    ...first,
    ...shared.map((filter) => ({
      updateOne: { filter, update: { $set: { last: 0 } }, upsert: true },
    })),
    ...shared.map((filter) => ({ deleteOne: { filter } })),
  ];
  const result = await command.collection.bulkWrite(operations, command.writeOptions());
  // Each of `shared` is an upsert too.
  const own = result.modifiedCount + result.upsertedCount - shared.length;
  if (own === states.length) return states.map(() => token);
  const counters = states.map(({ counter }) => counter);
  const stored = await readCounters(counters, command);
  // One that has lost its mark meanwhile gets a token that it doesn't have, so its claim begins again.
  return counters
    .map(({ key }) => stored.get(key)?.settings)
    .map((found) => (String(found).split(' ?')[0] === mark ? found : token));
}

async function unmark(rivals: readonly StoredCounter[], command: Command): Promise<void> {
  const operations = rivals.map((rival) => {
    const update = hasOtherCalendar(command.sequence, rival)
      ? [...PAUSE, { $set: { unmarkedAt: new Date() } }]
      : { $unset: { settings: 1 } };
    return { updateOne: { filter: { _id: rival.key }, update } };
  });
  await command.collection.bulkWrite(operations, command.writeOptions());
}

/** The counters that may matter, the claimed ones among them, by scope. */
async function readOthers(
  states: readonly CounterState[],
  spans: readonly Span[],
  command: Command,
): Promise<Map<string, StoredCounter[]>> {
  const { sequence } = command;
  const keys = [...new Set(states.map(({ counter }) => scopeKeyOf(counter.key)))];
  const ofOtherCalendars = [
    { unmarkedAt: { $gt: new Date(Date.now() - IN_FLIGHT_MS) } },
    { settings: { $exists: true, $ne: sequence.mark!.settings } },
  ];
  // The server's work grows with the square of the branches, so each query has few.
  const branches = [
    ...spans.flatMap((span) => span.keys()),
    ...keys.flatMap(keysUnder).map((key) => ({ ...key, $or: ofOtherCalendars })),
  ];
  const found = new Map<string, StoredCounter>();
  for await (const $or of inBatches(branches, undefined, 100)) {
    for await (const stored of findCounters(
      sequence,
      { $or },
      { ...command.readOptions(), batchSize: 10_000 },
    ))
      found.set(stored.key, stored);
  }
  return groupBy(found.values(), ({ key }) => scopeKeyOf(key));
}

function hasOtherCalendar({ mark }: Sequence, { settings, unmarkedAt }: StoredCounter): boolean {
  if (settings !== undefined) return String(settings).split(' ?')[0] !== mark!.settings;
  return unmarkedAt !== undefined && Date.now() - unmarkedAt.getTime() < IN_FLIGHT_MS;
}

/**
 * A counter of the scope's earlier settings may have written this period's texts among others. The
 * stored values show those, so it matters only if it has issued a number that is not stored yet.
 */
async function pastWider(
  { sequence, id }: Counter,
  wider: readonly StoredCounter[],
  command: Command,
): Promise<(bigint | undefined)[]> {
  if (wider.length === 0) return [];
  const { steps, gapless } = sequence.definition;
  const lasts: (bigint | undefined)[] = [];
  // A gapless number is stored with its counter.
  for (const { key, last } of gapless ? [] : wider) {
    const issued = last === undefined ? 0n : (last - origin(steps)) / steps.step;
    const filter = {
      ...inScopes(sequence, [id.scope], false),
      ...(sequence.periodPath && { [sequence.periodPath.path]: periodOfKey(key) }),
      [sequence.path]: numberedBounds()[sequence.definition.type === 'string' ? 'text' : 'number'],
    };
    const stored = await collectionOf(sequence).countDocuments(filter, {
      ...freshRead(),
      maxTimeMS: command.timeLeft(),
    });
    if (BigInt(stored) < issued) lasts.push(last);
  }
  // What was on its way during the first scan is stored by now.
  return [...lasts, ...(await sequence.numberer.startsOf(sequence, [id]))];
}
