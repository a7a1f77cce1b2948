/** Stage 5: puts the values into the documents. */
import type { ClientSession } from 'mongoose';
import { attemptFor } from '../counter/gapless';
import { toValue } from '../sequence/values';
import { remember, type Assignment } from './assignments';
import { setValue, valueIn } from './fields';
import type { FieldPlan } from './plan';

export function apply(
  plan: FieldPlan,
  drawn: bigint | undefined,
  session?: ClientSession,
): Assignment {
  const { field, counter, dated, reused, at } = plan;
  const number = drawn ?? reused?.number;
  if (dated && number !== undefined)
    setValue(field, toValue(field.sequence.definition, number, dated));
  const attempt = reused ? reused.attempt : attemptFor(field.sequence, session);
  const assignment = { value: valueIn(field), counter, number, at, attempt };
  remember(field, assignment);
  return assignment;
}
