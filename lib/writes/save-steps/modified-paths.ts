import type { Input } from '../../model/sequence';
import { recordOf } from '../../numbering/record';
import { pathOf, type Slot } from '../../numbering/slot';
import { appendedTo, isOnlyAppendedTo, savedPathsOf } from '../../seams/documents';
import type { AnyDocument } from '../../seams/types';
import { getOrCreate } from '../../support/maps';
import { valueAt, type Segments } from '../../support/paths';

/** Which paths saving a stored document writes. */
export class Changes {
  // `isDirectModified` takes exponential time in the depth of a recursive schema.
  readonly #modified = new Map<AnyDocument, Set<string>>();

  readonly #appended = new Map<unknown, Set<unknown>>();

  /** Whether this path beside the field, or an object around it, is written. */
  writes(slot: Slot, leaf = slot.sequence.leaf): boolean {
    return this.sets(slot, leaf) || this.rewritesContainer(slot) || Boolean(slot.document?.isNew);
  }

  /** Whether a path of the slot's own document or subdocument is written. */
  sets(slot: Slot, leaf: Segments): boolean {
    return this.#writes(slot, leaf, false);
  }

  /** Whether an object around the field is written whole, which drops a value that it lacks. */
  rewritesAround(slot: Slot): boolean {
    return (
      this.rewritesContainer(slot) || this.#writes(slot, slot.sequence.leaf.slice(0, -1), false)
    );
  }

  /** The same, for the slot's document or subdocument, or an array around it. */
  rewritesContainer(slot: Slot): boolean {
    const { root, position } = slot;
    if (root.document && recordOf(root.document).isOverwritten) return true;
    return this.#writes(slot, position, true) || this.pushes(slot);
  }

  /** Whether the slot is in an item that is added to a stored array. The item may be another document's. */
  pushes({ root, position }: Slot): boolean {
    return position.some((_, depth) => {
      const around = valueAt(root.data, position.slice(0, depth));
      if (!Array.isArray(around)) return false;
      const items = getOrCreate(this.#appended, around, () => new Set(appendedTo(around)));
      return items.has(valueAt(around, [position[depth]]));
    });
  }

  /** Also where the caller has set the value that it had. */
  givesInput(slot: Slot, input: Input): boolean {
    const owner = slot.root.document!;
    const set = recordOf(owner).inputsSet?.get(input.inRoot ? owner : slot.document!);
    return set?.has(input.segments.join('.')) || this.writesInput(slot, input);
  }

  writesInput(slot: Slot, { inRoot, segments }: Input): boolean {
    if (inRoot) return this.#writes(slot, segments, true);
    return (
      !slot.document ||
      slot.document.isNew ||
      this.#writes(slot, segments, false) ||
      this.#writes(slot, slot.position, true)
    );
  }

  /** False for a subdocument that `pathsToSave` leaves out. */
  reaches(slot: Slot): boolean {
    const saved = slot.root.document && savedPathsOf(slot.root.document);
    const container = `${slot.position.join('.')}.`;
    return (
      !saved ||
      slot.position.length === 0 ||
      isSaved(saved, pathOf(slot)) ||
      saved.some((path) => path.startsWith(container))
    );
  }

  isAnyModified(document: AnyDocument): boolean {
    return this.#modifiedIn(document).size > 0;
  }

  #modifiedIn(document: AnyDocument): Set<string> {
    return getOrCreate(this.#modified, document, () => new Set(document.directModifiedPaths()));
  }

  #writes({ root, document, position }: Slot, path: Segments, inRoot: boolean): boolean {
    const source = inRoot ? root.document : document;
    const saved = root.document && savedPathsOf(root.document);
    if (!source || (saved && !isSaved(saved, inRoot ? path : [...position, ...path]))) return false;
    const modified = this.#modifiedIn(source);
    return path.some((_, index) => {
      const prefix = path.slice(0, index + 1).join('.');
      // A push marks the whole array, but leaves the subdocuments that were loaded as they are.
      if (modified.has(prefix))
        return document?.isNew || !isOnlyAppendedTo(valueAt(source, path.slice(0, index + 1)));
      return source.$isDefault(prefix);
    });
  }
}

export function isSaved(saved: readonly string[], path: Segments): boolean {
  return saved.some((one) => `${path.join('.')}.`.startsWith(`${one}.`));
}
