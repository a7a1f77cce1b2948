/** Draws the numbers of a write, with one request for each counter. */
import { combine, exhausted, sizeOfKey, type CounterRequest } from '../counter/counter';
import { after, fits, furthest } from '../sequence/steps';
import { getOrCreate, groupBy, toBatches } from '../support/batches';
import { settleAll } from '../support/maybe';
import type { Context } from './numberer';
import type { Plan } from './plan';

/** Gives the value before the one that the plan takes, if it asks its counter for anything. */
export function drawOne(plan: Plan, context: Context): Promise<bigint> | undefined {
  const asks = plan.count > 0 || plan.atLeast !== undefined;
  return asks ? plan.counter.sequence.numberer.draw(plan, context) : undefined;
}

/** Within a counter, numbers follow the plans' order. If one request doesn't fit before its `end`, none uses anything. */
export async function drawAll(
  plans: readonly Plan[],
  context: Context,
): Promise<(bigint | undefined)[]> {
  const groups = new Map<string, number[]>();
  plans.forEach(({ counter, count, atLeast }, index) => {
    if (count > 0 || atLeast !== undefined)
      getOrCreate(groups, counter.queueKey + (counter.id.period ?? ''), () => []).push(index);
  });
  const draws = [...groups.values()].map((indexes) => ({
    indexes,
    request: combine(indexes.map((index) => plans[index])),
  }));
  const risky = draws.filter(({ request }) => mayRunOut(request));
  if (risky.length > 1)
    await requireRoom(
      risky.map(({ request }) => request),
      context,
    );

  const bases: (bigint | undefined)[] = [];
  for (const some of [risky, draws.filter(({ request }) => !mayRunOut(request))]) {
    // A batch at a time, so that the last requests don't spend their `timeoutMS` waiting.
    for (const batch of toBatches(some, ({ request }) => sizeOfKey(request.counter))) {
      await settleAll(
        batch.map(async ({ indexes, request }) => {
          const { numberer, definition } = request.counter.sequence;
          let base = await numberer.draw(request, context);
          for (const index of indexes) {
            bases[index] = base;
            if (plans[index].count > 0) base = after(definition.steps, base, 1);
          }
        }),
      );
    }
  }
  return bases;
}

async function requireRoom(requests: readonly CounterRequest[], context: Context): Promise<void> {
  for (const [sequence, group] of groupBy(requests, ({ counter }) => counter.sequence)) {
    const { steps } = sequence.definition;
    for (const batch of toBatches(group, ({ counter }) => sizeOfKey(counter))) {
      const lasts = await sequence.numberer.peek(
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
