/** Tells which stored subdocument each written one is. That is its stored slot. */
import type { Types } from 'mongoose';
import { pathOf, valueIn, type Slot } from '../../numbering/slot';
import { groupBy } from '../../support/batches';
import { bsonTypeOf, type Data } from '../../support/data';
import { valueAt } from '../../support/paths';
import { scopeJson } from '../../values/scope';
import { isBlank } from '../../values/values';

/** What two slots must have in common. Undefined where the slot has no such thing. */
type Clue = (slot: Slot) => unknown;

const byId: Clue = ({ container, position }) =>
  position.length === 0 ? 'root' : (valueAt(container, ['_id']) ?? undefined);

/** A subdocument that is no element of an array is known by its key, in the nearest element around it. */
const byKey: Clue = (slot) => {
  const { position, root } = slot;
  if (isElement(slot)) return undefined;
  const depth = position.findLastIndex(isPosition) + 1;
  const id = depth === 0 ? 'root' : valueAt(root.data, [...position.slice(0, depth), '_id']);
  return id === undefined ? undefined : [id, position.slice(depth)];
};

const byPosition: Clue = ({ position }) => position;

/** Behind `$`, the element with that number may be one that the write leaves where it is. */
const byNumber: Clue = (slot) =>
  isBlank(valueIn(slot)) || isPositional(slot) ? undefined : loaded(slot);

const byNumberInScope: Clue = (slot) => {
  const own = slot.sequence.scope.filter(({ inRoot }) => !inRoot);
  const number = byNumber(slot);
  return number === undefined
    ? undefined
    : [number, own.map(({ segments }) => valueAt(slot.container, segments))];
};

/** A stored '42' comes back as 42. */
function loaded(slot: Slot): string {
  const value = valueIn(slot);
  return typeof value === 'object' ? scopeJson(value) : String(value);
}

/**
 * Pairs the slots of a write with the stored ones that it replaces. Each stored one is given out
 * once, so a second claim to an `_id` or a number makes a new subdocument. `isInPlace`: the write
 * changes that subdocument's paths, and leaves it where it is.
 */
export function pairWithStored(
  slots: readonly Slot[],
  stored: Iterable<Slot>,
  isInPlace: (slot: Slot) => boolean = () => false,
): Map<Slot, Slot> {
  const allStored = [...stored];
  const storedSlots = pairLeading(slots, allStored);
  const unclaimed = new Set(allStored.slice(storedSlots.size));
  const rest = slots.slice(storedSlots.size);
  const pairBy = (clue: Clue, applies: (slot: Slot) => boolean = () => true): void => {
    const keyOf = (slot: Slot): string | undefined => {
      const found = clue(slot);
      return found === undefined ? undefined : `${slot.sequence.path} ${scopeJson(found)}`;
    };
    const open = rest.filter((slot) => !storedSlots.has(slot) && applies(slot));
    const candidates = groupBy(open.length > 0 ? unclaimed : [], keyOf);
    candidates.delete(undefined);
    for (const slot of open) {
      const storedSlot = candidates.get(keyOf(slot))?.shift();
      if (storedSlot && unclaimed.delete(storedSlot)) storedSlots.set(slot, storedSlot);
    }
  };
  pairBy(byId);
  pairBy(byKey);
  pairBy(byPosition, isInPlace);
  pairBy(byNumberInScope);
  pairBy(byNumber);
  pairBy(byPosition, (slot) => !isElement(slot) && byKey(slot) === undefined);
  return storedSlots;
}

/** Usually both lists begin with the same subdocuments. Those are paired without looking anything up. */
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

/** An array index, or an update's `$`, `$[]` or `$[name]`. */
export function isPosition(segment: string): boolean {
  return /^(\d+|\$(\[.*\])?)$/.test(segment);
}

export function isElement({ position }: Slot): boolean {
  return isPosition(position.at(-1) ?? '');
}

/** Whether only the server knows which element it is in. */
export function isPositional({ position }: Pick<Slot, 'position'>): boolean {
  return position.some((segment) => segment.startsWith('$'));
}

/** The conditions under which someone else has changed the stored slot's number since it was read. */
export function ifNumberChanged(storedSlot: Slot): Data[] {
  const [path, value] = [pathOf(storedSlot).join('.'), valueIn(storedSlot)];
  return isBlank(value) ? ifNumbered(path) : [{ [path]: { $ne: value } }];
}

/** A document meets one of these conditions if it has a number at this path. */
export function ifNumbered(path: string): Data[] {
  return [{ [path]: { $type: 'number' } }, { [path]: { $gt: '' } }];
}
