import type { ClientSession } from 'mongoose';
import { assignmentOf, clearNumber, fillHelpers, type Assignment } from '../core/assignments';
import { numberSlots } from '../core/number';
import { PLAIN, type Context } from '../core/numberer';
import { numberPlainly } from '../core/plain';
import { stillHolds } from '../core/plan';
import { recordOf } from '../core/record';
import { markSent, recover, returnNumber, sendNumbered } from '../core/recovery';
import { setValue, valueIn, type Slot } from '../core/slot';
import { slotsFor } from '../core/walk';
import { sequenceError, type SequenceError } from '../errors';
import { withDependencies } from '../schema/order';
import { sequencesOf, type Sequence } from '../schema/sequences';
import type { Overrides } from '../seams/collections';
import { saveOptionsOf } from '../seams/documents';
import { sessionFor } from '../seams/sessions';
import type { AnyDocument, Collection } from '../seams/types';
import { isBlank } from '../sequence/values';
import { groupBy } from '../support/batches';
import type { Data } from '../support/data';
import { isPending } from '../support/maybe';
import { valueAt } from '../support/paths';
import { callOf, type Call } from './call';
import { Edit, guardAgainstRaces } from './edits/edit';
import { resolveStored } from './edits/resolve';
import { PLAIN_WRITER, slotsOf, writerOf, type SaveSender } from './writer';

/** One call of `save()`, from its first hook to its last. */
export class Save implements Context {
  session?: ClientSession;
  memo?: Map<object, unknown>;
  private readonly edit: Edit;
  private assignments: Assignment[] = [];
  private slotsIn?: Map<object, Slot[]>;
  private sender?: SaveSender;
  private isSent = false;
  /** Mongoose has cleared `isNew` by the time it sends. */
  private isInsert = false;
  /** The assignments that this save's insert was the first to send. */
  private unsent?: Assignment[];

  /** Undefined in the hooks of `bulkSave`, which numbers all its documents together. */
  static of(owner: AnyDocument): Save | undefined {
    const options = saveOptionsOf(owner);
    if (!options) return undefined;
    const record = recordOf(owner);
    if (record.save?.options !== options) record.save = new Save(owner, options);
    return record.save as Save;
  }

  private constructor(
    private readonly owner: AnyDocument,
    readonly options: Data,
  ) {
    this.edit = new Edit(owner, this);
  }

  /** In a sequence's own pre-save hook, so that later hooks see the value. */
  numberEarly(document: AnyDocument, field: string): Promise<void> | undefined {
    const { root } = this.edit;
    let sequence: Sequence | undefined;
    for (const one of sequencesOf(root.model))
      if (document === this.owner && one.path === field) sequence = one;
    // With no feature and no value, a new document leaves nothing to decide.
    if (
      sequence?.numberer === PLAIN &&
      document.isNew &&
      valueAt(document, sequence.leaf) === undefined &&
      !writerOf(root.model).defer
    )
      return numberPlainly(sequence, root, this, this.assignments);
    const slots =
      document === this.owner ? this.ownSlots(sequence) : this.subdocumentSlots(document, field);
    for (const slot of slots) if (slot.sequence.numberer.waits?.(slot)) return undefined;
    return this.number(slots);
  }

  /** After all pre-save hooks: refuses what they made wrong, and numbers the rest. */
  numberLast(): Promise<void> | undefined {
    this.isInsert = this.owner.isNew;
    if (this.isComplete()) return undefined;
    const moved: Assignment[] = [];
    for (const assignment of this.assignments) {
      const { slot, value, number } = assignment;
      // A hook that encrypts or archives may have moved the number aside. The index needs it back.
      if (number !== undefined && isBlank(valueIn(slot))) restore(assignment);
      if (slot.sequence.inputs.length === 0 || valueIn(slot) !== value || stillHolds(assignment))
        continue;
      if (!slot.sequence.numberer.forgivesMove?.(assignment)) throw movedTooLate(slot.sequence);
      moved.push(assignment);
    }
    if (moved.length === 0) return this.number(slotsOf(this.edit.root));
    return this.giveBack(moved, true).then(() => {
      for (const { slot } of moved) clearNumber(slot);
      return this.number(slotsOf(this.edit.root));
    });
  }

