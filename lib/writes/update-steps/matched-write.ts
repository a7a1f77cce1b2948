/**
 * Applies the rule of `common/rule.ts` to a write whose match has been read. `MatchedWrite` has
 * what updates and replacements share. `MatchedReplacement` is here too, and `MatchedUpdate` has a
 * file of its own.
 */
import type { ReadPath } from '../../model/sequence';
import { modelForData } from '../../model/sequences';
import { explicitFor, renumberFor } from '../../numbering/call-options';
import { fullPathOf, valueIn, type Slot } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import { copyTree, type Data } from '../../support/data';
import { putValueAt, valueAt } from '../../support/paths';
import { holdsUnknown, predictedValueAt } from '../../syntax/prediction';
import { isBlank } from '../../values/values';
import { applyRule, type NumberEdit, type RuleResult } from '../common/apply-rule';
import type { DriverCall } from '../common/call';
import { asksForOtherCounter } from '../common/series-change';
import { ifNumberChanged, isPosition, pairWithStored } from '../common/stored-slots';
import type { QueryWrite, Replacement } from './query-write';
import { cannotRenumberUnread } from './scope-checks';

/** A write, and the stored document that it matches. */
export abstract class MatchedWrite {
  /** The write must miss if the document meets one of these conditions when the write arrives. */
  readonly missIf: Data[] = [];
  /** The slots whose stored number the write changes or removes, or that may get their first. */
  readonly changed: Slot[] = [];

  constructor(
    protected readonly call: DriverCall,
    protected readonly match: Data,
  ) {}

  /** Applies the rule, and gives the slots that are left to number. */
  abstract slots(): Promise<Slot[]>;

  /** What to send, once those are numbered. */
  abstract finish(): Pick<QueryWrite, 'update' | 'replacement'>;

  /** Whether the write gives this path of the top-level document a value. */
  protected abstract givesRootPath(readPath: ReadPath): boolean;

  /** Whether only the server knows that value. */
  protected abstract computesRootPath(readPath: ReadPath): boolean;

  /**
   * Applies the rule to a document or subdocument that the write gives whole. Gives the slot if
   * that still needs its counter.
   */
  protected async whole(slot: Slot, storedSlot: Slot | undefined): Promise<Slot | undefined> {
    if (!storedSlot || isBlank(valueIn(storedSlot))) return this.unnumbered(slot, storedSlot);
    // The server refuses another `_id` itself.
    const isWritable = slot.sequence.path !== '_id';
    const result = await this.edit({
      slot,
      storedSlot,
      isUnset: false,
      writes: () => isWritable,
      gives: (readPath) => !readPath.inRoot || this.givesRootPath(readPath),
      computes: (readPath) => readPath.inRoot && this.computesRootPath(readPath),
      restore: ({ leaf }, stored) => {
        if (isWritable) putValueAt(slot.container, leaf, stored);
      },
      asDraft: () => slot,
    });
    // An array element whose number stays needs no condition, because the write stores that number
    // with the element. A condition would name its position, which shifts as other elements come
    // and go.
    if (result.outcome !== 'stays' || !storedSlot.position.some(isPosition))
      this.missIfChanged(storedSlot);
    if (result.outcome !== 'stays') return slotLeftBy(result);
    // A subdocument may have taken its number along to another scope. No unique index would catch
    // that number being drawn again there, so that scope's counter must be raised past it now.
    return slot.position.length > 0 ? result.inOtherScope : undefined;
  }

  /** Applies the rule to a stored number, and records whether that changes. */
  protected async edit(edit: NumberEdit): Promise<RuleResult> {
    const result = await applyRule(edit, this.call);
    if (result.outcome === 'new number') await this.#refuseIfParentMoved(edit);
    if (result.outcome !== 'stays') this.changed.push(edit.slot);
    return result;
  }

