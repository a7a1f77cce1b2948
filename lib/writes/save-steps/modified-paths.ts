import type { ReadPath } from '../../model/sequence';
import { recordOf } from '../../numbering/record';
import { pathOf, type Slot } from '../../numbering/slot';
import { appendedTo, savedPathsOf } from '../../seams/documents';
import type { AnyDocument } from '../../seams/types';
import { getOrCreate } from '../../support/maps';
import { valueAt, type Segments } from '../../support/paths';

/** How a save writes a document or subdocument: as part of a value that it sets, as an item that it adds, or path by path. */
type Way = 'set whole' | 'added' | 'by paths';

/** Which paths saving a stored document writes. A document may have thousands of subdocuments, so answers are kept. */
export class ModifiedPaths {
  // `isDirectModified` takes exponential time in the depth of a recursive schema.
  readonly #modified = new Map<AnyDocument, Set<string>>();
  /** By the document or subdocument. */
  readonly #ways = new Map<object, Way>();
  /** By the array. */
  readonly #appended = new Map<unknown, Set<unknown>>();

  /** Whether this path beside the field, or an object around it, is written. */
  writes(slot: Slot, leaf = slot.sequence.leaf): boolean {
    return this.rewritesContainer(slot) || Boolean(slot.document?.isNew) || this.sets(slot, leaf);
  }

  /** Whether a path of the slot's own document or subdocument is written. */
  sets(slot: Slot, leaf: Segments): boolean {
    return this.#writes(slot, leaf, false);
  }

  /** Whether an object around the field is written whole, which drops a value that it lacks. */
  rewritesAround(slot: Slot): boolean {
    const { leaf } = slot.sequence;
    return this.rewritesContainer(slot) || (leaf.length > 1 && this.sets(slot, leaf.slice(0, -1)));
  }

  /** The same, for the slot's document or subdocument, or an array around it. */
  rewritesContainer(slot: Slot): boolean {
    const { document } = slot.root;
    if (document && recordOf(document).isOverwritten) return true;
    return this.#wayOf(slot) !== 'by paths';
  }

  /** Whether the slot is in an item that is added to a stored array. The item may be another document's. */
  pushes(slot: Slot): boolean {
    return this.#wayOf(slot) === 'added';
  }

  /** Also where the caller has set the value that it had. */
  givesReadPath(slot: Slot, readPath: ReadPath): boolean {
    const owner = slot.root.document!;
    const set = recordOf(owner).readPathsSet?.get(readPath.inRoot ? owner : slot.document!);
    return set?.has(readPath.segments.join('.')) || this.writesReadPath(slot, readPath);
  }

  writesReadPath(slot: Slot, { inRoot, segments }: ReadPath): boolean {
    if (inRoot) return this.#writes(slot, segments, true);
    if (!slot.document || slot.document.isNew) return true;
    return this.#wayOf(slot) === 'set whole' || this.sets(slot, segments);
  }

  /** False for a subdocument that `pathsToSave` leaves out. */
  reaches(slot: Slot): boolean {
    const saved = slot.root.document && savedPathsOf(slot.root.document);
    if (!saved || slot.position.length === 0) return true;
    const container = `${slot.position.join('.')}.`;
    return isSaved(saved, pathOf(slot)) || saved.some((path) => path.startsWith(container));
  }

  isAnyModified(document: AnyDocument): boolean {
    return this.#modifiedIn(document).size > 0;
  }

  #modifiedIn(document: AnyDocument): Set<string> {
    return getOrCreate(this.#modified, document, () => new Set(document.directModifiedPaths()));
  }

  #wayOf(slot: Slot): Way {
    return getOrCreate(this.#ways, slot.container, () => {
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
      if (document?.isNew || !this.#isOnlyAppendedTo(valueAt(source, path.slice(0, depth + 1))))
        return true;
    }
    return false;
  }

  #isOnlyAppendedTo(value: unknown): boolean {
    return Array.isArray(value) && this.#addedTo(value).size > 0;
  }
}

export function isSaved(saved: readonly string[], path: Segments): boolean {
  return saved.some((one) => `${path.join('.')}.`.startsWith(`${one}.`));
}
