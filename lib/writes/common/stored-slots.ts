/**
 * Finds the stored slot for each slot of a write, so that a subdocument keeps its own number.
 *
 * A write may replace a whole array, reorder it, or leave out the `_id`s, so the position alone
 * can't say which stored subdocument is meant. Several clues are tried, the surest first:
 *
 *     stored     [{ _id: a, no: 1 }, { _id: b, no: 2 }]
 *     written    [{ _id: b }, { no: 1 }, {}]
 *     result     b by its _id, a by its number, and a new subdocument
 */
import type { Types } from 'mongoose';
import { pathOf, valueIn, type Slot } from '../../numbering/slot';
import { groupBy } from '../../support/batches';
import { bsonTypeOf, type Data } from '../../support/data';
import { valueAt } from '../../support/paths';
import { scopeJson } from '../../values/scope';
import { isBlank } from '../../values/values';

/** Gives what a slot and its stored slot must have in common, or undefined if the slot lacks it. */
type Clue = (slot: Slot) => unknown;

const byId: Clue = ({ container, position }) =>
  position.length === 0 ? 'root' : (valueAt(container, ['_id']) ?? undefined);

/**
 * Identifies a subdocument that is not an array element, by the `_id` of the nearest element around
 * it and the path from there. For `lines.2.detail`, that is the `_id` of `lines.2` and
 * `['detail']`, which still holds after the lines are reordered. Outside any array, `'root'` stands
 * for the `_id`.
 */
const byKey: Clue = (slot) => {
  const { position, root } = slot;
  if (isElement(slot)) return undefined;
  const depth = position.findLastIndex(isPosition) + 1;
  const id = depth === 0 ? 'root' : valueAt(root.data, [...position.slice(0, depth), '_id']);
  return id === undefined ? undefined : [id, position.slice(depth)];
};

const byPosition: Clue = ({ position }) => position;

/** A subdocument inside an array element without an `_id` has only its position left as a clue. */
const byPositionInElement: Clue = (slot) =>
  !isElement(slot) && byKey(slot) === undefined ? slot.position : undefined;

/**
 * Identifies a subdocument by the number that the write gives it. A slot in a path such as
 * `lines.$` has no such clue, because the stored element with that number may be one that the write
 * leaves alone.
 */
const byNumber: Clue = (slot) =>
  isBlank(valueIn(slot)) || isPositional(slot) ? undefined : comparableValue(slot);

/**
 * Adds the subdocument's own scope values, because two elements of different scopes can have the
 * same number.
 */
const byNumberInScope: Clue = (slot) => {
  const own = slot.sequence.scope.filter(({ inRoot }) => !inRoot);
  const number = byNumber(slot);
  return number === undefined
    ? undefined
    : [number, own.map(({ segments }) => valueAt(slot.container, segments))];
};

/** Gives the slot's value as text, because Mongoose loads a stored '42' as 42. */
function comparableValue(slot: Slot): string {
  const value = valueIn(slot);
  return typeof value === 'object' ? scopeJson(value) : String(value);
}

/**
 * Pairs the slots of a write with the stored ones that it replaces. Each stored slot is paired
 * once, so a second subdocument with the same `_id` or number counts as new. `storedPositionOf` gives
 * a subdocument's stored position, if the write knows it.
 */
export function pairWithStored(
  slots: readonly Slot[],
  stored: Iterable<Slot>,
  storedPositionOf: Clue = () => undefined,
): Map<Slot, Slot> {
  const allStored = [...stored];
  const storedSlots = pairLeading(slots, allStored);
  const unclaimed = new Set(allStored.slice(storedSlots.size));
  const rest = slots.slice(storedSlots.size);
  const pairBy = (clue: Clue, storedClue = clue): void => {
    const unpaired = rest.filter((slot) => !storedSlots.has(slot));
    let candidates: Map<string | undefined, Slot[]> | undefined;
    for (const slot of unpaired) {
      const key = keyFor(slot, clue);
      if (key === undefined) continue;
      candidates ??= groupBy(unclaimed, (candidate) => keyFor(candidate, storedClue));
      const storedSlot = candidates.get(key)?.shift();
      if (storedSlot && unclaimed.delete(storedSlot)) storedSlots.set(slot, storedSlot);
    }
  };
  pairBy(byId);
  pairBy(byKey);
  pairBy(storedPositionOf, byPosition);
  pairBy(byNumberInScope);
  pairBy(byNumber);
  pairBy(byPositionInElement, byPosition);
  return storedSlots;
}

function keyFor(slot: Slot, clue: Clue): string | undefined {
  const found = clue(slot);
  return found === undefined ? undefined : `${slot.sequence.path} ${scopeJson(found)}`;
}

/**
 * Usually both lists begin with the same subdocuments. Those are paired without looking anything
 * up.
 */
function pairLeading(slots: readonly Slot[], stored: readonly Slot[]): Map<Slot, Slot> {
  const storedSlots = new Map<Slot, Slot>();
  for (const [index, slot] of slots.entries()) {
    const storedSlot = stored[index];
    if (storedSlot?.sequence !== slot.sequence || !isSameId(byId(slot), byId(storedSlot))) break;
    storedSlots.set(slot, storedSlot);
  }
  return storedSlots;
}

function isSameId(one: unknown, other: unknown): boolean {
  if (one === other) return one !== undefined;
  const areObjectIds = bsonTypeOf(one) === 'ObjectId' && bsonTypeOf(other) === 'ObjectId';
  return areObjectIds && (one as Types.ObjectId).equals(other as Types.ObjectId);
}

/** Whether a segment of a path is an array index, or an update's `$`, `$[]` or `$[name]`. */
export function isPosition(segment: string): boolean {
  return /^(\d+|\$(\[.*\])?)$/.test(segment);
}

/** Whether the slot's subdocument is an element of an array. */
export function isElement({ position }: Pick<Slot, 'position'>): boolean {
  return isPosition(position.at(-1) ?? '');
}

/** Whether only the server knows which array element the slot is in. */
export function isPositional({ position }: Pick<Slot, 'position'>): boolean {
  return position.some((segment) => segment.startsWith('$'));
}

/**
 * The conditions under which someone else has changed the stored slot's number since it was read.
 */
export function ifNumberChanged(storedSlot: Slot): Data[] {
  const path = pathOf(storedSlot).join('.');
  const value = valueIn(storedSlot);
  return isBlank(value) ? ifNumbered(path) : [{ [path]: { $ne: value } }];
}

/**
 * A document meets one of these conditions if it has a number at this path. The second is for
 * formatted numbers: `$gt: ''` matches any text that is not empty.
 */
export function ifNumbered(path: string): Data[] {
  return [{ [path]: { $type: 'number' } }, { [path]: { $gt: '' } }];
}
