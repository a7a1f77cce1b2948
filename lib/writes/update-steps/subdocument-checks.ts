/**
 * Describes, for the server, the documents in which an update would leave a subdocument with a
 * wrong number, or none.
 */
import { ANY_KEY } from '../../model/sequence';
import { isKeeping } from '../../numbering/call-options';
import { isDue } from '../../numbering/decide';
import type { Slot } from '../../numbering/slot';
import { copyTree, type Data } from '../../support/data';
import { setValueAt, valueAt } from '../../support/paths';
import type { Change, EditableUpdate } from '../../syntax/editable-update';
import { conditionAt } from '../../syntax/element-conditions';
import { UNKNOWN } from '../../syntax/filters';
import { refuseUnknowns } from '../../syntax/prediction';
import type { DriverCall } from '../common/call';
import { isElement, isPosition, isPositional } from '../common/stored-slots';
import { createsSubdocument } from '../common/ways-around';
import type { QueryWrite, ServerCheck } from './query-write';
import type { TouchedNumber } from './touched-numbers';
import { takesOtherPlace } from './unread-errors';

/**
 * Gives the checks that the update creates no subdocument without a number. For
 * `$set: { 'receipt.total': 5 }`, the server would create a receipt where there is none.
 */
export function creationChecksFor(
  call: DriverCall,
  write: QueryWrite,
  touchedNumbers: readonly TouchedNumber[],
  update: EditableUpdate,
): ServerCheck[] {
  const lastInArray = new Map<string, TouchedNumber>();
  for (const touched of touchedNumbers) {
    if (!wouldLackNumber(call, touched, update)) continue;
    // If the highest position in an array exists, so do the others. That is not true of a map's keys.
    const isInMap = touched.sequence.containers.at(-1)?.at(-1) === ANY_KEY;
    const isInArray = !isInMap && isElement(touched);
    const place = [
      touched.sequence.path,
      ...touched.position.slice(0, isInArray ? -1 : undefined),
    ].join('.');
    const other = lastInArray.get(place);
    if (!other || Number(touched.position.at(-1)) > Number(other.position.at(-1)))
      lastInArray.set(place, touched);
  }
  return [...lastInArray.values()].map(({ sequence, position }) => ({
    refusedIf: conditionAt(position.slice(0, -1), write, (prefix) => ({
      [prefix + position.at(-1)]: { $not: { $type: ['object', 'array'] } },
    })),
    error: () => createsSubdocument(sequence, position.join('.')),
  }));
}

/** Whether the subdocument would need a number, should the update create it. */
function wouldLackNumber(
  call: DriverCall,
  touched: TouchedNumber,
  update: EditableUpdate,
): boolean {
  const { sequence, position } = touched;
  const key = position.at(-1);
  // `$` and `$[]` stand only for elements that exist.
  if (key === undefined || key.startsWith('$')) return false;
  if (!sequence.definition.updates || isKeeping(sequence, call)) return false;
  const creating = update.changesAt(position).filter(({ kind }) => kind !== 'unset');
  return creating.length > 0 && isDueOnceCreated(touched, creating);
}

/** Asks `when` about the subdocument that these changes alone would make. */
function isDueOnceCreated(
  { sequence, position }: TouchedNumber,
  changes: readonly Change[],
): boolean {
  if (!sequence.definition.when) return true;
  const container = {};
  for (const { path, kind, value } of changes) {
    if (path.length <= position.length) continue;
    setValueAt(container, path.slice(position.length), kind === 'set' ? copyTree(value) : UNKNOWN);
  }
  refuseUnknowns(container, (path) => {
    throw new Error(`only the server knows "${path}"`);
  });
  const root = { model: sequence.model, data: {} };
  try {
    return isDue({ sequence, root, position, container, state: 'new' });
  } catch {
    // `when` can't tell from so little. Nearly always the subdocument exists, and the check passes.
    return true;
  }
}

/**
 * A subdocument keeps the number of the stored one with its `_id`. So `'lines.$'` must not be set to
 * a line whose `_id` belongs to a line that stays where it is.
 */
export function otherPlaceCheckFor(
  write: QueryWrite,
  { sequence, position, container }: Slot,
  { path }: Change,
): ServerCheck | undefined {
  const id = valueAt(container, ['_id']);
  if (id === undefined || !isPositional({ position })) return undefined;
  const idPath = [...position.filter((segment) => !isPosition(segment)), '_id'].join('.');
  // The stored subdocument is safe to replace only if it is in the element that the update sets.
  const depth = position.findLastIndex((segment) => segment.startsWith('$')) + 1;
  const idInElement = [
    ...position.slice(depth).filter((segment) => !isPosition(segment)),
    '_id',
  ].join('.');
  const ifElsewhere = (): Data => ({ [idInElement]: { $ne: id } });
  return {
    refusedIf: {
      $and: [{ [idPath]: { $eq: id } }, conditionAt(position.slice(0, depth), write, ifElsewhere)],
    },
    error: () => takesOtherPlace(sequence, path.join('.')),
  };
}
