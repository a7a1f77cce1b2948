/**
 * Numbers a document in `save()`, and so in `create()`.
 *
 * Applications expect their later pre-save hooks to see the number, so it is drawn in the plugin's
 * own hook where that is possible. But those hooks may still change the document, so the plugin
 * looks again after the last of them. `save-steps/` has the extra work for a stored document.
 */
import type { ClientSession, mongo } from 'mongoose';
import { sequenceError, type SequenceError } from '../errors';
import { ownSequencesOf } from '../model/all-sequences';
import type { WriteContext } from '../model/context';
import { childSchemasOf } from '../model/definitions';
import { withDependencies } from '../model/order';
import { type Sequence } from '../model/sequence';
import { sequencesOf } from '../model/sequences';
import { isRefusedByOwnIndex } from '../model/unique-index';
import { fillCompanions } from '../numbering/assign';
import { assignmentOf, clearNumber } from '../numbering/assignments';
import { callOptionsIn } from '../numbering/call-options';
import { mayDrawAgain, waitsForHooks } from '../numbering/later-hooks';
import { numberSlots } from '../numbering/number';
import { readsOf, recordOf, watchReads, type Assignment } from '../numbering/record';
import { rewindCounter, sendNumbered } from '../numbering/recovery';
import { stillHolds } from '../numbering/request';
import { setValue, valueIn, type Slot } from '../numbering/slot';
import { slotsFor, slotsOf } from '../numbering/walk';
import type { Explicit } from '../options/options';
import type { Overrides } from '../seams/collections';
import { hasApplicationHooks, hasLaterHooks } from '../seams/compile';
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
import { forgetModifiedPaths, slotsToNumber } from './save-steps/slots-to-number';
import { refuseUnseenChanges } from './save-steps/unseen-changes';

