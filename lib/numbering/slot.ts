/**
 * A slot is the place for one sequence's number in one document or subdocument. An invoice with a
 * number and three numbered lines has four slots.
 *
 * A slot's "container" is the document or subdocument that has the field, and its "root" is the
 * top-level document. A path's "leaf" is the part of it that lies inside the container.
 */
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
  /** The context of the document's own save, which may be numbered together with others. */
  readonly context?: WriteContext;
  /**
   * Whether this object in `data` was made up from an update's path, as the line is for
   * `{ $set: { 'lines.3.text': 'a' } }`. The stored subdocument may then be of any discriminator.
   */
  readonly isSketched?: (container: object) => boolean;
  /** The async context of its save, where that shares a transaction with other callers' saves. */
  readonly caller?: AsyncResource;
  /**
   * Whether Mongoose has built the write already. A change must then not mark a path as modified.
   */
  readonly isSent?: boolean;
  /**
   * Conditions that must not hold when the save of a stored document reaches the server. For
   * example, "has a number" stops two requests from issuing the same draft.
   */
  readonly missIf?: Data[];
  /**
   * The paths inside arrays that had no number when a save read them, and that it writes. They must
   * still have none when it reaches the server.
   */
  readonly mustStayEmpty?: Segments[];
  /** The document as it is stored, once a save has read it. */
  stored?: Data;
  /** The paths that a save must not write, though Mongoose has them as modified. */
  readonly leftOut?: Set<string>;
  /** Is called with each value that numbering puts into `data`. */
  readonly onAssign?: (path: Segments, value: unknown, container: object) => void;
}

/** The place for a sequence's value in one document or subdocument. */
export type Slot = Place & (NewSlot | UnnumberedSlot | NumberedSlot);

/** A slot in a document or subdocument that is being inserted. */
interface NewSlot {
  readonly state: 'new';
}

/** A slot that is stored without a number, or whose number is to be replaced. */
interface UnnumberedSlot {
  readonly state: 'unnumbered';
  /** The stored value that a new number takes the place of. */
  readonly replaces?: unknown;
}

/** A slot that is stored with a number, which its counter must not give again. */
interface NumberedSlot {
  readonly state: 'numbered';
  /** Whether the write changes that number. */
  readonly isEdited?: boolean;
}

/** What every slot has, whatever its state. */
interface Place {
  readonly sequence: Sequence;
  readonly root: TopDocument;
  /**
   * The path from the root to the container, such as `['lines', '2']`. It is empty for the root.
   */
  readonly position: Segments;
  /** The document or subdocument that has the field, in `root.data`. */
  readonly container: object;
  /** The caller's Mongoose document or subdocument for `container`. */
  readonly document?: AnyDocument;
  /** Reads a scope path or the date, where the container may lack it or be stale. */
  readonly readValueOf?: (readPath: ReadPath) => unknown;
  /** The action, if it was decided beforehand because the document has changed since. */
  readonly action?: Action;
  /** The date to use in place of `dateField` and the clock. */
  readonly date?: Date;
  /** Conditions that must not hold when this slot's number is written. See `TopDocument.missIf`. */
  readonly missIf?: readonly Data[];
  /** The document as it will be stored, where `document` may be partial or stale. */
  readonly asStored?: unknown;
  /**
   * Gives the document as it will be stored, for a `format` function. It is used where `container`
   * has paths that only the server knows.
   */
  readonly predict?: () => object;
  /**
   * The top-level document with a save's changes, as `when` saw it. Only the slot of a stored draft
   * that is being saved has it. If the stored document differs from it after the save, at a path
   * that `when` read, another write has changed the draft and may have made it due.
   */
  readonly judgedOn?: object;
}

/**
 * `generate`: give the slot a number. `keep`: move the counter past the slot's value.
 * `clear`: drop the caller's value. `skip`: do nothing.
 */
export type Action = 'generate' | 'keep' | 'clear' | 'skip';

/** Whether the write changes a number that the slot is stored with. */
export function isEdited(slot: Slot | undefined): boolean {
  return slot?.state === 'numbered' && slot.isEdited === true;
}

/**
 * Runs work that calls the application's functions, so that they see their own request's
 * `AsyncLocalStorage`.
 */
export function asCaller<T>({ root }: Slot, work: () => T): T {
  return root.caller ? root.caller.runInAsyncScope(work) : work();
}

export function rootOf(document: AnyDocument): TopDocument {
  return { model: modelOf(document), data: document, document };
}

export function valueIn({ container, sequence }: Slot): unknown {
  return valueAt(container, sequence.leaf);
}

/** Gives the field's path from the top-level document, such as `['lines', '2', 'no']`. */
export function pathOf({ position, sequence }: Pick<Slot, 'position' | 'sequence'>): Segments {
  return [...position, ...sequence.leaf];
}

/** Gives a read path from the top-level document, for the container at this position. */
export function fullPathOf(position: Segments, { inRoot, segments }: ReadPath): Segments {
  return inRoot ? segments : [...position, ...segments];
}

/** Gives the value that a scope path or the date will be stored with. */
export function valueOfReadPath(slot: Slot, readPath: ReadPath): unknown {
  if (slot.readValueOf) return slot.readValueOf(readPath);
  const source = readPath.inRoot ? slot.root.data : slot.container;
  const value = valueAt(source, readPath.segments);
  if (isPlainObject(value)) {
    // An object counts as it is stored, and storing may drop its undefined and empty parts.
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

/**
 * Copies plain data just deeply enough that these sequences can write into the copy without
 * changing the original.
 */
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
