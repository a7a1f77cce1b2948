/** Draws the numbers of a write, with one request for each counter. */
import { drawCached, peekCached } from '../counter/cache';
import { runCommand } from '../counter/command';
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

/** Takes values from a counter, and gives the value before the first. */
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
  const { sequence, key } = counter;
  const { steps, gapless } = sequence.definition;
  if (!gapless) return;
  const unmoved = { _id: key, last: asLong(sequence, after(steps, lastBefore, count)) };
  const rewind = { $set: { last: asLong(sequence, lastBefore) } };
  await runCommand(sequence, transactionOf(sequence, context), (command) =>
    command.collection.updateOne(unmoved, rewind, command.writeOptions()),
  );
}

/** What `draw` would give, for counters of one sequence. Writes nothing. */
export function peekAt(counters: readonly Counter[], context: WriteContext): Promise<bigint[]> {
  const [{ sequence }] = counters;
  return sequence.definition.cache > 1
    ? peekCached(counters)
    : peekCounters(counters, transactionOf(sequence, context));
}

/** Gives the value before the one that the slot takes, if it asks its counter for anything. */
export function drawOne(one: SlotRequest, context: WriteContext): Promise<bigint> | undefined {
  return needsCounter(one) ? draw(one, context) : undefined;
}

function needsCounter({ count, atLeast }: SlotRequest): boolean {
  return count > 0 || atLeast !== undefined;
}

/** Within a counter, numbers follow the slots' order. If one request doesn't fit before its `end`, none uses anything. */
export async function drawAll(
  wanted: readonly SlotRequest[],
  context: WriteContext,
): Promise<(bigint | undefined)[]> {
  const byCounter = groupBy(wanted.filter(needsCounter), ({ counter }) => counter.queueKey);
  const draws = [...byCounter.values()].map((members) => ({
    request: combine(members),
    takers: members.filter(({ count }) => count > 0),
  }));
  const risky = draws.filter(({ request }) => mayRunOut(request));
  if (risky.length > 1)
    await requireRoom(
      risky.map(({ request }) => request),
      context,
    );

  const lastBeforeEach = new Map<SlotRequest, bigint>();
  for (const some of [risky, draws.filter(({ request }) => !mayRunOut(request))]) {
    // A batch at a time, so that the last requests don't spend their `timeoutMS` waiting.
    for (const batch of toBatches(some, ({ request }) => sizeOfKey(request.counter))) {
      const firsts = await settleAll(batch.map(({ request }) => draw(request, context)));
      batch.forEach(({ request: { counter }, takers }, index) => {
        const { steps } = counter.sequence.definition;
        takers.forEach((one, taken) => lastBeforeEach.set(one, after(steps, firsts[index], taken)));
      });
    }
  }
  return wanted.map((one) => lastBeforeEach.get(one));
}

async function requireRoom(
  requests: readonly CounterRequest[],
  context: WriteContext,
): Promise<void> {
  for (const [sequence, group] of groupBy(requests, ({ counter }) =>
    declaredOf(counter.sequence),
  )) {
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
