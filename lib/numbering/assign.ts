/** Puts numbers into documents. */
import type { WriteContext } from '../model/context';
import { dataOf } from '../seams/documents';
import { valueAt } from '../support/paths';
import { Attempt } from '../transactions/attempt';
import { after } from '../values/steps';
import { isBlank, toValue, wholeNumberIn } from '../values/values';
import { formatDocumentOf } from './format-document';
import { recordOf, type Assignment } from './record';
import type { SlotRequest } from './request';
import { tieToAttempt } from './rollback';
import { setValue, valueIn } from './slot';

/** `lastBefore` is the value before the request's own. */
export function assign(
  request: SlotRequest,
  lastBefore: bigint | undefined,
  drawnAt: number,
  context: WriteContext,
): Assignment {
  const { slot, target, counter, at, reused } = request;
  const { definition, path, writtenPaths } = target.sequence;
  const number = request.count > 0 ? after(definition.steps, lastBefore!, 1) : reused?.number;
  const value = request.isKept
    ? valueIn(slot)
    : toValue(definition, number!, target.id, () => formatDocumentOf(slot));
  if (!request.isKept) setValue(slot, value);
  if (writtenPaths.length > 1) fillCompanions(request, request.isKept ? request.kept : number);

  const assignment: Assignment = reused
    ? { ...reused, slot, value, target }
    : {
        slot,
        value,
        target,
        counter,
        number,
        at,
        drawnAt,
        mayBeStored: false,
        rootId: undefined,
        transaction: undefined,
      };
  if (slot.document && slot.root.document) {
    assignment.rootId = dataOf(slot.root.document)._id;
    (recordOf(slot.document).assignments ??= {})[path] = assignment;
  }
  if (definition.gapless) tieToAttempt(assignment, Attempt.in(context));
  return assignment;
}

/** Makes `numberField` and `periodField` agree with the field. */
export function fillCompanions(
  { slot, target, isKept }: Pick<SlotRequest, 'slot' | 'target' | 'isKept'>,
  number: bigint | undefined,
): void {
  const { numberPath, periodPath, definition } = slot.sequence;
  if (number === undefined) return;
  const isOtherNumber =
    numberPath && wholeNumberIn(valueAt(slot.container, numberPath.leaf)) !== number;
  if (numberPath && (!isKept || isOtherNumber))
    setValue(slot, definition.numberType === 'bigint' ? number : Number(number), numberPath.leaf);
  if (!periodPath) return;
  const [period, given] = [target.id.period ?? undefined, valueAt(slot.container, periodPath.leaf)];
  // A value stays in the period that it was issued in, even if the scope would name another by now.
  const stays = slot.state === 'numbered' && !slot.isEdited && !isBlank(given) && !isOtherNumber;
  if (!stays && period !== given) setValue(slot, period, periodPath.leaf);
}
