/**
 * The fast way to draw: one `findOneAndUpdate` with `$inc`. Its filter matches only a counter that
 * is safe to increment. If it misses, `seedAndIncrement` finds out why.
 */
import type { mongo } from 'mongoose';
import type { Sequence } from '../model/sequence';
import type { Data } from '../support/data';
import { furthest, INT64, isPast, origin, roomAfter, within } from '../values/steps';
import type { Command } from './command';
import type { CounterRequest } from './counter';
import { asLong, EXACT_TYPES } from './store';

/** An update of a counter, and the conditions under which it is right. */
interface GuardedUpdate {
  /** The conditions on `last`, besides that it is an int64. */
  readonly lastMustBe: Data;
  readonly update: Data;
  /** Further conditions, for the top level of the filter. */
  readonly extraFilter?: Data;
}

/** The server's operators for "before", "further" and so on, in each direction of counting. */
const COUNTING_UP = { before: '$lt', upTo: '$lte', from: '$gte', further: '$max' };
const COUNTING_DOWN = { before: '$gt', upTo: '$gte', from: '$lte', further: '$min' };

/**
 * Draws the request's numbers, and gives the value before the first. It gives undefined, and
 * changes nothing, if the counter is new, is damaged, lacks the right mark or has no room before
 * `end`.
 */
export async function incrementIfReady(
  request: CounterRequest,
  command: Command,
): Promise<bigint | undefined> {
  const { sequence, key } = request.counter;

  for (const { lastMustBe, update, extraFilter } of updatesFor(request)) {
    const filter: Data = { _id: key, last: { $type: 'long', ...lastMustBe } };
    // Every save comes here, and `Object.assign` is faster than a spread with more keys after it.
    const before = await command.collection.findOneAndUpdate(
      Object.assign(filter, sequence.mark, extraFilter),
      update,
      Object.assign(command.writeOptions(), EXACT_TYPES),
    );
    if (!before) continue;
    return furthest(sequence.definition.steps, before.last.toBigInt(), request.atLeast);
  }
  return undefined;
}

/** Gives the updates to try, in order. At most one of them matches a given counter. */
function updatesFor({ counter: { sequence }, count, atLeast }: CounterRequest): GuardedUpdate[] {
  const { steps } = sequence.definition;
  const long = (value: bigint): mongo.Long => asLong(sequence, value);
  const { before, upTo, from, further } = steps.step > 0n ? COUNTING_UP : COUNTING_DOWN;
  // A request for no numbers always has a kept value to move past.
  if (count === 0) return [{ lastMustBe: {}, update: { [further]: { last: long(atLeast!) } } }];

  const distance = BigInt(count) * steps.step;
  const lastWithRoom = steps.end - distance;
  if (!within(INT64, distance) || !within(INT64, lastWithRoom)) return [];
  const increment: GuardedUpdate = {
    lastMustBe: { [upTo]: long(lastWithRoom) },
    update: { $inc: { last: long(distance) } },
  };
  if (atLeast === undefined) {
    return steps.cycle ? [increment, ...wrappingUpdates(sequence, count)] : [increment];
  }

  // The counter must pass a kept value and then draw. One update can't have both `$max` and `$inc`
  // on `last`, and a `$max` sent first could move a counter that then has no room. So there is one
  // update for a counter that is behind the kept value, and one for a counter that is not.
  if (isPast(steps, atLeast, lastWithRoom)) return [];
  const ifBehind: GuardedUpdate = {
    lastMustBe: { [before]: long(atLeast) },
    update: { $set: { last: long(atLeast + distance) } },
  };
  const ifNotBehind: GuardedUpdate = {
    lastMustBe: { ...increment.lastMustBe, [from]: long(atLeast) },
    update: increment.update,
  };
  return [ifBehind, ifNotBehind];
}

/**
 * Gives the updates for a draw that passes the end of a cycle. They use `$inc` too, because a
 * compare-and-set could lose for ever against a busy process.
 *
 * Say that the cycle is 1 to 10, and three numbers are drawn. A counter that holds 8, 9 or 10 must
 * then end at 1, 2 or 3, so the update is `$inc: -7` for a `last` from 8 to 10.
 *
 * A position is a number's place in the cycle. `start` has position 0, and a new counter has -1.
 */
function wrappingUpdates(sequence: Sequence, count: number): GuardedUpdate[] {
  const { steps } = sequence.definition;
  const { start, step } = steps;
  const cycleLength = roomAfter(steps, origin(steps));
  // Whole laps bring the counter back to where it was, so only the rest moves it.
  const advance = ((BigInt(count) - 1n) % cycleLength) + 1n;
  if (!within(INT64, cycleLength * step)) return [];

  const extraFilter = filterIfOnStep(sequence);
  const valueAt = (position: bigint): bigint => start + position * step;
  const moveBy = (positions: bigint, range: { from: bigint; to: bigint }): GuardedUpdate => {
    const lowest = valueAt(step > 0n ? range.from : range.to);
    const highest = valueAt(step > 0n ? range.to : range.from);
    return {
      lastMustBe: { $gte: asLong(sequence, lowest), $lte: asLong(sequence, highest) },
      update: { $inc: { last: asLong(sequence, positions * step) } },
      extraFilter,
    };
  };
  const firstThatWraps = cycleLength - advance;
  const backward = moveBy(advance - cycleLength, { from: firstThatWraps, to: cycleLength - 1n });
  if (count <= cycleLength) return [backward];
  // A draw of more than a lap may also end further on in the cycle than it began.
  const forward = moveBy(advance, { from: -1n, to: firstThatWraps - 1n });
  return [forward, backward];
}

/**
 * Gives a filter for a `last` that is a whole number of steps from `start`. Only from such a value
 * does a wrapping `$inc` land on a number of the cycle. In the cycle 10, 20, 30, `$inc: -20` takes
 * 30 to 10, but it would take 25 to 5.
 */
function filterIfOnStep(sequence: Sequence): Data {
  const { start, step } = sequence.definition.steps;
  const stepSize = step > 0n ? step : -step;
  const remainder = ((start % stepSize) + stepSize) % stepSize;
  // The server's `$mod` gives a negative number a negative remainder.
  const remainders = [remainder, remainder - stepSize];
  return {
    $or: remainders.map((expected) => ({
      last: { $mod: [asLong(sequence, stepSize), asLong(sequence, expected)] },
    })),
  };
}
