import type { ClientSession } from 'mongoose';
import { furthest, INT64, origin, roomAfter, within, type Steps } from '../sequence/steps';
import { cond, long, toBigInt, withVariables, type Expression } from '../stored/expressions';
import type { CounterRequest } from './counter';
import { withDeadline } from './deadline';
import { writeOptions } from './write-options';

export function raiseOperator({ step }: Steps): '$max' | '$min' {
  return step > 0n ? '$max' : '$min';
}

/**
 * The atomic increment: one command on a counter that exists. It gives the value before the first
 * one taken. If `fits` says that the request doesn't fit after that value, nothing was changed.
 */
export function increment(
  { counter, count, atLeast }: CounterRequest,
  session?: ClientSession,
): Promise<bigint> {
  const { source, key } = counter;
  const { steps, collection } = source;
  return withDeadline(source, session, async (timeLeft) => {
    const send = async (initial?: bigint): Promise<bigint | undefined> => {
      const least = initial === undefined ? atLeast : furthest(steps, initial, atLeast);
      // By `_id` alone: with any other condition, concurrent upserts collide.
      const before = await collection.findOneAndUpdate(
        { _id: key },
        [{ $set: { last: lastAfter(steps, count, least, initial) } }],
        { ...(await writeOptions(source, timeLeft, session)), upsert: initial !== undefined },
      );
      const last: unknown = before?.last ?? initial;
      return last === undefined ? undefined : furthest(steps, toBigInt(last), least);
    };
    return (
      (await send()) ?? (await send((await source.initialLasts([counter.id], timeLeft()))[0]))!
    );
  });
}

/** `after` and `fits` from `sequence/steps.ts`, for the server. */
function lastAfter(steps: Steps, count: number, atLeast?: bigint, initial?: bigint): Expression {
  // A counter that was edited by hand is a double, which sticks at 2^53.
  const stored = {
    $toLong: initial === undefined ? '$last' : { $ifNull: ['$last', long(initial)] },
  };
  const base =
    atLeast === undefined
      ? stored
      : cond({ $eq: [stored, null] }, null, { [raiseOperator(steps)]: [stored, long(atLeast)] });
  if (count === 0) return base;
  if (steps.cycle) return cycled(steps, base, count);
  const distance = BigInt(count) * steps.step;
  const limit = steps.end - distance;
  if (!within(INT64, limit)) return stored;
  const moved = within(INT64, distance)
    ? { $add: [base, long(distance)] }
    : { $toLong: { $add: [base, decimal(distance)] } };
  return cond({ [steps.step > 0n ? '$lte' : '$gte']: [base, long(limit)] }, moved, stored);
}

/** In decimals, because a difference of two int64 can overflow into an inexact double. */
function cycled(steps: Steps, base: Expression, count: number): Expression {
  const [start, step, end] = [steps.start, steps.step, steps.end].map(decimal);
  const room = { $max: [0, { $floor: { $divide: [{ $subtract: [end, base] }, step] } }] };
  const intoCycle = {
    $mod: [{ $subtract: ['$$beyondEnd', 1] }, decimal(roomAfter(steps, origin(steps)))],
  };
  const value = cond(
    { $or: [{ $eq: [base, null] }, { $lte: ['$$beyondEnd', 0] }] },
    { $add: [base, { $multiply: [count, step] }] },
    { $add: [start, { $multiply: [intoCycle, step] }] },
  );
  return { $toLong: withVariables({ beyondEnd: { $subtract: [count, room] } }, value) };
}

function decimal(value: bigint): Expression {
  return { $toDecimal: String(value) };
}
