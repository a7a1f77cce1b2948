/** The fast way to draw: one guarded update of a counter that exists. */
import type { mongo } from 'mongoose';
import type { Sequence } from '../model/sequence';
import type { Data } from '../support/data';
import { furthest, INT64, isPast, origin, roomAfter, within } from '../values/steps';
import type { Command } from './command';
import type { CounterRequest } from './counter';
import { asLong, EXACT_TYPES } from './store';

/** An update, and what the counter must hold for it, besides an int64. */
interface Move {
  readonly holds: Data;
  readonly update: Data;
  /** More for the filter. */
  readonly also?: Data;
}

/** Gives the value before the first one taken. Undefined if the counter is new, damaged, out of date or at its end. */
export async function incrementIfReady(
  request: CounterRequest,
  command: Command,
): Promise<bigint | undefined> {
  const { sequence, key } = request.counter;

  for (const { holds, update, also } of movesFor(request)) {
    const filter: Data = { _id: key, last: { $type: 'long', ...holds } };
    const before = await command.collection.findOneAndUpdate(
      Object.assign(filter, sequence.mark, also),
      update,
      Object.assign(command.writeOptions(), EXACT_TYPES),
    );
    if (!before) continue;
    return furthest(sequence.definition.steps, before.last.toBigInt(), request.atLeast);
  }
  return undefined;
}

/** The updates to try, in order. At most one fits a given counter. */
function movesFor({ counter: { sequence }, count, atLeast }: CounterRequest): Move[] {
  const { steps } = sequence.definition;
  const long = (value: bigint): mongo.Long => asLong(sequence, value);
  const [before, upTo, from, raise] =
    steps.step > 0n ? ['$lt', '$lte', '$gte', '$max'] : ['$gt', '$gte', '$lte', '$min'];
  if (count === 0) return [{ holds: {}, update: { [raise]: { last: long(atLeast!) } } }];

  const distance = BigInt(count) * steps.step;
  const limit = steps.end - distance;
  if (!within(INT64, distance) || !within(INT64, limit)) return [];
  const step: Move = { holds: { [upTo]: long(limit) }, update: { $inc: { last: long(distance) } } };
  if (atLeast === undefined) return steps.cycle ? [step, ...wrapsFor(sequence, count)] : [step];

  // `$max` can't stand beside `$inc`, and sent first it would move a counter that then has no room.
  if (isPast(steps, atLeast, limit)) return [];
  return [
    { holds: { [before]: long(atLeast) }, update: { $set: { last: long(atLeast + distance) } } },
    { ...step, holds: { ...step.holds, [from]: long(atLeast) } },
  ];
}

/** A swap could lose for ever beside a busy process, so a cycle wraps with `$inc` too. */
function wrapsFor(sequence: Sequence, count: number): Move[] {
  const { steps } = sequence.definition;
  const { start, step } = steps;
  const length = roomAfter(steps, origin(steps));
  const rest = ((BigInt(count) - 1n) % length) + 1n;
  const valueAt = (index: bigint): bigint => start + index * step;
  const stride = step > 0n ? step : -step;
  const remainder = ((start % stride) + stride) % stride;
  if (!within(INT64, length * step)) return [];
  const onSteps = {
    $or: [remainder, remainder - stride].map((one) => ({
      last: { $mod: [asLong(sequence, stride), asLong(sequence, one)] },
    })),
  };
  const move = (first: bigint, last: bigint, by: bigint): Move => {
    const [low, high] = (step > 0n ? [first, last] : [last, first]).map(valueAt);
    return {
      holds: { $gte: asLong(sequence, low), $lte: asLong(sequence, high) },
      update: { $inc: { last: asLong(sequence, by * step) } },
      also: onSteps,
    };
  };
  const wrap = move(length - rest, length - 1n, rest - length);
  return count > length ? [move(-1n, length - rest - 1n, rest), wrap] : [wrap];
}
