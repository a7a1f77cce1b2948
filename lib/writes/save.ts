import type { ClientSession, mongo } from 'mongoose';
import { sequenceError, type SequenceError } from '../errors';
import type { WriteContext } from '../model/context';
import { withDependencies } from '../model/order';
import { type Sequence } from '../model/sequence';
import { sequencesOf } from '../model/sequences';
import { isRefusedByOwnIndex } from '../model/unique-index';
import { fillCompanions } from '../numbering/assign';
import { assignmentOf, clearNumber } from '../numbering/assignments';
import { callOptionsIn } from '../numbering/call-options';
import { forgivesMove, waitsForHooks } from '../numbering/later-hooks';
import { numberSlots } from '../numbering/number';
import { readsOf, recordOf, watchReads, type Assignment } from '../numbering/record';
import { rewindCounter, sendNumbered } from '../numbering/recovery';
import { stillHolds } from '../numbering/request';
import { setValue, valueIn, type Slot } from '../numbering/slot';
import { slotsFor, slotsOf } from '../numbering/walk';
import type { Explicit } from '../options/options';
import type { Overrides } from '../seams/collections';
import { hasLaterHooks } from '../seams/compile';
import { saveOptionsOf } from '../seams/documents';
import { sessionFor } from '../seams/sessions';
import type { AnyDocument, Collection } from '../seams/types';
import { groupBy } from '../support/batches';
import type { Data } from '../support/data';
import { getOrCreate } from '../support/maps';
import { isBlank } from '../values/values';
import { callOf, type DriverCall } from './common/call';
import { SavedDrafts } from './drafts/saved-drafts';
import { deferSave, type SaveSender } from './gapless-save/deferred-save';
import { SaveUpdate, guardAgainstRaces, sentRoot } from './save-steps/save-update';
import { noteLaterHooks, slotsToNumber } from './save-steps/slots-to-number';
import { refuseUnseenChanges } from './save-steps/unseen-changes';

const MOST_RESENDS = 3;

/**
 * One call of `save()`, from its first hook to its last:
 *
 *     numberEarly        in the plugin's hook: draws, so that later hooks see the number
 *     numberLast         after all hooks: checks what they did, and draws what had to wait
 *     overrides          as Mongoose sends the write: guards it, or sends it in a transaction
 *     undoAfterFailure   if it failed: takes back what a caller's transaction has drawn
 */
