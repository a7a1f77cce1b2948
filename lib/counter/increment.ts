import type { ClientSession } from 'mongoose';
import { furthest, INT64, origin, roomAfter, within, type Steps } from '../sequence/steps';
import { cond, isType, literal, long, withVariables, type Expression } from '../stored/expressions';
import type { Data } from '../support/data';
import type { CounterRequest, CounterSource } from './counter';
import { withDeadline } from './deadline';
import { unmarkOthers } from './stale-counters';
import { isReady } from './state';
import { EXACT_TYPES, raiseOperator, setCounter, storedCounter } from './store';
import { writeOptions } from './write-options';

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
    let initial: bigint | undefined;
    for (;;) {
      const least = initial === undefined ? atLeast : furthest(steps, initial, atLeast);
      // By `_id` alone: with any other condition, concurrent upserts collide.
      const before = await collection.findOneAndUpdate(
        { _id: key },
        [
          {
            $set: changesFor(
              source,
              lastAfter(steps, count, least, initial),
              initial !== undefined,
            ),
          },
        ],
        {
          ...(await writeOptions(source, timeLeft, session)),
          ...EXACT_TYPES,
          upsert: initial !== undefined,
        },
      );
      const stored = before ? storedCounter(source, before) : undefined;
      if (stored && !stored.isLong) {
        await setCounter(
          { ...counter, source: { ...source, settings: undefined } },
          stored.last,
          session,
          'not a long',
        );
      } else if (initial !== undefined || isReady(source, stored)) {
        return furthest(steps, stored?.last ?? initial!, least);
      } else {
        [initial] = await source.initialLasts([counter], timeLeft());
        await unmarkOthers(source, [key], session);
      }
    }
  });
}

/** A counter whose settings are out of date moves only once it is seeded. */
function changesFor({ settings }: CounterSource, last: Expression, isSeeded: boolean): Data {
  if (settings === undefined) return { last };
  return isSeeded
    ? { last, settings: literal(settings) }
    : { last: cond({ $eq: ['$settings', literal(settings)] }, last, '$last') };
}

/** `after` and `fits` from `sequence/steps.ts`, for the server. It moves only an int64. */
function lastAfter(steps: Steps, count: number, atLeast?: bigint, initial?: bigint): Expression {
  const stored =
    initial === undefined ? '$last' : cond(isType('$last', 'missing'), long(initial), '$last');
  const base = atLeast === undefined ? stored : { [raiseOperator(steps)]: [stored, long(atLeast)] };
  const moved =
    count === 0
      ? base
      : steps.cycle
        ? cycled(steps, base, count)
        : stepped(steps, base, count, stored);
  return cond(isType(stored, 'long'), moved, stored);
}

function stepped(steps: Steps, base: Expression, count: number, unmoved: Expression): Expression {
  const distance = BigInt(count) * steps.step;
  const limit = steps.end - distance;
  if (!within(INT64, limit)) return unmoved;
  const moved = within(INT64, distance)
    ? { $add: [base, long(distance)] }
    : { $toLong: { $add: [base, decimal(distance)] } };
  return cond({ [steps.step > 0n ? '$lte' : '$gte']: [base, long(limit)] }, moved, unmoved);
}

/** In decimals, because a difference of two int64 can overflow into an inexact double. */
function cycled(steps: Steps, base: Expression, count: number): Expression {
  const [start, step, end] = [steps.start, steps.step, steps.end].map(decimal);
  const room = { $max: [0, { $floor: { $divide: [{ $subtract: [end, base] }, step] } }] };
  const intoCycle = {
    $mod: [{ $subtract: ['$$beyondEnd', 1] }, decimal(roomAfter(steps, origin(steps)))],
  };
  const value = cond(
    { $lte: ['$$beyondEnd', 0] },
    { $add: [base, { $multiply: [count, step] }] },
    { $add: [start, { $multiply: [intoCycle, step] }] },
  );
  return { $toLong: withVariables({ beyondEnd: { $subtract: [count, room] } }, value) };
}

function decimal(value: bigint): Expression {
  return { $toDecimal: String(value) };
}
