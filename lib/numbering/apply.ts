/** Stage 5: puts the values into the documents. */
import type { Attempt } from '../counter/attempt';
import { attemptFor } from '../counter/gapless';
import { isBlank, toValue, wholeNumberIn } from '../sequence/values';
import { valueAt } from '../support/paths';
import { remember, type Assignment } from './assignments';
import { setValue, valueIn } from './fields';
import type { FieldPlan } from './plan';

export function apply(
  plan: FieldPlan,
  drawn: bigint | undefined,
  drawnAt: number,
  transaction?: Attempt,
): Assignment {
  const { field, key, counter, dated, reused, at } = plan;
  const number = drawn ?? reused?.number;
  if (dated && number !== undefined)
    setValue(field, toValue(field.sequence.definition, number, dated));
  fillParts(plan, dated ? number : plan.kept);
  const value = valueIn(field);
  const attempt = attemptFor(field.sequence, transaction);
  const assignment = reused
    ? { ...reused, value }
    : { value, key, counter, number, at, attempt, drawnAt, mayBeStored: false };
  remember(field, assignment);
  return assignment;
}

/** Fills `numberField` and `periodField`. */
function fillParts({ field, counter, dated }: FieldPlan, number: bigint | undefined): void {
  const { numberPath, periodPath, definition } = field.sequence;
  if (number === undefined) return;
  const isOtherNumber =
    numberPath && wholeNumberIn(valueAt(field.container, numberPath.leaf)) !== number;
  if (numberPath && (dated || isOtherNumber))
    setValue(field, definition.numberType === 'bigint' ? number : Number(number), numberPath.leaf);
  const [period, given] = [
    counter.id.period ?? undefined,
    periodPath && valueAt(field.container, periodPath.leaf),
  ];
  // A stored period stays, even if the scope's settings would name another by now.
  const isStored = field.state === 'stored' && !isBlank(given) && !isOtherNumber;
  if (periodPath && !isStored && period !== given) setValue(field, period, periodPath.leaf);
}
