/**
 * Tells which paths the save of a stored document will write.
 *
 * Mongoose's `isModified` can't say. After `lines.push(line)` it reports the whole array, though
 * the update only adds one item. After `lines = […]` the update replaces every line, and its
 * number.
 */
import type { ReadPath } from '../../model/sequence';
import { recordOf } from '../../numbering/record';
import { pathOf, type Slot } from '../../numbering/slot';
import {
  appendedTo,
  isSavedByOperator,
  loadedIndexesOf,
  savedPathsOf,
} from '../../seams/documents';
import type { AnyDocument } from '../../seams/types';
import { getOrCreate } from '../../support/maps';
import { ancestorsOf, valueAt, type Segments } from '../../support/paths';

/** How a save writes a document or subdocument. */
type WriteMode =
  /** It is part of a value that the save sets, so the paths that it lacks are dropped. */
  | 'set whole'
  /** It is in an item that the save adds to a stored array. */
  | 'added'
  /** Only its modified paths are written. */
  | 'by paths';

/**
 * The paths that a save writes. A document may have thousands of subdocuments, so answers are
 * remembered. Make a new instance once hooks may have changed the document.
 */
export class ModifiedPaths {
  /**
   * The modified paths of each document. `isDirectModified` takes exponential time in the depth of
   * a recursive schema.
   */
  readonly #modified = new Map<AnyDocument, ReadonlySet<string>>();
  /** How each document or subdocument is written. */
  readonly #writeModes = new Map<object, WriteMode>();
  /** The items that the save adds to each array. */
  readonly #appended = new Map<unknown, Set<unknown>>();
  /** For each array that the save adds to, the index at which each item was loaded. */
  readonly #loadedIndexes = new Map<unknown, (number | undefined)[]>();
  /** For a document's modified paths, such as 'lines.0.text', the paths around them. */
  readonly #aroundModified = new Map<ReadonlySet<string>, Set<string>>();

  /** Whether the save writes the field, or the companion path `leaf`, by any means. */
  writes(slot: Slot, leaf = slot.sequence.leaf): boolean {
    return this.rewritesContainer(slot) || Boolean(slot.document?.isNew) || this.sets(slot, leaf);
  }

  /** Whether the slot's own document or subdocument has this path marked for writing. */
  sets(slot: Slot, leaf: Segments): boolean {
    return this.#writes(slot, leaf, false);
  }

  /** Whether an object around the field is written whole, which drops a value that it lacks. */
  rewritesAround(slot: Slot): boolean {
    const { leaf } = slot.sequence;
    return this.rewritesContainer(slot) || (leaf.length > 1 && this.sets(slot, leaf.slice(0, -1)));
  }

  /** Whether the slot's document or subdocument, or an array around it, is written whole. */
  rewritesContainer(slot: Slot): boolean {
    const { document } = slot.root;
    if (document && recordOf(document).isOverwritten) return true;
    return this.#writeModeOf(slot) !== 'by paths';
  }

