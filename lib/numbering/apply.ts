/** Stage 5: puts the values into the documents. */
import type { Attempt } from '../counter/attempt';
import { attemptFor } from '../counter/gapless';
import { toValue } from '../sequence/values';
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
  const value = valueIn(field);
  const attempt = attemptFor(field.sequence, transaction);
  const assignment = reused
    ? { ...reused, value }
    : { value, key, counter, number, at, attempt, drawnAt, mayBeStored: false };
  remember(field, assignment);
  return assignment;
}
