import type { AsyncResource } from 'node:async_hooks';
import type { WriteContext } from '../model/context';
import type { ReadPath, Sequence } from '../model/sequence';
import { isDocument, modelOf } from '../seams/documents';
import type { AnyDocument, AnyModel } from '../seams/types';
import {
  copyTree,
  isPlainObject,
  serializable,
  withoutUndefined,
  type Data,
} from '../support/data';
import { putValueAt, valueAt, type Segments } from '../support/paths';

/** A top-level document on its way to the database. */
export interface TopDocument {
  readonly model: AnyModel;
  /** What will be written: a Mongoose document, or plain data. */
  readonly data: object;
  /** The caller's document, where `data` is that or was made from it. It gets the values too. */
  readonly document?: AnyDocument;
  /** That of the document's own save, which may be numbered together with others. */
  readonly context?: WriteContext;
  /** Whether this part of `data` has only what an update names, so that it may be of any discriminator. */
  readonly isSketched?: (container: object) => boolean;
  /** The async context of its save, where that shares a transaction with other callers' saves. */
  readonly caller?: AsyncResource;
  /** Mongoose has built the write already, so a change must not mark the document. */
  readonly isSent?: boolean;
  /** The save of a stored document writes nothing if that meets one of these by then. */
  readonly missIf?: Data[];
  /** For such a save: the document as it is stored, once that has been read. */
  stored?: Data;
  /** The paths that such a save must not write, though Mongoose has them as modified. */
  readonly leftOut?: Set<string>;
  /** Told of each value that is put into `data`. */
  readonly onAssign?: (path: Segments, value: unknown, container: object) => void;
}

/** The place for a sequence's value in one document or subdocument. */
export type Slot = Place & (NewSlot | UnnumberedSlot | NumberedSlot);

/** Its container is being inserted. */
interface NewSlot {
  readonly state: 'new';
}

/** Its container is stored, and has no value or is to get another. */
interface UnnumberedSlot {
  readonly state: 'unnumbered';
  /** The stored value that a new number takes the place of. */
  readonly replaces?: unknown;
}

/** Its container is stored with a value, which its counter must not issue. */
interface NumberedSlot {
  readonly state: 'numbered';
  /** The write changes that value. */
  readonly isEdited?: boolean;
}

interface Place {
  readonly sequence: Sequence;
  readonly root: TopDocument;
  /** Leads from the root to the container, with array positions. Empty for the root itself. */
  readonly position: Segments;
  /** The document or subdocument that has the field, in `root.data`. */
  readonly container: object;
  /** The caller's Mongoose document or subdocument for `container`. */
  readonly document?: AnyDocument;
  /** Reads an input where the container may not have all of them. */
  readonly readValueOf?: (readPath: ReadPath) => unknown;
  /** Decided beforehand, where the document would no longer look as it did. */
  readonly action?: Action;
  /** The date to use in place of `dateField` and the clock. */
  readonly date?: Date;
  /** A stored document is not written if it meets one of these by then. */
  readonly missIf?: readonly Data[];
  /** The document as it will be stored, where `document` may be partial or stale. */
  readonly asStored?: unknown;
  /** Gives the same for a `format` function, where `container` has paths that only the server knows. */
  readonly predict?: () => object;
  /** For a draft that is being saved: the top-level document with the save's changes, as `when` has seen it. */
  readonly judgedOn?: object;
}

/**
 * `generate`: give the slot a number. `keep`: move the counter past the slot's value.
 * `clear`: drop the caller's value. `skip`: do nothing.
 */
export type Action = 'generate' | 'keep' | 'clear' | 'skip';

export function isEdited(slot: Slot | undefined): boolean {
  return slot?.state === 'numbered' && slot.isEdited === true;
}

/** Runs work that calls the application's functions, so that they see their own request's `AsyncLocalStorage`. */
export function asCaller<T>({ root }: Slot, work: () => T): T {
  return root.caller ? root.caller.runInAsyncScope(work) : work();
}

export function rootOf(document: AnyDocument): TopDocument {
  return { model: modelOf(document), data: document, document };
}

export function valueIn({ container, sequence }: Slot): unknown {
  return valueAt(container, sequence.leaf);
}

/** The field from its root, with array positions. */
export function pathOf({ position, sequence }: Slot): Segments {
  return [...position, ...sequence.leaf];
}

/** A scope path or the date from the root, for the container at this position. */
export function fullPathOf(position: Segments, { inRoot, segments }: ReadPath): Segments {
  return inRoot ? segments : [...position, ...segments];
}

export function valueOfReadPath(slot: Slot, readPath: ReadPath): unknown {
  if (slot.readValueOf) return slot.readValueOf(readPath);
  const source = readPath.inRoot ? slot.root.data : slot.container;
  const value = valueAt(source, readPath.segments);
  if (isPlainObject(value)) {
    // An object is a scope as it is stored, which may be without its undefined and empty parts.
    const stored = isDocument(source) ? valueAt(serializable(source), readPath.segments) : value;
    return slot.sequence.connection.getClient()?.bsonOptions.ignoreUndefined
      ? withoutUndefined(stored)
      : stored;
  }
  if (value != null || !isDocument(source)) return value;
  // Populating a reference to a deleted document leaves null, but the id is still what is stored.
  return source.populated(readPath.segments.join('.')) ?? value;
}

/** Empties the field, and `numberField` and `periodField`. */
export function emptySlot(slot: Slot): void {
  for (const { leaf } of slot.sequence.writtenPaths) {
    if (valueAt(slot.container, leaf) !== undefined) setValue(slot, undefined, leaf);
  }
}

/** Puts a value into the field, or into another path beside it, without running setters. */
export function setValue(slot: Slot, value: unknown, leaf = slot.sequence.leaf): void {
  const { container, document, root, position } = slot;
  putValueAt(container, leaf, value);
  if (document && document !== container) putValueAt(document, leaf, value);
  // Marking a new subdocument would turn its array's $push into a $set of the whole array.
  if (document === container && !root.isSent && (position.length === 0 || !document.isNew)) {
    document.markModified(leaf.join('.'));
  }
  root.onAssign?.(position.length === 0 ? leaf : [...position, ...leaf], value, container);
}

/** Copies plain data as far as these sequences may write into it. */
export function copyToNumber(data: Data, sequences: Iterable<Sequence>): Data {
  const copy = { ...data };
  for (const { writtenPaths, scope } of sequences) {
    for (const { path } of scope.length === 0 ? writtenPaths : [...writtenPaths, ...scope]) {
      const top = path.includes('.') && path.split('.')[0];
      if (top && top in copy && copy[top] === data[top]) copy[top] = copyTree(data[top]);
    }
  }
  return copy;
}
