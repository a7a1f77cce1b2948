import type { Input } from '../schema/inputs';
import type { AnyDocument } from '../seams/types';
import { getOrCreate } from '../support/collections';
import type { Segments } from '../support/paths';
import type { NumberedField } from './fields';

/** Which paths saving a stored document writes. */
export class Changes {
  // `isDirectModified` takes exponential time in the depth of a recursive schema.
  readonly #modified = new Map<AnyDocument, Set<string>>();

  /** Whether this path, or an object around it, was set or defaulted. */
  writes(document: AnyDocument, path: Segments): boolean {
    const modified = getOrCreate(
      this.#modified,
      document,
      () => new Set(document.directModifiedPaths()),
    );
    return path.some((_, index) => {
      const prefix = path.slice(0, index + 1).join('.');
      return modified.has(prefix) || document.$isDefault(prefix);
    });
  }

  writesInput({ root, document }: NumberedField, input: Input): boolean {
    const source = input.inRoot ? root.document : document;
    return !source || source.isNew || this.writes(source, input.segments);
  }
}