  /**
   * Gives the position at which the slot's subdocument was loaded. A push with `$position` may have
   * moved it since. After any other change of an array around it, this gives undefined.
   */
  loadedPositionOf({ root, position }: Slot): Segments | undefined {
    const modified = this.#modifiedIn(root.document!);
    const loaded = [...position];
    for (let depth = 1; depth <= position.length; depth++) {
      const path = position.slice(0, depth);
      if (!modified.has(path.join('.'))) continue;
      const array = valueAt(root.data, path);
      if (!this.#hasAddedItems(array)) return undefined;
      const indexes = getOrCreate(this.#loadedIndexes, array, () => loadedIndexesOf(array));
      loaded[depth] = String(indexes[Number(position[depth])]);
    }
    return loaded;
  }

  /**
   * Whether the slot is in an item that the save adds to a stored array. `isNew` can't say, because
   * the item may have been loaded with another document, as in `a.lines.push(b.lines[0])`.
   */
  pushes(slot: Slot): boolean {
    return this.#writeModeOf(slot) === 'added';
  }

  /**
   * Whether the slot is in an array that the save changes with an operator such as `$push` or
   * `$pull`. If a loaded item is edited too, Mongoose writes the whole array instead.
   */
  usesOperatorAround({ root, position }: Slot): boolean {
    const modified = this.#modifiedIn(root.document!);
    const outermost = ancestorsOf(position.join('.')).find((path) => modified.has(path));
    if (outermost === undefined || this.#hasModifiedInside(outermost, modified)) return false;
    return isSavedByOperator(valueAt(root.data, outermost.split('.')));
  }

  /** Whether the caller has set this scope path or date, even to the value that it had. */
  givesReadPath(slot: Slot, readPath: ReadPath): boolean {
    const owner = slot.root.document!;
    const set = recordOf(owner).readPathsSet?.get(readPath.inRoot ? owner : slot.document!);
    return set?.has(readPath.segments.join('.')) || this.writesReadPath(slot, readPath);
  }

  /** Whether the save writes this scope path or date. */
  writesReadPath(slot: Slot, { inRoot, segments }: ReadPath): boolean {
    if (inRoot) return this.#writes(slot, segments, true);
    if (!slot.document || slot.document.isNew) return true;
    return this.#writeModeOf(slot) === 'set whole' || this.sets(slot, segments);
  }

  /** Whether the save includes the slot. `pathsToSave` may leave a subdocument out. */
  reaches(slot: Slot): boolean {
    const saved = slot.root.document && savedPathsOf(slot.root.document);
    if (!saved || slot.position.length === 0) return true;
    const container = `${slot.position.join('.')}.`;
    return isSaved(saved, pathOf(slot)) || saved.some((path) => path.startsWith(container));
  }

  isAnyModified(document: AnyDocument): boolean {
    return this.#modifiedIn(document).size > 0;
  }

  #modifiedIn(document: AnyDocument): ReadonlySet<string> {
    return getOrCreate(this.#modified, document, () => {
      const paths = document.directModifiedPaths();
      return paths.length > 0 ? new Set(paths) : NO_PATHS;
    });
  }

  #writeModeOf(slot: Slot): WriteMode {
    return getOrCreate(this.#writeModes, slot.container, () => {
      if (this.#isInAddedItem(slot)) return 'added';
      return this.#writes(slot, slot.position, true) ? 'set whole' : 'by paths';
    });
  }

  #isInAddedItem({ root, position, container }: Slot): boolean {
    let around: unknown = root.data;
    for (let depth = 0; depth < position.length; depth++) {
      const isLast = depth === position.length - 1;
      const inner = isLast ? container : valueAt(around, [position[depth]]);
      if (Array.isArray(around) && this.#addedTo(around).has(inner)) return true;
      around = inner;
    }
    return false;
  }

  #addedTo(array: unknown): Set<unknown> {
    return getOrCreate(this.#appended, array, () => new Set(appendedTo(array)));
  }

  /**
   * Whether the path, or one around it, is modified or has a default that Mongoose will store. The
   * path starts at the top-level document if `inRoot`, and otherwise at the slot's subdocument.
   */
  #writes({ root, document, position }: Slot, path: Segments, inRoot: boolean): boolean {
    const source = inRoot ? root.document : document;
    const saved = root.document && savedPathsOf(root.document);
    if (!source || (saved && !isSaved(saved, inRoot ? path : [...position, ...path]))) return false;
    const modified = this.#modifiedIn(source);
    let prefix = '';
    for (const [depth, segment] of path.entries()) {
      prefix = depth === 0 ? segment : `${prefix}.${segment}`;
      if (!modified.has(prefix)) {
        if (source.$isDefault(prefix)) return true;
        continue;
      }
      // A push marks the whole array, but leaves the subdocuments that were loaded as they are.
      if (document?.isNew) return true;
      const value = valueAt(source, path.slice(0, depth + 1));
      if (!this.#isOnlyAppendedTo(value, prefix, modified)) return true;
    }
    return false;
  }

  /** If a loaded item is edited too, Mongoose writes the whole array instead of adding to it. */
  #isOnlyAppendedTo(value: unknown, path: string, modified: ReadonlySet<string>): boolean {
    return this.#hasAddedItems(value) && !this.#hasModifiedInside(path, modified);
  }

  #hasAddedItems(value: unknown): value is unknown[] {
    return Array.isArray(value) && this.#addedTo(value).size > 0;
  }

  #hasModifiedInside(path: string, modified: ReadonlySet<string>): boolean {
    const pathsAround = (): Set<string> => new Set([...modified].flatMap(ancestorsOf));
    return getOrCreate(this.#aroundModified, modified, pathsAround).has(path);
  }
}

/** Whether the path is one of `pathsToSave`, or lies inside one. */
export function isSaved(pathsToSave: readonly string[], path: Segments): boolean {
  return pathsToSave.some((saved) => `${path.join('.')}.`.startsWith(`${saved}.`));
}

/** Most subdocuments of a long document are not modified, and share this. */
const NO_PATHS: ReadonlySet<string> = new Set();
