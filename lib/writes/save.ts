import type { ClientSession } from 'mongoose';
import { assignmentOf, clearNumber, fillHelpers, type Assignment } from '../core/assignments';
import { numberSlots } from '../core/number';
import type { Context } from '../core/numberer';
import { stillHolds } from '../core/plan';
import { recordOf } from '../core/record';
import { returnNumber, sendNumbered } from '../core/recovery';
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
import { callOf } from './call';
import { Edit, guardDrafts } from './edits/edit';
import { resolveStored } from './edits/resolve';
import { slotsOf, writerOf, type SaveSender } from './writer';

/** One call of `save()`, from its first hook to its last. */
export class Save implements Context {
  session?: ClientSession;
  memo?: Map<object, unknown>;
  private readonly edit: Edit;
  private assignments: Assignment[] = [];
  private slotsIn?: Map<object, Slot[]>;
  private sender?: SaveSender;
  private isSent = false;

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
    const slots =
      document === this.owner ? this.ownSlots(field) : this.subdocumentSlots(document, field);
    for (const slot of slots) if (slot.sequence.numberer.waits?.(slot)) return undefined;
    return this.number(slots);
  }

  /** After all pre-save hooks: refuses what they made wrong, and numbers the rest. */
  numberLast(): Promise<void> | undefined {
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

  /** What stands in for the collection. It sees the driver's error before any handler of the application's. */
  overrides(collection: Collection): Overrides | undefined {
    this.isSent = true;
    const { assignments, sender, edit } = this;
    if (assignments.length === 0 && !sender && !edit.hasChanges) return undefined;
    const { model } = edit.root;
    return (method) => {
      if (method === 'insertOne') {
        return (data: Data, options: Data) =>
          sendNumbered(assignments, () =>
            sender
              ? sender.insertOne(callOf(model, collection, options), data)
              : collection.insertOne(data, options),
          );
      }
      if (method !== 'updateOne') return undefined;
      return (filter: Data, update: Data, options: Data) => {
        const guarded = guardDrafts(
          filter,
          assignments.map(({ slot }) => slot),
        );
        return sendNumbered(assignments, () =>
          sender
            ? sender.updateOne(callOf(model, collection, options), guarded, update)
            : collection.updateOne(guarded, edit.update(update), options),
        );
      };
    };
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

  private ownSlots(field: string): Slot[] {
    const { root } = this.edit;
    const all = sequencesOf(root.model);
    for (const sequence of all) {
      if (sequence.path === field)
        return slotsFor(root, sequence.stage === 0 ? [sequence] : withDependencies(sequence, all));
    }
    return [];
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
