/** Draws the numbers of a write, with one request for each counter. */
import { drawCached, peekCached } from '../counter/cache';
import { runCommand, type Command } from '../counter/command';
import {
  combine,
  exhausted,
  sizeOfKey,
  type Counter,
  type CounterRequest,
} from '../counter/counter';
import { queueOf } from '../counter/increment';
import { peekCounters } from '../counter/seed-and-increment';
import { asLong } from '../counter/store';
import type { WriteContext } from '../model/context';
import { declaredOf } from '../model/sequence';
import { groupBy, settleAll, toBatches } from '../support/batches';
import { transactionOf } from '../transactions/attempt';
import { requireTransaction } from '../transactions/required';
import { after, fits, furthest } from '../values/steps';
import type { SlotRequest } from './request';

/** Takes numbers from a counter, and gives the counter's value before the first of them. */
export async function draw(request: CounterRequest, context: WriteContext): Promise<bigint> {
  const { sequence } = request.counter;
  const { gapless, cache } = sequence.definition;
  const attempt = transactionOf(sequence, context);
  if (gapless && request.count > 0) requireTransaction(sequence, attempt !== undefined);
  if (attempt) return attempt.draw(request);
  return cache > 1 ? drawCached(request, context.isRoutine) : queueOf(sequence).add(request);
}

/**
 * Undoes a draw whose values could not be used, as when a format function throws. The caller may
 * catch that error and commit, which would leave a gap. `lastBefore` is what `draw` gave.
 */
export async function giveBackIfGapless(
  { counter, count }: CounterRequest,
  lastBefore: bigint,
  context: WriteContext,
): Promise<void> {
  const { sequence } = counter;
  const { steps, gapless } = sequence.definition;
  if (!gapless) return;
  await runCommand(sequence, transactionOf(sequence, context), (command) =>
    moveBack(counter, after(steps, lastBefore, count), lastBefore, command),
  );
}

/** Moves a counter back, unless a later number has been drawn, and says whether it did. */
export async function moveBack(
  { sequence, key }: Counter,
  from: bigint,
  to: bigint,
  command: Command,
): Promise<boolean> {
  const filter = { _id: key, last: asLong(sequence, from) };
  const update = { $set: { last: asLong(sequence, to) } };
  const result = await command.collection.updateOne(filter, update, command.writeOptions());
  return result.matchedCount > 0;
}

/** Gives what `draw` would give for each of these counters of one sequence, and writes nothing. */
export function peekAt(counters: readonly Counter[], context: WriteContext): Promise<bigint[]> {
  const [{ sequence }] = counters;
  return sequence.definition.cache > 1
    ? peekCached(counters)
    : peekCounters(counters, transactionOf(sequence, context));
}

/** What one counter has given to a write. */
export interface Draw {
  readonly request: CounterRequest;
  /** The requests of the slots that get the numbers, in order. */
  readonly takers: readonly SlotRequest[];
  /** The counter's value before the first of those numbers. */
  readonly lastBefore: bigint;
}

/**
 * Draws for a single slot, and adds that to `draws`. It gives the counter's value before the slot's
 * number, or undefined if the slot asks nothing of its counter.
 */
export async function drawOne(
  request: SlotRequest,
  context: WriteContext,
  draws: Draw[],
): Promise<bigint | undefined> {
  if (!needsCounter(request)) return undefined;
  const lastBefore = await draw(request, context);
  draws.push({ request, takers: [request], lastBefore });
  return lastBefore;
}

function needsCounter({ count, atLeast }: SlotRequest): boolean {
  return count > 0 || atLeast !== undefined;
}

/**
 * Draws for many slots, and gives for each the counter's value before its number. The slots of one
 * counter get their numbers in order. Each draw is added to `draws` as it succeeds, so that it can
 * be given back if another counter fails.
 *
 * A write that would pass a counter's `end` must use no numbers at all. So the counters that can
 * run out go first, and if there are several, each is checked for room before any is drawn from.
 */
export async function drawAll(
  wanted: readonly SlotRequest[],
  context: WriteContext,
  draws: Draw[],
): Promise<(bigint | undefined)[]> {
  const byCounter = groupBy(wanted.filter(needsCounter), ({ counter }) => counter.queueKey);
  const planned = [...byCounter.values()].map((members) => ({
    request: combine(members),
    takers: members.filter(({ count }) => count > 0),
  }));
  const limited = planned.filter(({ request }) => mayRunOut(request));
  const unlimited = planned.filter(({ request }) => !mayRunOut(request));
  if (limited.length > 1) {
    const requests = limited.map(({ request }) => request);
    await requireRoom(requests, context);
  }

  const lastBeforeEach = new Map<SlotRequest, bigint>();
  const drawPlanned = async ({ request, takers }: Omit<Draw, 'lastBefore'>): Promise<void> => {
    const lastBefore = await draw(request, context);
    draws.push({ request, takers, lastBefore });
    const { steps } = request.counter.sequence.definition;
    takers.forEach((taker, taken) => lastBeforeEach.set(taker, after(steps, lastBefore, taken)));
  };
  for (const group of [limited, unlimited]) {
    // One batch is sent at a time, so that the last requests don't spend their `timeoutMS` waiting.
    for (const batch of toBatches(group, ({ request }) => sizeOfKey(request.counter)))
      await settleAll(batch.map(drawPlanned));
  }
  return wanted.map((request) => lastBeforeEach.get(request));
}

/** Throws if any of these requests would take its counter past `end`. */
async function requireRoom(
  requests: readonly CounterRequest[],
  context: WriteContext,
): Promise<void> {
  const bySequence = groupBy(requests, ({ counter }) => declaredOf(counter.sequence));
  for (const [sequence, group] of bySequence) {
    const { steps } = sequence.definition;
    for (const batch of toBatches(group, ({ counter }) => sizeOfKey(counter))) {
      const lasts = await peekAt(
        batch.map(({ counter }) => counter),
        context,
      );
      const tooLarge = batch.find(
        ({ count, atLeast }, index) => !fits(steps, furthest(steps, lasts[index], atLeast), count),
      );
      if (tooLarge) throw exhausted(tooLarge);
    }
  }
}

function mayRunOut({ counter, count }: CounterRequest): boolean {
  return counter.sequence.definition.mayRunOut && count > 0;
}
