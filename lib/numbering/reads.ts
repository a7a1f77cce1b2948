/**
 * Notes which numbers pre-save hooks read, where the plugin may draw them only afterwards. Such a
 * hook would store 'undefined.pdf', so the write fails instead.
 */
import type { AnyDocument } from '../seams/types';
import { getOrCreate } from '../support/maps';
import type { Slot } from './slot';

/** What the hooks of one save have read. Each sequence is known here by its `field` option. */
export class Reads {
  /** The fields that wait for a number, by the document whose schema has the plugin. */
  readonly #watched = new Map<AnyDocument, Set<string>>();
  /** The fields that a hook has read, by the document that has the value. */
  readonly #read = new Map<AnyDocument, Set<string>>();
  /** The fields that were waiting for a number when a hook copied the document. */
  readonly #copiedBefore = new Set<string>();
  #isPaused = false;
  /** The last pre-save hook has run. */
  isClosed = false;
  /** A hook has called `toObject` or `toJSON`. */
  isCopied = false;

  watch(document: AnyDocument, field: string): void {
    getOrCreate(this.#watched, document, () => new Set()).add(field);
  }

  /**
   * Notes a read of `field` in `holder`, if it is watched. The schema of `declaring` has the
   * plugin.
   */
  note(declaring: AnyDocument, holder: AnyDocument, field: string): void {
    if (this.isClosed || this.#isPaused || !this.#watched.get(declaring)?.has(field)) return;
    getOrCreate(this.#read, holder, () => new Set()).add(field);
  }

  /** Whether a hook has read the slot's field while it was watched. */
  includes({ document, sequence }: Slot): boolean {
    return this.#read.get(document!)?.has(sequence.definition.field) ?? false;
  }

  /** Whether a hook has copied the document while the slot was waiting for its number. */
  wasCopiedBefore({ sequence }: Slot): boolean {
    return this.#copiedBefore.has(sequence.definition.field);
  }

  /** Notes that a hook has called `toObject` or `toJSON`. */
  noteCopy(): void {
    if (this.#isPaused) return;
    this.isCopied = true;
    for (const fields of this.#watched.values())
      for (const field of fields) this.#copiedBefore.add(field);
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
