/**
 * The notes that the plugin keeps on a Mongoose document: the numbers that it was given, its
 * current save, and what its hooks have read.
 */
import type { CounterTransaction } from '../counter/command';
import type { Counter } from '../counter/counter';
import { sequenceError } from '../errors';
import { ownerOf, stateOf } from '../seams/documents';
import type { AnyDocument } from '../seams/types';
import type { Data } from '../support/data';
import { warnOnce } from '../warnings';
import { Reads } from './reads';
import type { Slot } from './slot';
import type { Target } from './target';

/**
 * A value that numbering has put into a slot or accepted there. With it, a second save can tell
 * that value from one that the caller has set.
 */
export interface Assignment {
  readonly slot: Slot;
  readonly value: unknown;
  readonly target: Target;
  readonly counter: Counter;
  /** The number drawn. Undefined where the caller's own value was kept. */
  readonly number?: bigint;
  /** The time that stands in for the date of a document that has none. */
  readonly at: number;
  /** When the number was asked for, by `performance.now()`. */
  readonly drawnAt: number;
  /** Whether the number was sent in a write that the server is not known to have refused. */
  mayBeStored: boolean;
  /** The `_id` that the top-level document had. */
  rootId?: unknown;
  /** The transaction whose abort takes the number back. */
  transaction?: CounterTransaction;
}

/** All that the plugin remembers about one Mongoose document or subdocument. */
export interface DocumentRecord {
  /** The latest assignment of each sequence, by the sequence's path. */
  assignments?: Record<string, Assignment | undefined>;
  /**
   * The latest `save()`. `wentUnseen` says whether it stored a new number without the plugin seeing
   * the write, which `plugin/guard.ts` reports as an error.
   */
  save?: { readonly options: Data; wentUnseen(): boolean };
  /** Its pre-save hooks ran outside a `save()`, and no bulk write has taken it since. */
  awaitsBulkWrite?: boolean;
  /**
   * Whether `overwrite()` was called. It leaves the same changes as unsetting each path on purpose.
   */
  isOverwritten?: boolean;
  /**
   * The scope and date paths that were set since the last save, here or in a subdocument. Mongoose
   * doesn't mark a path that is set to the value that it has.
   */
  readPathsSet?: Map<AnyDocument, Set<string>>;
  reads?: Reads;
}

// A shared name, so that a part of this package that a test runner loads anew finds the same record.
const RECORD = Symbol.for('mongoose-nextval.record.1');

/** Gives the document's record, and creates it if there is none. */
export function recordOf(document: AnyDocument): DocumentRecord {
  const state = stateOf(document);
  // Every field is listed, so that all records have one shape, which keeps access to them fast.
  state[RECORD] ??= {
    assignments: undefined,
    save: undefined,
    awaitsBulkWrite: false,
    isOverwritten: false,
    readPathsSet: undefined,
    reads: undefined,
  };
  return state[RECORD];
}

/** Gives the record without creating one. Most documents are only read, and need none. */
function existingRecordOf(document: AnyDocument): DocumentRecord | undefined {
  return stateOf(document)?.[RECORD];
}

/** Starts to note whether the remaining pre-save hooks read this field. */
export function watchReads(document: AnyDocument, field: string): void {
  const record = recordOf(ownerOf(document));
  if (!record.reads || record.reads.isClosed) record.reads = new Reads();
  record.reads.watch(document, field);
}

export function readsOf(document: AnyDocument | undefined): Reads | undefined {
  return document && existingRecordOf(ownerOf(document))?.reads;
}

/**
 * Warns if a hook copied the document before it had its number. The write itself is right, but a
 * history plugin's copy has no number, and nothing else would say so.
 */
export function warnIfCopiedEarly(slot: Slot): void {
  const { root, sequence } = slot;
  if (!readsOf(root.document)?.wasCopiedBefore(slot)) return;
  const isInBulkSave = !root.context;
  if (!isInBulkSave && sequence.definition.gapless !== 'auto') return;
  const reason = isInBulkSave ? 'bulkSave() numbers' : "With gapless: 'auto', a save numbers";
  const fix =
    sequence.definition.gapless === false
      ? 'use doc.save()'
      : 'save in a transaction, as in sequenceOf(Model).transaction((session) => doc.save({ session }))';
  warnOnce(
    'NEXTVAL_NUMBER_PENDING',
    sequence,
    `a pre-save hook called toObject() or toJSON() before "${sequence.path}" had its number, so that copy has none. ${reason} after all hooks. ` +
      `If the copy needs the number, as a history does, ${fix}.`,
  );
}

/**
 * Throws if a hook has read the slot. Call it before the slot gets a value that hooks have not
 * seen.
 */
export function requireUnread(slot: Slot): void {
  const { root, sequence } = slot;
  if (!readsOf(root.document)?.includes(slot)) return;
  recordOf(root.document!).reads = undefined;
  throw sequenceError(
    'UNSUPPORTED',
    sequence.name,
    `a pre-save hook read "${sequence.path}" before it had its number, so nothing was written. ${adviceForEarlyRead(slot)}, or read it in schema.post('save', …).`,
  );
}

function adviceForEarlyRead({ root, sequence }: Slot): string {
  if (!root.context) return 'bulkSave() numbers after all hooks. Use doc.save()';
  if (sequence.definition.gapless === 'auto' && !root.context.session?.inTransaction()) {
    return "With gapless: 'auto', it is drawn after all hooks. Save in a transaction, as in sequenceOf(Model).transaction((session) => doc.save({ session }))";
  }
  return "It is drawn after all hooks, since one may still set what it counts by. Set the scope in schema.pre('validate', …)";
}
