import type { Input } from '../schema/inputs';
import { isOverwritten, savedPathsOf } from '../seams/documents';
import type { AnyDocument } from '../seams/types';
import { getOrCreate } from '../support/batches';
import type { Segments } from '../support/paths';
import { pathOf, type NumberedField } from './fields';

/** Which paths saving a stored document writes. */
export class Changes {
  // `isDirectModified` takes exponential time in the depth of a recursive schema.
  readonly #modified = new Map<AnyDocument, Set<string>>();

  /** Whether the field itself, or an object around it, is written. */
  writesValue(field: NumberedField): boolean {
    return this.setsValue(field) || this.rewritesAround(field);
  }

  /** The same, within the field's own document or subdocument. */
  setsValue(field: NumberedField): boolean {
    return this.#writes(field, field.sequence.leaf, false);
  }

  /** Whether an object around the field is written whole, which drops a value that it lacks. */
  rewritesAround(field: NumberedField): boolean {
    const { root, position, sequence } = field;
    if (root.document && isOverwritten(root.document)) return true;
    return (
      this.#writes(field, position, true) || this.#writes(field, sequence.leaf.slice(0, -1), false)
    );
  }

  writesInput(field: NumberedField, { inRoot, segments }: Input): boolean {
    if (inRoot) return this.#writes(field, segments, true);
    return (
      !field.document ||
      field.document.isNew ||
      this.#writes(field, segments, false) ||
      this.#writes(field, field.position, true)
    );
  }

  /** False for a subdocument that `pathsToSave` leaves out. */
  reaches(field: NumberedField): boolean {
    const saved = field.root.document && savedPathsOf(field.root.document);
    const container = `${field.position.join('.')}.`;
    return (
      !saved ||
      field.position.length === 0 ||
      isSaved(saved, pathOf(field)) ||
      saved.some((path) => path.startsWith(container))
    );
  }

  #writes({ root, document, position }: NumberedField, path: Segments, inRoot: boolean): boolean {
    const source = inRoot ? root.document : document;
    const saved = root.document && savedPathsOf(root.document);
    if (!source || (saved && !isSaved(saved, inRoot ? path : [...position, ...path]))) return false;
    const modified = getOrCreate(
      this.#modified,
      source,
      () => new Set(source.directModifiedPaths()),
    );
    return path.some((_, index) => {
      const prefix = path.slice(0, index + 1).join('.');
      return modified.has(prefix) || source.$isDefault(prefix);
    });
  }
}

function isSaved(saved: readonly string[], path: Segments): boolean {
  return saved.some((one) => `${path.join('.')}.`.startsWith(`${one}.`));
}