  /** Called as Mongoose sends the write. Gives what must stand in for the collection, if anything must. */
  overrides(collection: Collection): Overrides | undefined {
    this.isSent = true;
    const { assignments, sender, edit } = this;
    if (this.isInsert && !sender) {
      this.unsent ??= markSent(assignments);
      return undefined;
    }
    if (assignments.length === 0 && !sender && !edit.hasChanges) return undefined;
    const callWith = (options: Data): Call => callOf(edit.root.model, collection, options);
    return (method) => {
      if (method === 'insertOne' && sender)
        return (data: Data, options: Data) =>
          sendNumbered(assignments, () => sender.insertOne(callWith(options), data));
      if (method !== 'updateOne') return undefined;
      return (filter: Data, update: Data, options: Data) => {
        const guarded = guardAgainstRaces(
          filter,
          assignments.map(({ slot }) => slot),
        );
        return sendNumbered(assignments, () =>
          sender
            ? sender.updateOne(callWith(options), guarded, update)
            : collection.updateOne(guarded, edit.update(update), options),
        );
      };
    };
  }

  /** Takes the error of the save itself. That of a post hook comes after this handler. */
  async recover(error: Error): Promise<void> {
    if (this.unsent) await recover(error, this.unsent);
  }

  /** Whether the save stored a new number without passing `overrides`. */
  wentUnseen(): boolean {
    if (this.isSent || this.owner.isNew || this.owner.isModified()) return false;
    return this.sender !== undefined || this.assignments.some(({ number }) => number !== undefined);
  }

  /** A failure on this side leaves a transaction open, so its caller could commit a gap. */
  async returnToCounters(error: Error): Promise<void> {
    const matchedNothing =
      ['DocumentNotFoundError', 'VersionError'].includes(error?.name) && this.owner.isModified();
    if (this.isSent && !matchedNothing) return;
    await this.giveBack(
      this.assignments.filter(({ transaction }) => transaction),
      false,
    );
    this.assignments = [];
    this.sender = undefined;
  }

  private async giveBack(unused: readonly Assignment[], removesIfEmpty: boolean): Promise<void> {
    for (const assignment of unused.toReversed()) {
      // If this fails, the number is a gap, or the server has aborted the transaction.
      if (await returnNumber(assignment, removesIfEmpty).catch(() => false))
        clearNumber(assignment.slot);
    }
    this.assignments = this.assignments.filter((assignment) => !unused.includes(assignment));
  }

  /** Whether each of the model's numbers is in place, and depends on nothing that a later hook could change. */
  private isComplete(): boolean {
    const { model } = this.edit.root;
    if (
      writerOf(model).slots !== PLAIN_WRITER.slots ||
      this.assignments.length !== sequencesOf(model).length
    )
      return false;
    for (const { slot, value } of this.assignments)
      if (slot.sequence.numberer !== PLAIN || valueIn(slot) !== value) return false;
    return true;
  }

  private ownSlots(sequence: Sequence | undefined): Slot[] {
    if (!sequence) return [];
    const { root } = this.edit;
    return slotsFor(
      root,
      sequence.stage === 0 ? [sequence] : withDependencies(sequence, sequencesOf(root.model)),
    );
  }

  private subdocumentSlots(document: AnyDocument, field: string): Slot[] {
    this.slotsIn ??= groupBy(slotsOf(this.edit.root), ({ container }) => container);
    return (this.slotsIn.get(document) ?? []).filter(
      ({ sequence }) => sequence.definition.field === field,
    );
  }

  private number(slots: readonly Slot[]): Promise<void> | undefined {
    const open: Slot[] = [];
    for (const slot of slots) if (assignmentOf(slot)?.slot.root !== this.edit.root) open.push(slot);
    return open.length === 0 ? undefined : this.numberOpen(open);
  }

  private async numberOpen(open: readonly Slot[]): Promise<void> {
    const { model } = this.edit.root;
    this.session = this.owner.$session() ?? sessionFor(model, this.options);
    const resolving = resolveStored(open, this);
    const slots = isPending(resolving) ? await resolving : resolving;
    const deferring = writerOf(model).defer?.(slots, this.edit, this);
    if (deferring) this.sender = await deferring;
    else for (const assignment of await numberSlots(slots, this)) this.assignments.push(assignment);
  }
}

function restore({ slot, value, number, target }: Assignment): void {
  setValue(slot, value);
  fillHelpers({ slot, target, isKept: false }, number);
}

function movedTooLate({ name }: Sequence): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    name,
    'a later pre-save hook changed the scope or the date after numbering. Register the plugin ' +
      "after that hook, or make the change in a pre('validate') hook.",
  );
}
