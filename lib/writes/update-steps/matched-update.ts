import { sequenceError } from '../../errors';
import type { ReadPath, WrittenPath, Sequence } from '../../model/sequence';
import { modelForData } from '../../model/sequences';
import { explicitFor } from '../../numbering/call-options';
import { decide } from '../../numbering/decide';
import { valueIn, type Slot, type TopDocument } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import { dataOf } from '../../seams/documents';
import { copyTree, type Data } from '../../support/data';
import {
  deleteValueAt,
  isContainer,
  putValueAt,
  setValueAt,
  valueAt,
  type Segments,
} from '../../support/paths';
import { EditableUpdate, type Change } from '../../syntax/editable-update';
import { UNKNOWN } from '../../syntax/filters';
import { holdsUnknown, predictedValueAt, predict, refuseUnknowns } from '../../syntax/prediction';
import type { PathValue } from '../../syntax/update-values';
import { restartInTransactionIfGapless } from '../../transactions/required';
import { scopeJson } from '../../values/scope';
import { isBlank } from '../../values/values';
import type { DriverCall } from '../common/call';
import { isElement, isPositional, pairWithStored } from '../common/stored-slots';
import { MatchedWrite, slotLeftBy } from './matched-write';
import type { QueryWrite } from './query-write';
import {
  TouchedNumber,
  isLeftAlone,
  isReplacedBy,
  numbersTouchedBy,
  type UpdateEffects,
} from './touched-numbers';
import { needsSingleUpdates, needsOwnNumbers } from './unread-errors';

/** An update, and the document that it matches. */
export class MatchedUpdate extends MatchedWrite {
  readonly #update: EditableUpdate;
  /** The document after the update, as far as that can be told. */
  readonly #root: TopDocument & { data: Data };
  /** The stored slots, by their place. */
  readonly #stored: Map<string, Slot>;
  /** What numbering adds to the update. A subdocument that the update gives whole is changed there. */
  readonly #values = new Map<string, PathValue>();
  readonly #givenWhole = new Set<object>();

