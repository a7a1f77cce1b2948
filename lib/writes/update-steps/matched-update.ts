/**
 * Works out what an update does to the numbers of the document that it matches.
 *
 * It predicts the document after the update, compares each affected slot with its stored slot, and
 * applies the rule of `common/rule.ts`. Then it edits the update to fit the outcome. With
 * `{ no: 7, org: 'north' }` stored, and `org` as the scope:
 *
 *     { $set: { no: 7, title: 'a' } }              keeps the stored number
 *     { $set: { org: 'south' } } with `renumber`   gets south's next number added to its $set
 *     { $push: { lines: { text: 'a' } } }          gets a number in that line, if lines have one
 */
import { sequenceError } from '../../errors';
import type { ReadPath, WrittenPath, Sequence } from '../../model/sequence';
import { modelForData } from '../../model/sequences';
import { explicitFor } from '../../numbering/call-options';
import { decide } from '../../numbering/decide';
import { pathOf, valueIn, type Slot, type TopDocument } from '../../numbering/slot';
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
  type WholeSubdocument,
} from './touched-numbers';
import { needsSingleUpdates, needsOwnNumbers } from './unread-errors';

/** An update, and the document that it matches. */
export class MatchedUpdate extends MatchedWrite {
  readonly #update: EditableUpdate;
  /** The document after the update, as far as that can be told. */
  readonly #root: TopDocument & { data: Data };
  /** The stored slots, by the full path of their field. */
  readonly #stored: Map<string, Slot>;
  /** The values that numbering adds to the update, by their path. */
  readonly #values = new Map<string, PathValue>();
  /** The subdocuments that the update gives whole. Numbering writes straight into those. */
  readonly #givenWhole = new Set<object>();