export class Save implements WriteContext {
  session?: ClientSession;
  explicit?: Explicit;
  renumber?: WriteContext['renumber'];
  memo?: Map<object, unknown>;
  private readonly saveUpdate: SaveUpdate;
  private assignments: Assignment[] = [];
  /** The stored drafts that `when` has judged, by their sequence. */
  private readonly judged = new Map<Sequence, Slot[]>();
  /** The sequences whose own hook has dealt with all their slots. */
  private readonly settled = new Set<Sequence>();
  private slotsIn?: Map<object, Slot[]>;
  private sender?: SaveSender;
  private isSent = false;
  /** The document's own number was drawn before the application's later hooks. */
  private isDrawnEarly = false;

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
    this.saveUpdate = new SaveUpdate(owner, this);
  }

  /** In a sequence's own pre-save hook, so that later hooks see the value. */
  numberEarly(document: AnyDocument, field: string): Promise<void> | undefined {
    const { root } = this.saveUpdate;
    let sequence: Sequence | undefined;
    for (const one of sequencesOf(root.model))
      if (document === this.owner && one.path === field) sequence = one;
    const slots =
      document === this.owner ? this.ownSlots(sequence) : this.subdocumentSlots(document, field);
    this.readOptions();
    if (document === this.owner) this.noteLaterHooks();
    if (slots.some((slot) => waitsForHooks(slot, this))) return void watchReads(document, field);
    const assignedBefore = this.assignments.length;
    return this.number(slots)?.then(() => {
      // A new number may make another sequence due, so that one must be looked at again.
      if (this.assignments.length > assignedBefore) this.settled.clear();
      if (sequence) this.settled.add(sequence);
      const drawn = slots.flatMap((slot) => assignmentOf(slot) ?? []);
      this.isDrawnEarly ||= drawn.some(({ slot }) => slot.position.length === 0);
      if (drawn.some((one) => forgivesMove(one))) watchReads(document, field);
    });
  }

  /** After all pre-save hooks: refuses what they made wrong, and numbers the rest. */
  numberLast(): Promise<void> | undefined {
    this.readOptions();
    this.noteLaterHooks();
    const reads = readsOf(this.owner);
    const moved: Assignment[] = [];
    for (const assignment of this.assignments) {
      const { slot, value, number } = assignment;
      // A hook that encrypts or archives may have moved the number aside. The index needs it back.
      if (number !== undefined && isBlank(valueIn(slot))) putNumberBack(assignment);
      if (slot.sequence.readPaths.length === 0 || valueIn(slot) !== value || stillHolds(assignment))
        continue;
      const isSeen = reads?.isCopied || reads?.includes(slot);
      if (isSeen || !forgivesMove(assignment)) throw movedTooLate(slot.sequence);
      moved.push(assignment);
    }
    if (moved.length === 0) return this.number(this.unsettledSlots());
    return this.returnUnused(moved, true).then(() => {
      for (const { slot } of moved) clearNumber(slot);
      return this.number(slotsOf(this.saveUpdate.root));
    });
  }

  /** Called as Mongoose sends the write. Gives what must stand in for the collection, if anything must. */
  overrides(collection: Collection): Overrides | undefined {
    this.isSent = true;
    const { assignments, sender, saveUpdate } = this;
    if (this.owner.isNew && assignments.length === 0 && !sender) return undefined;
    const callWith = (options: Data): DriverCall => callOf(saveUpdate.root.model, collection, options);
    return (method) => {
      if (method === 'insertOne')
        return (data: Data, options: Data) => this.insert(callWith(options), data);
      if (method !== 'updateOne') return undefined;
      return (filter: Data, update: Data, options: Data) =>
        this.update(callWith(options), filter, update);
    };
  }

  private async update(sent: DriverCall, filter: Data, update: Data): Promise<unknown> {
    const { assignments, sender, saveUpdate } = this;
    // Mongoose doesn't pass all of the save's options on.
    const call = { ...sent, ...callOptionsIn(saveUpdate.root.model, this.options) };
    const drafts = SavedDrafts.among([...this.judged.values()].flat());
    await refuseUnseenChanges(call, this.owner, update);
    const slots = assignments.map(({ slot }) => slot);
    const guarded = guardAgainstRaces(filter, saveUpdate.root, slots);
    const send = (sentFilter: Data): Promise<mongo.UpdateResult> =>
      sender
        ? sender.updateOne(call, sentFilter, update)
        : call.collection.updateOne(sentFilter, saveUpdate.update(update), call.options);
    return sendNumbered(assignments, () =>
      drafts ? drafts.send(call, guarded, send) : send(guarded),
    );
  }

  /** If the index refuses a number, its counter has caught up by then. So another is drawn, and the document is sent again. */
  private async insert(call: DriverCall, data: Data): Promise<unknown> {
    const { sender, saveUpdate } = this;
    const send = (): Promise<unknown> =>
      sender ? sender.insertOne(call, data) : call.collection.insertOne(data, call.options);
    for (let resends = 0; ; resends++) {
      try {
        return await sendNumbered(this.assignments, send);
      } catch (error) {
        if (resends === MOST_RESENDS || !this.mayResend(call, error)) throw error;
      }
      // A later sequence may count by the number that was refused.
      const root = sentRoot(saveUpdate.root, data);
      const slots = this.assignments.splice(0).map(({ slot }) => ({ ...slot, root }));
      await numberSlots(slots, this, this.assignments);
      // Emptying the slot marked it, after Mongoose had taken the document for saved.
      for (const { document, sequence } of slots)
        for (const { leaf } of sequence.writtenPaths) document?.unmarkModified(leaf.join('.'));
    }
  }

  private mayResend({ model, session }: DriverCall, error: unknown): boolean {
    // Hooks don't run again, so what they made of the first number would stay.
    if (session?.inTransaction() || (this.isDrawnEarly && hasLaterHooks(model.schema)))
      return false;
    // `sendNumbered` empties a slot only if the server is known not to have stored its number.
    return slotsOf(this.saveUpdate.root).some(
      (slot) =>
        slot.sequence.definition.autoSeed &&
        isBlank(valueIn(slot)) &&
        isRefusedByOwnIndex(slot.sequence, error),
    );
  }

  /** Whether the save stored a new number without passing `overrides`. */
  wentUnseen(): boolean {
    if (this.isSent || this.owner.isNew || this.owner.isModified()) return false;
    return this.sender !== undefined || this.assignments.some(({ number }) => number !== undefined);
  }

  /** A failure on this side leaves a transaction open, so its caller could commit a gap. */
  async undoAfterFailure(error: Error): Promise<void> {
    const matchedNothing =
      ['DocumentNotFoundError', 'VersionError'].includes(error?.name) && this.owner.isModified();
    if (this.isSent && !matchedNothing) return;
    await this.returnUnused(
      this.assignments.filter(({ transaction }) => transaction),
      false,
    );
    this.assignments = [];
    this.sender = undefined;
  }

  private async returnUnused(
    unused: readonly Assignment[],
    removesIfEmpty: boolean,
  ): Promise<void> {
    for (const assignment of unused.toReversed()) {
      // If this fails, the number is a gap, or the server has aborted the transaction.
      if (await rewindCounter(assignment, removesIfEmpty).catch(() => false))
        clearNumber(assignment.slot);
    }
    this.assignments = this.assignments.filter((assignment) => !unused.includes(assignment));
  }

  /** A long document has many slots. They are not looked at twice, unless a hook may have changed them. */
  private unsettledSlots(): Slot[] {
    const { root } = this.saveUpdate;
    const slots = slotsOf(root);
    if (this.owner.isNew || hasLaterHooks(root.model.schema)) return slots;
    return slots.filter(({ sequence }) => !this.settled.has(sequence));
  }

  private noteJudged(open: readonly Slot[], resolved: readonly Slot[]): void {
    for (const { sequence } of open) this.judged.delete(sequence);
    for (const slot of resolved.filter(({ judgedOn }) => judgedOn))
      getOrCreate(this.judged, slot.sequence, () => []).push(slot);
  }

  private ownSlots(sequence: Sequence | undefined): Slot[] {
    if (!sequence) return [];
    const { root } = this.saveUpdate;
    return slotsFor(
      root,
      sequence.stage === 0 ? [sequence] : withDependencies(sequence, sequencesOf(root.model)),
    );
  }

  private subdocumentSlots(document: AnyDocument, field: string): Slot[] {
    this.slotsIn ??= groupBy(slotsOf(this.saveUpdate.root), ({ container }) => container);
    return (this.slotsIn.get(document) ?? []).filter(
      ({ sequence }) => sequence.definition.field === field,
    );
  }

  private noteLaterHooks(): void {
    if (!this.owner.isNew) noteLaterHooks(this);
  }

  /** A hook may give the document a session, or change the save's options. */
  private readOptions(): void {
    const { model } = this.saveUpdate.root;
    this.session = this.owner.$session() ?? sessionFor(model, this.options);
    const { explicit, renumber } = callOptionsIn(model, this.options);
    this.explicit = explicit;
    this.renumber = renumber;
  }

  private number(slots: readonly Slot[]): Promise<void> | undefined {
    const open: Slot[] = [];
    for (const slot of slots) if (assignmentOf(slot)?.slot.root !== this.saveUpdate.root) open.push(slot);
    return open.length === 0 ? undefined : this.numberOpen(open);
  }

  private async numberOpen(open: readonly Slot[]): Promise<void> {
    const slots = await slotsToNumber(open, this);
    if (!this.owner.isNew) this.noteJudged(open, slots);
    const deferring = deferSave(slots, this.saveUpdate, this);
    if (deferring) this.sender = await deferring;
    else await numberSlots(slots, this, this.assignments);
  }
}

function putNumberBack({ slot, value, number, target }: Assignment): void {
  setValue(slot, value);
  fillCompanions({ slot, target, isKept: false }, number);
}

function movedTooLate({ name }: Sequence): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    name,
    'a later pre-save hook changed the scope or the date after numbering. Register the plugin ' +
      "after that hook, or make the change in schema.pre('validate', …).",
  );
}