  constructor(call: DriverCall, update: Data | Data[], match: Data) {
    super(call, match);
    const model = modelForData(call.model, match);
    const after = predict(match, Array.isArray(update) ? update : { ...update, $setOnInsert: {} });
    this.#update = new EditableUpdate(update);
    this.#stored = new Map(slotsOf({ model, data: match }).map((slot) => [placeOf(slot), slot]));
    this.#root = {
      model,
      data:
        after === UNKNOWN
          ? Object.fromEntries(Object.keys(match).map((key) => [key, UNKNOWN]))
          : after,
      onAssign: (path, value, container) =>
        this.#givenWhole.has(container) || this.#values.set(path.join('.'), [path, value]),
    };
  }

  async slots(): Promise<Slot[]> {
    for (const change of this.#update.changes) this.#dropIfPresent(change);
    const { touchedNumbers, wholeSubdocuments } = numbersTouchedBy([this.#root.model], this.#update);
    const found: (Slot | undefined)[] = [];
    // `check-update.ts` has settled the opaque ones.
    const open = touchedNumbers.filter(({ onlyServerKnows }) => !onlyServerKnows);
    for (const one of [...open, ...this.#countingByChangedParent(open)])
      found.push(await this.#edit(one));
    const slots = [...found, ...(await this.#write(wholeSubdocuments))].filter((slot) => slot !== undefined);
    for (const slot of slots.filter((one) => decide(one, this.call) === 'generate')) {
      // One number can't go into several elements or arrays.
      if (slot.position.some((segment) => segment.startsWith('$[')))
        throw needsOwnNumbers(slot.sequence);
      restartInTransactionIfGapless(slot.sequence, this.call);
    }
    return slots;
  }

  finish(): Pick<QueryWrite, 'update'> {
    return { update: this.#update.finish([...this.#values.values()], this.#root.data) };
  }

  protected givesRootPath({ segments }: ReadPath): boolean {
    return this.#update.changesAt(segments).length > 0;
  }

  protected computesRootPath({ segments }: ReadPath): boolean {
    return holdsUnknown(predictedValueAt(this.#root.data, segments));
  }

  /** The stored subdocuments that the update doesn't name, though it gives a `$parent.` path that they count by. */
  #countingByChangedParent(touched: readonly TouchedNumber[]): TouchedNumber[] {
    const named = new Set(touched.map(placeOf));
    const isAffected = ({ sequence, position }: Slot): boolean =>
      position.length > 0 &&
      sequence.readPaths.some((readPath) => readPath.inRoot && this.givesRootPath(readPath)) &&
      !isLeftAlone(sequence, position) &&
      !isReplacedBy(this.#update, position);
    return [...this.#stored.values()]
      .filter((storedSlot) => isAffected(storedSlot) && !named.has(placeOf(storedSlot)))
      .map(({ sequence, position }) => new TouchedNumber(sequence, position, this.#update));
  }

  async #edit(touched: TouchedNumber): Promise<Slot | undefined> {
    const { sequence, position } = touched;
    const storedSlot = this.#stored.get(placeOf(touched));
    const writes = (writtenPath: WrittenPath): boolean => touched.changesOf(writtenPath).length > 0;
    const gives = (readPath: ReadPath): boolean => touched.changesOfReadPath(readPath).length > 0;
    const namesNumber = sequence.writtenPaths.some(writes);
    if (!namesNumber && !sequence.readPaths.some(gives)) return undefined;
    // After a `$push`, only the server knows the array. A subdocument that isn't named is still as it is stored.
    const predicted = predictedValueAt(this.#root.data, position);
    const container = isContainer(predicted) ? predicted : copyTree(storedSlot?.container);
    if (!container) return undefined;
    const slot = this.#slotAt(sequence, position, container);
    const ownScope = sequence.scope.filter(({ inRoot }) => inRoot === (position.length === 0));
    if (storedSlot) this.missIfScopeChanged(slot, storedSlot, ownScope.filter(gives));
    if (!storedSlot || isBlank(valueIn(storedSlot)))
      return namesNumber ? this.#editUnnumbered(touched, slot, storedSlot) : undefined;

    const result = await this.edit({
      slot,
      storedSlot,
      isUnset: touched.unsetsField,
      writes,
      gives,
      computes: (readPath) => holdsUnknown(this.#valueOf(readPath, container)),
      restore: (writtenPath, stored) =>
        this.#restore(touched, slot, storedSlot, writtenPath, stored),
      asDraft: () => ({ ...slot, asStored: sequence.definition.when && this.#hydrated(slot) }),
    });
    if (result.outcome !== 'stays') this.missIfChanged(storedSlot);
    return slotLeftBy(result);
  }

  #editUnnumbered(
    touched: TouchedNumber,
    slot: Slot,
    storedSlot: Slot | undefined,
  ): Slot | undefined {
    if (!isBlank(valueIn(slot))) return this.givenValue(slot, storedSlot);
    if (!storedSlot) return undefined;
    this.missIfChanged(storedSlot);
    if (explicitFor(slot.sequence, this.call) === 'keep') return undefined;
    // `numberField` and `periodField` come only with a number.
    for (const companion of slot.sequence.writtenPaths.slice(1))
      this.#restore(
        touched,
        slot,
        storedSlot,
        companion,
        valueAt(storedSlot.container, companion.leaf),
      );
    return undefined;
  }

  /** Takes a change of the path out of the update. Inside an object that is set whole, the stored value goes back in. */
  #restore(
    touched: TouchedNumber,
    slot: Slot,
    storedSlot: Slot,
    writtenPath: WrittenPath,
    stored: unknown,
  ): void {
    const [change] = touched.changesOf(writtenPath);
    if (!change) return;
    putValueAt(slot.container, writtenPath.leaf, stored);
    if (touched.isDirect(change, writtenPath)) return change.remove();
    this.#root.onAssign!(touched.pathOf(writtenPath), stored, slot.container);
    this.missIfChanged(storedSlot);
  }

  async #write(written: UpdateEffects['wholeSubdocuments']): Promise<(Slot | undefined)[]> {
    const open = written.map(({ slot: { sequence, position, container }, change }) => {
      this.#givenWhole.add(container);
      return { change, slot: this.#slotAt(sequence, position, container) };
    });
    const set = open.filter(({ change }) => change.kind === 'set');
    const positional = [...new Set(set.map(({ change }) => change.path))].filter((position) =>
      isPositional({ position }),
    );
    const mayBeReplaced = ({ position }: Slot): boolean =>
      isReplacedBy(this.#update, position) || positional.some((path) => covers(path, position));
    const storedSlots = pairWithStored(
      set.map(({ slot }) => slot),
      [...this.#stored.values()].filter(mayBeReplaced),
    );
    const slots: (Slot | undefined)[] = [];
    for (const { slot, change } of open) {
      const { sequence } = slot;
      const storedSlot = storedSlots.get(slot);
      if (
        !storedSlot &&
        change.kind === 'set' &&
        isPositional(slot) &&
        !isElement(slot) &&
        change.path.length === slot.position.length
      )
        throw needsSingleUpdates(sequence, `replaces the subdocument that has "${sequence.path}"`);
      const isLeftBlank =
        !sequence.definition.updates &&
        isBlank(valueIn(slot)) &&
        isBlank(storedSlot && valueIn(storedSlot));
      if (!isLeftBlank) slots.push(await this.whole(slot, storedSlot));
    }
    return slots;
  }

  /** With a new number, the server would take an item of `$addToSet` for another, and add it again. */
  #dropIfPresent({ kind, path, value: items }: Change): void {
    if (kind !== 'add to set' || !Array.isArray(items)) return;
    const withoutNumbers = (item: unknown): string => {
      const [data, copy] = [{}, copyTree(item)];
      setValueAt(data, path, [copy]);
      for (const { sequence, container, position } of slotsOf({ model: this.#root.model, data }))
        for (const { leaf } of position.length > 0 ? sequence.writtenPaths : [])
          deleteValueAt(container, leaf);
      return scopeJson(copy);
    };
    const present = new Set([valueAt(this.match, path) ?? []].flat().map(withoutNumbers));
    const hasId = (item: unknown): boolean => valueAt(item, ['_id']) !== undefined;
    for (const item of items.splice(0)) {
      const key = withoutNumbers(item);
      if (!hasId(item) || !present.has(key)) items.push(item);
      present.add(key);
    }
  }

  #slotAt(sequence: Sequence, position: Segments, container: object): Slot {
    const readValueOf = (readPath: ReadPath): unknown => {
      const value = this.#valueOf(readPath, container);
      return holdsUnknown(value) ? refuseUnknown(sequence, readPath.path) : value;
    };
    const slot: Slot = {
      sequence,
      root: this.#root,
      position,
      container,
      state: 'new',
      readValueOf,
    };
    return Object.assign(slot, { predict: () => this.#predicted(slot) });
  }

  /** The slot's document after the update, as plain data. Reading a path that the update computes fails. */
  #predicted({ sequence, position, container }: Slot): object {
    const copy = copyTree(container);
    for (const { path } of this.#givenWhole.has(container)
      ? []
      : this.#update.changesAt(position)) {
      // Only the server knows which items of this array `$` or `$[]` changes.
      const depth = path.findIndex((segment) => segment.startsWith('$'));
      if (depth > position.length) setValueAt(copy, path.slice(position.length, depth), UNKNOWN);
    }
    refuseUnknowns(copy, (path) => refuseUnknown(sequence, path));
    return copy;
  }

  #valueOf({ inRoot, segments }: ReadPath, container: object): unknown {
    return predictedValueAt(inRoot ? this.#root.data : container, segments);
  }

  /** For `when`: the slot's document after the update. Reading a path that the update computes fails. */
  #hydrated({ sequence, position }: Slot): unknown {
    const entries = Object.entries(this.#root.data);
    const known = Object.fromEntries(entries.filter(([, value]) => !holdsUnknown(value)));
    const document = this.#root.model.hydrate(copyTree(known));
    for (const [key] of entries.filter(([one]) => !(one in known)))
      Object.defineProperty(dataOf(document), key, {
        enumerable: false,
        get: () => refuseUnknown(sequence, key),
      });
    return valueAt(document, position);
  }
}

function placeOf({ sequence, position }: Pick<Slot, 'sequence' | 'position'>): string {
  return [...position, ...sequence.leaf].join('.');
}

function refuseUnknown({ name }: Sequence, path: string): never {
  throw sequenceError(
    'UNSUPPORTED',
    name,
    `this update computes "${path}", which numbering must read. Change it with $set, or in another call.`,
  );
}

/** Whether mode this path can replace the subdocument at that position. */
function covers(path: Segments, position: Segments): boolean {
  return path.every(
    (segment, depth) =>
      segment === position[depth] || (segment.startsWith('$') && depth < position.length),
  );
}
