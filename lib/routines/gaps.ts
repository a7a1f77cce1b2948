import { keyOf } from '../counter/counter-of';
import type { Sequence } from '../schema/sequences';
import type { Untyped } from '../seams/types';
import type { CounterId } from '../sequence/scope';
import { furthest, isPast, type Steps } from '../sequence/steps';
import { reportedNumber } from '../sequence/values';
import { long, toBigInt } from '../stored/expressions';
import { counterGroup, counterIdFrom } from '../stored/reading';
import { inBatches } from '../support/batches';
import { aWholeNumber } from '../support/rules';
import { idOf, isCurrent, lastsOfIds, list, nameOf, type CounterName } from './list';
import { scopeGroupsOf, type ScopeGroup } from './scope-groups';
import { aggregateRows } from './rows';
import { isOnSteps } from './duplicates';
import { filterFrom, WHERE_RULES, type Where } from './where';

/** The options of `gaps`. */
export interface GapsOptions extends Where {
  /** The first number that should be there. Default: the lowest that is stored. */
  from?: number | bigint;
}

/** A run of missing numbers. */
export interface Gap extends CounterName {
  /** The first missing number. */
  from: number | bigint;
  /** The last missing number. */
  to: number | bigint;
}

export async function* gaps(sequence: Sequence, options: GapsOptions = {}): AsyncGenerator<Gap> {
  const filter = filterFrom(sequence, options, { ...WHERE_RULES, from: aWholeNumber });
  const from = options.from === undefined ? undefined : BigInt(options.from);
  async function* counted(): AsyncGenerator<CounterId> {
    if (from !== undefined)
      for await (const counter of list(sequence)) yield idOf(sequence, counter);
  }
  for await (const part of scopeGroupsOf(sequence, filter, counted())) yield* gapsIn(part, from);
}

async function* gapsIn(part: ScopeGroup, from: bigint | undefined): AsyncGenerator<Gap> {
  const { sequence } = part;
  const { definition } = sequence;
  const { steps } = definition;
  const direction = steps.step > 0n ? 1n : -1n;
  /** The run from `first` to `last`, as far as it lies on the sequence's steps. */
  function* run(
    id: CounterId,
    first: bigint | undefined,
    last: bigint | undefined,
  ): Generator<Gap> {
    if (first === undefined || last === undefined) return;
    const [start, end] = [
      snap(steps, furthest(steps, first, from), direction),
      snap(steps, last, -direction),
    ];
    if (!isPast(steps, start, end))
      yield {
        ...nameOf(sequence, id),
        from: reportedNumber(definition, start),
        to: reportedNumber(definition, end),
      };
  }

  const seen = new Set<string>();
  for await (const rows of inBatches(aggregateRows<Untyped>(sequence, edgesPipeline(part)))) {
    const ids = rows.map((row) => counterIdFrom(sequence, row));
    const ends = rows.flatMap(({ next }, index) => (next === null ? index : []));
    const lasts = await lastsOfIds(
      sequence,
      ends.map((index) => ids[index]),
    );
    for (const [index, { previous, number, next }] of rows.entries()) {
      const [id, own] = [ids[index], toBigInt(number)];
      yield* run(id, previous === null ? from : toBigInt(previous) + direction, own - direction);
      if (next !== null) continue;
      yield* run(id, own + direction, lasts.shift());
      if (from !== undefined) seen.add(keyOf(sequence, id));
    }
  }
  if (from === undefined) return;
  // A counter may have lost all its documents.
  for await (const counter of list(sequence)) {
    const id = idOf(sequence, counter);
    if (isCurrent(sequence, counter) && part.has(id) && !seen.has(keyOf(sequence, id)))
      yield* run(id, from, BigInt(counter.last));
  }
}

/** Each counter's first and last number, and each number that doesn't follow the one before it. */
function edgesPipeline(part: ScopeGroup): Untyped[] {
  const { step } = part.sequence.definition.steps;
  const neighbour = (by: number): Untyped => ({ $shift: { output: '$number', by, default: null } });
  const isNext = { $eq: [{ $subtract: ['$number', '$previous'] }, long(step)] };
  return [
    ...part.stages(),
    { $match: { $expr: isOnSteps(part.sequence) } },
    { $project: { _id: 0, scope: 1, period: 1, number: 1 } },
    {
      $setWindowFields: {
        partitionBy: counterGroup(part.sequence),
        sortBy: { number: step > 0n ? 1 : -1 },
        output: { previous: neighbour(-1), next: neighbour(1) },
      },
    },
    {
      $match: {
        $expr: {
          $or: [{ $eq: ['$previous', null] }, { $eq: ['$next', null] }, { $not: [isNext] }],
        },
      },
    },
  ];
}

/** The nearest number of the form `start + k * step`, going up (1) or down (-1) from this one. */
function snap({ start, step }: Steps, number: bigint, direction: bigint): bigint {
  const stride = step < 0n ? -step : step;
  return number + direction * (((((start - number) * direction) % stride) + stride) % stride);
}