  constructor(call: DriverCall, update: Data | Data[], match: Data) {
    super(call, match);
    const model = modelForData(call.model, match);
    const after = predict(match, Array.isArray(update) ? update : { ...update, $setOnInsert: {} });
    this.#update = new EditableUpdate(update);
    this.#stored = new Map(
      slotsOf({ model, data: match }).map((slot) => [dottedPathOf(slot), slot]),
    );
    this.#root = {
      model,
      data: after === UNKNOWN ? withUnknownValues(match) : after,
      onAssign: (path, value, container) => this.#addToUpdate(path, value, container),
    };
  }

  async slots(): Promise<Slot[]> {
    for (const change of this.#update.changes) this.#dropItemsAlreadyInSet(change);
    const { touchedNumbers, wholeSubdocuments } = numbersTouchedBy(
      [this.#root.model],
      this.#update,
    );
    // `check-update.ts` has settled those for which reading the match tells nothing.
    const predictable = touchedNumbers.filter(({ onlyServerKnows }) => !onlyServerKnows);
    const slots: Slot[] = [];
    for (const touched of [...predictable, ...this.#countingByChangedParent(predictable)]) {
      const slot = await this.#planTouched(touched);
      if (slot) slots.push(slot);
    }
    for (const slot of await this.#planWholeSubdocuments(wholeSubdocuments)) slots.push(slot);

    const slotsToDraw = slots.filter((slot) => decide(slot, this.call) === 'generate');
    for (const { sequence, position } of slotsToDraw) {
      // One number can't go into several elements or arrays.
      if (position.some((segment) => segment.startsWith('$['))) throw needsOwnNumbers(sequence);
      restartInTransactionIfGapless(sequence, this.call);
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

  #addToUpdate(path: Segments, value: unknown, container: object): void {
    if (!this.#givenWhole.has(container)) this.#values.set(path.join('.'), [path, value]);
  }

  /**
   * Finds the stored subdocuments that the update doesn't name, though it changes a `$parent.` path
   * that they count by.
   */
  #countingByChangedParent(touchedNumbers: readonly TouchedNumber[]): TouchedNumber[] {
    const named = new Set(touchedNumbers.map(dottedPathOf));
    const isAffected = ({ sequence, position }: Slot): boolean =>
      position.length > 0 &&
      sequence.readPaths.some((readPath) => readPath.inRoot && this.givesRootPath(readPath)) &&
      !isLeftAlone(sequence, position) &&
      !isReplacedBy(this.#update, position);
    return [...this.#stored.values()]
      .filter((storedSlot) => isAffected(storedSlot) && !named.has(dottedPathOf(storedSlot)))
      .map(({ sequence, position }) => new TouchedNumber(sequence, position, this.#update));
  }

  /** Applies the rule to one touched number. Gives its slot if that still needs its counter. */
  async #planTouched(touched: TouchedNumber): Promise<Slot | undefined> {
    const { sequence, position } = touched;
    const storedSlot = this.#stored.get(dottedPathOf(touched));
    const writes = (writtenPath: WrittenPath): boolean => touched.changesOf(writtenPath).length > 0;
    const gives = (readPath: ReadPath): boolean => touched.changesOfReadPath(readPath).length > 0;
    const namesNumber = sequence.writtenPaths.some(writes);
    if (!namesNumber && !sequence.readPaths.some(gives)) return undefined;
    // After a `$push`, only the server knows the array. A subdocument that isn't named is still as
    // it is stored.
    const predicted = predictedValueAt(this.#root.data, position);
    const container = isContainer(predicted) ? predicted : copyTree(storedSlot?.container);
    if (!container) return undefined;
    const slot = this.#slotAt(sequence, position, container);
    const ownScope = sequence.scope.filter(({ inRoot }) => inRoot === (position.length === 0));
    if (storedSlot) this.missIfScopeChanged(slot, storedSlot, ownScope.filter(gives));
    if (!storedSlot || isBlank(valueIn(storedSlot))) {
      return namesNumber ? this.#planUnnumbered(touched, slot, storedSlot) : undefined;
    }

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

  /** Plans an update that names a written path of a document which has no number yet. */
  #planUnnumbered(
    touched: TouchedNumber,
    slot: Slot,
    storedSlot: Slot | undefined,
  ): Slot | undefined {
    if (!isBlank(valueIn(slot))) return this.givenValue(slot, storedSlot);
    if (!storedSlot) return undefined;
    this.missIfChanged(storedSlot);
    if (explicitFor(slot.sequence, this.call) === 'keep') return undefined;
    // `numberField` and `periodField` change only together with the number.
    for (const companion of slot.sequence.writtenPaths.slice(1)) {
      const stored = valueAt(storedSlot.container, companion.leaf);
      this.#restore(touched, slot, storedSlot, companion, stored);
    }
    return undefined;
  }

  /**
   * Makes the path keep its stored value. A change of the path itself is taken out of the update.
   * If the update sets a whole object around the path, the stored value is put into that object.
   */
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
    if (touched.isDirect(change, writtenPath)) {
      change.remove();
      return;
    }
    this.#addToUpdate(touched.pathOf(writtenPath), stored, slot.container);
    this.missIfChanged(storedSlot);
  }

  /**
   * Applies the rule to the subdocuments that the update gives whole, and gives the slots to
   * number.
   */
  async #planWholeSubdocuments(subdocuments: readonly WholeSubdocument[]): Promise<Slot[]> {
    const given = subdocuments.map(({ slot: { sequence, position, container }, change }) => {
      this.#givenWhole.add(container);
      return { change, slot: this.#slotAt(sequence, position, container) };
    });
    const storedSlots = this.#pairWithReplaced(given);
    const slots: Slot[] = [];
    for (const { slot, change } of given) {
      const { sequence } = slot;
      const storedSlot = storedSlots.get(slot);
      if (!storedSlot && replacesInsideUnknownElement(slot, change)) {
        throw needsSingleUpdates(sequence, `replaces the subdocument that has "${sequence.path}"`);
      }
      const isLeftBlank =
        !sequence.definition.updates &&
        isBlank(valueIn(slot)) &&
        isBlank(storedSlot && valueIn(storedSlot));
      if (isLeftBlank) continue;
      const slotToNumber = await this.whole(slot, storedSlot);
      if (slotToNumber) slots.push(slotToNumber);
    }
    return slots;
  }

  /** Pairs each subdocument that a `$set` gives with the stored one that it replaces, if any. */
  #pairWithReplaced(given: readonly WholeSubdocument[]): Map<Slot, Slot> {
    const bySet = given.filter(({ change }) => change.kind === 'set');
    const paths = [...new Set(bySet.map(({ change }) => change.path))];
    const positionalPaths = paths.filter((position) => isPositional({ position }));
    const mayBeReplaced = ({ position }: Slot): boolean =>
      isReplacedBy(this.#update, position) ||
      positionalPaths.some((path) => covers(path, position));
    const slots = bySet.map(({ slot }) => slot);
    return pairWithStored(slots, [...this.#stored.values()].filter(mayBeReplaced));
  }

  /**
   * Takes the items out of an `$addToSet` that the array has already. Once an item has a new
   * number, the server would take it for a different one, and add it again.
   */
  #dropItemsAlreadyInSet({ kind, path, value: items }: Change): void {
    if (kind !== 'add to set' || !Array.isArray(items)) return;
    const storedItems = [valueAt(this.match, path) ?? []].flat();
    const present = new Set(storedItems.map((item) => this.#jsonWithoutNumbers(item, path)));
    // The update holds this array, so it is emptied and filled again in place.
    const givenItems = items.splice(0);
    for (const item of givenItems) {
      const json = this.#jsonWithoutNumbers(item, path);
      const hasId = valueAt(item, ['_id']) !== undefined;
      if (!hasId || !present.has(json)) items.push(item);
      present.add(json);
    }
  }

  #jsonWithoutNumbers(item: unknown, arrayPath: Segments): string {
    const copy = copyTree(item);
    const data = {};
    setValueAt(data, arrayPath, [copy]);
    for (const { sequence, container, position } of slotsOf({ model: this.#root.model, data })) {
      if (position.length === 0) continue;
      for (const { leaf } of sequence.writtenPaths) deleteValueAt(container, leaf);
    }
    return scopeJson(copy);
  }

  /**
   * Makes a slot in the predicted document. Reading a path of it that the update computes throws.
   */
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

  /**
   * The slot's document after the update, as plain data. Reading a path that the update computes
   * fails.
   */
  #predicted({ sequence, position, container }: Slot): object {
    const copy = copyTree(container);
    const changes = this.#givenWhole.has(container) ? [] : this.#update.changesAt(position);
    for (const { path } of changes) {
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

  /**
   * Gives the slot's container after the update as a Mongoose document, which is what `when` takes.
   * Reading a top-level field in which the update computes something throws.
   */
  #hydrated({ sequence, position }: Slot): unknown {
    const entries = Object.entries(this.#root.data);
    const known = Object.fromEntries(entries.filter(([, value]) => !holdsUnknown(value)));
    const document = this.#root.model.hydrate(copyTree(known));
    for (const [key] of entries) {
      if (key in known) continue;
      Object.defineProperty(dataOf(document), key, {
        enumerable: false,
        get: () => refuseUnknown(sequence, key),
      });
    }
    return valueAt(document, position);
  }
}

function withUnknownValues(document: Data): Data {
  return Object.fromEntries(Object.keys(document).map((key) => [key, UNKNOWN]));
}

/**
 * Whether the change is like `$set: { 'lines.$.receipt': … }`. Only the server knows which line
 * that is, and so which receipt's number would have to be kept.
 */
function replacesInsideUnknownElement(slot: Slot, change: Change): boolean {
  const setsSubdocumentItself =
    change.kind === 'set' && change.path.length === slot.position.length;
  return setsSubdocumentItself && isPositional(slot) && !isElement(slot);
}

/** The full path of a slot's field, such as 'lines.0.no'. */
function dottedPathOf(slot: Pick<Slot, 'sequence' | 'position'>): string {
  return pathOf(slot).join('.');
}

function refuseUnknown({ name }: Sequence, path: string): never {
  throw sequenceError(
    'UNSUPPORTED',
    name,
    `this update computes "${path}", which numbering must read. Change it with $set, or in another call.`,
  );
}

/**
 * Whether a `$set` of this path can replace the subdocument at that position. For example,
 * 'lines.$' covers 'lines.2' and 'lines.2.receipt', since `$` may stand for any element.
 */
function covers(path: Segments, position: Segments): boolean {
  return path.every(
    (segment, depth) =>
      segment === position[depth] || (segment.startsWith('$') && depth < position.length),
  );
}
