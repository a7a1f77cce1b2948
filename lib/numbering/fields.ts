import type { Input } from '../schema/inputs';
import { outputsOf, type Sequence } from '../schema/sequences';
import type { SettingsOfWrite } from '../schema/settings';
import { dataOf, isDocument, modelOf } from '../seams/documents';
import type { AnyDocument, AnyModel } from '../seams/types';
import { isPlainObject, serializable, withoutUndefined, type Data } from '../support/data';
import { deleteValueAt, setValueAt, valueAt, type Segments } from '../support/paths';

/** A top-level document on its way to the database. */
export interface RootDocument {
  readonly model: AnyModel;
  /** What will be written: a Mongoose document, or plain data. */
  readonly data: object;
  /** The caller's document, where `data` is that or was made from it. It gets the values too. */
  readonly document?: AnyDocument;
  /** For a document that is numbered together with those of other writes. */
  readonly settings?: SettingsOfWrite;
  /** Told of each value that is put into `data`. */
  readonly onAssign?: (path: Segments, value: unknown, container: object) => void;
}

/** A sequence's field in one document or subdocument. */
export interface NumberedField {
  readonly sequence: Sequence;
  readonly root: RootDocument;
  /** Leads from the root to the container, with array positions. Empty for the root itself. */
  readonly position: Segments;
  /** The document or subdocument that has the field, in `root.data`. */
  readonly container: object;
  /** The caller's Mongoose document or subdocument for `container`. */
  readonly document?: AnyDocument;
  /**
   * `new`: the container is being inserted. `draft`: it is stored without a value. `stored`: it is
   * stored with this value, which its counter must not issue.
   */
  readonly state: 'new' | 'draft' | 'stored';
  /** Reads an input where the container may not have all of them. */
  readonly readInput?: (input: Input) => unknown;
  /** Decided beforehand, where `when` would no longer see the document as it was. */
  readonly action?: 'generate' | 'keep' | 'clear' | 'skip';
  /** Mongoose has sent the write already, so a change must not mark the document. */
  readonly isSent?: boolean;
  /** The date to use in place of `dateField` and the clock. */
  readonly date?: Date;
  /** A draft is not written if it meets one of these by then. */
  readonly unless?: readonly Data[];
  /** What `when` is asked about, where not all of `document` is being saved. */
  readonly asSaved?: unknown;
}

export function rootOf(document: AnyDocument): RootDocument {
  return { model: modelOf(document), data: document, document };
}

export function valueIn({ container, sequence }: NumberedField): unknown {
  return valueAt(container, sequence.leaf);
}

/** The field from its root, with array positions. */
export function pathOf({ position, sequence }: NumberedField): Segments {
  return [...position, ...sequence.leaf];
}

export function inputIn(field: NumberedField, input: Input): unknown {
  if (field.readInput) return field.readInput(input);
  const source = input.inRoot ? field.root.data : field.container;
  const value = valueAt(source, input.segments);
  if (isPlainObject(value)) {
    // An object is a scope as it is stored, which may be without its undefined and empty parts.
    const stored = isDocument(source) ? valueAt(serializable(source), input.segments) : value;
    return field.sequence.connection.getClient()?.bsonOptions.ignoreUndefined
      ? withoutUndefined(stored)
      : stored;
  }
  // Populating a reference to a deleted document leaves null, but the id is still what is stored.
  return value ?? (isDocument(source) ? source.populated(input.segments.join('.')) : value);
}

/** Empties the field, and `numberField` and `periodField`. */
export function emptyField(field: NumberedField): void {
  for (const { leaf } of outputsOf(field.sequence)) {
    if (valueAt(field.container, leaf) !== undefined) setValue(field, undefined, leaf);
  }
}

/** Puts a value into the field, or into another path beside it, without running setters. */
export function setValue(field: NumberedField, value: unknown, leaf = field.sequence.leaf): void {
  const { container, document, root, position } = field;
  const isCopy = document && dataOf(document) !== dataOf(container);
  for (const target of isCopy ? [container, document] : [container]) {
    if (value === undefined) deleteValueAt(target, leaf);
    else setValueAt(target, leaf, value);
  }
  // Marking a new subdocument would turn its array's $push into a $set of the whole array.
  if (document === container && !field.isSent && (position.length === 0 || !document.isNew)) {
    document.markModified(leaf.join('.'));
  }
  root.onAssign?.([...position, ...leaf], value, container);
}
