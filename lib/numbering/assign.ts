/** The last step of numbering: turns a drawn number into a value, and puts it into its document. */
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

/**
 * Fills the slot, and notes on its document what was done. `lastBefore` is the counter's value
 * before this slot's number. It is undefined if the slot asked nothing of the counter.
 */
export function assign(
  request: SlotRequest,
  lastBefore: bigint | undefined,
  drawnAt: number,
  context: WriteContext,
): Assignment {
  const { slot, target, counter, at, reused } = request;
  const { definition, path, writtenPaths } = target.sequence;
  const number = request.count > 0 ? after(definition.steps, lastBefore!, 1) : reused?.number;
  let value: unknown;
  if (request.isKept) {
    value = valueIn(slot);
  } else {
    value = toValue(definition, number!, target.id, () => formatDocumentOf(slot));
    setValue(slot, value);
  }
  const hasCompanions = writtenPaths.length > 1;
  if (hasCompanions) fillCompanions(request, request.isKept ? request.kept : number);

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
    const record = recordOf(slot.document);
    record.assignments ??= {};
    record.assignments[path] = assignment;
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
  if (numberPath && (!isKept || isOtherNumber)) {
    setValue(slot, definition.numberType === 'bigint' ? number : Number(number), numberPath.leaf);
  }
  if (!periodPath) return;
  const period = target.id.period ?? undefined;
  const given = valueAt(slot.container, periodPath.leaf);
  // A value stays in the period that it was issued in, even if the scope would name another by now.
  const stays = slot.state === 'numbered' && !slot.isEdited && !isBlank(given) && !isOtherNumber;
  if (!stays && period !== given) setValue(slot, period, periodPath.leaf);
}
