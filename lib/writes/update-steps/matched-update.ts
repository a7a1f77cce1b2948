import { sequenceError } from '../../errors';
import type { Input, Output, Sequence } from '../../model/sequence';
import { modelForData } from '../../model/sequences';
import { decide } from '../../numbering/decide';
import { pathOfInput, valueIn, type Slot, type TopDocument } from '../../numbering/slot';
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
import { holdsUnknown, lookUp, predict } from '../../syntax/prediction';
import type { PathValue } from '../../syntax/update-values';
import { requireOwnTransaction } from '../../transactions/required';
import { scopeJson } from '../../values/scope';
import { isBlank } from '../../values/values';
import type { DriverCall } from '../common/call';
import { isElement, isPositional, pairTwins } from '../common/stored-slots';
import { needsOne, needsOwnNumbers } from './check-before-reading';
import { MatchedWrite } from './matched-write';
import type { QueryWrite } from './query-write';
import { changesAt, reachOf, type Edited, type Reach } from './touched-numbers';

/** An update, and the document that it matches. */
export class MatchedUpdate extends MatchedWrite {
  readonly #update: EditableUpdate;
  /** The document after the update, as far as that can be told. */
  readonly #root: TopDocument & { data: Data };
  readonly #stored: Slot[];
  /** What numbering adds to the update. A subdocument that the update gives whole is changed there. */
  readonly #values = new Map<string, PathValue>();
  readonly #givenWhole = new Set<object>();

  constructor(call: DriverCall, update: Data | Data[], match: Data) {
    super(call, match);
    const model = modelForData(call.model, match);
    const after = predict(match, Array.isArray(update) ? update : { ...update, $setOnInsert: {} });
    this.#update = new EditableUpdate(update);
    this.#stored = slotsOf({ model, data: match });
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
    const { edited, written } = reachOf([this.#root.model], this.#update);
    const found: (Slot | undefined)[] = [];
    // `check-before-reading.ts` has settled the opaque ones.
    for (const one of edited) if (!one.isOpaque) found.push(await this.#edit(one));
    const slots = [...found, ...(await this.#write(written))].filter((slot) => slot !== undefined);
    for (const slot of slots.filter((one) => decide(one, this.call) === 'generate')) {
      // One number can't go into several elements or arrays.
      if (slot.position.some((segment) => segment.startsWith('$[')))
        throw needsOwnNumbers(slot.sequence);
      requireOwnTransaction(slot.sequence, this.call);
    }
    return slots;
  }

  finish(): Pick<QueryWrite, 'update'> {
    return { update: this.#update.finish([...this.#values.values()], this.#root.data) };
  }

  async #edit(edited: Edited): Promise<Slot | undefined> {
    const { sequence, position } = edited;
    const container = lookUp(this.#root.data, position);
    const writes = (output: Output): boolean => edited.changesOf(output).length > 0;
    if (!isContainer(container) || !sequence.outputs.some(writes)) return undefined;
    const slot = this.#slotAt(sequence, position, container);
    const twin = this.#stored.find(
      (one) => one.sequence.path === sequence.path && String(one.position) === String(position),
    );
    if (!twin || isBlank(valueIn(twin))) {
      if (!isBlank(valueIn(slot))) return this.givenValue(slot, twin);
      if (twin) this.relyOn(twin);
      return undefined;
    }

    const isUnset = edited.unsetsField;
    let isLeftOut = true;
    const result = await this.edit({
      slot:
        isUnset && sequence.definition.when ? { ...slot, asStored: this.#hydrated(slot) } : slot,
      twin,
      isUnset,
      writes,
      // A change of scope alone moves a counter only in a save.
      gives: (input) =>
        (isUnset || input === sequence.date) &&
        changesAt(this.#update, pathOfInput(position, input)).length > 0,
      restore: (output, stored) => {
        const [change] = edited.changesOf(output);
        putValueAt(container, output.leaf, stored);
        if (!change || edited.isDirect(change, output)) return change?.remove();
        isLeftOut = false;
        this.#root.onAssign!(edited.pathOf(output), stored, container);
      },
    });
    const stays = result ? result.state === 'stored' && !result.isEdited : !isBlank(valueIn(slot));
    if (!stays || !isLeftOut) this.relyOn(twin);
    return stays ? undefined : result;
  }

  async #write(written: Reach['written']): Promise<(Slot | undefined)[]> {
    const open = written.map(({ slot: { sequence, position, container }, change }) => {
      this.#givenWhole.add(container);
      return { change, slot: this.#slotAt(sequence, position, container) };
    });
    const set = open.filter(({ change }) => change.kind === 'set');
    const replaced = [...new Set(set.map(({ change }) => change.path))];
    const twins = pairTwins(
      set.map(({ slot }) => slot),
      this.#stored.filter(({ position }) => replaced.some((path) => covers(path, position))),
    );
    const slots: (Slot | undefined)[] = [];
    for (const { slot, change } of open) {
      const { sequence } = slot;
      const twin = twins.get(slot);
      if (
        !twin &&
        change.kind === 'set' &&
        isPositional(slot) &&
        !isElement(slot) &&
        change.path.length === slot.position.length
      )
        throw needsOne(sequence, `replaces the subdocument that has "${sequence.path}"`);
      const isLeftBlank =
        !sequence.definition.updates && isBlank(valueIn(slot)) && isBlank(twin && valueIn(twin));
      if (!isLeftBlank) slots.push(await this.whole(slot, twin));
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
        for (const { leaf } of position.length > 0 ? sequence.outputs : [])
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
    const readInput = (input: Input): unknown => {
      const value = lookUp(input.inRoot ? this.#root.data : container, input.segments);
      return holdsUnknown(value) ? refuseUnknown(sequence, input.path) : value;
    };
    return { sequence, root: this.#root, position, container, state: 'new', readInput };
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

function refuseUnknown({ name }: Sequence, path: string): never {
  throw sequenceError(
    'UNSUPPORTED',
    name,
    `this update computes "${path}", which numbering must read. Change it with $set, or in another call.`,
  );
}

/** Whether setting this path can replace the subdocument at that position. */
function covers(path: Segments, position: Segments): boolean {
  return path.every(
    (segment, depth) =>
      segment === position[depth] || (segment.startsWith('$') && depth < position.length),
  );
}
