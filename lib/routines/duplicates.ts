/** When two stored values are the same. `audit` and `repair` share these `$group` keys over rows. */
import type { Sequence } from '../schema/sequences';
import { sharersOf } from '../schema/series';
import { guardedBy } from '../schema/unique-index';
import { readableTemplates, repeatsBetweenPeriods } from '../sequence/values';
import { cond, long, type Expression } from '../stored/expressions';
import { mayCountElsewhere } from '../stored/lacking-scope';
import { IS_READABLE, IS_UNNUMBERED, IS_UNREADABLE, ISSUED_PERIOD } from '../stored/reading';
import type { Data } from '../support/data';

/** Whether anything but the exact format, in the stored scope, can give a number. */
export function mayHaveLookalikes(sequence: Sequence): boolean {
  return (
    readableTemplates(sequence.definition).length > 0 ||
    sequence.numberPath !== undefined ||
    guardedBy(sequence) !== undefined ||
    sharersOf(sequence).some(({ definition }) => definition.template) ||
    mayCountElsewhere(sequence)
  );
}

/** '42' and '0042' are one value. The same number under two dates is two. Any other value equals only its own text. */
export function duplicateKey(sequence: Sequence): Data {
  const { definition } = sequence;
  const byText = definition.formatter
    ? { $not: [IS_UNNUMBERED] }
    : { $or: ['$isLoose', IS_UNREADABLE] };
  return {
    scope: mayCountElsewhere(sequence) ? '$storedScope' : '$scope',
    ...(repeatsBetweenPeriods(definition)
      ? { period: { $ifNull: ['$apartIn', '$period'] } }
      : (definition.reset || definition.settings) && {
          period: cond(byText, { $ifNull: ['$apartIn', null] }, '$period'),
        }),
    number: cond(byText, null, '$number'),
    ...(definition.template && { dates: cond(byText, null, '$dates') }),
    text: cond(byText, '$value', null),
    ...(sharersOf(sequence).length > 0 && { format: cond(byText, null, '$format') }),
    ...(guardedBy(sequence) && {
      apart: cond({ $and: ['$mayRepeat', { $not: [IS_UNNUMBERED] }] }, '$_id', null),
    }),
  };
}

/** One number of one counter, however it is written. `SI-0031-1` is not a second `SI-0031`. */
export function lookalikeKey(): Data {
  const hasNumber = { $and: [IS_READABLE, { $not: ['$isPartial'] }] };
  return {
    scope: '$scope',
    period: ISSUED_PERIOD,
    number: '$number',
    dates: { $ifNull: ['$dates', ''] },
    text: cond(hasNumber, null, '$value'),
  };
}

/** Whether a row's number has the form `start + k * step`. */
export function isOnSteps({ definition: { steps } }: Sequence): Expression {
  const stride = steps.step < 0n ? -steps.step : steps.step;
  const remainder = ((steps.start % stride) + stride) % stride;
  return {
    $and: [
      IS_READABLE,
      { $in: [{ $mod: ['$number', long(stride)] }, [remainder, remainder - stride].map(long)] },
    ],
  };
}
