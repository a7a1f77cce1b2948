/**
 * Notes which numbers pre-save hooks read, where the plugin may draw them only afterwards. Such a
 * hook would store 'undefined.pdf', so the write fails instead.
 */
import { sequenceError } from '../errors';
import { ownerOf } from '../seams/documents';
import type { AnyDocument } from '../seams/types';
import { getOrCreate } from '../support/batches';
import { existingRecordOf, recordOf } from './record';
import type { Slot } from './slot';

/** For one save of a top-level document. A sequence is named by its `field` option. */
export class Reads {
  /** By the document whose schema has the plugin. */
  readonly #watched = new Map<AnyDocument, Set<string>>();
  /** By the document that has the value. */
  readonly #read = new Map<AnyDocument, Set<string>>();
  #isPaused = false;
  /** The last pre-save hook has run. */
  isClosed = false;
  /** A hook has called `toObject` or `toJSON`. */
  isCopied = false;

  /** From the plugin's hook on. */
  static watch(document: AnyDocument, field: string): void {
    const record = recordOf(ownerOf(document));
    if (!record.reads || record.reads.isClosed) record.reads = new Reads();
    getOrCreate(record.reads.#watched, document, () => new Set()).add(field);
  }

  static of(document: AnyDocument | undefined): Reads | undefined {
    return document && existingRecordOf(ownerOf(document))?.reads;
  }

  note(declaring: AnyDocument, holder: AnyDocument, field: string): void {
    if (this.isClosed || this.#isPaused || !this.#watched.get(declaring)?.has(field)) return;
    getOrCreate(this.#read, holder, () => new Set()).add(field);
  }

  includes({ document, sequence }: Slot): boolean {
    return this.#read.get(document!)?.has(sequence.definition.field) ?? false;
  }

  /** Runs `work`, whose reads don't count. */
  exempt<T>(work: () => T): T {
    const wasPaused = this.#isPaused;
    this.#isPaused = true;
    try {
      return work();
    } finally {
      this.#isPaused = wasPaused;
    }
  }
}

/** Called before the slot gets another value than hooks have seen. */
export function requireUnread(slot: Slot): void {
  const { root, sequence } = slot;
  if (!Reads.of(root.document)?.includes(slot)) return;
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
