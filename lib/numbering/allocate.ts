/** Stage 4: draws the numbers, with one request for each counter. */
import { Allocator, type Draw } from '../counter/allocator';
import type { Attempt } from '../counter/attempt';
import { identityOf } from '../counter/counter';
import { attemptFor } from '../counter/gapless';
import { combine } from '../counter/increment-queue';
import { after } from '../sequence/steps';
import { groupBy } from '../support/batches';
import type { FieldPlan } from './plan';

/** Gives the number of each plan that draws one. Within a counter, they follow the plans' order. */
export async function allocate(
  plans: readonly FieldPlan[],
  attempt: Attempt | undefined,
  inSeries?: boolean,
): Promise<Map<FieldPlan, bigint>> {
  const asking = plans.filter(({ count, atLeast }) => count > 0 || atLeast !== undefined);
  const numbers = new Map<FieldPlan, bigint>();
  if (asking.length === 0) return numbers;
  const groups = [
    ...groupBy(
      asking,
      ({ counter, field }) => identityOf(counter) + !field.sequence.definition.gapless,
    ).values(),
  ];
  const draws = groups.map((group): Draw => ({
    ...combine(group),
    attempt: attemptFor(group[0].field.sequence, attempt),
  }));
  attempt?.own?.needs(draws.flatMap((draw) => (draw.attempt ? draw.counter : [])));
  const allocator = Allocator.of(asking[0].counter.source);
  const bases = await (inSeries
    ? allocator.drawInSeries(draws, draws[0].attempt?.session)
    : allocator.drawAll(draws));
  groups.forEach((group, index) => {
    let number = bases[index];
    for (const plan of group) {
      if (plan.count > 0) numbers.set(plan, (number = after(plan.counter.source.steps, number, 1)));
    }
  });
  return numbers;
}
