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

/** What a counter did for one slot, so that a second save tells this from a value of the caller's. */
export interface Assignment {
  readonly slot: Slot;
  readonly value: unknown;
  readonly target: Target;
  readonly counter: Counter;
  /** The number drawn. Undefined where the caller's own value was kept. */
  readonly number?: bigint;
  /** The clock, for a document without a date. */
  readonly at: number;
  /** When the number was asked for, by `performance.now()`. */
  readonly drawnAt: number;
  /** It was sent, and the server is not known to have refused it. */
  mayBeStored: boolean;
  /** The `_id` that the top-level document had. */
  rootId?: unknown;
  /** The transaction whose abort takes the number back. */
  transaction?: CounterTransaction;
}

/** All that the plugin remembers about one Mongoose document or subdocument. */
export interface DocumentRecord {
  /** By the path of the sequence. */
  assignments?: Record<string, Assignment | undefined>;
  /** The latest `save()`. */
  save?: { readonly options: Data; wentUnseen(): boolean };
  /** Its pre-save hooks ran outside a `save()`, and no bulk write has taken it since. */
  awaitsBulkWrite?: boolean;
  /** `overwrite()` leaves the same changes as unsetting each path on purpose. */
  isOverwritten?: boolean;
  /** The scope and date paths that were set since the last save, here or in a subdocument. An equal value modifies nothing. */
  readPathsSet?: Map<AnyDocument, Set<string>>;
  reads?: Reads;
}

// A shared name, so that a part of this package that a test runner loads anew finds the same record.
const RECORD = Symbol.for('mongoose-nextval.record.1');

export function recordOf(document: AnyDocument): DocumentRecord {
  return (stateOf(document)[RECORD] ??= {
    assignments: undefined,
    save: undefined,
    awaitsBulkWrite: false,
    isOverwritten: false,
    inputsSet: undefined,
    reads: undefined,
  });
}

/** Most documents are only read, and get none. */
function existingRecordOf(document: AnyDocument): DocumentRecord | undefined {
  return stateOf(document)?.[RECORD];
}

/** From the plugin's hook on. */
export function watchReads(document: AnyDocument, field: string): void {
  const record = recordOf(ownerOf(document));
  if (!record.reads || record.reads.isClosed) record.reads = new Reads();
  record.reads.watch(document, field);
}

export function readsOf(document: AnyDocument | undefined): Reads | undefined {
  return document && existingRecordOf(ownerOf(document))?.reads;
}

/** A history plugin's copy would have no number, and nothing else would say so. The write itself is right. */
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

/** Called before the slot gets another value than hooks have seen. */
export function requireUnread(slot: Slot): void {
  const { root, sequence } = slot;
  if (!readsOf(root.document)?.includes(slot)) return;
  recordOf(root.document!).reads = undefined;
  const fix = !root.context
    ? 'bulkSave() numbers after all hooks. Use doc.save()'
    : sequence.definition.gapless === 'auto' && !root.context.session?.inTransaction()
      ? "With gapless: 'auto', it is drawn after all hooks. Save in a transaction, as in sequenceOf(Model).transaction((session) => doc.save({ session }))"
      : "It is drawn after all hooks, since one may still set what it counts by. Set the scope in schema.pre('validate', …)";
  throw sequenceError(
    'UNSUPPORTED',
    sequence.name,
    `a pre-save hook read "${sequence.path}" before it had its number, so nothing was written. ${fix}, or read it in schema.post('save', …).`,
  );
}