  /**
   * Throws if a subdocument needs a new number because a `$parent.` path changes. One update would
   * have to renumber every subdocument, also those that are added while it is planned.
   */
  async #refuseIfParentMoved(edit: NumberEdit): Promise<void> {
    const { sequence, position } = edit.slot;
    if (position.length === 0) return;
    for (const readPath of sequence.readPaths) {
      const gives = (other: ReadPath): boolean => other === readPath && edit.gives(readPath);
      if (readPath.inRoot && (await asksForOtherCounter({ ...edit, gives }, this.call)))
        throw cannotRenumberUnread(sequence, readPath);
    }
  }

  /**
   * Records that a slot may get its first number. The write misses if another call gives it one
   * first.
   */
  protected unnumbered(slot: Slot, storedSlot: Slot | undefined): Slot {
    if (!storedSlot) return slot;
    this.missIfChanged(storedSlot);
    this.changed.push(slot);
    return slot;
  }

  /**
   * Gives the slot to number, where the write gives a value to a stored document without a number.
   */
  protected givenValue(slot: Slot, storedSlot: Slot | undefined): Slot {
    const { sequence } = slot;
    // Under 'overwrite' the caller's value is dropped, and `when` decides whether a number takes
    // its place. `when` needs the document as the write leaves it, so the slot is only cleared
    // here, and `document-drafts.ts` numbers it afterwards.
    const waits = sequence.definition.when && explicitFor(sequence, this.call) === 'overwrite';
    return this.unnumbered(
      { ...slot, state: 'unnumbered', action: waits ? 'clear' : undefined },
      storedSlot,
    );
  }

  /** Makes the write miss if someone changes this number first. */
  protected missIfChanged(storedSlot: Slot): void {
    if (storedSlot.sequence.path !== '_id') this.missIf.push(...ifNumberChanged(storedSlot));
  }

  /**
   * Makes a write that gives these scope paths miss if someone changes the number or the scope
   * first. Say that `{ org: 'north' }` was allowed because the match was in 'north'. If another
   * call then moves the document to 'south', this write would move it back with south's number.
   * With `renumber: false` that is allowed, so no condition is added.
   */
  protected missIfScopeChanged(slot: Slot, storedSlot: Slot, given: readonly ReadPath[]): void {
    const renumber = renumberFor(slot.sequence, this.call);
    if (given.length === 0 || renumber === false) return;
    this.missIfChanged(storedSlot);
    if (renumber || isBlank(valueIn(storedSlot))) return;
    for (const readPath of given) {
      const path = fullPathOf(storedSlot.position, readPath);
      // The stored value and the given one may be two spellings of one scope, so either passes.
      const sameScope = [this.match, slot.root.data].map(
        (data) => predictedValueAt(data, path) ?? null,
      );
      if (holdsUnknown(sameScope)) continue;
      this.missIf.push({ [path.join('.')]: { $nin: sameScope } });
    }
  }
}

/** The slot that still needs its counter, if any. */
export function slotLeftBy(result: RuleResult): Slot | undefined {
  return 'slot' in result ? result.slot : undefined;
}

/** A replacement, and the document that it matches. */
export class MatchedReplacement extends MatchedWrite {
  readonly #body: Data;
  /** What the body leaves blank is carried over on the server, unless numbering fills it. */
  readonly #carried: Set<string>;

  constructor(call: DriverCall, { body, carried }: Replacement, match: Data) {
    super(call, match);
    this.#body = { ...copyTree(body), _id: body._id ?? match._id };
    this.#carried = new Set(carried.filter((path) => isBlank(valueAt(body, path.split('.')))));
  }

  async slots(): Promise<Slot[]> {
    const model = modelForData(this.call.model, this.#body);
    const found = slotsOf({
      model,
      data: this.#body,
      onAssign: (path) => this.#carried.delete(path.join('.')),
    })
      // The top-level slots come first, because subdocuments may count by the document's number.
      .sort((a, b) => Math.sign(a.position.length) - Math.sign(b.position.length));
    const storedSlots = pairWithStored(found, slotsOf({ model, data: this.match }));
    const slots: (Slot | undefined)[] = [];
    for (const slot of found) {
      if (slot.position.length > 0) {
        slots.push(await this.whole(slot, storedSlots.get(slot)));
        continue;
      }
      // A top-level slot always has a stored slot.
      const storedSlot = storedSlots.get(slot)!;
      this.missIfScopeChanged(slot, storedSlot, slot.sequence.scope);
      if (!isBlank(valueIn(storedSlot))) slots.push(await this.whole(slot, storedSlot));
      else if (!isBlank(valueIn(slot))) slots.push(this.givenValue(slot, storedSlot));
      else this.#carryCompanions(slot);
    }
    return slots.filter((slot) => slot !== undefined);
  }

  /**
   * Keeps the stored `numberField` and `periodField`, which change only together with the number.
   */
  #carryCompanions({ sequence }: Slot): void {
    if (explicitFor(sequence, this.call) === 'keep') return;
    for (const { path } of sequence.writtenPaths.slice(1)) this.#carried.add(path);
  }

  protected givesRootPath(): boolean {
    return true;
  }

  protected computesRootPath(): boolean {
    return false;
  }

  finish(): Pick<QueryWrite, 'replacement'> {
    return { replacement: { body: this.#body, carried: [...this.#carried] } };
  }
}
