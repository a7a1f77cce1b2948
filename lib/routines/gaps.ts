import { seriesIdOf } from '../features/settings/overlaps';
import { collationOf, type Sequence } from '../schema/sequences';
import type { Untyped } from '../seams/types';
import { scopeJson, type CounterId } from '../sequence/scope';
import { furthest, isPast, type Steps } from '../sequence/steps';
import { reportedNumber } from '../sequence/values';
import { long, toBigInt } from '../stored/expressions';
import {
  counterGroup,
  counterIdFrom,
  furthestOf,
  IS_READABLE,
  ISSUED_PERIOD,
} from '../stored/reading';
import { inBatches } from '../support/batches';
import { aWholeNumber } from '../support/rules';
import { looseJson } from '../writes/upserts/filters';
import { isOnSteps } from './duplicates';
import { idOf, isCurrent, lastsOfIds, list, nameOf, type CounterName } from './list';
import { aggregateRows } from './rows';
import { scopeGroupsOf, type ScopeGroup } from './scope-groups';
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
  for await (const scopes of scopeGroupsOf(sequence, filter, { more: counted() }))
    yield* gapsIn(scopes, from);
}

async function* gapsIn(scopes: ScopeGroup, from: bigint | undefined): AsyncGenerator<Gap> {
  const { sequence } = scopes;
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

  const identity = ({ scope, period }: CounterId): string =>
    (collationOf(sequence) ? looseJson : scopeJson)([scope, period]);
  const continued = from === undefined ? undefined : await continuedAfter();
  /** A counter that took over from one of another `reset` begins where that one left off. */
  const startOf = (id: CounterId): bigint | undefined => {
    const earlier = continued?.get(identity(id));
    return earlier === undefined ? from : earlier + direction;
  };
  const seen = new Set<string>();
  for await (const rows of inBatches(aggregateRows<Untyped>(sequence, edgesPipeline(scopes)))) {
    const ids = rows.map((row) => counterIdFrom(sequence, row));
    const ends = rows.flatMap(({ next }, index) => (next === null ? index : []));
    const lasts = await lastsOfIds(
      scopes,
      ends.map((index) => ids[index]),
    );
    for (const [index, { previous, number, next }] of rows.entries()) {
      const [id, own] = [ids[index], toBigInt(number)];
      yield* run(
        id,
        previous === null ? startOf(id) : toBigInt(previous) + direction,
        own - direction,
      );
      if (next !== null) continue;
      yield* run(id, own + direction, lasts.shift());
      if (from !== undefined) seen.add(identity(id));
    }
  }
  if (from === undefined) return;
  // A counter may have lost all its documents.
  for await (const counters of inBatches(list(sequence))) {
    const empty = counters
      .filter((counter) => isCurrent(scopes.counted, counter))
      .map((counter) => seriesIdOf(scopes.counted, idOf(sequence, counter)))
      .filter((id) => scopes.has(id) && !seen.has(identity(id)) && seen.add(identity(id)));
    const lasts = await lastsOfIds(scopes, empty);
    for (const [index, id] of empty.entries()) yield* run(id, startOf(id), lasts[index]);
  }

  async function continuedAfter(): Promise<Map<string, bigint>> {
    const highest = new Map<string, bigint>();
    const pipeline = [
      ...scopes.stages(),
      {
        $match: {
          issuedIn: { $type: 'string' },
          $expr: { $and: [IS_READABLE, { $ne: ['$issuedIn', '$period'] }] },
        },
      },
      { $group: { _id: counterGroup(sequence), last: furthestOf(sequence, '$number') } },
    ];
    for await (const { _id, last } of sequence.mark
      ? aggregateRows<Untyped>(sequence, pipeline)
      : [])
      highest.set(identity(counterIdFrom(sequence, _id)), toBigInt(last));
    return highest;
  }
}

/** Each counter's first and last number, and each number that doesn't follow the one before it. */
function edgesPipeline(scopes: ScopeGroup): Untyped[] {
  const { step } = scopes.sequence.definition.steps;
  const neighbour = (by: number): Untyped => ({ $shift: { output: '$number', by, default: null } });
  const isNext = { $eq: [{ $subtract: ['$number', '$previous'] }, long(step)] };
  return [
    ...scopes.stages(),
    { $match: { $expr: isOnSteps(scopes.sequence) } },
    { $project: { _id: 0, scope: 1, period: ISSUED_PERIOD, number: 1 } },
    {
      $setWindowFields: {
        partitionBy: scopes.sequence.mark
          ? { scope: '$scope', period: '$period' }
          : counterGroup(scopes.sequence),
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
