import type { ClientSession } from 'mongoose';
import { TransactionNeeded } from '../counter/gapless';
import { setCounter } from '../counter/store';
import { sequenceError } from '../errors';
import { assignmentOf, clearNumber, type Assignment } from '../numbering/assignments';
import { collectFields, fieldsOf } from '../numbering/collect';
import { inputIn, type NumberedField } from '../numbering/fields';
import { numberFields } from '../numbering/number-fields';
import { dependsOn, withDependencies } from '../numbering/order';
import { stillHolds } from '../numbering/plan';
import { sendNumbered } from '../numbering/recovery';
import { resolveStored } from '../numbering/resolve-stored';
import { hasLaterSaveHooks } from '../schema/later-plugins';
import { sequencesOf } from '../schema/sequences';
import type { Overrides } from '../seams/collections';
import { modelOf, saveOptionsOf } from '../seams/documents';
import { sessionFor } from '../seams/sessions';
import type { AnyDocument, Collection, Untyped } from '../seams/types';
import type { Definition } from '../sequence/options';
import { groupBy } from '../support/batches';
import type { Data } from '../support/data';
import { hiddenField } from '../support/hidden-field';
import { callOf } from './call';
import { DeferredSave } from './deferred-save';
import { Edit, guardDrafts } from './edit';

const saves = hiddenField<AnyDocument, Save>();

/** One call of `save()`, from its first hook to its last. */
export class Save {
  readonly #edit: Edit;
  readonly #assigned = new Map<Assignment, NumberedField>();
  #fieldsByContainer?: Map<object, NumberedField[]>;
  #deferred?: DeferredSave;
  #isSent = false;

  /** Undefined in the hooks of `bulkSave`, which numbers all its documents together. */
  static of(owner: AnyDocument): Save | undefined {
    const options = saveOptionsOf(owner);
    if (options && saves.get(owner)?.options !== options)
      saves.set(owner, new Save(owner, options));
    return options && saves.get(owner);
  }

  private constructor(
    private readonly owner: AnyDocument,
    private readonly options: Data,
  ) {
    this.#edit = new Edit(owner);
  }

  /** In a sequence's own pre-save hook, so that later hooks see the value. */
  numberEarly(document: AnyDocument, definition: Definition): Promise<void> | undefined {
    const { root } = this.#edit;
    const all = sequencesOf(root.model);
    if (document === this.owner) {
      const own = all.filter(({ path }) => path === definition.field);
      const fields = fieldsOf(root, withDependencies(own, all));
      return fields.some((field) => isAutomatic(field) || mayGetScopeLater(field))
        ? undefined
        : this.#number(fields);
    }
    this.#fieldsByContainer ??= groupBy(collectFields(root), ({ container }) => container);
    const fields = (this.#fieldsByContainer.get(document) ?? []).filter(
      ({ sequence }) => sequence.definition === definition,
    );
    // A subdocument's hooks run before its owner's, so a number of the owner's isn't there yet.
    const mustWait = (field: NumberedField): boolean =>
      isAutomatic(field) ||
      mayGetScopeLater(field) ||
      all.some((other) => other.containers.length === 0 && dependsOn(field.sequence, other));
    return fields.some(mustWait) ? undefined : this.#number(fields);
  }

  /** After all pre-save hooks: refuses what they made wrong, and numbers the rest. */
  numberLast(): Promise<void> | undefined {
    for (const [assignment, field] of this.#assigned) {
      if (assignmentOf(field) !== assignment || stillHolds(field, assignment)) continue;
      throw sequenceError(
        'UNSUPPORTED',
        field.sequence.name,
        'a later pre-save hook changed the scope or the date after numbering. Register the plugin ' +
          "after that hook, or make the change in a pre('validate') hook.",
      );
    }
    return this.#number(collectFields(this.#edit.root));
  }

  /** What stands in for the collection when Mongoose sends the write. */
  overrides(collection: Collection): Overrides | undefined {
    this.#isSent = true;
    if (!this.#edit.hasChanges && this.#assigned.size === 0 && !this.#deferred) return undefined;
    const assignments = new Map(
      [...this.#assigned].map(([assignment, field]) => [field, assignment]),
    );
    const [deferred, model] = [this.#deferred, this.#edit.root.model];
    const writes: Untyped = {
      insertOne: (data: Data, options: Data) =>
        deferred?.insertOne(callOf(model, collection, options), data) ??
        collection.insertOne(data, options),
      updateOne: (filter: Data, update: Data, options: Data) =>
        deferred?.updateOne(
          callOf(model, collection, options),
          filter,
          update,
          assignments.keys(),
        ) ??
        collection.updateOne(
          guardDrafts(filter, assignments.keys()),
          this.#edit.update(update),
          options,
        ),
    };
    return (method) =>
      Object.hasOwn(writes, method)
        ? (...args) => sendNumbered(assignments, () => writes[method](...args))
        : undefined;
  }

  /** Whether the document's last save stored a new number without passing `overrides`. */
  static wentUnseen(owner: AnyDocument): boolean {
    const save = saves.get(owner);
    if (!save || save.#isSent || owner.isNew || owner.isModified()) return false;
    return (
      save.#deferred !== undefined ||
      [...save.#assigned.keys()].some(({ number }) => number !== undefined)
    );
  }

  /** A failure on this side leaves a transaction open, so its caller could commit a gap. */
  async returnToCounters(error: Error): Promise<void> {
    const matchedNothing =
      ['DocumentNotFoundError', 'VersionError'].includes(error?.name) && this.owner.isModified();
    if (this.#isSent && !matchedNothing) return;
    for (const [{ attempt, counter, number }, field] of [...this.#assigned].reverse()) {
      if (!attempt || number === undefined) continue;
      const undo = (session: ClientSession): Promise<boolean> =>
        setCounter(counter, number - counter.source.steps.step, session, number);
      // If this fails, the server has aborted the transaction, and the first error is the one to show.
      if (await attempt.run(counter.source.name, undo).catch(() => false)) clearNumber(field);
    }
    this.#assigned.clear();
    this.#deferred = undefined;
  }

  #number(fields: readonly NumberedField[]): Promise<void> | undefined {
    const open = fields.filter((field) => !this.#assigned.has(assignmentOf(field)!));
    if (open.length === 0) return undefined;
    const session = this.owner.$session() ?? sessionFor(modelOf(this.owner), this.options);
    return resolveStored(open, session).then(async (resolved) => {
      try {
        for (const [field, assignment] of await numberFields(resolved, { session }))
          this.#assigned.set(assignment, field);
      } catch (error) {
        if (!(error instanceof TransactionNeeded)) throw error;
        this.#deferred = await DeferredSave.prepare(
          error.sequence,
          resolved,
          this.#edit,
          this.owner,
        );
      }
    });
  }
}

/** The hooks of global plugins always come after ours, and tenant plugins set the scope in one. */
function mayGetScopeLater(field: NumberedField): boolean {
  const { scope, model } = field.sequence;
  return (
    scope.some((input) => (inputIn(field, input) ?? null) === null) && hasLaterSaveHooks(model)
  );
}

/** Its number may be drawn again if the transaction is retried, so no pre hook may see it. */
function isAutomatic({ sequence }: NumberedField): boolean {
  return sequence.definition.gapless === 'auto';
}