/** How often an insert is sent again with a new number, after the unique index has refused one. */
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
  /**
   * The stored drafts that `when` was asked about, by their sequence. `SavedDrafts` gets them as
   * the update is sent, since another write may have changed what `when` read.
   */
  private readonly judgedDrafts = new Map<Sequence, Slot[]>();
  /** The sequences whose own hook has dealt with all their slots. */
  private readonly finishedSequences = new Set<Sequence>();
  /** The slots of subdocuments that their own hooks have dealt with. */
  private finishedSlots?: Set<Slot>;
  /** The slots of each subdocument, found once for all their hooks. */
  private slotsByContainer?: Map<object, Slot[]>;
  /** The slots of the subdocuments whose hooks are waiting to be numbered together. */
  private gathered?: { readonly slots: Slot[]; readonly numbered: Promise<void> };
  /** Sends the write in a transaction, under `gapless: 'auto'`. */
  private sender?: SaveSender;
  private isSent = false;
  /** The document's own number was drawn before the application's later hooks. */
  private isDrawnEarly = false;

  /**
   * Gives the document's current save. There is none in the hooks of `bulkSave`, which numbers all
   * its documents together.
   */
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

  /**
   * Runs in a sequence's own pre-save hook, so that later hooks see the number. Like `numberLast`,
   * it makes no promise if there is nothing to wait for.
   */
  numberEarly(document: AnyDocument, field: string): Promise<void> | undefined {
    this.readOptions();
    if (document !== this.owner) return this.numberSubdocumentEarly(document, field);
    const sequence = this.sequenceAt(field);
    const slots = this.ownSlots(sequence);
    this.forgetModifiedPaths();
    if (this.mustWaitForHooks(slots, document, field)) return undefined;
    const assignedBefore = this.assignments.length;
    return this.number(slots)?.then(() => {
      // A new number may make another sequence due, so that one must be looked at again.
      if (this.assignments.length > assignedBefore) {
        this.finishedSequences.clear();
        this.finishedSlots = undefined;
      }
      if (sequence) this.finishedSequences.add(sequence);
      const drawn = slots.flatMap((slot) => assignmentOf(slot) ?? []);
      this.isDrawnEarly ||= drawn.some(({ slot }) => slot.position.length === 0);
      if (drawn.some(mayDrawAgain)) watchReads(document, field);
    });
  }

  /**
   * Mongoose starts the hooks of all subdocuments in one turn of the event loop. Their slots are
   * gathered and numbered together, since a request for each of thousands would be slow.
   */
  private numberSubdocumentEarly(document: AnyDocument, field: string): Promise<void> | undefined {
    const slots = this.subdocumentSlots(document, field);
    if (this.mustWaitForHooks(slots, document, field)) return undefined;
    // `numberLast` still looks at it. Only a subdocument whose number may change needs a look now.
    if (!this.renumber && slots.every(isAsLoaded)) return undefined;
    this.gathered ??= { slots: [], numbered: Promise.resolve().then(() => this.numberGathered()) };
    this.gathered.slots.push(...slots);
    return this.gathered.numbered;
  }

  private async numberGathered(): Promise<void> {
    const slots = this.gathered?.slots ?? [];
    this.gathered = undefined;
    await this.number(slots);
    this.finishedSlots ??= new Set();
    for (const slot of slots) {
      // A draft may depend on the number of a sequence whose hook comes later.
      if (!slot.sequence.definition.when) this.finishedSlots.add(slot);
      const assignment = assignmentOf(slot);
      if (slot.document && assignment && mayDrawAgain(assignment))
        watchReads(slot.document, slot.sequence.definition.field);
    }
  }

  /**
   * Whether the slots get their numbers only after all pre-save hooks. If so, this also starts to
   * watch the field, so that a hook that reads it too early is noticed.
   */
  private mustWaitForHooks(slots: readonly Slot[], document: AnyDocument, field: string): boolean {
    const mustWait = slots.some((slot) => waitsForHooks(slot, this));
    if (mustWait) watchReads(document, field);
    return mustWait;
  }

  /** Runs after all pre-save hooks. It refuses what they made wrong, and numbers the rest. */
  numberLast(): Promise<void> | undefined {
    this.readOptions();
    this.forgetModifiedPaths();
    const outdated = this.checkEarlyNumbers();
    if (outdated.length === 0) return this.number(this.unfinishedSlots());
    return this.returnUnused(outdated, true).then(() => {
      for (const { slot } of outdated) clearNumber(slot);
      return this.number(slotsOf(this.saveUpdate.root));
    });
  }

  /**
   * Gives the numbers that must be drawn again, because a later hook has set their scope. For
   * example, a tenant plugin sets `org` after the number came from the counter for "no org". It
   * throws if drawing again is not safe, as when a hook has read the first number or copied the
   * document. It also puts back any drawn number that a hook has removed.
   */
  private checkEarlyNumbers(): Assignment[] {
    const reads = readsOf(this.owner);
    const outdated: Assignment[] = [];
    for (const assignment of this.assignments) {
      const { slot, value, number } = assignment;
      // A hook that encrypts or archives may have moved the number to another path. The unique
      // index is on the field, so the number must be stored there.
      if (number !== undefined && isBlank(valueIn(slot))) putNumberBack(assignment);
      if (slot.sequence.readPaths.length === 0) continue;
      if (valueIn(slot) !== value || stillHolds(assignment)) continue;
      const wasSeen = reads?.isCopied || reads?.includes(slot);
      if (wasSeen || !mayDrawAgain(assignment)) throw scopeChangedTooLate(slot.sequence);
      outdated.push(assignment);
    }
    return outdated;
  }

  /**
   * Runs as Mongoose sends the write. It gives the methods that stand in for the collection's, if
   * any must.
   */
  overrides(collection: Collection): Overrides | undefined {
    this.isSent = true;
    const { assignments, sender, saveUpdate } = this;
    if (this.owner.isNew && assignments.length === 0 && !sender) return undefined;
    const callWith = (options: Data): DriverCall =>
      callOf(saveUpdate.root.model, collection, options);
    return (method) => {
      if (method === 'insertOne')
        return (data: Data, options: Data) => this.insert(callWith(options), data);
      if (method !== 'updateOne') return undefined;
      return (filter: Data, update: Data, options: Data) =>
        this.update(callWith(options), filter, update);
    };
  }

  /**
   * Sends the update of a stored document, with the values that numbering has assigned. It misses
   * if another write has meanwhile numbered the draft, or changed what it counts by.
   */
  private async update(sent: DriverCall, filter: Data, update: Data): Promise<unknown> {
    const { assignments, sender, saveUpdate } = this;
    // Mongoose doesn't pass all of the save's options on.
    const call = { ...sent, ...callOptionsIn(saveUpdate.root.model, this.options) };
    const drafts = SavedDrafts.among([...this.judgedDrafts.values()].flat());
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

  /**
   * Sends the insert. If the unique index refuses a number, `sendNumbered` makes the counter catch
   * up with the data. Then another number is drawn, and the document is sent again.
   */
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
      // All slots are numbered again, as a later sequence may count by the number that was refused.
      // Mongoose has built `data` already, so this root puts the new values there too.
      const root = sentRoot(saveUpdate.root, data);
      const slots = this.assignments.splice(0).map(({ slot }) => ({ ...slot, root }));
      await numberSlots(slots, this, this.assignments);
      // Emptying a slot marked it as modified, after Mongoose had taken the document for saved.
      for (const { document, sequence } of slots) {
        for (const { leaf } of sequence.writtenPaths) document?.unmarkModified(leaf.join('.'));
      }
    }
  }

  /** Whether the unique index has refused a drawn number, and it is safe to insert with another. */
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

  /**
   * Whether the save needed a new number and succeeded, though its write never passed `overrides`.
   * The plugin couldn't guard such a write, so the post-save check throws.
   */
  wentUnseen(): boolean {
    if (this.isSent || this.owner.isNew || this.owner.isModified()) return false;
    return this.sender !== undefined || this.assignments.some(({ number }) => number !== undefined);
  }

  /**
   * Gives back the numbers that a failed save drew in a transaction. An error that doesn't come
   * from the server leaves the transaction open, so the caller could commit a gap.
   *
   * This applies if the write was never sent, as when a later hook throws, or if it matched
   * nothing. After any other failure the numbers may be stored, so they are not given back.
   */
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

  /**
   * Gives numbers back to their counters, the latest first, because only the last one can go back.
   * With `removesIfEmpty`, a counter that has given only that number is deleted. So a draw that
   * came before a hook set the scope leaves no counter for the missing scope.
   */
  private async returnUnused(
    unused: readonly Assignment[],
    removesIfEmpty: boolean,
  ): Promise<void> {
    for (const assignment of unused.toReversed()) {
      // If this fails, the number is a gap, or the server has aborted the transaction.
      const isReturned = await rewindCounter(assignment, removesIfEmpty).catch(() => false);
      if (isReturned) clearNumber(assignment.slot);
    }
    this.assignments = this.assignments.filter((assignment) => !unused.includes(assignment));
  }

  /**
   * Gives the slots that `numberLast` must look at. A long document has many, so they are not
   * looked at twice unless a hook may have changed them.
   */
  private unfinishedSlots(): Slot[] {
    const { root } = this.saveUpdate;
    const { schema } = root.model;
    if (this.owner.isNew || hasLaterHooks(schema)) return slotsOf(root);
    const isUnfinished = (sequence: Sequence): boolean => !this.finishedSequences.has(sequence);
    if (!ownSequencesOf(root.model).some(isUnfinished)) return [];
    // The hooks of subdocuments come first, so any hook of the application may run after theirs.
    const found = this.slotsByContainer;
    const isUnchanged = found && ![schema, ...childSchemasOf(schema)].some(hasApplicationHooks);
    const slots = isUnchanged ? [...found.values()].flat() : slotsOf(root);
    return slots.filter((slot) => isUnfinished(slot.sequence) && !this.finishedSlots?.has(slot));
  }

  /**
   * Updates `judgedDrafts` for the sequences of `remaining`, the slots that were just looked at.
   * `compared` is what `slotsToNumber` gave for them, where a stored draft has `judgedOn`.
   */
  private noteJudgedDrafts(remaining: readonly Slot[], compared: readonly Slot[]): void {
    for (const { sequence } of remaining) this.judgedDrafts.delete(sequence);
    for (const slot of compared.filter(({ judgedOn }) => judgedOn))
      getOrCreate(this.judgedDrafts, slot.sequence, () => []).push(slot);
  }

  private sequenceAt(field: string): Sequence | undefined {
    return sequencesOf(this.saveUpdate.root.model).findLast(({ path }) => path === field);
  }

  /** Gives the slot of a top-level sequence, with those of the sequences that it depends on. */
  private ownSlots(sequence: Sequence | undefined): Slot[] {
    if (!sequence) return [];
    const { root } = this.saveUpdate;
    return slotsFor(
      root,
      sequence.stage === 0 ? [sequence] : withDependencies(sequence, sequencesOf(root.model)),
    );
  }

  private subdocumentSlots(document: AnyDocument, field: string): Slot[] {
    this.slotsByContainer ??= groupBy(slotsOf(this.saveUpdate.root), ({ container }) => container);
    return (this.slotsByContainer.get(document) ?? []).filter(
      ({ sequence }) => sequence.definition.field === field,
    );
  }

  /**
   * Drops the plugin's cached list of modified paths, because a hook may have changed the document
   * since. Mongoose's own record of them stays as it is.
   */
  private forgetModifiedPaths(): void {
    if (!this.owner.isNew) forgetModifiedPaths(this);
  }

  /** Reads the session and the options anew each time, because a hook may change them. */
  private readOptions(): void {
    const { model } = this.saveUpdate.root;
    this.session = this.owner.$session() ?? sessionFor(model, this.options);
    const { explicit, renumber } = callOptionsIn(model, this.options);
    this.explicit = explicit;
    this.renumber = renumber;
  }

  /** Numbers those of the slots that this save has not numbered yet. */
  private number(slots: readonly Slot[]): Promise<void> | undefined {
    const remaining: Slot[] = [];
    for (const slot of slots)
      if (assignmentOf(slot)?.slot.root !== this.saveUpdate.root) remaining.push(slot);
    return remaining.length === 0 ? undefined : this.numberRemaining(remaining);
  }

  private async numberRemaining(remaining: readonly Slot[]): Promise<void> {
    const slots = await slotsToNumber(remaining, this);
    if (!this.owner.isNew) this.noteJudgedDrafts(remaining, slots);
    const deferring = deferSave(slots, this.saveUpdate, this);
    if (deferring) this.sender = await deferring;
    else await numberSlots(slots, this, this.assignments);
  }
}

/** Whether the slot has the number that it was loaded with, in a subdocument that nobody has changed. */
function isAsLoaded(slot: Slot): boolean {
  const { document } = slot;
  if (!document || document.isNew || isBlank(valueIn(slot)) || assignmentOf(slot)) return false;
  return document.directModifiedPaths().length === 0;
}

function putNumberBack({ slot, value, number, target }: Assignment): void {
  setValue(slot, value);
  fillCompanions({ slot, target, isKept: false }, number);
}

function scopeChangedTooLate({ name }: Sequence): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    name,
    'a later pre-save hook changed the scope or the date after numbering. Register the plugin ' +
      "after that hook, or make the change in schema.pre('validate', …).",
  );
}
